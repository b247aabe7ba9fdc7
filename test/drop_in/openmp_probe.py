"""Prints the calls that enter OpenMP only with the switch on. Each runs in a fork of its own."""

import os
import random
import time
from pathlib import Path

import torch

import torch_blit as blit
from torch_blit._tuning import tuned


def random_call(rng):
    """Around the sizes at which PyTorch starts to use threads."""
    count = int(2 ** rng.uniform(14, 21))
    columns = rng.choice([1, 3, 64, 1000])
    shape = rng.choice([(count // columns, columns), (2, count // columns // 2, columns)])
    dtype = rng.choice(["float", "half", "bfloat16", "uint8"])
    x = f"torch.empty({shape}, dtype=torch.{dtype})" + rng.choice(["", ".mT", ".mT", "[..., ::2]"])
    parts = f"{x}.chunk({rng.choice([2, 8, 100])}, {rng.choice([0, -1])})"
    return rng.choice(
        [
            f"{x}.contiguous()",
            f"{x}.to(torch.{rng.choice(['float', 'half'])}, memory_format=torch.contiguous_format)",
            f"{x}.flip({rng.choice([0, -1])})",
            f"{x}.roll({rng.choice([0, 1, count // 2, columns // 2])}, {rng.choice([0, -1, ()])})",
            f"{x}.roll((1, 2), (0, 1))",
            f"torch.constant_pad_nd({x}, (1, 2))",
            f"(lambda x: torch.cat([x] * {rng.choice([1, 2, 30])}, {rng.choice([0, -1])}))({x})",
            f"torch._foreach_copy_([torch.empty(p.shape) for p in {parts}], {parts})",
        ]
    )


def other_threads():
    names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
    return sum("blit-transfer" not in name for name in names)


def enters_openmp(call, switch):
    if (child := os.fork()) == 0:
        try:
            switch()
            before = other_threads()
            eval(call)
            if other_threads() > before:
                time.sleep(0.01)  # One of ours may not have its name yet.
            os._exit(other_threads() > before)
        finally:
            os._exit(2)
    return [False, True][os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])]


torch.set_num_threads(2)
rng = random.Random(0)
calls = [random_call(rng) for _ in range(150)]
with tuned(serve_without_gain=1):
    serial = [call for call in calls if not enters_openmp(call, blit.disable)]
    assert 20 < len(serial) < len(calls) - 20
    print(*(call for call in serial if enters_openmp(call, blit.enable)), sep="\n", end="")
