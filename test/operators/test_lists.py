"""foreach_copy_, foreach_swap_ and foreach_fill_."""

import math
from contextlib import nullcontext

import pytest
import torch
from support import (
    MIB,
    TINY_LIMITS,
    finish,
    gpu_scratch_at_most,
    keep_busy,
    needs_gpu,
    needs_two_gpus,
    put,
)
from support.model import (
    DTYPES,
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

pytestmark = pytest.mark.filterwarnings("ignore:Casting complex")


@pytest.fixture(
    params=[
        "cpu",
        pytest.param("mixed", marks=needs_gpu),
        pytest.param("two GPUs", marks=needs_two_gpus),
    ]
)
def anywhere(request):
    """The places that a list's tensors may be in."""
    gpus = ["cuda", "cuda"] if request.param == "mixed" else ["cuda:0", "cuda:1"] * 2
    return ["cpu"] if request.param == "cpu" else [*gpus, "cpu", "pinned"]


def limits(turn):
    return tuned(**TINY_LIMITS) if turn % 2 else nullcontext()


def random_pairs(rng, places, dtypes):
    for _ in range(40):
        shape = random_shape(rng, 5000) if rng.random() < 0.6 else (rng.randint(1, 3000),)
        geometries = [random_geometry(rng, shape, dtype) for dtype in dtypes()]
        yield [(Buffer(rng.choice(places), geometry), geometry) for geometry in geometries]


def views(pairs, side):
    return [pair[side][0].view(pair[side][1]) for pair in pairs]


def test_copy_mixes_dtypes_layouts_and_devices(anywhere, rng):
    for turn in range(6):
        pairs = list(random_pairs(rng, anywhere, lambda: random_dtypes(rng)))
        with limits(turn):
            blit.foreach_copy_(views(pairs, 0), views(pairs, 1), non_blocking=turn > 2)
        for (to, dst), (of, src) in pairs:
            to.expect(dst, cast(of.read(src), dst.dtype), any_nan=dst.dtype != src.dtype)
            of.expect_no_change()


def test_swap_mixes_dtypes_layouts_and_devices(anywhere, rng):
    for turn in range(6):
        pairs = list(random_pairs(rng, anywhere, lambda: [rng.choice(ONE_OF_EACH_WIDTH)] * 2))
        with limits(turn):
            blit.foreach_swap_(views(pairs, 0), views(pairs, 1), non_blocking=turn > 2)
        for (first, a), (second, b) in pairs:
            of_a, of_b = first.read(a), second.read(b)
            first.expect(a, of_b)
            second.expect(b, of_a)


def test_fill_mixes_dtypes_layouts_and_devices(anywhere, rng):
    for turn in range(4):
        singles = list(random_pairs(rng, anywhere, lambda: [rng.choice(DTYPES)]))
        with limits(turn):
            blit.foreach_fill_(views(singles, 0), 5.5)
        for ((to, dst),) in singles:
            to.expect(dst, cast(torch.full([math.prod(dst.shape)], 5.5), dst.dtype))


@pytest.mark.parametrize("non_blocking", [False, True])
def test_overlapping_entries_give_the_result_of_the_loop(device, rng, non_blocking):
    places = ["cpu"] if device == "cpu" else ["cuda", "cuda", "cpu", "pinned"]
    for turn in range(20):
        expected = [torch.randn(400) for _ in places]
        actual = [put(buffer, place) for buffer, place in zip(expected, places, strict=True)]
        dsts, srcs = [], []
        for _ in range(25):
            count = rng.randint(1, 90)
            sides = []
            for step in (rng.choice([1, 1, 2]), rng.choice([1, 1, 3])):
                start = rng.randrange(400 - count * step)
                sides.append((rng.randrange(len(places)), slice(start, start + count * step, step)))
            (to, dst), (of, src) = sides
            expected[to][dst] = expected[of][src].clone()
            dsts.append(actual[to][dst])
            srcs.append(actual[of][src])
        if device == "cuda":
            keep_busy(2)
        with limits(turn):
            blit.foreach_copy_(dsts, srcs, non_blocking=non_blocking)
        finish()
        assert_same(torch.cat([buffer.cpu() for buffer in actual]), torch.cat(expected))


def test_overlapping_fills_go_in_order(device):
    x = torch.zeros(4, device=device)
    blit.foreach_fill_([x, x[1:3].view(torch.int32), x[2:]], 1)
    assert x.view(torch.int32).tolist() == [0x3F800000, 1, 0x3F800000, 0x3F800000]


def test_each_entry_has_its_own_dtype_and_may_broadcast(places):
    dtypes = [torch.float32, torch.bfloat16, torch.int64, torch.float16]
    dsts = [put(torch.zeros(2, 3, dtype=dtype), places[0]) for dtype in dtypes]
    blit.foreach_copy_(iter(dsts), (put(torch.tensor([1.0, -2.0, 3.0]), places[1]),) * 4)
    assert [dst.tolist() for dst in dsts] == [[[1, -2, 3]] * 2] * 4


def test_signs(places):
    values = torch.randn(50, dtype=torch.cfloat)
    a, b = put(torch.zeros_like(values), places[0]), put(values, places[1])
    blit.foreach_copy_([a], [b.conj()])
    assert_same(a, values.conj())
    blit.foreach_swap_([torch._neg_view(a)], [b])
    assert_same(a, -values)
    assert_same(b, -values.conj())


def test_empty_lists_and_tensors_are_no_ops(device):
    empty, x = torch.empty(0, device=device), torch.zeros(1, device=device)
    for operator in (blit.foreach_copy_, blit.foreach_swap_):
        assert blit.explain(operator, [], []).steps == ()
        operator([empty, x], [empty, x + 1])
    blit.foreach_fill_([], 1)
    blit.foreach_fill_([empty], 1)
    assert x.item() == 2


def test_tied_weights_are_swapped_once(places):
    a, b = put(torch.zeros(3, 2), places[0]), put(torch.ones(3, 2), places[1])
    blit.foreach_swap_([a, a.view(6), b, a], [b, b, a, b])
    assert (a.sum(), b.sum()) == (6, 0)


def test_columns_of_one_matrix_are_swapped(device):
    x = torch.randn(5, 3000, device=device)
    expected = x.roll(1500, 1)
    blit.foreach_swap_(x[:, :1500].unbind(1), x[:, 1500:].unbind(1))
    assert_same(x, expected)


BAD_LISTS = {
    r"foreach_copy_: dsts has 2 tensors, but srcs has 1": lambda x, y: blit.foreach_copy_(
        [x, y], [y]
    ),
    r"foreach_copy_: srcs\[1\] is a vector of 3, which does not broadcast to dsts\[1\]": (
        lambda x, y: blit.foreach_copy_([x, x], [y, y[:3]])
    ),
    r"foreach_copy_: elements of dsts\[1\] overlap": lambda x, y: blit.foreach_copy_(
        [x, x[0].expand(4)], [y, y]
    ),
    r"foreach_copy_: srcs\[1\] has layout Sparse": lambda x, y: blit.foreach_copy_(
        [x, x], [y, y.to_sparse()]
    ),
    r"foreach_copy_: srcs\[1\] is a meta tensor": lambda x, y: blit.foreach_copy_(
        [x, x], [y, y.to("meta")]
    ),
    r"foreach_copy_: dsts must be a list of tensors": lambda x, y: blit.foreach_copy_(x, y),
    r"foreach_swap_: a\[1\] is float32, but b\[1\] is int32": lambda x, y: blit.foreach_swap_(
        [x, x + 1], [y, y.int()]
    ),
    r"foreach_swap_: a\[0\] and a\[1\] overlap": lambda x, y: blit.foreach_swap_(
        [x, x], [y, y + 1]
    ),
    r"foreach_swap_: b\[0\] and a\[1\] overlap": lambda x, y: blit.foreach_swap_(
        [x[:2], y[1::2]], [y[:2], x[2:]]
    ),
    r"foreach_fill_: value 300 does not fit in dsts\[1\]": lambda x, y: blit.foreach_fill_(
        [x, y.byte()], 300
    ),
}


@pytest.mark.parametrize("message", BAD_LISTS)
def test_a_bad_entry_raises_with_its_position_before_any_write(device, message):
    x, y = torch.zeros(4, device=device), torch.ones(4, device=device)
    with pytest.raises(RuntimeError, match=message):
        BAD_LISTS[message](x, y)
    assert (x.sum(), y.sum(), x._version) == (0, 4, 0)


def test_versions_and_leaves(device):
    x, y = torch.zeros(2, device=device), torch.ones(2, device=device)
    blit.foreach_copy_([x], [y])
    blit.foreach_swap_([x], [y])
    blit.explain(blit.foreach_swap_, [x], [y])
    assert (x._version, y._version) == (2, 1)
    with torch.inference_mode():
        frozen = x + 1
        blit.foreach_copy_([frozen], [x])
    with pytest.raises(RuntimeError, match=r"dsts\[0\] is an inference tensor"):
        blit.foreach_copy_([frozen], [x])
    with pytest.raises(RuntimeError, match="leaf"):
        blit.foreach_copy_([torch.nn.Parameter(x)], [y])
    with pytest.raises(RuntimeError, match="leaf"):
        blit.foreach_fill_([x, y.requires_grad_()], 7)
    assert x.tolist() == [1, 1]


def test_a_lazy_clone_moves_before_any_address_is_taken(device):
    original = torch.arange(4.0, device=device)
    clone, other = torch._lazy_clone(original), torch.zeros(4, device=device)
    blit.foreach_copy_([other, clone, original], [clone, original + 1, original + 2])
    assert [t[0].item() for t in (other, clone, original)] == [0, 1, 2]


@needs_gpu
@pytest.mark.parametrize("place", ["cuda", "pinned", "cpu"])
def test_thousands_of_tensors_take_a_handful_of_launches(place):
    source = put(torch.randn(4096, 16, 16), place)
    target = torch.zeros(4096, 16, 16, device="cuda")
    srcs = [tensor.t() if i % 8 == 0 else tensor for i, tensor in enumerate(source)]
    for operator in (blit.foreach_copy_, blit.foreach_swap_):
        plan = blit.explain(operator, list(target), srcs)
        assert plan.launches <= 10
        assert plan.transfers <= 10
    blit.foreach_copy_(target.unbind(), srcs)
    assert_same(target, torch.stack(srcs))


@needs_gpu
@pytest.mark.parametrize("place", ["pinned", "cpu"])
def test_scratch_is_bounded(place):
    hosts = [put(torch.full((3000, 3000), float(i)), place) for i in range(6)]
    gpus = [torch.full((3000, 3000), -1, dtype=torch.half, device="cuda") for _ in range(3)]
    # Up, down and up again, each waiting for the last.
    dsts, srcs = gpus + hosts[3:] + gpus[::-1], hosts[:3] + gpus + [h.t() for h in hosts[3:]]
    plan = blit.explain(blit.foreach_copy_, dsts, srcs, non_blocking=True)
    assert max(plan.gpu_scratch_bytes, plan.pinned_scratch_bytes) <= 64 * MIB
    with gpu_scratch_at_most(64 * MIB):
        blit.foreach_copy_(dsts, srcs, non_blocking=True)
    assert [gpu.unique().tolist() for gpu in gpus] == [[2], [1], [0]]


@needs_gpu
def test_pinned_lists_do_not_wait_and_can_be_captured():
    sizes = [5, 1000, 300_000, 5_000_000]
    hosts = [torch.zeros(size).pin_memory() for size in sizes]
    gpus = [torch.zeros(size, device="cuda") for size in sizes]
    halves = [gpu.half() for gpu in gpus]

    def work():
        blit.foreach_swap_(gpus, hosts, non_blocking=True)
        blit.foreach_copy_(halves + gpus, hosts + hosts, non_blocking=True)
        blit.foreach_fill_(gpus, 3)

    work()
    torch.cuda.synchronize()
    delay = keep_busy(100)
    work()
    assert not delay.query()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        work()
        with pytest.raises(RuntimeError, match="cannot be captured"):
            blit.foreach_copy_([halves[0], gpus[0]], [gpus[0], torch.ones(5)], non_blocking=True)
    blit.foreach_fill_(gpus, 9)
    graph.replay()
    assert [[t.unique().item() for t in group] for group in (halves, hosts, gpus)] == [
        [9] * 4,
        [9] * 4,
        [3] * 4,
    ]


@needs_gpu
def test_pinned_sources_may_be_freed_at_once():
    gpus = [torch.zeros(1000, device="cuda") for _ in range(50)]
    blit.foreach_copy_(gpus, [torch.ones(1000).pin_memory() for _ in gpus])
    keep_busy()
    blit.foreach_copy_(
        gpus, [torch.full((1000,), 3.0).pin_memory() for _ in gpus], non_blocking=True
    )
    reused = [torch.full((1000,), 7.0).pin_memory() for _ in gpus]
    assert torch.stack(gpus).unique().tolist() == [3]
    del reused


@needs_gpu
def test_pinned_memory_is_kept_for_a_transfer_that_outlasts_a_pageable_entry():
    gpu, small = torch.ones(256 * MIB, dtype=torch.uint8, device="cuda"), torch.zeros(4)
    for _ in range(2):  # The second time nothing is allocated, which would wait.
        pinned = torch.empty_like(gpu, device="cpu", pin_memory=True)
        address = pinned.data_ptr()
        blit.foreach_copy_([pinned, small], [gpu, gpu[:4]], non_blocking=True)
        del pinned
        reused = torch.empty_like(gpu, device="cpu", pin_memory=True)
        assert reused.data_ptr() != address or torch.cuda.current_stream().query()
        del reused
        torch.cuda.synchronize()


def test_interleaved_views_are_one_batch(device):
    x = torch.randn(2, 4, 600, device=device)
    expected = x.clone()
    expected[:, :2] = x[:, 2:]
    dsts, srcs = x[:, :2].unbind(2), x[:, 2:].unbind(2)
    assert len(blit.explain(blit.foreach_copy_, dsts, srcs).steps) == 1
    blit.foreach_copy_(dsts, srcs)
    assert_same(x, expected)
