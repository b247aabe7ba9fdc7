"""The ways to turn serving on, and the report."""

import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from support import needs_gpu, torchrun
from support.serving import needs_vectors, python, served, serving_all

import torch_blit as blit

PACKAGE = Path(blit.__file__).parent


@pytest.fixture(autouse=True)
def _left_off():
    yield
    blit.disable()


def test_each_may_be_called_twice_and_enabled_restores():
    for switch, wanted in [(blit.enable, True)] * 2 + [(blit.disable, False)] * 2:
        switch()
        assert blit.is_enabled() == wanted
        with pytest.raises(ZeroDivisionError), blit.enabled():
            1 / (not blit.is_enabled())
        assert blit.is_enabled() == wanted


@needs_vectors
def test_the_report_counts_since_it_was_last_turned_on():
    large, small = torch.ones(512, 256), torch.ones(2, 2)
    for _ in range(2):
        with blit.enabled():
            large.t().contiguous()
            with blit.enabled():
                small.clone()
                large.clone()
        large.t().contiguous()
        report = blit.report()
        assert (report.served, report.declined, report.served_bytes) == (1, 2, large.nbytes)
    assert [line.split() for line in str(report).splitlines()[2:]] == [
        ["copy_", "1", "0.5", "cpu"],
        ["copy_", "1", "-", "declined:", "too", "small"],
        ["copy_", "1", "-", "declined:", "PyTorch", "is", "as", "fast"],
    ]


def test_every_thread_is_served_and_counted(device):
    x = torch.randn(8, 8, device=device, requires_grad=True)
    with serving_all(), ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: x.flip(0).sum().backward(), range(200)))
    assert served("flip") == 400


def test_it_can_be_switched_while_threads_copy():
    x, stop = torch.randn(300, 200), threading.Event()
    expected = torch.cat([x.t(), x.t()]).roll((1, 1), (0, 1))

    def work():
        while not stop.is_set():
            assert torch.equal(torch.cat([x.t(), x.t()]).roll((1, 1), (0, 1)), expected)

    with ThreadPoolExecutor(2) as pool:
        workers = [pool.submit(work) for _ in range(2)]
        for _ in range(100):
            blit.enable()
            stop.wait(0.001)
            blit.disable()
        stop.set()
    assert [worker.exception() for worker in workers] == [None, None]


def test_unset_it_loads_nothing_and_importing_changes_nothing():
    code = """
import sys, torch
def kernels():
    return [torch._C._dispatch_dump(f"aten::{name}") for name in ("copy_", "cat", "roll", "flip")]
before = kernels()
print("_torch_blit_autoload" in sys.modules, "torch_blit" in sys.modules)
import torch_blit
print(torch_blit.is_enabled(), kernels() == before)
"""
    assert python("-c", code).stdout.split() == ["True", "False", "False", "True"]


@pytest.mark.parametrize(
    ("setting", "first", "wanted"),
    [("0", "torch", False), ("1", "torch", True), ("1", "torch_blit", True)],
)
def test_the_variable(setting, first, wanted):
    code = f"import {first}, torch_blit as b, torch; "
    code += "print(b.is_enabled(), torch.cuda.is_initialized())"
    done = python("-c", code, TORCH_BLIT=setting)
    assert (done.stdout.split(), done.stderr) == ([str(wanted), "False"], "")


@pytest.mark.parametrize(("setting", "why"), [("1", "has not been built"), ("yes", "is 'yes'")])
def test_it_warns_once_and_the_program_runs_on(tmp_path, setting, why):
    shutil.copytree(PACKAGE, tmp_path / "torch_blit", ignore=shutil.ignore_patterns("lib"))
    code = "import torch; print(int(torch.ones(3).flip(0).sum()))"
    done = python("-Werror::RuntimeWarning", "-c", code, cwd=tmp_path, TORCH_BLIT=setting)
    assert (done.stdout, done.stderr.count("stays off"), why in done.stderr) == ("3\n", 1, True)


@needs_vectors
@pytest.mark.parametrize(("kind", "ranks"), [("cpu", 2), pytest.param("cuda", 1, marks=needs_gpu)])
def test_an_unchanged_fsdp2_program_under_torchrun(kind, ranks):
    program = Path(__file__).with_name("unchanged_program.py")
    plain, reported = (torchrun(ranks, program, kind, TORCH_BLIT=s) for s in ("", "report"))
    assert (len(plain.stdout.split()), "torch-blit" in plain.stderr) == (ranks, False)
    assert reported.stdout == plain.stdout
    counts = re.findall(r"\[rank \d\] torch-blit served (\d+)", reported.stderr)
    assert len(counts) == ranks
    assert "0" not in counts
