"""A CPU tensor over managed memory, such as bitsandbytes' paged state, keeps stream order."""

import ctypes
from types import SimpleNamespace

import pytest
import torch
from support import keep_busy, needs_gpu

import torch_blit as blit

pytestmark = needs_gpu


@pytest.fixture(params=[2**8, 2**22])
def managed(request):
    """The same floats as a CPU tensor and as a GPU's."""
    count, driver, address = request.param, ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64()
    torch.zeros(1, device="cuda").item()  # Gives this thread a context.
    assert driver.cuMemAllocManaged(ctypes.byref(address), ctypes.c_size_t(4 * count), 1) == 0
    host = torch.frombuffer((ctypes.c_float * count).from_address(address.value), dtype=torch.float)
    interface = {"shape": (count,), "typestr": "<f4", "data": (address.value, False), "version": 2}
    gpu = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")
    yield host, gpu
    torch.cuda.synchronize()
    driver.cuMemFree_v2(address)


def served_copy(dst, src, non_blocking):
    with blit.enabled():
        dst.copy_(src, non_blocking)


COPIES = {
    "served": served_copy,
    "copy_": blit.copy_,
    "convert_": lambda dst, src, **options: blit.convert_(dst, src, scale=1, **options),
    "list": lambda dst, src, **options: blit.foreach_copy_(dst.chunk(4), src.chunk(4), **options),
    "swap_": blit.swap_,
}


@pytest.mark.parametrize("non_blocking", [False, True])
@pytest.mark.parametrize("name", COPIES)
@pytest.mark.parametrize("uploads", [True, False])
def test_a_copy_follows_a_queued_kernel(managed, uploads, name, non_blocking, set_threads):
    set_threads(4)
    host, same = managed
    other = torch.empty_like(same)
    for value in (1, 2):  # The first loads the kernels, which waits.
        other.fill_(-value)
        keep_busy(20)
        same.fill_(value)
        COPIES[name](*((other, host) if uploads else (host, other)), non_blocking=non_blocking)
        assert (other if uploads else same).eq(value if uploads else -value).all()
