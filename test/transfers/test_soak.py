"""Eight threads send tensors round every route, free them at once, and run out of memory.

TORCH_BLIT_SOAK_SECONDS says for how long, and PYTORCH_CUDA_ALLOC_CONF with which allocator.
"""

import ctypes
import gc
import json
import os
import random
import threading
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial

import pytest
import torch
from support import GPUS, MIB, ROOT, finish, needs_gpu, resident_bytes
from support.serving import python

import torch_blit as blit
from torch_blit._tuning import tuned

SECONDS = float(os.environ.get("TORCH_BLIT_SOAK_SECONDS", "4"))
THREADS, ROUNDS = 8, 4
M_MMAP_THRESHOLD = -3
DTYPES = [torch.uint8, torch.bfloat16, torch.float32, torch.float32, torch.int64]
SHAPES = [(3, 5), (40, 70), (301, 257), (900, 1100), (2500, 2050)]
ALLOCATORS = {
    "pageable": lambda count, dtype: torch.empty(count, dtype=dtype),
    "pinned": lambda count, dtype: torch.empty(count, dtype=dtype, pin_memory=True),
    "empty_pinned": lambda count, dtype: blit.empty_pinned(count, dtype=dtype),
}


def by_list(dst, src, **options):
    blit.foreach_copy_(dst.tensor_split(3), src.tensor_split(3), **options)


def by_blocks(dst, src, **options):
    order = torch.arange(len(src) - 1, -1, -1)
    blit.copy_blocks_(dst, src, order, order, dim=0, cast=True, **options)


def in_the_background(dst, src, non_blocking):
    blit.start_copy(dst.tensor_split(3), src.tensor_split(3)).wait(non_blocking=non_blocking)


def by_swapping_lists(dst, src, **options):
    blit.foreach_swap_(dst.tensor_split(3), src.tensor_split(3), **options)


COPIES = [blit.copy_, blit.copy_, blit.copy_flat_, by_list, by_blocks, in_the_background]
SWAPS = [blit.swap_, by_swapping_lists]


def blank(rng, shape, dtype, place):
    rows, columns = shape
    allocate = ALLOCATORS.get(place, partial(torch.empty, device=place))
    memory = allocate(rows * (columns + 3), dtype=dtype)
    strides = rng.choice([(columns, 1), (columns, 1), (columns + 3, 1), (1, rows)])
    return memory.as_strided(shape, strides)


def hop(rng, src, gpus, last_gpu, counts):
    """The same values somewhere else, but never from host to host, which would ignore streams."""
    # Host memory is ordered with one GPU's stream, so it goes back to that one.
    place = last_gpu
    if src.is_cuda:
        place = rng.choice([*gpus * len(gpus), *["pageable", "pinned"] * 4, "empty_pinned"])
    move = rng.choice(COPIES + SWAPS)
    dst = blank(rng, src.shape, src.dtype if move in SWAPS else rng.choice(DTYPES), place)
    non_blocking = rng.random() < 0.8
    if move in COPIES and rng.random() < 0.1:
        try:
            with tuned(steps_until_failure=rng.randint(1, 9)):
                move(dst, src, non_blocking=non_blocking)
            return dst
        except torch.OutOfMemoryError:
            counts["failures that were injected"] += 1
    move(dst, src, non_blocking=non_blocking)
    return dst


def trip(rng, originals, gpus, counts):
    original = rng.choice(originals)
    tensor = blit.add_(blit.to_copy(original), offset := rng.randrange(100))
    last_gpu = rng.choice(gpus)
    if rng.random() < 0.3:
        with torch.cuda.device(last_gpu):
            torch.cuda._sleep(2_000_000)  # The host runs ahead, and frees what is still in use.
    for _ in range(6):
        last_gpu = str(tensor.device) if tensor.is_cuda else last_gpu
        tensor = hop(rng, tensor, gpus, last_gpu, counts)
    result = blit.to_copy(tensor, tensor.device if tensor.is_cuda else last_gpu, non_blocking=True)
    result = blit.to_copy(result, original.device, torch.uint8)
    counts["right" if torch.equal(result, original + offset) else "wrong"] += 1


def travel(seed, streams, originals, stop, counts):
    rng = random.Random(seed)
    with ExitStack() as stack:
        for stream in reversed(streams):
            stack.enter_context(torch.cuda.stream(stream))
        while not stop.is_set():
            try:
                trip(rng, originals, [str(stream.device) for stream in streams], counts)
            except torch.OutOfMemoryError:
                counts["trips that ran out of memory"] += 1
    counts["threads that finished"] += 1


def starve_for_a_moment():
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        torch.cuda.empty_cache()
        time.sleep(0.03)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def run_round(number, streams, originals):
    stop, counts = threading.Event(), [Counter() for _ in streams]
    threads = [
        threading.Thread(
            target=travel, args=(number * THREADS + i, s, originals, stop, counts[i]), daemon=True
        )
        for i, s in enumerate(streams)
    ]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + SECONDS / ROUNDS
    while time.monotonic() < deadline:
        time.sleep(0.5)
        starve_for_a_moment()
    stop.set()
    for thread in threads:
        thread.join(120)
    return sum(counts, Counter())


def memory_in_use():
    gc.collect()
    torch.ops.blit._finish_copies()
    finish()
    torch.cuda.empty_cache()
    ours = torch.ops.blit._settle_pinned_memory()
    torch._C._host_emptyCache()
    ctypes.CDLL(None).malloc_trim(0)
    pinned = ours + torch.cuda.host_memory_stats()["allocated_bytes.current"]
    return {
        "gpu": sum(map(torch.cuda.memory_allocated, range(GPUS))),
        "pinned": pinned,
        "host": resident_bytes(),
    }


@needs_gpu
@pytest.mark.parametrize("gpus", [1, pytest.param(2, marks=pytest.mark.two_gpus)])
def test_nothing_is_wrong_hangs_or_leaks(gpus):
    # Or each thread's arena would keep up to 64 MiB of what was freed, which looks like a leak.
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, MIB)
    originals = [torch.randint(100, shape, dtype=torch.uint8, device="cuda") for shape in SHAPES]
    streams = [[torch.cuda.Stream(gpu) for gpu in range(gpus)] for _ in range(THREADS)]
    torch.cuda.synchronize()
    idle = memory_in_use()["pinned"]
    held = [ALLOCATORS[place](MIB, torch.uint8) for place in ("pinned", "empty_pinned")]
    assert memory_in_use()["pinned"] == idle + len(held) * MIB  # So a leak would show.
    counts, memory = Counter(), []
    for number in range(ROUNDS):
        counts += run_round(number, streams, originals)
        assert counts["threads that finished"] == THREADS * (number + 1)
        memory.append(memory_in_use())
    print(torch.cuda.get_allocator_backend(), dict(counts), memory)
    assert counts["wrong"] == 0
    for kind in ("right", "failures that were injected", "trips that ran out of memory"):
        assert counts[kind] > 0
    # The first rounds load kernels and start threads' pools.
    assert (memory[-1]["gpu"], memory[-1]["pinned"]) == (memory[0]["gpu"], memory[0]["pinned"])
    assert memory[-1]["host"] - memory[1]["host"] < 64 * MIB


def test_the_background_outlasts_ctrl_c_forks_captures_and_exit(device):
    seconds = SECONDS / (4 if device == "cuda" else 8)
    counts = json.loads(python(ROOT / "test/background/soak.py", device, str(seconds)).stdout)
    print(counts)
    assert counts.pop("threads that lasted") == 4
    assert set(counts) == {"right", "interrupt", "fork", *["capture"] * (device == "cuda")}
