"""The double catches what two real cards would. Each mistake gets a process, as it may end CUDA."""

import os

import pytest
from support import GPUS
from support.serving import python

pytestmark = [
    pytest.mark.two_gpus,
    pytest.mark.skipif("DOUBLE_PEER_ACCESS" not in os.environ, reason="needs the double"),
]

START = """
import torch, torch_blit as blit
there = torch.zeros(2**20, device="cuda:1")
# The same memory, as code that has forgotten its device guard takes it.
storage = torch._C._construct_storage_from_data_pointer(there.data_ptr(), torch.device(0), 2**22)
unguarded = torch.empty(0, device="cuda:0").set_(storage)
def outcome(call):
    try:
        call()
        torch.cuda.synchronize(0)
    except RuntimeError as error:
        print(str(error).splitlines()[0], flush=True)
    __import__("os")._exit(0)
"""


def test_there_are_two():
    assert GPUS == 2


def test_a_kernel_with_no_device_guard_faults():
    done = python("-c", f"{START}outcome(lambda: blit.fill_(unguarded, 1))", DOUBLE_PEER_ACCESS="0")
    assert "illegal memory access" in done.stdout


@pytest.mark.parametrize("call", ["blit.fill_(here, 1)", "here.fill_(1)", "event.record()"])
def test_a_step_on_the_other_gpus_stream_is_refused(call):
    code = f"""{START}
here, event = torch.zeros(8, device="cuda:0"), torch.cuda.Event()
event.record()
torch.cuda.set_stream(torch.cuda.ExternalStream(torch.cuda.Stream(1).cuda_stream, device=0))
outcome(lambda: {call})
"""
    assert "invalid resource handle" in python("-c", code).stdout


def test_a_missing_event_gives_stale_data():
    code = f"""{START}
here = torch.ones_like(there, device="cuda:0")
for source in (there, unguarded, there):  # The first opens the peer and loads the kernels.
    there.zero_()
    torch.cuda.synchronize(1)
    with torch.cuda.device(1):
        torch.cuda._sleep(400_000_000)
    there.fill_(2)
    blit.copy_(here, source)
    torch.cuda.synchronize(0)
    print(int(here[0]))
"""
    assert python("-c", code, DOUBLE_PEER_ACCESS="1").stdout.split() == ["2", "0", "2"]


CLOSED = """
import os
allocator = torch.cuda.memory.CUDAPluggableAllocator(
    os.environ["LD_PRELOAD"], "allocate_closed", "free_closed"
)
with torch.cuda.device(1):
    pool = torch.cuda.MemPool(allocator.allocator())
def closed():
    return torch.cuda.use_mem_pool(pool, 1)
"""


def test_memory_that_is_closed_to_a_peer_faults():
    code = f"""{START}{CLOSED}
there.to("cuda:0")
with closed():
    there = torch.zeros(2**20, device="cuda:1")
storage = torch._C._construct_storage_from_data_pointer(there.data_ptr(), torch.device(0), 2**22)
outcome(lambda: blit.fill_(unguarded.set_(storage), 1))
"""
    assert "illegal memory access" in python("-c", code, DOUBLE_PEER_ACCESS="1").stdout


def test_our_calls_keep_kernels_off_such_memory():
    """As in vLLM's sleep mode. The first call's probe gets its scratch from that pool too."""
    code = f"""{START}{CLOSED}
values = torch.arange(2.0**16).view(256, 256)
here, rows = torch.empty_like(values, device="cuda:0"), torch.arange(256)
with closed():
    far = blit.to_copy(values.cuda(), "cuda:1")
    assert torch.equal(blit.copy_(here, far.t()).cpu(), values.t())
for source in (far, far.t(), there.view(1024, 1024).t()[:256, :256]):
    print(blit.explain(blit.copy_, here, source).route)
for dst, src in ((here, far), (far, here)):
    for call in (
        lambda: blit.copy_(dst, src.t()),
        lambda: blit.swap_(dst, src.t()),
        lambda: blit.foreach_copy_(list(dst), list(src.t())),
        lambda: blit.convert_(dst, src.t(), scale=src.new_ones(256)),
        lambda: blit.copy_blocks_(dst, src.t(), rows, rows, dim=0),
        lambda: blit.set_sparse_(dst, torch.arange(2**16), src.t().flatten()),
    ):
        src.copy_(values)
        dst.zero_()
        call()
        assert torch.equal(dst.cpu(), values.t())
outcome(lambda: None)
"""
    routes = python("-c", code, DOUBLE_PEER_ACCESS="1").stdout.splitlines()
    assert routes == ["peer dma", "host relay", "peer kernel"]
