"""Calls drawn far more widely than programs make them, to find any that is behind PyTorch's."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

import torch_blit as blit
from torch_blit.bench.case import Case, Table, Work, same_bits, sample, short
from torch_blit.bench.layouts import View
from torch_blit.bench.programs import on_and_off
from torch_blit.bench.timing import wall_timer

SEED = 1
OPERATORS = ["copy_", "copy_", "clone", "cat", "roll", "flip"]
DTYPES = [torch.uint8, torch.float16, torch.bfloat16, torch.float32, torch.int64]
MOST_SPREAD = 8
"""A view's buffer is at most so many times its size."""


def _draw_shape(rng: random.Random, least: int, most: int) -> tuple[int, ...]:
    """Lengths of any size and parity, with a count that is even over its logarithm."""
    while True:
        bits = rng.uniform(math.log2(least), math.log2(most))
        weights = [rng.random() ** 2 + 1e-3 for _ in range(rng.randint(1, 5))]
        shape = tuple(round(2 ** (bits * weight / sum(weights))) for weight in weights)
        if least <= math.prod(shape) <= most:
            return shape


def _draw_view(rng: random.Random, shape: tuple[int, ...], dtype: torch.dtype, reads: bool) -> View:
    while True:
        inner_first = list(range(len(shape)))[::-1]
        if rng.random() < 0.6:
            rng.shuffle(inner_first)
        strides, extent = [0] * len(shape), 1
        for axis in inner_first:
            if reads and rng.random() < 0.08:
                continue  # Expanded.
            strides[axis] = extent * (rng.randint(2, 4) if rng.random() < 0.15 else 1)
            extent = strides[axis] * shape[axis] + (rng.randint(1, 9) if rng.random() < 0.2 else 0)
        offset = rng.randint(1, 15) if rng.random() < 0.3 else 0
        if extent <= MOST_SPREAD * math.prod(shape):
            return View(dtype, offset + extent, tuple(strides), offset)


@dataclass(frozen=True)
class DrawnCall:
    operator: str
    shape: tuple[int, ...]
    views: tuple[View, ...]
    """Those of `copy_` are its destination and its source."""
    axis: int
    shift: int

    def __str__(self) -> str:
        views = ", ".join(f"{short(v.dtype)} {list(v.strides)}+{v.offset}" for v in self.views)
        along = "" if self.operator in ("copy_", "clone") else f" along {self.axis}"
        return f"{self.operator}{along} of {list(self.shape)} at {views}"

    def operands(self, device: str) -> list[Tensor]:
        return [v.of(sample([v.buffer], v.dtype, device), self.shape) for v in self.views]

    def on(self, operands: list[Tensor]) -> Callable[[], Tensor]:
        first = operands[0]
        calls: dict[str, Callable[[], Tensor]] = {
            "copy_": partial(first.copy_, operands[-1]),
            "clone": partial(first.clone, memory_format=torch.contiguous_format),
            "cat": partial(torch.cat, operands, self.axis),
            "roll": partial(first.roll, self.shift, self.axis),
            "flip": partial(first.flip, self.axis),
        }
        return calls[self.operator]


def drawn_calls(seed: int, count: int, least: int = 2**17, most: int = 2**26) -> list[DrawnCall]:
    """Each writes from `least` to `most` elements."""
    rng, calls = random.Random(seed), []
    for _ in range(count):
        operator, dtype = rng.choice(OPERATORS), rng.choice(DTYPES)
        parts = rng.randint(2, 4) if operator == "cat" else 1
        shape = _draw_shape(rng, -(-least // parts), most // parts)
        views = [_draw_view(rng, shape, dtype, reads=True) for _ in range(parts)]
        if operator == "copy_":
            views.insert(0, _draw_view(rng, shape, dtype, reads=False))
        axis = rng.randrange(len(shape))
        calls.append(DrawnCall(operator, shape, tuple(views), axis, rng.randint(1, shape[axis])))
    return calls


def _repeated(call: Callable[[], Tensor], times: int) -> list[Tensor]:
    for _ in range(times):
        result = call()
    return [result]


def against_eager(drawn: DrawnCall, device: str, by_the_switch: bool) -> Work:
    operands = drawn.operands(device)
    eager = drawn.on(operands)
    times, timer = (
        max(min(2**25 // math.prod(drawn.shape), 40), 2),
        wall_timer(gpu=device == "cuda"),
    )
    loop = partial(_repeated, eager, times)
    ours = (
        blit.enabled()(eager) if by_the_switch else partial(blit.copy_, operands[0], operands[-1])
    )

    def check() -> bool:
        actual = ours().clone()
        if drawn.operator == "copy_":
            operands[0].zero_()
        return same_bits(actual, eager())

    if by_the_switch:
        return replace(on_and_off(loop, timer), check=check)
    return Work(partial(_repeated, ours, times), check, loop, timer)


def cases(device: str, count: int, most: int, seed: int = SEED) -> Iterator[Case]:
    for drawn in drawn_calls(seed, count, most=most):
        prepare = partial(against_eager, drawn, device)
        yield Case(f"{drawn}, switch on", 0.87, partial(prepare, True), "by the switch")
        if drawn.operator == "copy_":
            yield Case(f"blit.{drawn}", 0.87, partial(prepare, False), "by copy_")


TABLES = [
    Table(
        name,
        f"Widely drawn calls on {where}: speed as a multiple of eager's, with the host's work.",
        needs_gpu=device == "cuda",
        cases=partial(cases, device, count, most),
        behind_eager=0.10,
        limit_is_eager=True,
        takes_a_seed=True,
    )
    for name, where, device, count, most in [
        ("wide", "one GPU", "cuda", 3000, 2**26),
        ("cpu-wide", "the CPU", "cpu", 300, 2**23),
    ]
]
