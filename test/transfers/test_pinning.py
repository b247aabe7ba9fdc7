"""pin_, unpin_ and empty_pinned."""

import gc
import mmap
import os
import subprocess
import sys
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import torch
from support import GPUS, MIB, keep_busy, needs_gpu

import torch_blit as blit


def route_of(tensor):
    return blit.explain(blit.copy_, torch.empty_like(tensor, device="cuda"), tensor).route


def is_registered(address):
    probe = torch._C._construct_storage_from_data_pointer(address, torch.device("cpu"), 1)
    return probe.is_pinned()


@pytest.mark.skipif(GPUS > 0, reason="needs a machine without a GPU")
def test_without_cuda_the_error_is_clear():
    for call in (blit.pin_, blit.unpin_, lambda _: blit.empty_pinned(3)):
        with pytest.raises(RuntimeError, match="pinning needs CUDA"):
            call(torch.ones(3))


@needs_gpu
@pytest.mark.parametrize("shared", [False, True])
def test_a_storage_is_pinned_where_it_lies(shared):
    x = torch.randn(MIB).share_memory_() if shared else torch.randn(MIB)
    address, values = x.data_ptr(), x.clone()
    for _ in range(2):
        part = x[5:10]
        assert blit.pin_(blit.pin_(part)) is part
        assert (x.is_pinned(), x.is_shared(), x.data_ptr(), route_of(x)) == (
            True,
            shared,
            address,
            "dma",
        )
        assert torch.equal(blit.to_copy(x[::3], "cuda", non_blocking=True).cpu(), values[::3])
        assert blit.unpin_(blit.unpin_(x)) is x
        assert (x.is_pinned(), route_of(x)) == (False, "ring")
    assert torch.equal(x, values)


@needs_gpu
@pytest.mark.parametrize("shared", [False, True])
def test_it_stays_pinned_until_the_last_view_goes(shared):
    x = blit.pin_(torch.ones(MIB).share_memory_() if shared else torch.ones(MIB))
    address, view = x.data_ptr(), x[1:]
    del x
    gc.collect()
    assert is_registered(address)
    del view
    assert not is_registered(address)


@needs_gpu
def test_a_source_of_start_copy_can_be_pinned_and_is_unpinned_when_freed():
    x = torch.ones(MIB)
    blit.start_copy(torch.empty(MIB, device="cuda"), x).wait()
    address = blit.pin_(x).data_ptr()
    assert is_registered(address)
    torch.ops.blit._finish_copies()
    del x
    assert not is_registered(address)


@needs_gpu
@pytest.mark.parametrize("move", [lambda x: x.resize_(2 * MIB), lambda x: x.share_memory_()])
def test_reallocating_unpins(move):
    x = blit.pin_(torch.ones(MIB))
    address = x.data_ptr()
    move(x)
    assert not is_registered(address)
    assert (x[:MIB] == 1).all()


@needs_gpu
@pytest.mark.parametrize("strategy", ["file_descriptor", "file_system"])
def test_shared_memory_that_is_reallocated_leaves_no_stale_bytes(strategy):
    was = torch.multiprocessing.get_sharing_strategy()
    torch.multiprocessing.set_sharing_strategy(strategy)
    try:
        x = blit.pin_(torch.ones(MIB).share_memory_())
        address = x.data_ptr()
        twin = ForkingPickler.loads(ForkingPickler.dumps(x))
        assert (twin.sum(), x.is_shared()) == (MIB, True)
        del twin
        x.untyped_storage().resize_(0)
        assert not is_registered(address)
        assert (torch.full((MIB,), 2.0).share_memory_().cuda() == 2).all()
    finally:
        torch.multiprocessing.set_sharing_strategy(was)


@needs_gpu
def test_two_storages_over_one_array_each_hold_the_pin():
    array = np.ones(MIB, dtype=np.float32)
    x = blit.pin_(torch.from_numpy(array))
    x = blit.pin_(torch.from_numpy(array))
    gc.collect()
    assert x.is_pinned()
    del x
    assert not is_registered(array.ctypes.data)


@needs_gpu
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_shares_empty_pinned():
    x = blit.empty_pinned(4).zero_().numpy()
    if (child := os.fork()) == 0:
        x[0] = 7
        os._exit(0)
    os.waitpid(child, 0)
    assert x[0] == 7


