"""Pageable memory as programs use it: in modest sizes, on one OpenMP thread, on a busy host."""

import ctypes
import mmap
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import product

import torch
from torch import Tensor

import torch_blit as blit
from torch_blit.bench import link
from torch_blit.bench.case import Call, Case, Table, Work, same_bits, sample
from torch_blit.bench.timing import on_one_thread, wall_timer

MIB = 2**20
GIB = 2**30
BARE_THREADS = 16


def on_bare_threads(work: Callable[[int], object]) -> None:
    """`work(thread)` must let go of the GIL."""
    with ThreadPoolExecutor(BARE_THREADS) as pool:
        list(pool.map(work, range(BARE_THREADS)))


def _bare_memcpy(host: Tensor, up: bool) -> Call:
    """Between the tensor and a small buffer for each thread: what the host itself allows."""
    buffers = torch.zeros(BARE_THREADS, 2 * MIB, dtype=torch.uint8)

    def work(thread: int) -> None:
        buffer, start = buffers[thread].data_ptr(), host.data_ptr()
        for at in range(start + thread * 2 * MIB, start + host.nbytes, buffers.nbytes):
            ctypes.memmove(*((buffer, at) if up else (at, buffer)), 2 * MIB)

    return partial(on_bare_threads, work)


def in_calls(call_bytes: int, up: bool = True, size: int = GIB) -> Work:
    """Blocking calls, one after another, through more memory than a cache holds."""
    values = sample([size // 4], torch.float32, "cuda")
    host, gpu = link.on_host(values, pinned=False), values.flip(0)
    dst, src = (gpu, host) if up else (host, gpu)
    pairs = list(zip(dst.split(call_bytes // 4), src.split(call_bytes // 4), strict=True))

    def run(copy: Callable[[Tensor, Tensor], object]) -> None:
        for pair in pairs:
            copy(*pair)

    def check() -> bool:
        run(blit.copy_)
        return same_bits(gpu, host)

    peers: dict[str, Call] = {
        "eager": partial(run, Tensor.copy_),
        "bare memcpy": _bare_memcpy(host, up),
    }
    scale = size / link.FLAT_BYTES
    call = partial(run, blit.copy_)
    return Work(call, check, link.flat_dma(up), wall_timer(), peers, limit_scale=scale, bytes=size)


def on_one_openmp_thread(up: bool) -> Work:
    work = in_calls(GIB, up)
    return replace(work, timer=on_one_thread(work.timer))


def beside_busy_processes(count: int, prepare: Callable[[], Work]) -> Work:
    work = prepare()
    for _ in range(count):
        spin = [sys.executable, "-S", "-c", "while True: pass"]
        work.resources.callback(work.resources.enter_context(subprocess.Popen(spin)).kill)
    return work


def after_a_parallel_operator(call_bytes: int, up: bool) -> Work:
    """OpenMP's threads spin for a while after it. The operator's own time does not count."""
    gpus = sample([16, call_bytes // 4], torch.float32, "cuda")
    hosts, busywork = link.on_host(gpus.flip(0), pinned=False), torch.ones(2**20)
    pairs = list(zip(*((gpus, hosts) if up else (hosts, gpus)), strict=True))

    def seconds(copy: Callable[[Tensor, Tensor], object]) -> float:
        total = 0.0
        for pair in pairs:
            busywork.mul_(1.0)
            total += wall_timer()(partial(copy, *pair))
        return total

    ours, eager = partial(seconds, blit.copy_), partial(seconds, Tensor.copy_)
    return Work(ours, lambda: ours() > 0 and same_bits(gpus, hosts), eager, lambda call: call())


def on_one_transfer_thread(up: bool) -> Work:
    work = in_calls(32 * MIB, up)
    work.resources.callback(blit.set_transfer_threads, blit.get_transfer_threads())
    blit.set_transfer_threads(1)
    return work


def against_eager(prepare: Callable[[], Work]) -> Work:
    work = prepare()
    return replace(work, limit=work.peers["eager"], limit_scale=1.0, peers={})


def down_into_new_memory() -> Work:
    gpu = sample([GIB // 4], torch.float32, "cuda")
    results: list[object] = []  # Freeing them is no part of the time.

    def write_new_huge_pages() -> None:
        results.append(memory := mmap.mmap(-1, GIB, mmap.MAP_PRIVATE))
        memory.madvise(mmap.MADV_HUGEPAGE)
        start, share = ctypes.addressof(ctypes.c_char.from_buffer(memory)), GIB // BARE_THREADS
        on_bare_threads(lambda thread: ctypes.memset(start + thread * share, 1, share))

    def timer(call: Call) -> float:
        results.clear()
        return wall_timer()(call)

    return Work(
        lambda: results.append(blit.to(gpu, "cpu")),
        lambda: same_bits(gpu, blit.to(gpu, "cpu")),
        write_new_huge_pages,
        timer,
        {"eager": lambda: results.append(gpu.cpu())},
        bytes=GIB,
    )


def pinning_anew() -> Work:
    host = sample([GIB // 4 + 2**18], torch.float32, "cuda").cpu()
    results: list[Tensor] = []

    def timer(call: Call) -> float:
        nonlocal host
        host = host[1024:]  # A size that keeps coming back would go to PyTorch's cache.
        results.clear()
        torch.ops.blit._settle_pinned_memory()
        torch._C._host_emptyCache()
        return wall_timer()(call)

    def check() -> bool:
        pinned = blit.to(host, pin_memory=True)
        return pinned.is_pinned() and same_bits(host, pinned)

    return Work(
        lambda: results.append(blit.to(host, pin_memory=True)),
        check,
        lambda: results.append(host.pin_memory()),
        timer,
        needs_warm_up=False,
    )


class _Images(torch.utils.data.Dataset[Tensor]):
    def __len__(self) -> int:
        return 2**20

    def __getitem__(self, index: int) -> Tensor:
        return torch.full((3, 224, 224), index % 200 / 100).sin_()


def resnet_step() -> Work:
    """A forward pass in bfloat16, fed by six workers that never run out of work."""
    from torchvision.models import resnet50

    model = blit.to(resnet50().eval(), "cuda", torch.bfloat16, memory_format=torch.channels_last)
    batches = iter(torch.utils.data.DataLoader(_Images(), batch_size=128, num_workers=6))

    @torch.no_grad()
    def step(upload: Callable[[Tensor], Tensor]) -> None:
        model(upload(next(batches)).to(torch.bfloat16, memory_format=torch.channels_last))

    def check() -> bool:
        return same_bits(blit.to(batch := next(batches), "cuda"), batch)

    ours, eager = partial(step, partial(blit.to, device="cuda")), partial(step, Tensor.cuda)
    return Work(ours, check, eager, wall_timer(12))


def with_the_cores_taken() -> Iterator[Case]:
    cores = len(os.sched_getaffinity(0))
    for size, (up, way) in product([1, 4, 16, 64], [(True, "up"), (False, "down")]):
        group = "1 to 64 MiB, straight after a parallel operator, against eager"
        prepare = partial(after_a_parallel_operator, size * MIB, up)
        yield Case(f"{size} MiB, {way}, after a parallel operator", 0.95, prepare, group)
        group = "1 to 64 MiB, with every core busy, against eager"
        calls = partial(against_eager, partial(in_calls, size * MIB, up, 256 * MIB))
        busy = partial(beside_busy_processes, cores, calls)
        yield Case(f"{size} MiB, {way}, with every core busy", 0.90, busy, group)


def cases() -> Iterator[Case]:
    for up, way in [(True, "up"), (False, "down")]:
        yield Case(f"1 GiB, {way}", 0.80, partial(in_calls, GIB, up))
        yield Case(f"1 GiB, {way}, on one OpenMP thread", 0.80, partial(on_one_openmp_thread, up))
    for size, target in [(1, 0.25), (4, 0.40), (16, 0.55), (64, 0.70)]:
        yield Case(f"uploads of {size} MiB", target, partial(in_calls, size * MIB))
    six_busy = partial(beside_busy_processes, 6, partial(in_calls, 32 * MIB))
    yield Case("32 MiB, beside six busy processes", 0.35, six_busy)
    yield Case("down into new memory, against writing new huge pages", 0.85, down_into_new_memory)
    yield from with_the_cores_taken()
    for name, prepare in [
        ("one transfer thread, up", partial(on_one_transfer_thread, True)),
        ("one transfer thread, down", partial(on_one_transfer_thread, False)),
    ]:
        yield Case(f"32 MiB, {name}, against eager", 0.91, partial(against_eager, prepare))
    yield Case("pinning a new GiB, against eager", 2.9, pinning_anew)
    if find_spec("torchvision"):
        yield Case("ResNet-50 from a DataLoader, against eager", 1.18, resnet_step)


TABLE = Table(
    "pageable",
    "Pageable memory: speed as a share of a flat pinned cudaMemcpyAsync, or of what is named.",
    needs_gpu=True,
    cases=cases,
)
