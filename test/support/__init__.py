"""Places for tensors, and the marks that skip what this machine cannot run."""

import itertools
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

import torch_blit as blit

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "test" / "fixtures"

GPUS = torch.cuda.device_count() if blit.build_info.cuda else 0
needs_gpu = pytest.mark.skipif(GPUS < 1, reason="needs a GPU")
needs_two_gpus = pytest.mark.two_gpus

DEVICES = ["cpu", "cuda"]
LINK_PAIRS = [("cuda", "cpu"), ("cpu", "cuda"), ("cuda", "pinned"), ("pinned", "cuda")]
PLACE_PAIRS = [("cpu", "cpu"), ("cuda", "cuda"), *LINK_PAIRS]
MIB = 2**20

# Thresholds so low that small tensors take every route, in many pieces.
TINY_LIMITS = {
    "max_count": 3000,
    "pinned_chunk_bytes": 2048,
    "ring_chunk_bytes": 1024,
    "min_chunk_bytes": 256,
    "min_touch_bytes": 5000,
    "touch_ahead_chunks": 3,
    "mapped_kernel_bytes": 200,
    "mapped_scatter_count": 16,
    "driver_pageable_bytes": 100,
    "host_packing_bytes": 60,
    "max_box_count": 500,
    "streaming_bytes": 8000,
    "min_list_chunk_bytes": 256,
    "min_list_dma_bytes": 1000,
    "max_host_block_bytes": 250,
    "part_round_bytes": 700,
    "part_round_blocks": 2,
    "own_broadcast_bytes": 2000,
    "own_broadcast_run_bytes": 200,
    "min_dma_row_bytes": 8,
    "min_dma_bytes": 256,
    "min_tile_count": 4,
    "search_elements": 0,
    "max_tile_bytes": 4096,
    "max_dma_pitch": 4000,
    "elements_for_each_turn": 1000,
    "four_bit_scratch_bytes": 700,
    "cpu_streaming_work_bytes": 5000,
    "cpu_prefetching_work_bytes": 3000,
    "cpu_min_quartered_bytes": 300,
    "cpu_thread_bytes": 1000,
}


def thresholds():
    """Every field of the tuning data, by the name that tuned() takes, with its value."""
    csrc, exchange = ROOT / "csrc", torch.ops.blit._exchange_setting
    values = {}
    gpu = ("core/planner.h", "exec/limits.h", "cuda/choose_walk.h", "cuda/tuning.h")
    for header in (*gpu, "cpu/tuning.h"):
        for field in re.findall(r"^  int64_t (\w+) =", (csrc / header).read_text(), re.MULTILINE):
            name = f"cpu_{field}" if header.startswith("cpu") else field
            values[name] = exchange(name, 1)
            exchange(name, values[name])
    return values


def on_places(*places):
    marks = [] if set(places) == {"cpu"} else [needs_gpu]
    return pytest.param(places if len(places) > 1 else places[0], marks=marks, id="<".join(places))


def put(tensor, place):
    """A copy in `place`: "cpu", "pinned" or a CUDA device."""
    return tensor.cpu().pin_memory() if place == "pinned" else tensor.to(place, copy=True)


def finish():
    for index in range(GPUS):
        torch.cuda.synchronize(index)


def torchrun(ranks, *command, **variables):
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    interfaces = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    done = subprocess.run(
        [*launcher, *loopback, Path(__file__).with_name("run_rank.py"), *command],
        env=os.environ | interfaces | variables | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def keep_busy(milliseconds=50):
    """Delays the current stream, and returns an event that says whether the delay is over."""
    torch.cuda._sleep(milliseconds * 2_000_000)
    return torch.cuda.current_stream().record_event()


@contextmanager
def gpu_scratch_at_most(limit):
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    yield
    assert torch.cuda.max_memory_allocated() - before <= limit
    assert torch.cuda.memory_allocated() == before


@contextmanager
def failing_at_line(number, error, failures):
    """Raises before that line of the package's code, counted over all that run."""
    lines = itertools.count()

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(str(Path(blit.__file__).parent)):
            return None
        if event == "line" and next(lines) == number:
            failures.append(frame.f_lineno)
            raise error
        return trace

    was = sys.gettrace()
    sys.settrace(trace)
    try:
        with torch.enable_grad():
            yield
    finally:
        sys.settrace(was)
