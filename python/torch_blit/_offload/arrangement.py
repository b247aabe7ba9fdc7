"""A model as `offload` has arranged it. When the model changes, it gets a new arrangement."""

from collections.abc import Hashable
from contextlib import ExitStack
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from torch_blit._offload.budget import share_out
from torch_blit._offload.detour import CALL, MERGES, CopyFilter, Detour, Host, MoveGuard
from torch_blit._offload.order import Order
from torch_blit._offload.placement import pin, place
from torch_blit._offload.survey import Block, Fingerprint, Survey, has_forward


@dataclass(frozen=True)
class Settings:
    model: Module
    device: torch.device
    budget: int | None
    blocks: list[Module] | None
    pin: bool


def _has_hooks(module: Module) -> bool:
    return bool(module._forward_pre_hooks or module._forward_hooks)


class Arrangement:
    """Making one only plans. `carry_out` moves the tensors and lays the detours."""

    def __init__(self, settings: Settings, last: "Arrangement | None" = None) -> None:
        self._settings = settings
        trained: dict[int, Parameter] = {} if last is None else last.trained
        self._survey = survey = Survey(settings.model, settings.blocks, trained)
        self.trained: dict[int, Parameter] = survey.trained
        self.blocks = [block for block in survey.blocks if block.places]
        shares = share_out(self.blocks, survey.resident_bytes, settings.budget)
        self.buffer_bytes, self.unpacking_bytes = shares.buffer_bytes, shares.unpacking_bytes
        held = sum(self.blocks[i].resident_bytes for i in shares.resident)
        self.resident_bytes = survey.resident_bytes + held
        for position in shares.resident:
            self.blocks[position].places = []
        self.streamed = [block for block in self.blocks if block.places]
        self.block_of: dict[Module, Block] = {}
        self.parts: dict[Block, list[Detour]] = {}
        """They serve a call of a block's `forward`, or of a Module inside it, from outside."""
        self.pinned: list[Tensor] = []
        self._calls: dict[Block, Detour] = {}
        self._detours: list[Detour] = []
        self._fingerprints: dict[Block | None, Fingerprint] = {}
        self._orders: dict[Hashable, Order] = {}

    @property
    def has_blocks(self) -> bool:
        return bool(self._survey.blocks)

    def carry_out(self, host: Host, undo: ExitStack) -> None:
        settings, survey = self._settings, self._survey
        place(settings.model, self._streamed_weights(), settings.device, undo)
        if settings.pin and settings.device.type == "cuda":
            self.pinned = pin(self._streamed_weights(), undo)
        for block in self.blocks:
            self._calls[block] = Detour(block.module, CALL, host)
            self.block_of[block.module] = block
        for block in self.streamed:
            parts = [part for part in block.holders() if has_forward(part)]
            self.parts[block] = [Detour(part, "forward", host) for part in parts]
            hooked = [part for part in parts if part is not block.module and _has_hooks(part)]
            self.parts[block] += (Detour(part, CALL, host) for part in hooked)
            self.block_of |= dict.fromkeys(parts, block)
            self._detours += self.parts[block]
            mergers = [part for part in parts if all(hasattr(type(part), m) for m in MERGES)]
            self._detours += (Detour(part, name, host) for part in mergers for name in MERGES)
        above = [module for module, blocks in survey.blocks_under.items() if blocks]
        self._detours += self._calls.values()
        self._detours += (Detour(m, "forward", host) for m in above if has_forward(m))
        self._detours += (MoveGuard(m, "_apply", host) for m in {settings.model, *above})
        self._detours += (CopyFilter(m, "__getstate__", host) for m in (*above, *self.block_of))
        for block in survey.blocks:
            self._fingerprints[block] = Fingerprint(block.module.modules(), self.trained)
        self._fingerprints[None] = Fingerprint(survey.blocks_under, self.trained)
        undo.callback(self.retire)
        self.lay()

    def lay(self) -> None:
        for detour in self._detours:
            detour.lay()

    def lift(self) -> None:
        for detour in self._detours:
            detour.lift()

    def retire(self) -> None:
        for detour in self._detours:
            detour.retire()

    def fits(self, called: Module) -> bool:
        """Whether all that a call of this Module may use is as it was surveyed."""
        if called in self.block_of:
            blocks = [self.block_of[called]]
        elif self._fingerprints[None].matches():
            blocks = self._survey.blocks_under.get(called, [])
        else:
            return False
        return all(self._fingerprints[block].matches() for block in blocks) and all(
            self._calls[block].is_laid() for block in blocks if block in self._calls
        )

    def order_for(self, called: Module | None) -> Order:
        """None stands for a backward pass."""
        if called not in self._orders:
            under = self.streamed[::-1] if called is None else self._survey.blocks_under.get(called)
            self._orders[called] = Order([block for block in under or () if block.places])
        return self._orders[called]

    def _streamed_weights(self) -> list[Tensor]:
        return [weight for block in self.streamed for weight in block.weights()]
