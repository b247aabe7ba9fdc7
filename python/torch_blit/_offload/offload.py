"""Runs a model that is larger than the GPU."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.nn import Module

from torch_blit._after_import import import_after
from torch_blit._library import build_info
from torch_blit._offload.arrangement import Arrangement, Settings
from torch_blit._offload.detour import is_part_of_an_offloaded_model
from torch_blit._offload.streamer import Streamer
from torch_blit._offload.survey import has_forward
from torch_blit._wording import a_kind

import_after("torch._dynamo", "torch_blit._offload.uncompiled")


def _in_mib(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB"


class Offloading:
    """What `offload` has done. Printing it shows what is resident and what is streamed."""

    def __init__(self, streamer: Streamer) -> None:
        self._streamer = streamer

    def remove(self) -> None:
        """Makes the model an ordinary one on the CPU again. Packed weights stay packed."""
        self._streamer.remove()

    def __repr__(self) -> str:
        settings, plan = self._streamer.settings, self._streamer.arrangement
        model = type(settings.model).__name__
        if plan is None:
            return f"{model}, no longer offloaded"
        resident = [block.name for block in plan.blocks if not block.places]
        names = ", ".join(resident[:6]) + (", ..." if len(resident) > 6 else "")
        streamed = sum(block.bytes for block in plan.streamed)
        taken = plan.resident_bytes + plan.buffer_bytes + plan.unpacking_bytes
        is_pinned = settings.pin and settings.device.type == "cuda"
        manner = (", packed" if plan.unpacking_bytes else "") + (", pinned" if is_pinned else "")
        return (
            f"{model}, offloaded to {settings.device}\n"
            f"  resident: {_in_mib(plan.resident_bytes)}, with {len(resident)} of "
            f"{len(plan.blocks)} blocks{f' ({names})' if names else ''}\n"
            f"  streamed: {_in_mib(streamed)}{manner}, in "
            f"{len(plan.streamed)} blocks, through a buffer of {_in_mib(plan.buffer_bytes)}\n"
            f"  taken on {settings.device}: {_in_mib(taken)}"
        )


def _checked_device(given: torch.device | str | int) -> torch.device:
    device = torch.device(given)
    if device.type == "cpu":
        return torch.device("cpu")
    if device.type != "cuda":
        raise RuntimeError(
            f"blit.offload: device must be a CUDA device or the CPU, but is {device}"
        )
    if not build_info.cuda:
        raise RuntimeError(
            f"blit.offload: device is {device}, but torch-blit was built without CUDA"
        )
    return torch.empty(0, device=device).device


def _checked_blocks(model: Module, given: Iterable[Module]) -> list[Module]:
    blocks: list[Any] = [given] if isinstance(given, (type, str)) else list(given)
    parts = set(model.modules())
    inner = {part for b in blocks if isinstance(b, Module) for part in b.modules() if part is not b}
    for position, block in enumerate(blocks):
        start = f"blit.offload: blocks[{position}], {a_kind(block)},"
        if not isinstance(block, Module):
            raise RuntimeError(
                f"{start} is not one of the model's Modules. Pass the Modules themselves, as in "
                "blocks=model.layers, and not their names or classes"
            )
        if block not in parts:
            raise RuntimeError(f"{start} is not one of the model's Modules")
        if not has_forward(block):
            raise RuntimeError(f"{start} has no forward. Pass the Modules in it")
        if block in inner:
            raise RuntimeError(f"{start} is inside another of the blocks. Pass only one of the two")
    return blocks


def offload(
    model: Module,
    device: torch.device | str | int,
    *,
    budget: int | None = None,
    blocks: Iterable[Module] | None = None,
    pin: bool = False,
) -> Offloading:
    """Makes `model` run on `device`, while the weights of its blocks stay on the host.

    Each block is uploaded while earlier ones compute, and dropped after use. `blocks` defaults to
    the children of the model's ModuleLists and Sequentials. `budget` is the device's memory for
    weights, in bytes, and defaults to the least that streams at full speed. `pin` page-locks the
    streamed weights, which helps a host with few cores.
    """
    if not isinstance(model, Module):
        raise RuntimeError(f"blit.offload: model is {a_kind(model)}, not a Module")
    if budget is not None and (isinstance(budget, bool) or not isinstance(budget, (int, float))):
        raise RuntimeError(f"blit.offload: budget must be a number of bytes, but is {budget!r}")
    if any(map(is_part_of_an_offloaded_model, model.modules())):
        raise RuntimeError(
            "blit.offload: the model, or a part of it, is offloaded already. Call remove() on "
            "what that call returned first"
        )
    chosen = None if blocks is None else _checked_blocks(model, blocks)
    whole_bytes = None if budget is None else int(min(budget, 2**62))
    settings = Settings(model, _checked_device(device), whole_bytes, chosen, pin)
    arrangement = Arrangement(settings)
    if not arrangement.has_blocks:
        raise RuntimeError(
            f"blit.offload: found no blocks in this {type(model).__name__}. Pass the Modules to "
            "stream as blocks="
        )
    streamer = Streamer(settings)
    streamer.arrange(arrangement)
    return Offloading(streamer)
