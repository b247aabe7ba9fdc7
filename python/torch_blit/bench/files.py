"""A safetensors file, freshly mapped, into tensors that exist on the GPU. It needs safetensors."""

import mmap
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import torch

import torch_blit as blit
from torch_blit.bench import link
from torch_blit.bench.case import Call, Case, Table, Work, same_bits, sample
from torch_blit.bench.pageable import BARE_THREADS, MIB, on_bare_threads
from torch_blit.bench.timing import wall_timer

LAYER = [(2048,), (2048, 2048), (512, 2048), (512, 2048), (2048, 2048), (2048,)]
LAYER += [(8192, 2048), (8192, 2048), (2048, 8192)]
"""Of a Llama of a billion parameters: 122 MB in bfloat16."""

Take = Callable[[str, torch.Tensor], object]
Loader = Callable[[Path, Take], None]
Loaders = Callable[[], dict[str, Loader]]
"""Finds other libraries' ways to load a file."""


def cached(loaders: Loaders, folder: str | None, layers: int = 33) -> Work:
    resources = ExitStack()
    path = Path(resources.enter_context(tempfile.TemporaryDirectory(dir=folder))) / "a.safetensors"
    shapes = enumerate(LAYER * layers)
    saved = {f"{number:04}": sample(shape, torch.bfloat16, "cuda") for number, shape in shapes}
    safetensors = import_module("safetensors.torch")
    safetensors.save_file(blit.to(saved, "cpu"), path)
    with path.open("rb") as file:
        os.fsync(file.fileno())
    weights = {name: torch.zeros_like(tensor) for name, tensor in saved.items()}

    def ours() -> None:
        blit.to(safetensors.load_file(path), "cuda", out=weights)

    def check() -> bool:
        ours()
        return all(same_bits(weights[name], tensor) for name, tensor in saved.items())

    def take(name: str, tensor: torch.Tensor) -> torch.Tensor:
        return weights[name].copy_(tensor)

    peers: dict[str, Call] = {
        "eager": lambda: [take(*e) for e in safetensors.load_file(path).items()]
    }
    peers |= {name: partial(load, path, take) for name, load in loaders().items()}
    size = sum(tensor.nbytes for tensor in saved.values())
    work = Work(ours, check, link.flat_dma(True), wall_timer(), peers, resources=resources)
    work.limit_scale, work.bytes, work.operands = size / link.FLAT_BYTES, size, path
    return work


def not_cached(loaders: Loaders) -> Work:
    work = cached(loaders, None, layers=8)
    assert isinstance(work.operands, Path)
    file = os.open(work.operands, os.O_RDONLY | os.O_DIRECT)
    work.resources.callback(os.close, file)
    buffers = [mmap.mmap(-1, 4 * MIB) for _ in range(BARE_THREADS)]

    def read_directly(thread: int) -> None:
        for at in range(thread * 4 * MIB, work.bytes, BARE_THREADS * 4 * MIB):
            os.preadv(file, [buffers[thread]], at)

    def timer(call: Call) -> float:
        os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
        return wall_timer()(call)

    work.limit, work.limit_scale = partial(on_bare_threads, read_directly), 1.0
    work.timer, work.needs_warm_up = timer, False
    return work


def cases(loaders: Loaders) -> Iterator[Case]:
    if find_spec("safetensors"):
        yield Case("4 GB, cached", 0.80, partial(cached, loaders, None))
        yield Case("4 GB, on tmpfs", 0.60, partial(cached, loaders, "/dev/shm"))
        yield Case("1 GB, not cached, against direct reads", 0.92, partial(not_cached, loaders))


def table(loaders: Loaders = dict) -> Table:
    return Table(
        "files",
        "A mapped file onto the GPU: speed as a share of a flat pinned DMA, or as named.",
        needs_gpu=True,
        cases=partial(cases, loaders),
    )
