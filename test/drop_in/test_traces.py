"""A served call leaves behind only what PyTorch's would: threads, marks, memory, and news."""

import json
from pathlib import Path

import pytest
import torch
from support import MIB, needs_gpu
from support.serving import needs_vectors, python, reasons, served, serving_all
from torch.library import _scoped_library


def test_openmp_is_entered_only_where_pytorch_enters_it():
    assert python(Path(__file__).with_name("openmp_probe.py")).stdout == ""


CALLS = {
    "copy_": lambda x: x.t().contiguous(),
    "_foreach_copy_": lambda x: torch._foreach_copy_([torch.empty_like(x)], [x]),
    "cat": lambda x: torch.cat([x, x]),
    "roll": lambda x: x.roll(1, 0),
    "flip": lambda x: x.flip(0),
    "constant_pad_nd": lambda x: torch.constant_pad_nd(x, (1, 1)),
}


class Reached(Exception):
    pass


@pytest.mark.filterwarnings("ignore:(?s).*Overriding a previously registered kernel")
@pytest.mark.parametrize("name", CALLS)
def test_a_kernel_that_someone_else_registered_runs(device, name):
    def kernel(*_):
        raise Reached

    x = torch.ones(8, 8, device=device)
    with serving_all():
        for _ in range(2):
            CALLS[name](x)
            with _scoped_library("aten", "IMPL") as library:
                library.impl(name, kernel, device.upper())
                with pytest.raises(Reached):
                    CALLS[name](x)
    assert (served(name), reasons()) == (2, {"another kernel has been registered"})


def test_kernels_that_were_registered_before_the_switch_run_too():
    code = """
import torch, torch_blit as blit
from torch_blit._tuning import tuned
library = torch.library.Library("aten", "IMPL")
library.impl("cat", lambda *_: torch.tensor(1), "CPU")
library.impl("flip", lambda *_: torch.tensor(2), "BackendSelect")
x = torch.ones(8, 8)
with tuned(serve_without_gain=1), blit.enabled():
    print(int(torch.cat([x, x])), int(x.roll(1, 0)), int(x.flip(0)))
"""
    assert python("-c", code).stdout.split() == ["1", "1", "2"]


@pytest.mark.parametrize("name", ["cat", "roll", "flip", "constant_pad_nd"])
def test_deterministic_mode_fills_no_result(device, name):
    x = torch.ones(8, 8, device=device)
    torch.use_deterministic_algorithms(True)
    try:
        with serving_all(), torch.autograd.profiler.profile() as profile:
            CALLS[name](x)
    finally:
        torch.use_deterministic_algorithms(False)
    operators = [event.name for event in profile.function_events if "::" in event.name]
    assert (served(name), operators) == (1, [f"aten::{name}"])


MARKS = """
import json, sys, torch, torch_blit as blit
def census():
    flags = [line.split() for line in open("/proc/self/smaps") if line.startswith("VmFlags")]
    return sum("hg" in each for each in flags), len(flags)
source = torch.ones(int(sys.argv[1]) << 18, device=sys.argv[2])
blit.enable()
makers = [
    lambda: source.to("cpu", copy=True), lambda: torch.cat([source.cpu()]),
    lambda: blit.to_copy(source, "cpu"), lambda: blit.to([source], "cpu", copy=True),
]
for make in makers:
    make()
before = census()
kept = [make() for make in makers for _ in range(4)]
alive = census()
del kept
print(json.dumps([alive[0] - before[0], alive[1] - before[1], census()[0]]))
"""


@needs_vectors
@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="no THP")
@pytest.mark.parametrize(("mebibytes", "heap_only"), [(8, False), (40, False), (40, True)])
def test_huge_pages_leave_no_mark(device, mebibytes, heap_only):
    """numpy#31590"""
    malloc = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)} if heap_only else {}
    done = python("-c", MARKS, str(mebibytes), device, TORCH_BLIT_THREADS="4", **malloc)
    marked, mappings, marks_left = json.loads(done.stdout)
    has_mappings_of_its_own = mebibytes == 40 and not heap_only
    assert (marked > 0, marks_left) == (has_mappings_of_its_own, 0)
    assert mappings < 12 + 16 * has_mappings_of_its_own


@needs_gpu
@pytest.mark.parametrize("move", ["x.to(device)", "blit.to_copy(x, device)"])
def test_many_threads_share_the_pinned_rings(move):
    code = f"""
import threading, torch, torch_blit as blit
from concurrent.futures import ThreadPoolExecutor
blit.enable()
together = threading.Barrier(48)
def work(i):
    x = source = torch.arange(i, i + (1 + i % 4) * 2**22, dtype=torch.int32)
    with torch.cuda.stream(torch.cuda.Stream()):
        together.wait()
        for device in ("cuda", "cpu"):
            x = {move}
    return torch.equal(x, source)
with ThreadPoolExecutor(48) as pool:
    assert all(pool.map(work, range(48)))
print(torch.cuda.host_memory_stats()["allocated_bytes.peak"])
"""
    assert 32 * MIB <= int(python("-c", code, TORCH_BLIT_THREADS="4").stdout) <= 256 * MIB


@needs_gpu
def test_a_full_gpu_is_news_only_where_it_is_to_pytorch():
    code = """
import torch, torch_blit as blit
src, dst = torch.ones(2**25), torch.zeros(2**25, device="cuda", dtype=torch.half)
told = []
torch._C._cuda_attach_out_of_memory_observer(lambda *_: told.append(1))
torch.cuda.set_per_process_memory_fraction(70e6 / torch.cuda.mem_get_info()[1])
def news():
    stats = torch.cuda.memory_stats()
    print(len(told), stats["num_ooms"], stats["num_alloc_retries"])
for switch in (blit.disable, blit.enable):
    switch()
    dst.copy_(src)
    news()
    try:
        torch.cat([dst, dst])
    except torch.OutOfMemoryError:
        news()
assert dst.cpu().eq(1).all()
"""
    news = python("-c", code, TORCH_BLIT_THREADS="4").stdout.splitlines()
    start, of_pytorch, upload, of_both = (torch.tensor(eval(n.replace(" ", ","))) for n in news)
    assert (start.any(), of_pytorch[0]) == (False, 1)
    assert (upload.tolist(), of_both.tolist()) == (of_pytorch.tolist(), (2 * of_pytorch).tolist())


def test_a_child_that_turns_the_switch_on_has_counts_of_its_own():
    code = """
import os, torch, torch_blit as blit
with blit.enabled():
    torch.ones(2).clone()
if os.fork() == 0:
    with blit.enabled():
        [torch.ones(2).clone() for _ in range(5)]
    os._exit(blit.report().declined)
print(os.waitstatus_to_exitcode(os.wait()[1]), blit.report().declined)
"""
    assert python("-c", code).stdout.split() == ["5", "1"]
