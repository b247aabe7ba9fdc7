"""Layouts that are built to make the overlap test slow, which is NP-hard."""

import random
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

import torch_blit as blit
from torch_blit.bench.case import Call, Case, Table, Work
from torch_blit.bench.timing import wall_timer

ALLOWANCE_SECONDS = 0.01
SPAN = 2**50


def _view(strides: list[int], offset: int = 0) -> Tensor:
    """Two elements along each axis. No memory lies behind it, and `explain` touches none."""
    storage = torch._C._construct_storage_from_data_pointer(4096, torch.device("cpu"), 4 * SPAN)
    return torch.empty(0, dtype=torch.uint8).set_(storage, offset, [2] * len(strides), strides)


def _alike(rank: int) -> list[int]:
    """Which of such strides add up to a number is the subset-sum problem."""
    rng = random.Random(rank)
    return [rng.randrange(SPAN // rank // 2, SPAN // rank) for _ in range(rank)]


def _nested(rank: int, seed: int) -> list[int]:
    rng, strides = random.Random(seed), [SPAN >> (rank + 2)]
    while len(strides) < rank:
        strides.append(sum(strides) + rng.randrange(1, strides[0]))
    return strides


def destination() -> Call:
    return partial(blit.explain, blit.add_, _view(_alike(40)), 1)


def swap() -> Call:
    return partial(blit.explain, blit.swap_, _view(_nested(24, 1)), _view(_nested(24, 2), 12345))


def prefix() -> Call:
    dst, src = _view(_nested(20, 1), SPAN // 3), _view(_alike(20))
    return partial(blit.explain, blit.copy_flat_, dst, src, count=2**20 - 1)


def against_allowance(make: Callable[[], Call]) -> Work:
    call = make()

    def answer() -> str:
        try:
            return str(call().route)
        except RuntimeError as refusal:
            return str(refusal)

    def limit() -> None:
        pass

    def timer(timed: Call) -> float:
        return ALLOWANCE_SECONDS if timed is limit else wall_timer(gpu=False)(timed)

    return Work(answer, lambda: "overlap" in answer() or "temporary" in answer(), limit, timer)


def cases() -> Iterator[Case]:
    for name, make in [
        ("a destination of 40 tangled axes", destination),
        ("a swap of two interleaved views of 24 axes", swap),
        ("a prefix of two tangled views of 20 axes", prefix),
    ]:
        yield Case(name, 1.0, partial(against_allowance, make))


TABLE = Table(
    "tangled",
    "Layouts built to be slow: how many times each is answered or refused in 10 ms.",
    needs_gpu=False,
    cases=cases,
)
