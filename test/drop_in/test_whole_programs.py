"""Whole programs with the switch off and on, at its default thresholds."""

import re
from pathlib import Path

import pytest
from support import needs_gpu
from support.serving import needs_vectors, python

PROGRAMS = Path(__file__).with_name("whole_programs.py")

pytestmark = needs_vectors


def served_calls(*arguments, **variables):
    """As each process reports them."""
    plain, reported = (
        python(PROGRAMS, *arguments, TORCH_BLIT=setting, TORCH_BLIT_THREADS="4", **variables)
        for setting in ("0", "report")
    )
    assert reported.stdout == plain.stdout != ""
    return [int(count) for count in re.findall(r"torch-blit served (\d+)", reported.stderr)]


def test_a_forked_pool_finishes_and_its_calls_are_reported():
    """pytorch#89693"""
    (served,) = served_calls("pool", "fork")
    assert served >= 4 + 4 * 6


def test_a_spawned_pool():
    assert max(served_calls("pool", "spawn")) >= 4


def test_a_data_loaders_workers_are_reported(device):
    (served,) = served_calls("data_loader", device)
    assert served >= 16 + 4


@pytest.mark.parametrize("program", ["threads", "deterministic"])
def test_a_program(program, device):
    assert served_calls(program, device)[0] >= 2


@needs_gpu
def test_the_stream_sanitizer_is_told_of_our_waits():
    assert served_calls("side_streams", "cuda", TORCH_CUDA_SANITIZER="1")[0] >= 4


def test_a_worker_that_imports_pytorch_itself_reports():
    code = """
import multiprocessing
for method in ("fork", "forkserver"):
    work = "import torch; torch.ones(1000, 500).t().contiguous()"
    worker = multiprocessing.get_context(method).Process(target=exec, args=(work,))
    worker.start()
    worker.join()
"""
    assert python("-c", code, TORCH_BLIT="report").stderr.count("served 1 calls") == 2
