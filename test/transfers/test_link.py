"""Between the host and a GPU: routes, waits, lifetimes and scratch."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import LINK_PAIRS, MIB, gpu_scratch_at_most, keep_busy, needs_gpu, put
from support.model import assert_same

import torch_blit as blit
from torch_blit._tuning import tuned

pytestmark = needs_gpu

# A contiguous host tensor's shape, the view of it, the dtype on the GPU, and the pinned route.
SHAPES = {
    "flat": ((3_000_000,), lambda x: x, torch.float, "dma"),
    "tile": ((3000, 1500), lambda x: x[:, 100:1100], torch.float, "dma"),
    "cast": ((3_000_001,), lambda x: x[1:], torch.double, "pinned pipeline"),
    "transposed": ((1500, 2100), lambda x: x.t(), torch.float, "pinned pipeline"),
    "small cast": ((3,), lambda x: x, torch.double, "mapped kernel"),
    "small tile": ((3, 33), lambda x: x[:, :20], torch.float, "dma"),
    "thin": ((327_680, 8), lambda x: x[:, 1:6], torch.float, "pinned pipeline"),
}
every_shape = pytest.mark.parametrize("shape", SHAPES)
every_direction = pytest.mark.parametrize("link", LINK_PAIRS, ids="<".join)


def sides(shape, place):
    """A host view of zeros and a GPU tensor of random values, on which the kernels have run."""
    base, view, dtype, _ = SHAPES[shape]
    host = view(put(torch.zeros(base), place))
    gpu = torch.zeros(host.shape, dtype=dtype, device="cuda")
    # The first launch of a kernel loads it, which may wait for the device.
    blit.copy_(blit.copy_(gpu, host, True), blit.copy_(host, gpu, True), True)
    gpu.copy_(torch.randn(host.shape, device="cuda"))
    torch.cuda.synchronize()
    return host, gpu


@every_shape
def test_routes(shape):
    for place in ("pinned", "cpu"):
        host, gpu = sides(shape, place)
        for pair in ((gpu, host), (host, gpu)):
            plan = blit.explain(blit.copy_, *pair, non_blocking=True)
            pageable_route = "host packing" if shape.startswith("small") else "ring"
            assert plan.route == (SHAPES[shape][3] if place == "pinned" else pageable_route)
            assert place == "cpu" or (not plan.waits and plan.pinned_scratch_bytes == 0)
            assert shape != "flat" or (plan.launches, plan.gpu_scratch_bytes) == (0, 0)


@every_shape
@pytest.mark.parametrize("side_stream", [False, True])
def test_pinned_work_is_in_stream_order_and_does_not_wait(shape, side_stream):
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        host, gpu = sides(shape, "pinned")
        expected, back = gpu * 2, torch.zeros_like(gpu)
        gpu.mul_(1)
        delay = keep_busy(100)
        blit.copy_(host, gpu.mul_(2), non_blocking=True)
        gpu.zero_()
        blit.copy_(back, host, non_blocking=True)
        blit.copy_(host, gpu, non_blocking=True)
        assert not delay.query()
        assert_same(back, expected)
        assert host.count_nonzero() == 0


@every_shape
def test_a_blocking_upload_follows_a_queued_download(shape):
    host, gpu = sides(shape, "pinned")
    back = torch.zeros_like(gpu)
    keep_busy()
    blit.copy_(host, gpu, non_blocking=True)
    assert_same(blit.copy_(back, host), gpu)


@every_shape
@pytest.mark.parametrize("place", ["pinned", "cpu"])
def test_a_blocking_call_is_complete_on_return(shape, place):
    host, gpu = sides(shape, place)
    expected = gpu.cpu().float()
    keep_busy(20)
    assert torch.equal(blit.copy_(host, gpu), expected)
    keep_busy(20)
    blit.copy_(gpu.zero_(), host)
    assert torch.cuda.current_stream().query()
    assert torch.equal(gpu.cpu().float(), expected)


@every_shape
def test_pageable_memory_never_races(shape):
    host, gpu = sides(shape, "cpu")
    expected = gpu.cpu().float()
    keep_busy(20)
    assert torch.equal(blit.copy_(host, gpu, non_blocking=True), expected)
    keep_busy(20)
    blit.copy_(gpu.zero_(), host, non_blocking=True)
    host.zero_()
    blit.copy_(torch.empty_like(gpu), host, non_blocking=True)  # Would take over the ring.
    assert torch.equal(gpu.cpu().float(), expected)


@pytest.mark.parametrize("dtype", [torch.float, torch.double])
@pytest.mark.parametrize(
    "allocate",
    [
        lambda n: torch.empty(n, pin_memory=True),
        lambda n: blit.empty_pinned(n),
        lambda n: blit.pin_(torch.empty(n)),
        lambda n: blit.pin_(torch.empty(n).share_memory_()),
    ],
    ids=["pytorch", "empty_pinned", "pin_", "shared"],
)
def test_a_pinned_source_may_be_freed_at_once(allocate, dtype):
    count = 1_000_000
    gpu = torch.zeros(count - 1, dtype=dtype, device="cuda")
    source = allocate(count).fill_(3)[1:]
    keep_busy()
    blit.copy_(gpu, source, non_blocking=True)
    del source
    allocate(count).fill_(7)
    assert (gpu == 3).all()


@every_direction
@pytest.mark.parametrize("room", [2, 4, 100, 65_537, 40 * MIB])
def test_staging_of_any_size_is_the_only_host_scratch_and_is_free_on_return(link, room):
    count = min(room * 50, 3_000_000)
    values = torch.randn(count).half()
    dst, src = put(torch.zeros(count), link[0]), put(values, link[1])
    staging = torch.empty(room + 1, dtype=torch.uint8, pin_memory=True)[1:]
    plan = blit.explain(blit.copy_, dst, src, True, staging=staging)
    assert plan.pinned_scratch_bytes + plan.pageable_scratch_bytes == 0
    assert (plan.route == "staging ring") == ("cpu" in link)
    keep_busy(10)
    blit.copy_(dst, src, True, staging=staging)
    staging.fill_(255)
    torch.cuda.synchronize()
    assert_same(dst, values.float())


@every_direction
@pytest.mark.parametrize("operator", [blit.copy_, blit.swap_])
def test_scratch_is_bounded(link, operator):
    values = torch.randn(6400, 6400, device="cuda")
    dst, src = put(torch.zeros_like(values), link[0]), put(values, link[1]).t()
    plan = blit.explain(operator, dst, src)
    assert max(plan.pinned_scratch_bytes, plan.gpu_scratch_bytes) <= 64 * MIB
    assert plan.pageable_scratch_bytes == 0
    with gpu_scratch_at_most(64 * MIB):
        operator(dst, src)
    assert torch.equal(dst.cuda(), values.t())
    assert torch.equal(src.cuda(), values.t() * (operator is blit.copy_))


def test_a_broadcast_source_crosses_the_link_once():
    row, gpu = torch.randn(5000), torch.zeros(4000, 5000, device="cuda")
    assert blit.explain(blit.copy_, gpu, row).pinned_scratch_bytes == row.nbytes
    assert torch.equal(blit.copy_(gpu, row), row.cuda().expand_as(gpu))


@every_shape
def test_graph_capture(shape):
    host, gpu = sides(shape, "pinned")
    back, other = torch.zeros_like(gpu), torch.ones(host.shape, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        blit.copy_(host, gpu, non_blocking=True)
        blit.copy_(back, host, non_blocking=True)
        blit.swap_(other, host, non_blocking=True)
    for _ in range(2):
        gpu.copy_(torch.randn(host.shape))
        expected_host = other.clone()
        graph.replay()
        assert_same(back, gpu)
        assert_same(other, gpu.float())
        assert_same(host, expected_host)


def test_a_call_that_would_wait_raises_and_the_capture_goes_on():
    gpu, pinned = torch.zeros(4, device="cuda"), torch.ones(4).pin_memory()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for operator in (blit.copy_, blit.peer_copy_, blit.swap_):
            with pytest.raises(RuntimeError, match=r"blit\..* cannot be captured .* non_blocking"):
                operator(gpu, pinned)
            with pytest.raises(RuntimeError, match="not pinned"):
                operator(torch.ones(4), gpu, non_blocking=True)
        blit.add_(gpu, 2)
    graph.replay()
    assert gpu.tolist() == [2] * 4


@every_direction
@pytest.mark.parametrize("operator", [blit.copy_, blit.swap_])
def test_an_error_in_mid_route_leaks_nothing_and_leaves_nothing_running(link, operator):
    values = torch.randn(1500, 1500)
    dst, src = put(torch.zeros_like(values), link[0]), put(values, link[1]).t()
    for step in (1, 2, 3, 5, 12):
        with gpu_scratch_at_most(64 * MIB), tuned(steps_until_failure=step, pinned_chunk_bytes=MIB):
            keep_busy(5)
            with pytest.raises(RuntimeError, match="injected failure"):
                operator(dst, src, non_blocking=True)
            assert step <= 2 or torch.cuda.current_stream().query()
    assert_same(blit.copy_(dst, blit.copy_(src, values)), values)


def test_running_out_of_memory_writes_nothing():
    host, gpu = torch.ones(40 * MIB), torch.zeros(40 * MIB, dtype=torch.half, device="cuda")
    unused = torch.cuda.Stream(priority=-1)  # Which has no memory cached from other tests.
    unused.wait_stream(torch.cuda.current_stream())
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        with pytest.raises(torch.OutOfMemoryError), torch.cuda.stream(unused):
            blit.copy_(gpu, host)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert gpu.count_nonzero() == 0
    assert (blit.copy_(gpu, host) == 1).all()


def test_work_on_one_gpu_follows_the_current_stream_and_takes_no_scratch():
    x, y = torch.zeros(2, 512, 512, device="cuda")

    def work():
        blit.swap_(blit.copy_(y, blit.add_(blit.sequence_(x), 1).t()), blit.fill_(x, 2).t())

    work()
    with gpu_scratch_at_most(0), torch.cuda.stream(torch.cuda.Stream()):
        delay = keep_busy(100)
        x.zero_()
        y.zero_()
        work()
        assert not delay.query()
    torch.cuda.synchronize()
    assert torch.equal(x.view(-1).cpu(), torch.arange(1.0, 2**18 + 1))
    assert (y == 2).all()


@needs_gpu
def test_threads_that_share_the_default_stream():
    def trips(number):
        values = torch.arange(900 * 1100).view(900, 1100) % 251 + number
        for place in ["cpu", "pinned"] * 5:
            gpu = blit.to_copy(put(values, place).t(), "cuda", torch.int16, non_blocking=True)
            back = blit.copy_(put(torch.zeros(1100, 900), place), gpu)
            assert torch.equal(back, values.t().float())
        return number

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(trips, range(6))) == [*range(6)]


@needs_gpu
@pytest.mark.parametrize("up", [False, True])
@pytest.mark.parametrize("columns", [1, 5, 8])
def test_long_thin_rows_keep_stream_order_without_a_full_grid(up, columns):
    host = torch.arange(300_000 * 16, dtype=torch.int32).view(-1, 16).pin_memory()
    gpu, before = -host[:, :columns].cuda().float(), host.clone()
    dst, src = (gpu, host[:, 3 : 3 + columns]) if up else (host[:, 3 : 3 + columns], gpu)
    assert "thin rows" in blit.explain(blit.copy_, dst, src, True).kernel
    blit.copy_(dst, src, True)
    torch.cuda.synchronize()
    before[:, 3 : 3 + columns] = gpu.cpu()
    assert torch.equal(host, before)
    assert torch.equal(dst.cpu().long(), src.cpu().long())
