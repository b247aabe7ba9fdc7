"""Offloaded models. The limit is the longer of the resident model and the link."""

import gc
import statistics
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

import torch_blit as blit
from torch_blit.bench import link
from torch_blit.bench.case import Call, Case, Table, Work, same_bits
from torch_blit.bench.timing import wall_timer
from torch_blit.bench.transformer import SHAPES, Transformer, installed_peers, sharing_weights

COUNTS = {"236 MiB": 12, "29 MiB": 40}
BATCHES = {"short": 0, "balanced": 1, "long": 3}
"""The resident model's time, as a multiple of the link's."""
SEQUENCE = 256


def _seconds(call: Call) -> float:
    call()
    return statistics.median(wall_timer()(call) for _ in range(3))


def _infer(model: nn.Module, x: Tensor) -> Any:
    with torch.no_grad():
        return model(x)


def _train(model: nn.Module, x: Tensor) -> Tensor:
    model.zero_grad()
    model(x).float().square().mean().backward()
    return torch.cat([w.grad.flatten() for w in model.parameters() if w.grad is not None])


class Rig:
    """One model, resident and on the host, for all the cases that use it."""

    def __init__(self, size: str, memory: str) -> None:
        self.width, hidden = SHAPES[size]
        with torch.device("cuda"):
            self.resident = Transformer(self.width, hidden, COUNTS[size])
        for weight in self.resident.parameters() if "packed" in memory else ():
            weight.normal_(
                std=weight.float().std().item() or 1
            )  # Uniform ones would pack too well.
        self.on_host = blit.to(sharing_weights(self.resident), "cpu")
        if "packed" in memory:
            blit.pack(self.on_host)
        if memory == "mapped":
            with tempfile.NamedTemporaryFile() as file:
                torch.save(self.on_host.state_dict(), file.name)
                self.on_host.load_state_dict(torch.load(file.name, mmap=True), assign=True)
        self.streamed_bytes = sum(w.nbytes for w in self.resident.blocks[1:].parameters())
        self.flat = link.flat_dma(True)
        self.pin = "pinned" in memory
        self.peer = cache(self._peer)

    def _peer(self, name: str) -> nn.Module:
        model, x = sharing_weights(self.on_host), self.batch(0)
        installed_peers()[name](model)
        # Neither timed nor checked: diffusers learns the order here, and waits for no upload.
        _infer(model, x)
        if not same_bits(_infer(model, x), _infer(self.resident, x)):
            warnings.warn(f"{name} gave a wrong result, so ignore its figures", stacklevel=1)
        return model

    def batch(self, sequences: int) -> Tensor:
        shape = (sequences, SEQUENCE) if sequences else (1, 16)
        return torch.randn(*shape, self.width, dtype=torch.bfloat16, device="cuda")

    def work(
        self,
        run: Callable[[nn.Module, Tensor], Tensor],
        models: tuple[nn.Module, nn.Module],
        length: int,
        trips: int = 1,
        budget: int | None = None,
    ) -> Work:
        resident, model = models
        transfers = trips * self.streamed_bytes / link.FLAT_BYTES
        calls = max(round(transfers), 1)

        def transfer() -> None:
            for _ in range(calls):
                self.flat()

        on_the_link, sequences = _seconds(transfer) * transfers / calls, 32 if length else 0
        for _ in range(2 if length else 0):
            taken = _seconds(partial(run, resident, self.batch(sequences)))
            sequences = max(round(sequences * length * on_the_link / taken), 1)
        x = self.batch(sequences)
        offloading = blit.offload(model, "cuda", pin=self.pin, budget=budget)
        ours, compute = partial(run, model, x), partial(run, resident, x)
        work = Work(ours, lambda: same_bits(compute(), ours()), compute, wall_timer())
        if _seconds(compute) < on_the_link:
            work.limit, work.limit_scale = transfer, transfers / calls
        work.bytes = trips * self.streamed_bytes
        work.resources.callback(offloading.remove)
        return work


_rigs: dict[tuple[str, str], Rig] = {}


def _rig(size: str, memory: str) -> Rig:
    if (size, memory) not in _rigs:
        _rigs.clear()
        gc.collect()
        _rigs[size, memory] = Rig(size, memory)
    return _rigs[size, memory]


def forward_pass(size: str, memory: str, length: int) -> Work:
    rig = _rig(size, memory)
    work = rig.work(_infer, (rig.resident, sharing_weights(rig.on_host)), length)
    x = work.blit.args[1]  # type: ignore[attr-defined]
    if memory == "pageable":
        work.peers = {n: partial(lambda n: _infer(rig.peer(n), x), n) for n in installed_peers()}
    return work


def adapter_step() -> Work:
    rig = _rig("236 MiB", "pageable")
    models = sharing_weights(rig.resident), sharing_weights(rig.on_host)
    for model in models:
        torch.manual_seed(0)
        for block in model.blocks:
            pair = nn.Sequential(nn.Linear(rig.width, 16), nn.Linear(16, rig.width))
            block.adapter = pair.to("cuda", torch.bfloat16)
    work = rig.work(_train, models, length=1, trips=2)
    # Attention's backward adds in no fixed order.
    ours, resident = work.blit, partial(_train, models[0], work.blit.args[1])  # type: ignore[attr-defined]
    work.check = lambda: bool((ours() - resident()).norm() < 0.02 * resident().norm())
    return work


def half_in_the_budget() -> Work:
    rig = _rig("29 MiB", "pageable")
    half = sum(weight.nbytes for weight in rig.resident.parameters()) // 2
    default, work = (
        rig.work(_infer, (rig.resident, sharing_weights(rig.on_host)), 0, budget=budget)
        for budget in (None, half)
    )
    work.limit, work.limit_scale, work.bytes = default.blit, 1, 0
    work.resources.push(default.resources)
    return work


def _forward_passes(size: str, memory: str, targets: tuple[float, ...]) -> Iterator[Case]:
    for (batch, length), target in zip(BATCHES.items(), targets, strict=True):
        prepare = partial(forward_pass, size, memory, length)
        yield Case(f"{COUNTS[size]} blocks of {size}, {memory}, {batch}", target, prepare)


def cases() -> Iterator[Case]:
    yield from _forward_passes("236 MiB", "pinned", (0.95, 0.95, 0.95))
    yield from _forward_passes("236 MiB", "mapped", (0.85, 0.85, 0.95))
    yield from _forward_passes("236 MiB", "pageable", (0.85, 0.85, 0.95))
    yield Case("a step of adapter training, with the link counted twice", 0.80, adapter_step)
    yield from _forward_passes("29 MiB", "pinned", (0.8, 0.8, 0.9))
    yield from _forward_passes("29 MiB", "pageable", (0.8, 0.8, 0.9))
    yield Case("half the model in the budget, against the default", 1.6, half_in_the_budget)
    yield from _forward_passes("236 MiB", "packed and pinned", (1.25, 0.95, 0.95))
    yield from _forward_passes("236 MiB", "packed", (0.85, 0.85, 0.95))
    yield from _forward_passes("29 MiB", "packed", (0.8, 0.8, 0.9))


TABLE = Table(
    "offload",
    "Offloaded models: speed as a share of the longer of the resident model and the link.",
    needs_gpu=True,
    cases=cases,
)
