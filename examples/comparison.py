"""What the examples share: their options, and running a job both ways."""

import argparse
import gc
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

import torch_blit as blit

Job = Callable[[], Any]


@dataclass(frozen=True)
class Options:
    device: str
    small: bool
    model: str | None = None

    @property
    def on_gpu(self) -> bool:
        return self.device == "cuda"


def options(description: str | None, takes_a_model: bool = False) -> Options:
    has_gpu = bool(blit.build_info.cuda) and torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if has_gpu else "cpu")
    parser.add_argument("--small", action="store_true", help="use a size that takes a moment")
    if takes_a_model:
        parser.add_argument(
            "--model", help="a Hugging Face model or folder (default: a random one)"
        )
    return Options(**vars(parser.parse_args()))


def _run(prepare: Callable[[], Job], on_gpu: bool, rounds: int) -> tuple[Any, str]:
    gc.collect()  # The last side's model.
    torch.manual_seed(0)
    job = prepare()
    job()
    if on_gpu:
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
    seconds = []
    for _ in range(rounds):
        result = None  # The last round's result is no part of this one's memory.
        start = time.perf_counter()
        result = job()
        if on_gpu:
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    report = f"{statistics.median(seconds) * 1e3:9.2f} ms"
    if on_gpu:
        report += f", peak {torch.cuda.max_memory_allocated() / 2**20:5.0f} MiB on the GPU"
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to("cpu", copy=True), result), report


def compare(
    title: str,
    setup: Options,
    pytorch: Callable[[], Job],
    ours: Callable[[], Job],
    rounds: int = 5,
    **also_ours: Callable[[], Job],
) -> None:
    """Each side prepares a job, which is timed. Their last results must be equal to the bit."""
    expected, of_pytorch = _run(pytorch, setup.on_gpu, rounds)
    lines = [f"{title}: same results", f"  PyTorch   {of_pytorch}"]
    for name, prepare in {"torch-blit": ours, **also_ours}.items():
        actual, report = _run(prepare, setup.on_gpu, rounds)
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)
        lines.append(f"  {name:10}{report}")
    print("\n".join(lines))
