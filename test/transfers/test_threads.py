"""The transfer threads: their number, their life, and memory that has not been touched yet."""

import os
import subprocess
import sys

import pytest
import torch
from support import MIB, needs_gpu

import torch_blit as blit

CORES = len(os.sched_getaffinity(0))


def python(code, **variables):
    settings = ("TORCH_BLIT_THREADS", "LOCAL_WORLD_SIZE")
    inherited = {name: value for name, value in os.environ.items() if name not in settings}
    return subprocess.run(
        [sys.executable, "-c", f"import os, torch, torch_blit as blit\n{code}"],
        env=inherited | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )


def first_count(before="", **variables):
    return python(f"{before}\nprint(blit.get_transfer_threads())", **variables)


def test_the_default_is_this_processs_share_of_the_cores():
    alone = int(first_count(OMP_NUM_THREADS="1").stdout)
    assert alone == int(first_count(OMP_NUM_THREADS=str(CORES)).stdout) <= CORES
    assert int(first_count(LOCAL_WORLD_SIZE="2").stdout) == max(alone // 2, 1)
    one_core = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert int(first_count(one_core).stdout) == 1


@pytest.mark.parametrize(
    "binding", [{"OMP_PROC_BIND": "close"}, {"OMP_PLACES": "threads"}], ids=str
)
def test_openmp_binds_the_main_thread_but_not_the_transfer_threads(binding):
    code = """
import pathlib
torch.set_num_threads(2)
with blit.enabled(), torch_blit._tuning.tuned(serve_without_gain=1):
    torch.empty(2000, 2000).t().contiguous()
names = pathlib.Path("/proc/self/task").glob("*/comm")
ours = [int(path.parent.name) for path in names if "blit-transfer" in path.read_text()]
print(len(os.sched_getaffinity(0)), blit.get_transfer_threads())
print(*{len(os.sched_getaffinity(thread)) for thread in ours})
"""
    alone = int(first_count().stdout)
    done = python(f"import torch_blit._tuning{code}", **binding)
    assert done.stdout.split() == ["1", str(alone), *[str(CORES)] * (alone > 1)], done.stderr


def test_cores_that_the_launcher_has_divided_are_not_divided_again():
    if CORES < 4:
        pytest.skip("needs four cores")
    half = f"os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{CORES // 2}])"
    unbound = int(first_count(LOCAL_WORLD_SIZE="2").stdout)
    assert int(first_count(half, LOCAL_WORLD_SIZE="2").stdout) == unbound


def test_the_environment_sets_the_first_count():
    assert int(first_count(TORCH_BLIT_THREADS="37", LOCAL_WORLD_SIZE="2").stdout) == 37
    assert "TORCH_BLIT_THREADS is 'many'" in first_count(TORCH_BLIT_THREADS="many").stderr


def test_a_bad_count_changes_nothing(set_threads):
    set_threads(3)
    for count in (0, -1, 2**40):
        with pytest.raises(RuntimeError, match=f"set_transfer_threads: count is {count}, but"):
            set_threads(count)
    with pytest.raises(TypeError):
        set_threads(2.5)
    assert blit.get_transfer_threads() == 3


@needs_gpu
def test_they_start_on_use_sleep_when_idle_and_hold_up_neither_a_fork_nor_exit():
    done = python(
        """
import pathlib, time
def states():
    stats = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/stat")]
    return [stat.rpartition(")")[2].split()[0] for stat in stats if "blit-transfer" in stat]
host = blit.to_copy(torch.ones(2**24))
print(len(states()))
assert blit.to(host, "cuda").sum() == 2**24
while set(states()) != {"S"}:
    time.sleep(0.01)
print(1 <= len(states()) <= 3)
if (child := os.fork()) == 0:
    blit.set_transfer_threads(blit.get_transfer_threads() + 1)
    os._exit(blit.get_transfer_threads())
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), blit.to(host, "cuda").sum() == 2**24)
""",
        TORCH_BLIT_THREADS="4",
    )
    assert done.stdout.split()[:4] == ["0", "True", "5", "tensor(True,"], done.stderr


@needs_gpu
@pytest.mark.parametrize(("count", "down"), [(1, "dma"), (2, "ring")])
def test_a_lone_thread_leaves_flat_downloads_to_the_driver(count, down, set_threads):
    set_threads(count)
    gpu, host = torch.randn(4 * MIB, device="cuda"), torch.empty(4 * MIB)
    assert blit.explain(blit.copy_, host, gpu).route == down
    assert blit.explain(blit.copy_, gpu, host).route == "ring"
    assert torch.equal(blit.copy_(host, gpu), gpu.cpu())


@needs_gpu
def test_pinned_copies_do_not_ask_for_the_threads():
    code = "print(blit.to(torch.ones(2**20).pin_memory(), 'cuda').sum().item())"
    assert python(code, TORCH_BLIT_THREADS="many").stdout.strip() == "1048576.0"


@needs_gpu
@pytest.mark.parametrize("count", [1, 2, 40])
def test_any_number_moves_mapped_files_and_new_memory(count, set_threads, tmp_path):
    set_threads(count)
    saved = {"big": torch.randn(3001, 2049), "small": torch.randn(70), "wide": torch.randn(9, MIB)}
    torch.save(saved, tmp_path / "weights.pt")
    for cut in (lambda tensor: tensor, lambda tensor: tensor[..., 5 : tensor.size(-1) // 2]):
        mapped = torch.load(tmp_path / "weights.pt", mmap=True)
        gpu = blit.to({name: cut(tensor) for name, tensor in mapped.items()}, "cuda", torch.half)
        for name, tensor in blit.to(gpu, "cpu", torch.float).items():
            assert torch.equal(tensor, cut(saved[name]).half().float())
    mapped = torch.load(tmp_path / "weights.pt", mmap=True)["big"]
    assert torch.equal(blit.to(blit.to(mapped.t(), "cuda"), "cpu"), saved["big"].t())


@needs_gpu
@pytest.mark.parametrize("nest", [lambda tensor: tensor, lambda tensor: [tensor]])
@pytest.mark.parametrize("columns", [3, 5 * 1024])
def test_pin_memory_does_not_round_large_results_up(nest, columns):
    values = torch.randn(256, columns, device="cuda").t()
    before = torch.ops.blit._settle_pinned_memory()
    result = blit.to(nest(values), "cpu", pin_memory=True)
    pinned = result if isinstance(result, torch.Tensor) else result[0]
    assert (pinned.is_pinned(), pinned.stride()) == (True, values.stride())
    assert torch.equal(pinned, values.cpu())
    ours = torch.ops.blit._settle_pinned_memory() - before
    assert ours == (values.nbytes if values.nbytes >= MIB else 0)


@needs_gpu
def test_pinned_results_that_a_loop_drops_come_from_pytorchs_cache():
    values, before = torch.randn(MIB + 77, device="cuda"), torch.ops.blit._settle_pinned_memory()
    for _ in range(4):
        result = blit.to_copy(values, "cpu", pin_memory=True)
    assert (result.is_pinned(), torch.ops.blit._settle_pinned_memory()) == (True, before)
    assert torch.equal(result, values.cpu())
