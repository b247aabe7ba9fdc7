"""Whole models and paged caches in one call."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

import torch_blit as blit
from torch_blit.bench import gpu, link
from torch_blit.bench.case import Case, Table, Work, same_bits, sample
from torch_blit.bench.timing import wall_timer

Shapes = list[tuple[int, ...]]


def resnet50() -> Shapes:
    """The shapes of its 161 parameters."""

    def convolution(outputs: int, inputs: int, side: int) -> Shapes:
        return [(outputs, inputs, side, side), (outputs,), (outputs,)]

    shapes, inputs = convolution(64, 3, 7), 64
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            shapes += convolution(width, inputs, 1) + convolution(width, width, 3)
            shapes += convolution(4 * width, width, 1)
            shapes += convolution(4 * width, inputs, 1) if block == 0 else []
            inputs = 4 * width
    return [*shapes, (1000, 2048), (1000,)]


def gpt2() -> Shapes:
    """The shapes of its 148 parameters."""
    norm: Shapes = [(768,), (768,)]
    attention: Shapes = [(768, 2304), (2304,), (768, 768), (768,)]
    feed_forward: Shapes = [(768, 3072), (3072,), (3072, 768), (768,)]
    return [(50257, 768), (1024, 768), *(norm + attention + norm + feed_forward) * 12, *norm]


def _tensors(shapes: Shapes, place: str, dtype: torch.dtype = torch.float32) -> list[Tensor]:
    """Each in an allocation of its own, as a model's are."""
    sizes = [math.prod(shape) for shape in shapes]
    values = sample([sum(sizes)], dtype, "cuda").to("cuda" if place == "cuda" else "cpu")
    parts = (part.view(shape) for part, shape in zip(values.split(sizes), shapes, strict=True))
    return [part.pin_memory() if place == "pinned" else part.clone() for part in parts]


def _joined(tensors: list[Tensor]) -> Tensor:
    torch.cuda.synchronize()
    return torch.cat([tensor.view(-1) for tensor in tensors])


def copy(shapes: Shapes, place: str, dtype: torch.dtype = torch.float32) -> Work:
    dsts, srcs = _tensors(shapes, "cuda", dtype), _tensors(shapes, place)
    call = partial(blit.foreach_copy_, dsts, srcs, non_blocking=True)

    def check() -> bool:
        call()
        return same_bits(_joined(dsts), _joined(srcs).cuda().to(dtype))

    return Work(call, check, partial(torch._foreach_copy_, dsts, srcs, True), wall_timer())


def swap(shapes: Shapes, place: str) -> Work:
    a, b = _tensors(shapes, "cuda"), _tensors(shapes, place)
    call = partial(blit.foreach_swap_, a, b, non_blocking=True)

    def check() -> bool:
        of_a, of_b = _joined(a), _joined(b)
        call()
        return same_bits(of_b, _joined(a)) and same_bits(of_a, _joined(b))

    def by_lists() -> None:
        saved = [torch.empty_like(tensor) for tensor in a]
        for dsts, srcs in ((saved, a), (a, b), (b, saved)):
            torch._foreach_copy_(dsts, srcs)

    def by_loop() -> None:
        for first, second in zip(a, b, strict=True):
            saved = first.clone()
            first.copy_(second, non_blocking=True)
            second.copy_(saved, non_blocking=True)

    return Work(call, check, by_lists if place == "cuda" else by_loop, wall_timer())


_MODELS: list[tuple[str, Callable[[], Shapes]]] = [
    ("ResNet-50", resnet50),
    ("GPT-2", gpt2),
    ("4096 x 4 KiB", lambda: [(1024,)] * 4096),
]
_WORK: list[tuple[str, Callable[[Shapes], Work], list[float]]] = [
    ("copy on the GPU", partial(copy, place="cuda"), [1, 1, 1]),
    ("cast on the GPU", partial(copy, place="cuda", dtype=torch.bfloat16), [1, 1, 1]),
    ("swap on the GPU", partial(swap, place="cuda"), [2.3, 1.9, 7]),
    ("upload from pinned", partial(copy, place="pinned"), [1.35, 1.03, 5]),
    ("upload from pageable", partial(copy, place="cpu"), [2.7, 3.7, 10]),
    ("swap with pinned", partial(swap, place="pinned"), [2.1, 1.6, 20]),
]


def _list_cases() -> Iterator[Case]:
    for name, work, targets in _WORK:
        for (model, shapes), target in zip(_MODELS, targets, strict=True):
            yield Case(f"{name}, {model}", target, partial(work, shapes()))
    for name, work, _ in (_WORK[0], _WORK[2], _WORK[4]):
        yield Case(f"{name}, 40960 x 4 KiB", None, partial(work, [(1024,)] * 40960))


def blocks(block_bytes: int, dst_place: str, src_place: str) -> Work:
    """Half of the blocks of 32 layers: 256 MiB over the link, and twice that on the GPU."""
    layers, on_gpu = 32, dst_place == src_place
    moved = 2**29 if on_gpu else link.FLAT_BYTES
    count = 2 * moved // layers // block_bytes

    def cache(place: str) -> Tensor:
        values = sample([layers, count, block_bytes // 2], torch.bfloat16, "cuda")
        return values if place == "cuda" else link.on_host(values, pinned=True)

    dst, src = cache(dst_place), cache(src_place)
    dsts, srcs = list(dst), list(src)
    to, of = (torch.randperm(count)[: count // 2] for _ in range(2))
    call = partial(blit.copy_blocks_, dsts, srcs, to, of, dim=0, non_blocking=True)

    def check() -> bool:
        expected = dst.to("cuda", copy=True).index_copy_(1, to.cuda(), src.cuda()[:, of])
        call()
        torch.cuda.synchronize()
        return same_bits(expected, dst)

    def eager() -> None:
        dst_index, src_index = to.to(dst.device), of.to(src.device)
        for into, out_of in zip(dsts, srcs, strict=True):
            into.index_copy_(0, dst_index, out_of[src_index].to(dst.device))

    if on_gpu:
        return gpu.against_memcpy(call, check, eager, 2 * moved)
    limit = link.flat_dma(up=dst_place == "cuda")
    return Work(call, check, limit, wall_timer(), {"eager": eager}, bytes=moved)


def _block_cases() -> Iterator[Case]:
    for name, target, places in [
        ("on the GPU", 0.90, ("cuda", "cuda")),
        ("from pinned", 0.85, ("cuda", "pinned")),
        ("to pinned", 0.85, ("pinned", "cuda")),
    ]:
        for kibibytes in (4, 64, 2048):
            work = partial(blocks, kibibytes * 1024, *places)
            yield Case(f"blocks of {kibibytes} KiB {name}", target, work)


TABLES = [
    Table(
        "lists",
        "Lists: the speed-up over torch._foreach_copy_, from Python to the end of the work.",
        needs_gpu=True,
        cases=_list_cases,
    ),
    Table(
        "blocks",
        "copy_blocks_ over 32 layers: a share of cudaMemcpyAsync on the GPU, or of a flat DMA.",
        needs_gpu=True,
        cases=_block_cases,
    ),
]
