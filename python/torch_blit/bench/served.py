"""Single calls of PyTorch's, with serving on and off, on both sides of the rules for declining."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

import torch_blit as blit
from torch_blit.bench.case import Call, Case, Table, Work, same_bits, sample
from torch_blit.bench.programs import on_and_off
from torch_blit.bench.timing import gpu_timer, wall_timer

Function = Callable[[Tensor], Tensor]

# Each takes bfloat16 of shape (n, 16, 8, 128).
REARRANGEMENTS: dict[str, Function] = {
    "cat of two 64-wide halves": lambda x: torch.cat([x[..., 64:], x[..., :64]], -1),
    "cat along the first axis": lambda x: torch.cat(x.chunk(2)[::-1]),
    "cat of 8 heads": lambda x: torch.cat(x.unbind(2), -1),
    "cat of ragged rows": lambda x: torch.cat(x.flatten(1).split([5001, 11383], 1)[::-1], 1),
    "stack of pairs": lambda x: torch.stack(x.flatten().chunk(2), -1),
    "stack of ragged triples": lambda x: torch.stack(x.view(-1, 256)[:, :255].chunk(3, 1), -1),
    "roll of two axes": lambda x: x.roll((-3, -3), (1, 2)),
    "roll of the last axis": lambda x: x.flatten(2).roll(5, -1),
    "flip of an outer axis": lambda x: x.flip(1),
    "flip of the last axis": lambda x: x.flatten(2).flip(-1),
}
PADS: dict[str, Function] = {
    "pad of rows of 1024": lambda x: pad(x.flatten(2), (1, 1, 1, 1)),
    "pad of rows of 128": lambda x: pad(x, (1, 1, 1, 1, 2, 0)),
    "pad of rows of 32": lambda x: pad(x.view(-1, 32, 32), (1, 1, 1, 1)),
    "pad of an outer axis": lambda x: pad(x, (0, 0, 0, 0, 0, 3), value=-1.0),
}
TARGETS = {"cat of two 64-wide halves": 0.92, "stack of ragged triples": 0.75}
COPIES: dict[str, Function] = {
    "clone": Tensor.clone,
    "cast to float32": Tensor.float,
    "cast to float16": Tensor.half,
    "transposition": lambda x: x.flatten(1).t().contiguous(),
    "heads": lambda x: x.transpose(1, 2).contiguous(),
    "half rows": lambda x: x[..., :64].contiguous(),
    "every second element": lambda x: x[..., ::2].contiguous(),
    "broadcast": lambda x: x[..., :1].expand_as(x).contiguous(),
}
BLOCK = (16, 8, 128)
BLOCK_BYTES = 32 * 2**10


def against_the_limit(function: Function) -> Work:
    x = sample((8192, *BLOCK), torch.bfloat16, "cuda")
    served, traffic = blit.enabled()(partial(function, x)), x.nbytes + function(x).nbytes
    return Work(
        served,
        lambda: same_bits(served(), function(x)),
        partial(torch.empty_like(x).copy_, x),
        gpu_timer,
        {"eager": partial(function, x)},
        limit_scale=traffic / (2 * x.nbytes),
        bytes=traffic,
    )


def against_eager(function: Function, size: int, device: str) -> Work:
    x = sample((size // BLOCK_BYTES, *BLOCK), torch.bfloat16, device)

    def loop() -> list[Tensor]:
        for _ in range(min(2**28 // size, 500)):
            result = function(x)
        return [result]

    return on_and_off(loop, wall_timer(gpu=device == "cuda"))


def at_each_size(device: str, functions: dict[str, Function], group: str) -> Iterator[Case]:
    for size in (2**16, 2**18, 2**20, 2**23, 2**26):
        for name, function in functions.items():
            prepare: Call = partial(against_eager, function, size, device)
            yield Case(f"{name}, {size >> 10} KiB", 0.97, prepare, f"{group}, {size >> 10} KiB")


def gpu_cases() -> Iterator[Case]:
    for name, function in (REARRANGEMENTS | PADS).items():
        target = 0.85 if name in PADS else TARGETS.get(name, 0.90)
        yield Case(f"{name}, against the limit", target, partial(against_the_limit, function))
    yield from at_each_size("cuda", COPIES | REARRANGEMENTS | PADS, "on the GPU")
    downloads: dict[str, Function] = {
        "download": Tensor.cpu,
        "download with a cast": lambda x: x.to("cpu", torch.float32),
    }
    uploads: dict[str, Function] = {
        "upload": Tensor.cuda,
        "upload with a cast": lambda x: x.to("cuda", torch.float32),
        "upload of half rows": lambda x: x[..., :64].cuda(),
    }
    yield from at_each_size("cuda", downloads, "downloads")
    yield from at_each_size("cpu", uploads, "uploads")


TABLES = [
    Table(
        "served",
        "PyTorch's calls on a GPU with serving on: speed as a multiple of that without, or as a "
        "share of cudaMemcpyAsync.",
        needs_gpu=True,
        cases=gpu_cases,
    ),
    Table(
        "cpu-served",
        "PyTorch's calls on the CPU with serving on: speed as a multiple of that without.",
        needs_gpu=False,
        cases=partial(at_each_size, "cpu", COPIES | REARRANGEMENTS | PADS, "on the CPU"),
    ),
]
