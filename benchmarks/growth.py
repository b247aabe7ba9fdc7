"""Jobs that once had a cliff, each beside the same job at a tenth of the size."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

import torch_blit as blit
from torch_blit.bench.case import Call, Case, Table, Work, same_bits, sample
from torch_blit.bench.timing import wall_timer

Job = tuple[Call, Callable[[], bool]]
"""A call, and a check that runs it."""
TARGET = 0.5
"""The larger job falls out of caches that hold the smaller."""


def _caches(blocks: int, device: str) -> list[Tensor]:
    return list(sample([2, blocks, 64], torch.float16, device).repeat(32, 1, 1, 1))


def small_blocks(dst_device: str, blocks: int) -> Job:
    dsts, srcs = _caches(blocks, dst_device), _caches(blocks, "cpu")
    to, of = torch.randperm(blocks), torch.randperm(blocks)
    call = partial(blit.copy_blocks_, dsts, srcs, to, of, dim=1)

    def check() -> bool:
        call()
        return same_bits(dsts[-1].cpu()[:, to], srcs[-1][:, of])

    return call, check


def columns_and_a_diagonal(columns: int) -> Job:
    rows = 8
    matrices = sample([2, rows, columns + rows], torch.float32, "cpu")
    a, b = ([*m[:, rows:].unbind(1), m[:, :rows].diagonal()] for m in matrices)
    call = partial(blit.foreach_swap_, a, b)

    def check() -> bool:
        expected = torch.stack(b)
        call()
        return same_bits(torch.stack(a), expected)

    return call, check


def spaced_keys(spacing: int, count: int) -> Job:
    dst = torch.zeros(spacing * count, dtype=torch.uint8, device="cuda")
    keys = torch.arange(count, device="cuda") * spacing
    values = sample([count], torch.uint8, "cuda")
    call = partial(blit.set_sparse_, dst, keys, values, skip_invalid=True)
    return call, lambda: same_bits(call()[keys], values)


def tenfold(job: Callable[[int], Job], size: int, gpu: bool) -> Work:
    (large, check), (small, _) = job(size), job(size // 10)
    return Work(large, check, small, wall_timer(gpu=gpu), limit_scale=10)


def against_a_kinder_spacing() -> Work:
    (call, check), (kinder, _) = spaced_keys(46_368, 16_000), spaced_keys(46_367, 16_000)
    return Work(call, check, kinder, wall_timer(20))


def against_index_copy() -> Work:
    call, check = small_blocks("cpu", 50_000)
    dsts, srcs = _caches(50_000, "cpu"), _caches(50_000, "cpu")
    to, of = torch.randperm(50_000), torch.randperm(50_000)

    def eager() -> None:
        for dst, src in zip(dsts, srcs, strict=True):
            dst.index_copy_(1, to, src.index_select(1, of))

    return Work(call, check, eager, wall_timer(gpu=False))


def cpu_cases() -> Iterator[Case]:
    blocks = partial(tenfold, partial(small_blocks, "cpu"), 50_000, False)
    yield Case("32 layers of 50000 small blocks", TARGET, blocks)
    yield Case("the same, against index_copy_", 1.0, against_index_copy)
    for columns in (10_000, 100_000):
        swap = partial(tenfold, columns_and_a_diagonal, columns, False)
        yield Case(f"a swap of {columns} columns and a diagonal", TARGET, swap)


def gpu_cases() -> Iterator[Case]:
    blocks = partial(tenfold, partial(small_blocks, "cuda"), 50_000, True)
    yield Case("32 layers of 50000 small blocks, from pageable", TARGET, blocks)
    keys = partial(tenfold, partial(spaced_keys, 46_368), 160_000, True)
    yield Case("160000 keys 46368 apart", TARGET, keys)
    yield Case("16000 such keys, against 46367 apart", 0.8, against_a_kinder_spacing)


_MEANING = "speed for each item, as a share of that at a tenth of the size, or of what is named."
TABLES = [
    Table("cpu-growth", f"Growth on the CPU: {_MEANING}", needs_gpu=False, cases=cpu_cases),
    Table("growth", f"Growth with a GPU: {_MEANING}", needs_gpu=True, cases=gpu_cases),
]
