"""The peak memory of an offloaded model, for each library in a process of its own."""

import argparse
import copy
import importlib
import multiprocessing
import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch

import torch_blit as blit
from torch_blit.bench.transformer import SHAPES, Transformer, installed_peers

MIB = 2**20


class HostPeak(threading.Thread):
    """The growth of the resident size. Not every kernel can reset its own high-water mark."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._before, self.bytes = self._now(), 0
        self.start()

    @staticmethod
    def _now() -> int:
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def run(self) -> None:
        while True:
            self.bytes = max(self.bytes, self._now() - self._before)
            time.sleep(0.01)


def row_of(arguments: argparse.Namespace, name: str) -> str:
    width, hidden = SHAPES[arguments.size]
    torch.cuda.set_per_process_memory_fraction(arguments.cap * 1e9 / torch.cuda.mem_get_info()[1])
    offload = installed_peers().get(name) or partial(blit.offload, device="cuda")
    x = expected = torch.randn(1, 16, width, dtype=torch.bfloat16, device="cuda")
    model = Transformer(width, hidden, 0)
    for _ in range(arguments.blocks):
        with torch.device("cuda"):
            (block,) = Transformer(width, hidden, 1).blocks
        expected = block(expected)
        model.blocks.append(block.cpu())  # Not by ours, whose ring would then not count.
    expected = copy.deepcopy(model.norm).cuda()(expected)
    if name != "torch-blit":  # Its code is no part of its cost.
        importlib.import_module("accelerate" if name == "accelerate" else "diffusers.hooks")
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    host, seconds = HostPeak(), [time.perf_counter()]
    offload(model)
    matches = []
    for _ in range(3):
        torch.cuda.synchronize()
        seconds.append(time.perf_counter())
        with torch.no_grad():
            matches.append(torch.equal(model(x), expected))
    if name == "torch-blit" and not all(matches):
        raise RuntimeError("torch-blit gave a wrong result")
    times = seconds[1] - seconds[0], time.perf_counter() - seconds[-1]
    peaks = host.bytes / MIB, torch.cuda.max_memory_reserved() / MIB
    figures = f"{peaks[0]:.0f} | {peaks[1]:.0f} | {times[0]:.2f} | {times[1]:.3f}"
    return f"| {name} | {figures} | {sum(matches)} of {len(matches)} |"


def main() -> None:
    names = ["torch-blit", *installed_peers()]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", action="append", choices=names, help="default: all")
    parser.add_argument("--size", choices=SHAPES, default="236 MiB", help="of a block")
    parser.add_argument("--blocks", type=int, default=12)
    parser.add_argument("--cap", type=float, default=4, help="the GPU's memory, in GB")
    arguments = parser.parse_args()
    print("| library | host MiB, beyond the model | GPU MiB reserved | set-up s | pass s | right |")
    print("| --- " * 6 + "|")
    spawn = multiprocessing.get_context("spawn")
    for name in arguments.library or names:
        with ProcessPoolExecutor(1, spawn) as pool:
            print(pool.submit(row_of, arguments, name).result(), flush=True)


if __name__ == "__main__":
    main()
