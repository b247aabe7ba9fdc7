"""Between the host and a GPU, against a flat cudaMemcpyAsync of pinned memory."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import torch
from torch import Tensor
from torch import bfloat16 as bf16
from torch import float32 as f32
from torch import uint8 as u8

import torch_blit as blit
from torch_blit.bench.case import Call, Case, Table, Work, same_bits, sample
from torch_blit.bench.timing import wall_timer

FLAT_BYTES = 2**28
ARENA_BYTES = 2**30


@dataclass(frozen=True)
class Shape:
    """A host tensor, as a view of a contiguous one, and its dtype on the GPU."""

    name: str
    base: tuple[int, ...]
    view: Callable[[Tensor], Tensor] = lambda base: base
    host_dtype: torch.dtype = f32
    gpu_dtype: torch.dtype = f32
    pinned_target: float = 0.90


SHAPES = [
    Shape("flat", (2**26,), pinned_target=0.98),
    Shape("f32, bf16 on the GPU", (2**26,), gpu_dtype=bf16, pinned_target=0.95),
    Shape("bf16, f32 on the GPU", (2**27,), host_dtype=bf16, pinned_target=0.95),
    Shape("tile 8192 x 8192", (8192, 12288), lambda x: x[:, :8192], pinned_target=0.95),
    Shape("rows of 256 bytes", (2**20, 128), lambda x: x[:, :64]),
    Shape("transposed", (8192, 8192), lambda x: x.t()),
    Shape("u8 HWC, f32 CHW on the GPU", (1792, 224, 224, 3), lambda x: x.permute(0, 3, 1, 2), u8),
]
LONG_THIN_SHAPES = [
    Shape("rows of 32 bytes", (2**21, 16), lambda x: x[:, :8]),
    Shape("rows of 4 bytes", (2**22, 4), lambda x: x[:, 1]),
]
THIN_SHAPES = [
    Shape("column of 100000 x 2 u8", (100_000, 2), lambda x: x[:, 1], u8, u8),
    Shape("column of 4096 x 4096 f32", (4096, 4096), lambda x: x[:, 1]),
    Shape("5 columns of 327680 x 8 f32", (327_680, 8), lambda x: x[:, 1:6]),
    Shape("20 columns of 3 x 33 f32", (3, 33), lambda x: x[:, :20]),
    Shape("25 columns of 65536 x 33 f32", (65536, 33), lambda x: x[:, :25]),
    Shape("2 rows of 2 x 1000001 f32", (2, 1_000_001), lambda x: x[:, 1:]),
]


@cache
def _arena(pinned: bool) -> Tensor:
    """One allocation serves all cases: pinning a gigabyte takes longer than timing it."""
    return torch.empty(ARENA_BYTES, dtype=u8, pin_memory=pinned).zero_()


def on_host(values: Tensor, pinned: bool) -> Tensor:
    return _arena(pinned)[: values.nbytes].view(values.dtype).view(values.shape).copy_(values)


@cache
def _flat_buffers() -> tuple[Tensor, Tensor]:
    host = torch.empty(FLAT_BYTES, dtype=u8, pin_memory=True)
    return host, sample([FLAT_BYTES], u8, "cuda")


def flat_dma(up: bool) -> Call:
    host, gpu = _flat_buffers()
    return partial(gpu.copy_, host, True) if up else partial(host.copy_, gpu, True)


def _tensors(shape: Shape, pinned: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The host tensor, its contents on the GPU, and a GPU tensor of other values."""
    values = sample(shape.base, shape.host_dtype, "cuda")
    host = shape.view(on_host(values, pinned))
    return host, shape.view(values), sample(host.shape, shape.gpu_dtype, "cuda")


def _copy(shape: Shape, pinned: bool, up: bool, non_blocking: bool) -> tuple[Work, Call, int]:
    host, contents, gpu = _tensors(shape, pinned)
    dst, src = (gpu, host) if up else (host, gpu)
    call = partial(torch.ops.blit.copy_.default, dst, src, non_blocking)

    def check() -> bool:
        call()
        torch.cuda.synchronize()
        return same_bits((contents if up else gpu).to(dst.dtype), dst)

    work = Work(call, check, flat_dma(up), wall_timer())
    return work, partial(torch.ops.aten.copy_.default, dst, src, non_blocking), host.nbytes


def line_rate(shape: Shape, pinned: bool, up: bool, non_blocking: bool) -> Work:
    work, eager, size = _copy(shape, pinned, up, non_blocking)
    work.peers["eager"], work.bytes = eager, size
    work.limit_scale = work.bytes / FLAT_BYTES
    return work


