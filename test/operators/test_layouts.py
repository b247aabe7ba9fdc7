"""Every walk against the model, in buffers whose every other byte must stay as it was."""

import pytest
import torch
from support import put
from support.model import (
    ONE_OF_EACH_WIDTH,
    Buffer,
    Geometry,
    assert_same,
    cast,
    name,
)

import torch_blit as blit
from torch_blit._tuning import tuned

pytestmark = pytest.mark.filterwarnings("ignore:Casting complex")


def check_copy(device, dst, src):
    to, of = Buffer(device, dst), Buffer(device, src)
    blit.copy_(to.view(dst), of.view(src))
    to.expect(dst, cast(of.read(src), dst.dtype), any_nan=dst.dtype != src.dtype)
    of.expect_no_change()
    plan = blit.explain(blit.copy_, to.view(dst), of.view(src))
    return plan.steps[0].split()[1]  # The planner's walk, on the CPU too.


def check_swap(device, a, b):
    first, second = Buffer(device, a), Buffer(device, b)
    of_a, of_b = first.read(a), second.read(b)
    blit.swap_(first.view(a), second.view(b))
    first.expect(a, of_b)
    second.expect(b, of_a)


# Shapes, with the destination's and the source's strides, that reach each kernel's corners.
WALKS = [
    ("dense", (4099,), (1,), (1,)),
    ("rows", (5, 2101), (2111, 1), (2203, 1)),
    ("tile", (144, 272), (272, 1), (1, 144)),
    ("tile", (139, 261), (263, 1), (1, 141)),
    ("tile", (70, 528), (530, 1), (1, 70)),
    ("tile", (7, 48, 48), (2304, 48, 1), (2304, 1, 48)),
    ("tile", (2, 3, 6001), (18003, 6001, 1), (18003, 1, 3)),
    ("tile", (3, 1024), (1024, 1), (1, 4)),
    ("tile", (2, 6001, 3), (18003, 3, 1), (18003, 1, 6001)),
    ("strided", (2000,), (3,), (2,)),
]
# A plain copy takes these walks only while its elements, after widening, are narrow.
WALKS_OF_CASTS = [
    ("rows", (3001,), (1,), (3,)),
    ("tile", (30, 5, 20), (20, 600, 1), (100, 20, 1)),
    ("tile", (3001, 3), (3, 1), (4, 1)),
    ("tile", (50, 2, 70, 2), (280, 140, 2, 1), (70, 0, 1, 0)),
    ("tile", (67, 130), (261, 2), (3, 201)),
]


def check_every_walk(device, source, target):
    for walk in WALKS + WALKS_OF_CASTS:
        kernel, shape, dst_strides, src_strides = walk
        for dst_skew, src_skew in [(0, 0), (1, 3)]:
            dst = Geometry(target, shape, dst_strides, 64 + dst_skew * target.itemsize)
            src = Geometry(source, shape, src_strides, 64 + src_skew * source.itemsize)
            with tuned(min_tile_count=1):
                taken = check_copy(device, dst, src)
                if walk in WALKS or source != target or source.itemsize == 1:
                    assert taken == kernel
                if source == target and 0 not in src_strides:
                    check_swap(device, dst, src)


@pytest.mark.parametrize("source", [*ONE_OF_EACH_WIDTH, torch.float8_e5m2], ids=name)
@pytest.mark.parametrize("target", ONE_OF_EACH_WIDTH, ids=name)
def test_every_walk_at_every_pair_of_widths(device, source, target):
    check_every_walk(device, source, target)


EVERYDAY_FLOATS = [torch.float, torch.bfloat16, torch.half, torch.float8_e4m3fn]
EVERYDAY_CASTS = [
    (source, target)
    for source in [*EVERYDAY_FLOATS, torch.uint8]
    for target in EVERYDAY_FLOATS
    if source.itemsize != target.itemsize
]


@pytest.mark.parametrize(("source", "target"), EVERYDAY_CASTS, ids=name)
def test_every_walk_of_the_everyday_casts(device, source, target):
    """These have GPU kernels of their own."""
    check_every_walk(device, source, target)


@pytest.mark.parametrize("rows", range(33, 49))
def test_a_tile_loads_a_last_vector_of_any_length(device, rows):
    dst = Geometry(torch.uint8, (rows, 65), (65, 1), 64)
    src = Geometry(torch.uint8, (rows, 65), (1, rows), 64)
    with tuned(min_tile_count=1):
        assert check_copy(device, dst, src) == "tile"


@pytest.mark.parametrize("shape", [(512, 513), (720, 560), (511, 700)])
def test_large_matrices_of_bytes_at_any_alignment(device, shape):
    rows, columns = shape
    dst = Geometry(torch.uint8, shape, (columns + 1, 1), Buffer.GUARD + 5)
    src = Geometry(torch.uint8, shape, (1, rows + 2), Buffer.GUARD + 3)
    assert check_copy(device, dst, src) == "tile"


@pytest.mark.parametrize("shape", [(), (1,), (5,), (4, 1), (1, 5), (3, 1, 1), (3, 1, 5)])
def test_broadcasting(places, shape):
    src = torch.randn(shape)
    dst = put(torch.zeros(3, 4, 5, dtype=torch.double), places[0])
    assert_same(blit.copy_(dst, put(src, places[1])), src.double().expand(3, 4, 5))


@pytest.mark.parametrize("shape", [(0,), (3, 0), (0, 2, 5)])
def test_empty_tensors_are_no_ops(places, shape):
    dst, src = (put(torch.empty(shape), place) for place in places)
    for operator in (blit.copy_, blit.copy_flat_, blit.peer_copy_, blit.swap_):
        assert blit.explain(operator, dst, src).steps == ()
        operator(dst, src)
    for operator in (blit.fill_, blit.add_, blit.sequence_):
        assert operator(dst, 1).shape == shape
    assert blit.set_sparse_(dst, [], []).shape == blit.to_copy(src).shape == shape


def test_axes_of_size_one_do_not_count(device):
    src = torch.arange(6.0, device=device).view([1] * 100 + [2, 3] + [1] * 100)
    assert blit.copy_(torch.empty_like(src), src).view(-1).tolist() == [0, 1, 2, 3, 4, 5]


def test_a_memory_mapped_file(device, tmp_path):
    values = torch.randn(300, 70)
    torch.save(values, tmp_path / "weights.pt")
    mapped = torch.load(tmp_path / "weights.pt", mmap=True)
    assert_same(blit.to_copy(mapped[:, 3:40], device, torch.half), values[:, 3:40].half())