@needs_gpu
def test_freeing_empty_pinned_waits_for_nothing():
    tensors = [blit.empty_pinned(16), blit.empty_pinned(64 * MIB)]
    gpu = torch.zeros(16, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        blit.fill_(tensors[0], 3)
        busy = keep_busy(1000)
        blit.copy_(gpu, tensors[0], non_blocking=True)
    tensors.clear()
    assert not busy.query()
    torch.cuda.synchronize()
    assert (gpu == 3).all()


@needs_gpu
@pytest.mark.parametrize("pin", [lambda: blit.empty_pinned(9), lambda: blit.pin_(torch.ones(9))])
def test_pinning_during_capture_raises_and_leaves_it_valid(pin):
    x, freed = torch.zeros(1, device="cuda"), pin()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        with pytest.raises(RuntimeError, match="cannot be captured"):
            pin()
        del freed
        blit.add_(x, 1)
    graph.replay()
    assert x.item() == 1


@needs_gpu
def test_a_pinned_temporary_is_held_for_the_graph():
    gpu = torch.zeros(1000, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        blit.copy_(gpu, torch.ones(1000, pin_memory=True), non_blocking=True)
        other = torch.full((1000,), 2.0, pin_memory=True)
    graph.replay()
    assert (gpu.unique().tolist(), other[0]) == ([1], 2)


@needs_gpu
def test_rings_do_not_pile_up_ahead_of_a_busy_gpu():
    host, gpu = torch.ones(MIB), torch.empty(MIB, device="cuda")
    torch.cuda.synchronize()
    before = torch.cuda.host_memory_stats()["allocated_bytes.current"]
    keep_busy(500)
    for _ in range(250):
        blit.copy_(gpu, host, non_blocking=True)
    assert torch.cuda.host_memory_stats()["allocated_bytes.current"] - before <= 128 * MIB


@needs_gpu
def test_pytorchs_registered_memory_is_reached_by_kernels():
    program = """
import torch, torch_blit
x = torch.arange(100.0).pin_memory()[::2]
assert torch.equal(torch_blit.to_copy(x, "cuda", torch.half, non_blocking=True).cpu(), x.half())
"""
    settings = {**os.environ, "PYTORCH_CUDA_ALLOC_CONF": "pinned_use_cuda_host_register:True"}
    subprocess.run([sys.executable, "-c", program], env=settings, check=True)


@needs_gpu
def test_small_neighbours_can_be_pinned_apart():
    tensors = [blit.pin_(torch.full((5,), float(i))) for i in range(20)]
    blit.unpin_(tensors[3])
    assert [
        blit.to_copy(x, "cuda", torch.half, non_blocking=True)[4].item() for x in tensors
    ] == list(range(20))


@needs_gpu
def test_unpinning_waits_for_queued_work():
    x, gpu = blit.pin_(torch.zeros(MIB)), torch.ones(MIB, device="cuda")
    keep_busy()
    assert (blit.unpin_(blit.copy_(x, gpu, non_blocking=True)) == 1).all()


@needs_gpu
def test_pytorchs_pinning_is_left_alone():
    assert blit.unpin_(blit.pin_(torch.ones(9).pin_memory())).is_pinned()


@needs_gpu
@pytest.mark.parametrize("pinned_part", [slice(0, 8192), slice(8192, None)])
def test_a_partly_pinned_tensor_is_copied_and_a_failed_pin_leaves_cuda_usable(pinned_part):
    memory = memoryview(mmap.mmap(-1, 32768))
    whole = torch.frombuffer(memory, dtype=torch.uint8).random_()
    part = blit.pin_(torch.frombuffer(memory[pinned_part], dtype=torch.uint8))
    with pytest.raises(RuntimeError, match="could not pin"):
        blit.pin_(whole)
    for operator in (blit.copy_, blit.peer_copy_):
        gpu = operator(torch.zeros_like(whole, device="cuda"), whole, non_blocking=True)
        assert torch.equal(gpu.cpu(), whole)
    assert part.is_pinned()


@needs_gpu
def test_empty_pinned_takes_sizes_as_torch_empty_does():
    assert blit.empty_pinned((2, 3), dtype=torch.int16).shape == (2, 3)
    assert blit.empty_pinned(2, 3).shape == (2, 3)
    assert blit.empty_pinned(0, 4).shape == (0, 4)