def against_aten(shape: Shape, pinned: bool, up: bool, non_blocking: bool) -> Work:
    work, eager, size = _copy(shape, pinned, up, non_blocking)
    work.limit = eager
    work.timer = wall_timer(max(2, min(100, 2**22 // size)))
    return work


def swap() -> Work:
    host, contents, gpu = _tensors(SHAPES[0], pinned=True)

    def check() -> bool:
        before = gpu.clone()
        blit.swap_(gpu, host)
        return same_bits(gpu, contents) and same_bits(before, host)

    def eager() -> None:
        saved = gpu.clone()
        gpu.copy_(host, non_blocking=True)
        host.copy_(saved, non_blocking=True)

    side = torch.cuda.Stream()

    def both_ways() -> None:
        gpu.copy_(host, non_blocking=True)
        with torch.cuda.stream(side):
            flat_dma(False)()

    call = partial(blit.swap_, gpu, host, non_blocking=True)
    peers = {"eager": eager, "two-way DMA": both_ways}
    return Work(call, check, flat_dma(True), wall_timer(), peers, bytes=host.nbytes)


def _matmul_seconds(matrix: Tensor, side: torch.cuda.Stream, transfer: Call) -> float:
    """The mean time of the matmuls that start and end while transfers are running."""
    torch.cuda.synchronize()
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(13)]
    for mark in marks:
        torch.mm(matrix, matrix)
        mark.record()
    while not marks[-1].query():
        with torch.cuda.stream(side):
            transfer()
            previous = side.record_event()
            transfer()
        previous.synchronize()
    torch.cuda.synchronize()
    return float(marks[0].elapsed_time(marks[-1])) / 1e3 / (len(marks) - 1)


def beside_compute(prepare: Callable[[], Work]) -> Work:
    work = prepare()
    timer = partial(
        _matmul_seconds, torch.randn(8192, 8192, device="cuda").to(bf16), torch.cuda.Stream()
    )
    return Work(work.blit, work.check, work.limit, timer)


def _name(shape: Shape, pinned: bool, up: bool, non_blocking: bool) -> str:
    mode = ", non_blocking" if non_blocking else ""
    return f"{'pinned' if pinned else 'pageable'} {shape.name}, {'up' if up else 'down'}{mode}"


_MODES = list(itertools.product((True, False), (False, True)))


def _line_rate_cases() -> Iterator[Case]:
    for pinned, shape, (up, non_blocking) in itertools.product((True, False), SHAPES, _MODES):
        pageable_target = 0.80 if shape is SHAPES[0] else 0.70
        yield Case(
            _name(shape, pinned, up, non_blocking),
            shape.pinned_target if pinned else pageable_target,
            partial(line_rate, shape, pinned, up, non_blocking),
        )
    yield Case("swap with pinned, each way", 0.75, swap)


def _small_cases() -> Iterator[Case]:
    sizes = [4, 2**12, 2**16, 2**18, 2**20, 2**22, 2**24]
    groups = {
        "flat": [Shape(f"flat {size} bytes", (size // 4,)) for size in sizes],
        "cast": [Shape(f"cast {size} bytes", (size // 4,), gpu_dtype=bf16) for size in sizes],
        "thin": THIN_SHAPES,
    }
    for pinned, (group, shapes) in itertools.product((True, False), groups.items()):
        for shape, (up, non_blocking) in itertools.product(shapes, _MODES):
            yield Case(
                _name(shape, pinned, up, non_blocking),
                0.90,
                partial(against_aten, shape, pinned, up, non_blocking),
                f"{'pinned' if pinned else 'pageable'} {group}{', non_blocking' * non_blocking}",
            )


def _beside_cases() -> Iterator[Case]:
    target = 0.87  # The matmul takes 1.15 times as long.
    for pinned, shape, up in itertools.product((True, False), SHAPES, (True, False)):
        work = partial(beside_compute, partial(line_rate, shape, pinned, up, True))
        group = f"beside {'pinned' if pinned else 'pageable'} copies"
        yield Case(f"beside {_name(shape, pinned, up, True)}", target, work, group)
    for shape, up in itertools.product(LONG_THIN_SHAPES, (True, False)):
        work = partial(beside_compute, partial(line_rate, shape, True, up, True))
        yield Case(f"beside {_name(shape, True, up, True)}", target, work, "beside thin rows")
    yield Case("beside a swap with pinned", target, partial(beside_compute, swap))


TABLES = [
    Table(
        "link",
        "Between host and GPU: bytes of the host tensor a second, as a share of a flat pinned DMA.",
        needs_gpu=True,
        cases=_line_rate_cases,
    ),
    Table(
        "small",
        "Small and thin transfers: speed as a multiple of torch.ops.aten.copy_.default.",
        needs_gpu=True,
        cases=_small_cases,
    ),
    Table(
        "beside",
        "An 8192 x 8192 bf16 matmul beside a transfer: its speed, as a share of that beside a DMA.",
        needs_gpu=True,
        cases=_beside_cases,
    ),
]
