"""pin_, unpin_ and empty_pinned."""

import gc
import mmap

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
@pytest.mark.parametrize("move", [lambda x: x.resize_(2 * MIB), lambda x: x.share_memory_()])
def test_reallocating_unpins(move):
    x = blit.pin_(torch.ones(MIB))
    address = x.data_ptr()
    move(x)
    assert not is_registered(address)
    assert (x[:MIB] == 1).all()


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
