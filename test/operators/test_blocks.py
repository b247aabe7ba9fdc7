"""copy_blocks_."""

from contextlib import nullcontext

import pytest
import torch
from support import TINY_LIMITS, finish, keep_busy, needs_gpu, put
from support.model import (
    Buffer,
    assert_same,
    cast,
    random_dtypes,
    random_geometry,
    random_shape,
    raw,
)

import torch_blit as blit
from torch_blit._tuning import tuned


def by_blocks(values, geometry, dim):
    return raw(values).view(*geometry.shape, -1).movedim(dim, 0)


def check_random_caches(places, rng):
    for turn in range(30):
        block = random_shape(rng, 1500)
        dim = rng.randint(0, len(block))
        counts = rng.randint(1, 9), rng.randint(1, 9)
        shapes = [(*block[:dim], count, *block[dim:]) for count in counts]
        kinds = [
            [random_geometry(rng, *side) for side in zip(shapes, random_dtypes(rng), strict=True)]
            for _ in range(2)
        ]
        layers = [
            (Buffer(places[0], dst), dst, Buffer(places[1], src), src) for dst, src in kinds * 2
        ]
        to = rng.sample(range(counts[0]), rng.randint(1, counts[0]))
        of = [rng.randrange(counts[1]) for _ in to]
        skip = rng.random() < 0.5
        padding = ([-1, 99, -1], [0, 0, -1]) if skip else ([], [])
        indices = [
            put(
                torch.tensor(pad + index, dtype=rng.choice([torch.int32, torch.int64])),
                rng.choice([*places, "cpu"]),
            )
            for pad, index in zip(padding, (to, of), strict=True)
        ]
        with tuned(**TINY_LIMITS) if turn % 2 else nullcontext():
            blit.copy_blocks_(
                [into.view(dst) for into, dst, _, _ in layers],
                [out_of.view(src) for _, _, out_of, src in layers],
                *indices,
                dim=dim - rng.choice([0, len(block) + 1]),
                cast=True,
                non_blocking=rng.random() < 0.5,
                skip_invalid=skip,
            )
        for into, dst, out_of, src in layers:
            expected = by_blocks(into.read(dst), dst, dim)
            expected[to] = by_blocks(cast(out_of.read(src), dst.dtype), src, dim)[of]
            values = expected.movedim(0, dim).reshape(-1).view(dst.dtype)
            into.expect(dst, values, any_nan=dst.dtype != src.dtype)


@pytest.mark.filterwarnings("ignore:Casting complex")
def test_against_the_model(places, rng):
    check_random_caches(places, rng)


@pytest.mark.two_gpus
@pytest.mark.filterwarnings("ignore:Casting complex")
@pytest.mark.parametrize("other", ["cuda:0", "cuda:1", "pinned", "cpu"])
def test_on_a_second_gpu(rng, other):
    check_random_caches(("cuda:1", other), rng)
    check_random_caches((other, "cuda:1"), rng)


@pytest.mark.parametrize("skip_invalid", [False, True])
def test_source_blocks_are_read_first(device, skip_invalid):
    caches = [torch.arange(8, device=device).view(4, 2) for _ in range(3)]
    to, of = (torch.tensor(index, device=device) for index in ([1, 2, 0], [0, 1, 2]))
    blit.copy_blocks_(caches, caches, to, of, dim=0, skip_invalid=skip_invalid)
    assert [cache.tolist() for cache in caches] == [[[4, 5], [0, 1], [2, 3], [6, 7]]] * 3


def test_an_invalid_source_index_leaves_its_block_alone_within_one_cache(device):
    cache = torch.arange(4, device=device)
    to, of = (torch.tensor(index, device=device) for index in ([1, 0, 3], [0, 1, 7]))
    blit.copy_blocks_(cache, cache, to, of, dim=0, skip_invalid=True)
    assert cache.tolist() == [1, 0, 2, 3]


@pytest.mark.parametrize("shared", range(4))
def test_any_one_block_may_be_both_written_and_read(device, shared):
    cache = torch.arange(4, device=device)
    before, after = (shared - 1) % 4, (shared + 1) % 4
    assert (
        "temporary"
        in blit.explain(blit.copy_blocks_, cache, cache, [shared], [shared], dim=0).route
    )
    blit.copy_blocks_(cache, cache, [shared, after], [before, shared], dim=0)
    assert cache[[shared, after]].tolist() == [before, shared]


