"""Between two GPUs."""

from dataclasses import dataclass

import pytest
import torch
from support import MIB, TINY_LIMITS, finish, keep_busy
from support.model import (
    ONE_OF_EACH_WIDTH,
    Buffer,
    assert_same,
    cast,
    random_dtypes,
    random_geometry,
    random_shape,
)

import torch_blit as blit
from torch_blit._tuning import tuned

pytestmark = pytest.mark.two_gpus


@dataclass
class Peers:
    """The destination is on cuda:0 and its current stream, and the source on these."""

    device: str
    stream: torch.cuda.Stream
    direct: bool


@pytest.fixture(params=["default stream", "side stream", "relay"])
def peers(request):
    stream = (
        torch.cuda.Stream(1) if request.param == "side stream" else torch.cuda.default_stream(1)
    )
    access = request.param != "relay"
    with tuned(peer_access=int(access)), torch.cuda.stream(stream), torch.cuda.device(0):
        yield Peers("cuda:1", stream, access and torch.cuda.can_device_access_peer(0, 1))
    finish()


@pytest.mark.parametrize("operator", [blit.copy_, blit.peer_copy_])
def test_values_arrive(peers, operator):
    src = torch.tensor([11, 22, 33], device=peers.device)
    assert operator(torch.zeros(3, dtype=torch.int64, device="cuda:0"), src).tolist() == [
        11,
        22,
        33,
    ]


def test_routes(peers):
    dst, src = (
        torch.empty(9000, 9000, device="cuda:0"),
        torch.empty(9000, 9000, device=peers.device),
    )
    assert blit.explain(blit.peer_copy_, dst, src).route == "peer dma"
    for operator, other, route in [
        (blit.copy_, src, "peer dma"),
        (blit.copy_, src.t(), "peer kernel"),
        (blit.swap_, src, "peer kernel"),
    ]:
        plan = blit.explain(operator, dst, other)
        assert plan.route == (route if peers.direct else "host relay")
        assert not plan.waits
        assert max(plan.pinned_scratch_bytes, plan.gpu_scratch_bytes) <= 64 * MIB * (
            not peers.direct
        )


@pytest.mark.filterwarnings("ignore:Casting complex")
def test_random_layouts(peers, rng):
    with tuned(**TINY_LIMITS):
        for case in range(120):
            swapping = case % 3 == 0
            shape = random_shape(rng, 8000)
            dtypes = (rng.choice(ONE_OF_EACH_WIDTH),) * 2 if swapping else random_dtypes(rng)
            dst, src = (random_geometry(rng, shape, dtype) for dtype in dtypes)
            to, of = Buffer("cuda:0", dst), Buffer(peers.device, src)
            of_dst, of_src = to.read(dst), of.read(src)
            (blit.swap_ if swapping else blit.copy_)(to.view(dst), of.view(src))
            to.expect(dst, cast(of_src, dst.dtype), any_nan=dst.dtype != src.dtype)
            of.expect(src, of_dst if swapping else of_src)


@pytest.mark.parametrize("late", ["source", "destination"])
@pytest.mark.parametrize(
    ("operator", "transposed"),
    [(blit.copy_, False), (blit.copy_, True), (blit.peer_copy_, False), (blit.swap_, True)],
)
def test_both_streams_are_ordered_before_and_after(peers, operator, transposed, late):
    dst, base = (
        torch.zeros(1500, 1500, device="cuda:0"),
        torch.zeros(1500, 1500, device=peers.device),
    )
    src = base.t() if transposed else base
    operator(dst, src)  # The first call tests the link and loads the kernels, and so may wait.
    finish()
    with torch.cuda.stream(peers.stream if late == "source" else None):
        delay = keep_busy(100)
    dst.fill_(1)
    with torch.cuda.stream(peers.stream):
        base.fill_(2)
    operator(dst, src)
    assert not delay.query()
    arrived = dst.clone()
    with torch.cuda.stream(peers.stream):
        left = base.clone()
        base.fill_(3)
    finish()
    assert (arrived == 2).all()
    assert (left == (1 if operator is blit.swap_ else 2)).all()


def test_staging_replaces_the_relay_ring(peers):
    src = torch.randn(300_000, device=peers.device)
    dst, staging = (
        torch.zeros(300_000, dtype=torch.half, device="cuda:0"),
        torch.empty(9999).pin_memory(),
    )
    assert blit.explain(blit.copy_, dst, src, staging=staging).pinned_scratch_bytes == 0
    keep_busy(10)
    blit.copy_(dst, src, staging=staging)
    staging.zero_()
    assert_same(dst, src.half())
