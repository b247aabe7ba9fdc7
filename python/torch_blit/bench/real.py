"""Real layouts: on one GPU, replayed from CUDA graphs, and on one CPU thread."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

import torch_blit as blit
from torch_blit.bench.case import Call, Case, Table, Work, same_bits, sample
from torch_blit.bench.layouts import Layout, View, drawn, named
from torch_blit.bench.timing import compiled, gpu_timer, on_one_thread, wall_timer

SEED = 2026
"""The cost model was fitted on other seeds."""
COLD_BYTES = 400e6
"""A case goes round so many copies of its operands that no cache holds them."""
WARM_CALLS = 40
BUFFER_ALIGNMENT = 512
PAGE_BYTES = 4096

Copy = Callable[[Tensor, Tensor], object]
Operands = list[tuple[Tensor, Tensor]]


def _buffers(view: View, copies: int, device: str) -> Tensor:
    """A row for each copy, aligned as PyTorch's allocations are."""
    length = -(-view.buffer // BUFFER_ALIGNMENT) * BUFFER_ALIGNMENT
    return sample([length], view.dtype, device).repeat(copies, 1)


def _operands(layout: Layout, copies: int, device: str) -> tuple[Operands, Callable[[], bool]]:
    dsts, srcs = _buffers(layout.dst, copies, device), _buffers(layout.src, copies, device)
    pairs = [
        (layout.dst.of(dst, layout.shape), layout.src.of(src, layout.shape))
        for dst, src in zip(dsts, srcs, strict=True)
    ]

    def check() -> bool:
        expected = dsts[0].clone()
        layout.dst.of(expected, layout.shape).copy_(pairs[0][1])
        blit.copy_(*pairs[0])
        return same_bits(dsts[0], expected)

    return pairs, check


def _flat_bytes(traffic: int) -> int:
    """Whole pages: CUDA copies any other length a fifth slower, which would flatter every case."""
    return round(traffic / 2 / PAGE_BYTES) * PAGE_BYTES


def _flat_operands(traffic: int, copies: int, device: str) -> Operands:
    size = _flat_bytes(traffic)
    flat = View(torch.uint8, size, (1,), 0)
    return _operands(Layout("flat", (size,), flat, flat), copies, device)[0]


def _in_turn(copy: Copy, pairs: Sequence[tuple[Tensor, Tensor]]) -> None:
    for dst, src in pairs:
        copy(dst, src)


def _graph(copy: Copy, pairs: Operands) -> Call:
    """Replayed, so that the gaps between launches from Python do not count."""
    copy(*pairs[0])  # Loads or compiles its kernel.
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    # Not torch.cuda.graph(), which would collect garbage and empty the cache for each.
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        _in_turn(copy, pairs)
        graph.capture_end()
    return graph.replay


def _traffic(layout: Layout, device: str) -> int:
    return sum(view.bytes_touched(layout.shape, device) for view in (layout.dst, layout.src))


def cold(layout: Layout, compiles: bool) -> Work:
    traffic = _traffic(layout, "cuda")
    copies = math.ceil(COLD_BYTES / traffic)
    pairs, check = _operands(layout, copies, "cuda")
    flat = _flat_operands(traffic, copies, "cuda")
    work = Work(
        _graph(blit.copy_, pairs),
        check,
        limit=_graph(Tensor.copy_, flat),
        timer=gpu_timer,
        peers={"eager": _graph(Tensor.copy_, pairs)},
        limit_scale=traffic / (2 * _flat_bytes(traffic)),
        bytes=traffic * copies,
        operands=(pairs, flat),
    )
    if compiles:
        work.compile_peer = lambda: _graph(compiled(lambda to, of: to.copy_(of)), pairs)
    return work


def warm(layout: Layout) -> Work:
    pairs, check = _operands(layout, 1, "cuda")
    ours, eager = (_graph(copy, pairs * WARM_CALLS) for copy in (blit.copy_, Tensor.copy_))
    return Work(ours, check, limit=eager, timer=gpu_timer, operands=pairs)


def on_the_cpu(layout: Layout) -> Work:
    traffic = _traffic(layout, "cpu")
    copies = math.ceil(COLD_BYTES / traffic)
    pairs, check = _operands(layout, copies, "cpu")
    flat = [
        (a.view(torch.float32), b.view(torch.float32))
        for a, b in _flat_operands(traffic, copies, "cpu")
    ]
    return Work(
        partial(_in_turn, blit.copy_, pairs),
        check,
        limit=partial(_in_turn, Tensor.copy_, flat),
        timer=on_one_thread(wall_timer(gpu=False)),
        peers={"eager": partial(_in_turn, Tensor.copy_, pairs)},
        limit_scale=traffic / (2 * _flat_bytes(traffic)),
        bytes=traffic * copies,
        needs_warm_up=False,
    )


def gpu_cases(seed: int = SEED) -> Iterator[Case]:
    for layout in named():
        yield Case(layout.name, 0.70, partial(cold, layout, True), "named", 0.97)
    for layout in drawn(seed, 200, 4e6, 300e6):
        yield Case(f"drawn {layout.name}", 0.70, partial(cold, layout, False), "drawn", 0.94, 0.88)
    for layout in drawn(seed, 150, 16 * 2**10, 4e6):
        group = "small, as a multiple of eager"
        yield Case(f"small {layout.name}", 0.91, partial(warm, layout), group, 1.10)


def cpu_cases() -> Iterator[Case]:
    for layout in named():
        yield Case(layout.name, None, partial(on_the_cpu, layout), "named", 0.80)


GPU_TABLE = Table(
    "real",
    "Real layouts on one GPU: speed as a share of a flat copy of the sectors that a case touches.",
    needs_gpu=True,
    cases=gpu_cases,
    behind_eager=0.03,
    takes_a_seed=True,
)
CPU_TABLE = Table(
    "cpu-real",
    "Real layouts on one CPU thread: speed as a share of a dense Tensor.copy_ of as many bytes.",
    needs_gpu=False,
    cases=cpu_cases,
    behind_eager=0.10,
)