def test_other_blocks_of_one_cache_need_no_temporary(device):
    cache = torch.arange(4, device=device).repeat(1000, 1)
    assert (
        "temporary"
        not in blit.explain(blit.copy_blocks_, cache, cache, [2, 3], [1, 0], dim=1).route
    )
    blit.copy_blocks_(cache, cache, [2, 3], [1, 0], dim=1)
    assert cache.unique(dim=0).tolist() == [[0, 1, 1, 0]]


def test_pairs_act_in_order_and_indices_are_read_first(places):
    a, c = (put(torch.tensor(values), places[1]) for values in ([1, 0], [8, 9]))
    b = put(torch.tensor([6, 7]), places[0])
    blit.copy_blocks_([b, a, c], [c, b, a], a, [0, 1], dim=0, non_blocking=True)
    finish()
    assert (b.tolist(), a.tolist(), c.tolist()) == ([9, 8], [8, 9], [9, 8])


@pytest.mark.parametrize(
    ("error", "message", "changes"),
    [
        (IndexError, r"dst_index\[1\] is 3, but dsts\[1\] has 3 blocks", {"dst_index": [0, 3]}),
        (IndexError, r"src_index\[0\] is -1, but srcs\[0\] has 4 blocks", {"src_index": [-1, 0]}),
        (IndexError, r"dst_index\[1\] is 2, which repeats dst_index\[0\]", {"dst_index": [2, 2]}),
        (RuntimeError, "dst_index has 1 entries, but src_index has 2", {"dst_index": [0]}),
        (RuntimeError, r"dim is 2, but dsts\[0\] is 4 x 2", {"dim": 2}),
        (RuntimeError, r"the blocks of dsts\[1\], which is 3 x 2, differ", {"dim": 1}),
        (
            RuntimeError,
            r"dsts\[1\] is float16, but srcs\[1\] is float32. Pass cast=True",
            {"cast": False},
        ),
    ],
)
def test_bad_calls_write_nothing(device, error, message, changes):
    dsts = [torch.zeros(4, 2, device=device), torch.zeros(3, 2, dtype=torch.half, device=device)]
    options = {"dst_index": [0, 1], "src_index": [0, 1], "dim": 0, "cast": True} | changes
    for name in ("dst_index", "src_index"):
        options[name] = torch.tensor(options[name], device=device)
    with pytest.raises(error, match=f"blit.copy_blocks_: {message}"):
        blit.copy_blocks_(dsts, [torch.ones(4, 2, device=device)] * 2, **options)
    assert [dst.sum() for dst in dsts] == [0, 0]


def test_nothing_to_do(device):
    cache = torch.ones(2, 3, device=device)
    assert blit.explain(blit.copy_blocks_, [], [], [0], [0], dim=0).steps == ()
    assert blit.explain(blit.copy_blocks_, cache, cache + 1, [], [], dim=0).steps == ()


@needs_gpu
@pytest.mark.parametrize("on_gpu", [False, True])
def test_all_layers_take_one_launch_with_no_wait_and_can_be_captured(on_gpu):
    gpu, host = torch.randn(40, 2, 900, 32, device="cuda"), torch.zeros(40, 2, 900, 32).pin_memory()
    to, of = (torch.randperm(900)[:700] for _ in range(2))
    indices = (to.cuda(), of.cuda()) if on_gpu else (to, of)
    arguments = list(host), list(gpu), *indices
    options = {"dim": 1, "non_blocking": True, "skip_invalid": on_gpu}
    plan = blit.explain(blit.copy_blocks_, *arguments, **options)
    assert (sum("indexed" in step for step in plan.steps), plan.waits) == (1, False)
    blit.copy_blocks_(*arguments, **options)
    torch.cuda.synchronize()
    delay = keep_busy(100)
    blit.copy_blocks_(*arguments, **options)
    assert not delay.query()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        blit.copy_blocks_(*arguments, **options)
    gpu.normal_()
    graph.replay()
    torch.cuda.synchronize()
    assert_same(host[:, :, to], gpu[:, :, of])


def test_many_small_blocks_on_the_host_take_few_steps(places):
    """Not a list entry each, whose memory and time would dwarf the copy's."""
    caches = [[put(torch.randn(2, 5000, 16).half(), place) for _ in range(4)] for place in places]
    order = torch.randperm(5000)
    plan = blit.explain(blit.copy_blocks_, *caches, order, order.flip(0), dim=1)
    assert "batch" not in plan.kernel
    blit.copy_blocks_(*caches, order, order.flip(0), dim=1)
    for dst, src in zip(*caches, strict=True):
        assert torch.equal(dst.cpu()[:, order], src.cpu()[:, order.flip(0)])
