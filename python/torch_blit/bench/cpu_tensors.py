"""Tensors for the CPU's cases, cut from three pools: new pages would cost more than the work."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Literal

import torch
from torch import Tensor

import torch_blit as blit
from torch_blit.bench.case import sample

GIB = 2**30
PERIOD = 8 * 4099
"""Sources repeat after so many elements, which is no multiple of any row or tile."""

Pool = Literal["src", "dst", "expected"]
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


@cache
def _pool(_: Pool) -> Tensor:
    return torch.empty(GIB + GIB // 8, dtype=torch.uint8)


def empty(pool: Pool, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return _pool(pool)[: math.prod(shape) * dtype.itemsize].view(dtype).view(tuple(shape))


def zeros(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    blit.fill_(empty("dst", [math.prod(shape) * dtype.itemsize], torch.uint8), 0)
    return empty("dst", shape, dtype)


def repeated(pool: Pool, shape: Sequence[int], period: Tensor) -> Tensor:
    words = period.view(torch.int64)
    periods = empty(pool, [-(-math.prod(shape) // PERIOD), len(words)], torch.int64)
    # What a result is compared with comes from PyTorch alone. Inputs may take the quicker way.
    (Tensor.copy_ if pool == "expected" else blit.copy_)(periods, words)
    return empty(pool, shape, period.dtype)


def random(pool: Pool, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return repeated(pool, shape, sample([PERIOD], dtype, "cpu"))


def equal(a: Tensor, b: Tensor) -> bool:
    """Bit for bit, with no copy. Elements are 8 bytes at most."""
    return torch.equal(a.view(_INTEGERS[a.itemsize]), b.view(_INTEGERS[b.itemsize]))
