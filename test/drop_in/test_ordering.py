"""Between host and GPU: no new race, no new wait, and graphs as before."""

import pytest
import torch
from support import MIB, keep_busy, needs_gpu, needs_two_gpus
from support.serving import assert_alike, reasons, served, serving_all

import torch_blit as blit
from torch_blit._tuning import tuned

pytestmark = needs_gpu


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize("pinned", [False, True])
def test_a_strided_source_is_read_at_the_call(pinned, as_list):
    src = torch.ones(1024, 1024, pin_memory=pinned)[:, :512]
    dst = torch.zeros(1024, 512, device="cuda")
    with serving_all():
        keep_busy()
        torch._foreach_copy_([dst], [src], True) if as_list else dst.copy_(src, True)
        src.fill_(2)
    assert served() > 0
    assert dst.eq(1).all()


@pytest.mark.parametrize("pinned", [False, True])
def test_a_strided_destination_is_written_on_return(pinned):
    dst = torch.zeros(1024, 1024, pin_memory=pinned)[:, :512]
    src = torch.ones(1024, 512, device="cuda")
    with serving_all():
        keep_busy()
        dst.copy_(src, non_blocking=True)
        assert dst.eq(1).all()
    assert served() > 0


@pytest.mark.parametrize("call", ["flat", "cast", "list"])
def test_a_pageable_upload_has_arrived_on_return(call, set_threads):
    """So a program that forgets to wait, and is right with PyTorch, stays right."""
    set_threads(4)
    src, side = torch.empty(256, 2**16), torch.cuda.Stream()
    dst = torch.zeros_like(src, device="cuda", dtype=torch.half if call == "cast" else None)
    dst.min().item()
    with blit.enabled():
        for value in range(1, 6):
            parts = list(dst), list(src.fill_(value))
            with torch.cuda.stream(side):
                torch._foreach_copy_(*parts, True) if call == "list" else dst.copy_(src, True)
            assert dst.min().item() == value
    assert served() == 5


@pytest.mark.parametrize("pinned", [False, True])
@pytest.mark.parametrize("up", [True, False])
def test_the_host_converts_while_the_gpu_is_full(up, pinned):
    host = torch.randn(700, 900, pin_memory=pinned)[:, :800].t()
    gpu = torch.randn(800, 700, device="cuda", dtype=torch.half)
    dst, src = (gpu, host) if up else (host, gpu)
    expected, x = src.cpu().to(dst.dtype), torch.ones(4096, 2**17, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        x @ x.t()
    with serving_all():
        dst.copy_(src)
    torch.cuda.synchronize()
    assert (served(), torch.equal(dst.cpu(), expected)) == (1, True)


def test_a_small_pageable_upload_behind_other_work_is_pytorchs(set_threads):
    set_threads(4)
    src, dst = torch.ones(2**18), torch.zeros(2**18, device="cuda")
    with blit.enabled():
        keep_busy()
        dst.copy_(src, non_blocking=True)
    assert (served(), dst.min().item()) == (0, 1)


def test_nothing_waits_where_pytorch_does_not():
    host, x = torch.ones(512, 512, pin_memory=True), torch.ones(512, 512, device="cuda")

    def calls():
        x.copy_(host, non_blocking=True)
        x.half().copy_(host, non_blocking=True)
        torch._foreach_copy_(list(x[:20]), list(host[:20]), non_blocking=True)
        host.copy_(torch.cat([x.flip(0), x.roll(1, 1)])[::2].contiguous(), non_blocking=True)

    # The list takes its kernel only if the GPU has room, or in a graph. So a capture loads it.
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        blit.foreach_copy_(list(x[:20]), list(host[:20]), non_blocking=True)
    with serving_all():
        calls()  # Loads the other kernels, and fills the allocators.
        torch.cuda.synchronize()
        delay = keep_busy(300)
        calls()
        assert not delay.query()
    torch.cuda.synchronize()
    assert served() >= 14


def test_a_graph_replays_served_calls_and_pinned_copies():
    def call():
        host = torch.zeros(64, 48, pin_memory=True)
        x, graph = torch.zeros(64, 48, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            x.copy_(host, non_blocking=True)
            y = torch.cat([x.flip(1), x.roll(3, 0)], 1).t().contiguous()
        host.normal_()
        graph.replay()
        return y

    assert assert_alike(call).ne(0).all()
    assert all(map(served, ["copy_", "cat", "roll", "flip"]))


def test_an_upload_leaves_a_capture_on_another_stream_valid():
    src, graph = torch.ones(3 * MIB), torch.cuda.CUDAGraph()
    dst, x = torch.zeros(3 * MIB, device="cuda"), torch.zeros(1, device="cuda")
    other = torch.cuda.Stream()
    with serving_all(), torch.cuda.graph(graph):
        x += 1
        with torch.cuda.stream(other):
            dst.copy_(src, non_blocking=True)
    graph.replay()
    other.synchronize()
    assert (served("copy_"), x.item(), dst.min().item()) == (1, 1, 1)


def test_the_debugging_of_waits_is_pytorchs():
    def call():
        torch.cuda.set_sync_debug_mode("warn")
        try:
            return torch.ones(4 * MIB).cuda().cpu()
        finally:
            torch.cuda.set_sync_debug_mode("default")

    assert_alike(call)
    assert served() == 0


@pytest.mark.parametrize("step", [1, 2, 5])
def test_pytorch_takes_over_after_a_failure(step):
    src, dst = torch.randn(2048, 2048), torch.zeros(2048, 2048, device="cuda", dtype=torch.half)
    with serving_all(), tuned(steps_until_failure=step):
        dst.copy_(src)
    assert "an error, such as no memory for scratch" in reasons()
    assert torch.equal(dst.cpu(), src.half())


def test_a_models_moves_are_served_as_they_come(set_threads):
    set_threads(4)
    layer = torch.nn.Linear(2048, 2048)
    weight = layer.weight.detach().clone()
    with blit.enabled():
        layer.cuda().cpu()
    assert (served(), blit.report().served_bytes) == (2, 2 * weight.nbytes)
    assert torch.equal(layer.weight, weight)


@pytest.mark.parametrize(("openmp", "rings"), [(1, 4), (2, 1)])
def test_the_flat_copy_of_a_cast_or_a_gather_stays_with_pytorchs_threads(
    openmp, rings, set_threads
):
    set_threads(4)
    src = torch.randn(1024, 1024)
    torch.set_num_threads(openmp)
    with blit.enabled():
        src.to("cuda", torch.half)
        src[:, :512].cuda()
        torch.empty_like(src, device="cuda").copy_(src.t())
        src.cuda()
    assert sum(row.calls for row in blit.report().rows if row.detail == "ring") == rings


@needs_two_gpus
def test_two_gpus_are_declined():
    x = torch.randn(64, 64, device="cuda:0")
    assert_alike(lambda: x.t().to("cuda:1"))
    assert served() == 0
