"""convert_ and foreach_convert_. test_properties.py has their random layouts."""

import math
from itertools import product

import numpy as np
import pytest
import torch
from support import MIB, finish, gpu_scratch_at_most, keep_busy, needs_gpu, put, scaled
from support.model import assert_same

import torch_blit as blit

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
NARROW = [dtype for dtype in scaled.DTYPES if dtype != torch.float]


def converted(values, dtype, device="cpu", **options):
    src = torch.as_tensor(values).to(device)
    return blit.convert_(torch.empty(src.shape, dtype=dtype, device=device), src, **options).cpu()


def test_the_manuals_examples(device):
    values = [0.5, 1.5, 2.5, -3, 300, math.nan]
    assert converted(values, torch.uint8, device).tolist() == [0, 2, 2, 0, 255, 0]
    assert converted([1e9, -math.inf], E5M2, device).tolist() == [57344, -57344]
    options = {"scale": torch.tensor([[2.0, 3, 4]]), "block": (1, 2)}
    assert converted(torch.ones(1, 5), torch.float, device, **options).tolist() == [[2, 2, 3, 3, 4]]


def around_every_value(dtype):
    """Each value of a narrow dtype, each tie between two, and the floats next to those."""
    grid = torch.from_numpy(scaled.magnitudes(dtype))
    points = torch.cat([grid, (grid[1:] + grid[:-1]) / 2, grid[-1:] * 1.001]).float()
    points = torch.cat([points, torch.tensor([1e-45, 1e-30, 3.4e38, math.inf, math.nan])])
    near = [points.nextafter(torch.tensor(toward)) for toward in (0.0, math.inf)]
    return torch.cat([points, *near]).mul(torch.tensor([[1], [-1]])).flatten()


@pytest.mark.parametrize("seed", [None, -3])
@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_rounding_at_every_value_and_tie(device, dtype, seed):
    src = around_every_value(dtype)
    expected = scaled.convert(dtype, src, seed=seed)
    assert_same(converted(src, dtype, device, seed=seed), expected, any_nan=True)


@pytest.mark.parametrize("level", torch.ops.blit._cpu_levels())
def test_every_cpu_level(level):
    usual = torch.ops.blit._cpu_level()
    torch.ops.blit._force_cpu_level(level)
    try:
        for dtype, seed in product(NARROW, [None, 1]):
            src, scale = around_every_value(dtype)[::7], torch.tensor(1.0)
            expected = scaled.convert(dtype, src, scale, seed=seed, divide=True)
            assert_same(converted(src, dtype, scale=scale, seed=seed, divide=True), expected, True)
    finally:
        torch.ops.blit._force_cpu_level(usual)


@pytest.mark.parametrize("divide", [False, True])
@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_each_step_is_rounded_as_in_eager_pytorch(device, dtype, divide):
    src = torch.arange(256**dtype.itemsize).to(torch.int16 if dtype.itemsize > 1 else torch.uint8)
    src = src.view(dtype)
    scale, shift = torch.randn(2, len(src))
    expected = (src.float() / scale if divide else src.float() * scale) + shift
    actual = converted(src, torch.float, device, scale=scale, shift=shift, divide=divide)
    assert_same(actual, expected, any_nan=True)


def test_the_model_has_the_published_philox():
    """A known answer of Random123, the library of its authors."""
    words = scaled.philox([2**32 - 1] * 4, [2**32 - 1] * 2)
    assert list(map(int, words)) == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]


@pytest.mark.parametrize("share", [0.001, 0.25, 0.7])
@pytest.mark.parametrize(
    ("dtype", "low", "gap"),
    [
        (torch.bfloat16, 1.0, 2.0**-7),
        (torch.bfloat16, 0.0, 2.0**-133),
        (torch.half, 3 * 2.0**-24, 2.0**-24),
        (E4M3, -(2.0**-9), 2.0**-9),
        (E5M2, 0.0, 2.0**-16),
        (torch.int8, -7.0, 1.0),
    ],
    ids=str,
)
def test_the_draws_have_no_bias(device, dtype, low, gap, share):
    count, value = 2**20, float(np.float32(low + share * gap))
    result = converted(torch.full([count], value), dtype, device, seed=1).double()
    assert result.unique().tolist() == [low, low + gap]
    deviation = math.sqrt(share * (1 - share) / count)
    assert abs(result.mean().item() - value) / gap < 4 * deviation + 2**-16


def test_the_draws_are_not_correlated(device):
    count = 2**18
    halves = torch.full([count], 0.5, device=device)
    rows = torch.empty(8, count, dtype=torch.uint8, device=device)
    blit.foreach_convert_(list(rows[:4]), [halves] * 4, seed=5)
    for row, seed in zip(rows[4:], [4, 6, 7, 5 + 2**32], strict=True):
        blit.convert_(row, halves, seed=seed)
    lagged = [rows[0].roll(lag) for lag in (1, 2, 3, 4, 7, 8, 16, 1024)]
    matrix = torch.cat([rows, torch.stack(lagged)]).double().corrcoef().cpu()
    assert (matrix - torch.eye(16)).abs().max() < 4.5 / math.sqrt(count)


def test_the_draws_do_not_depend_on_strides_or_route(places):
    src = torch.randn(700, 900)
    expected = scaled.convert(E4M3, src, torch.tensor(3.0), seed=11)
    for turned_dst, turned_src in product([False, True], repeat=2):
        dst = put(torch.zeros(900, 700).t() if turned_dst else src, places[0])
        dst = put(dst.to(E4M3), places[0])
        given = put(src.t().contiguous().t() if turned_src else src, places[1])
        assert_same(blit.convert_(dst, given, scale=3, seed=11), expected)


@pytest.mark.parametrize("dtype", NARROW, ids=str)
def test_the_draws_are_the_models_at_every_magnitude(device, dtype):
    src = torch.randn(2**16) * 2.0 ** torch.randint(-30, 18, [2**16])
    src[:6] = torch.tensor([0.0, -0.0, math.inf, -math.inf, math.nan, 1e-40])
    expected = scaled.convert(dtype, src, seed=3)
    assert_same(converted(src, dtype, device, seed=3), expected, any_nan=True)


@pytest.mark.parametrize("exponent", [-70, -50, 0, 50, 70])
@pytest.mark.parametrize("dtype", [E4M3, E5M2, torch.int8], ids=str)
def test_quotients_beside_ties(device, dtype, exponent):
    scale = (torch.rand(2048, 1) + 1) * 2.0**exponent
    ties = torch.randint(-40, 40, (2048, 64)) / 2 * scale
    src = (ties.view(torch.int32) + torch.randint(-1, 2, ties.shape) * (ties != 0)).int()
    src = src.view(torch.float)
    src[0, :5] = torch.tensor([-0.0, math.inf, -3e38, -1e-45, math.nan])
    src[1, :2] = torch.tensor([-0.0, -1e-45])
    expected = scaled.convert(dtype, src, scale, divide=True)
    assert_same(converted(src, dtype, device, scale=scale, divide=True), expected, any_nan=True)


@pytest.mark.parametrize("shape", [(5, 256, 272), (3, 299, 299), (4, 130, 136)], ids=str)
@pytest.mark.parametrize(
    ("to", "of"),
    [(E4M3, torch.bfloat16), (torch.bfloat16, torch.uint8), (torch.half, torch.float)],
    ids=str,
)
def test_factors_along_every_axis_of_every_order(device, to, of, shape):
    src = (torch.rand(shape) * 99).to(of)
    blocks = [(1, -1, -1), (-1, 1, -1), (-1, -1, 1), (1, 128, 128), (1, 1, 32)]
    for order, block in product([(0, 1, 2), (0, 2, 1), (1, 2, 0)], blocks):
        counts = [
            1 if extent < 0 else -(-n // extent) for n, extent in zip(shape, block, strict=True)
        ]
        scale, shift = torch.rand(2, *counts)
        dst = torch.empty_permuted(shape, order, dtype=to, device=device)
        factors = {"scale": scale.to(device), "shift": shift.to(device)}
        blit.convert_(dst, src.to(device), block=block, **factors)
        assert_same(dst, scaled.convert(to, src, scale, shift, block=block))


def test_stochastic_follows_pytorchs_generator(device):
    def draw():
        return converted(torch.full([200], 0.5), torch.uint8, device, stochastic=True).tolist()

    torch.manual_seed(1)
    first, second = draw(), draw()
    torch.manual_seed(1)
    assert draw() == first != second
    assert 60 < sum(first) < 140


def test_positions_past_32_bits(device):
    src, start = torch.rand(50, device=device), 2**40 + 5
    dst = torch.empty(50, dtype=torch.uint8, device=device)
    options = {"block": [], "divide": False, "non_blocking": False, "entry": 2}
    seed = torch.tensor(9)
    torch.ops.blit._convert_shard_(
        dst, src, None, None, seed, whole=[2**41], corner=[start], **options
    )
    expected = scaled.by_draws(src.cpu(), torch.uint8, scaled.draws(50, 9, 2, start))
    assert dst.tolist() == expected.tolist()


@pytest.mark.parametrize("layout", ["interleaved axes", "many axes"])
def test_layouts_that_go_in_pieces(device, layout):
    if layout == "many axes":
        dst = torch.zeros([2] * 11, device=device, dtype=torch.half).permute(*range(10, -1, -1))
    else:
        dst = torch.zeros(200, device=device, dtype=torch.half).as_strided((7, 9), (9, 7))
    src, scale = torch.randn(2, *dst.shape, device=device)
    blit.convert_(dst, src, scale=scale, seed=1)
    assert_same(dst, scaled.convert(torch.half, src, scale, seed=1))


def test_everything_is_read_before_it_is_written(device):
    x = torch.arange(1.0, 4001, device=device)
    assert torch.equal(blit.convert_(x.clone(), x, scale=2), blit.convert_(x, x, scale=x[1]))
    blit.foreach_convert_([x[:10], x[10:]], [x[:10], x[10:]], scale=x[0])
    assert torch.equal(x.cpu(), torch.arange(1.0, 4001) * 4)


def test_a_long_list_is_batched(device):
    srcs = list(torch.randn(3000, 33, device=device))
    dsts = list(torch.empty(3000, 33, dtype=torch.bfloat16, device=device))
    assert len(blit.explain(blit.foreach_convert_, dsts, srcs, scale=0.1, seed=2).steps) == 1
    blit.foreach_convert_(dsts, srcs, scale=0.1, seed=2)
    for entry in (0, 1023, 1024, 2999):
        expected = scaled.convert(
            torch.bfloat16, srcs[entry], torch.tensor(0.1), seed=2, entry=entry
        )
        assert_same(dsts[entry], expected)


def test_empty_tensors_and_lists(device):
    empty = torch.empty(0, 5, device=device)
    scale = torch.empty(0, 3, device=device)
    assert blit.explain(blit.convert_, empty, empty, scale=scale, block=(4, 2)).route == "none"
    assert blit.explain(blit.foreach_convert_, [], [], scale=2, stochastic=True).route == "none"


BAD_CALLS = {
    "dst is float64, but must be": lambda x: blit.convert_(x.double(), x),
    "src is bool, but must be": lambda x: blit.convert_(x, x.bool()),
    "src is 6 x 4, which does not broadcast": lambda x: blit.convert_(x, x.t()),
    "scale is float64, but must be": lambda x: blit.convert_(x, x, scale=x.double()),
    "shift is a vector of 4, which does not broadcast to dst": lambda x: blit.convert_(
        x, x, shift=x[:, 0]
    ),
    "4-bit codes, pass src.view": lambda x: blit.convert_(x, x[:, :3].byte()),
    "pass block=": lambda x: blit.convert_(x, x, scale=x[:, :3]),
    "scale is an ndarray, not": lambda x: blit.convert_(x, x, scale=x.cpu().numpy()),
    "blocks, which are 4 x 2": lambda x: blit.convert_(x, x, scale=x[:, :3], block=[4]),
    "block is 2, but must be extents": lambda x: blit.convert_(x, x, scale=2, block=2),
    "an extent must be positive": lambda x: blit.convert_(x, x, scale=2, block=[0]),
    r"block is \[1, 1, 1\], but dst is 4 x 6": lambda x: blit.convert_(x, x, block=[1, 1, 1]),
    "seed is int32, but must be int64": lambda x: blit.convert_(x, x, seed=x[0, 0].int()),
    "seed must have one element": lambda x: blit.convert_(x, x, seed=x[0].long()),
    "not a tensor or an integer of 64 bits": lambda x: blit.convert_(x, x, seed=2**64),
    "not a tensor or a real number": lambda x: blit.convert_(x, x, scale=1j),
    "none may be given": lambda x: blit.convert_(x, x, seed=1, stochastic=True),
    "scale is a meta tensor": lambda x: blit.convert_(x, x, scale=x.to("meta")),
    "overlap each other": lambda x: blit.convert_(x[:1].expand(4, 6), x, scale=2),
    "scale must have one element": lambda x: blit.foreach_convert_([x], [x], scale=x[0]),
    r"dsts\[1\] is int32": lambda x: blit.foreach_convert_([x, x.int()], [x, x], scale=2),
    "dsts has 1 tensors, but srcs has 2": lambda x: blit.foreach_convert_([x], [x, x], scale=2),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_input_raises_and_writes_nothing(device, message):
    x = torch.ones(4, 6, device=device)
    with pytest.raises(RuntimeError, match=rf"^blit\.\w*convert_: .*{message}"):
        BAD_CALLS[message](x)
    assert x.eq(1).all()


@needs_gpu
def test_a_scale_on_a_gpu_that_takes_no_part():
    x = torch.ones(4)
    with pytest.raises(RuntimeError, match="scale is on cuda:0, but must be on the CPU or"):
        blit.convert_(x, x, scale=x.cuda())


@needs_gpu
@pytest.mark.parametrize("upload", [False, True])
def test_host_operands_are_read_at_the_call_and_the_rest_in_stream_order(upload):
    host, on_gpu = torch.ones(2048, 1024, pin_memory=True), torch.ones(2048, 1024, device="cuda")
    dst, src = (on_gpu, host) if upload else (host, on_gpu)
    scale, shift = torch.full([1024], 2.0).pin_memory(), torch.zeros(2048, 1, device="cuda")
    blit.convert_(dst, src, scale=scale, shift=shift)  # Loads the kernels.
    delay = keep_busy(200)
    shift.fill_(5)
    blit.convert_(dst, src, scale=scale, shift=shift, non_blocking=True)
    scale.zero_()
    assert not delay.query()
    finish()
    assert dst.eq(7).all()


@needs_gpu
def test_scratch_stays_bounded():
    src = torch.randn(8192, 8192)
    dst, scale = torch.empty(8192, 8192, dtype=E4M3, device="cuda"), torch.rand(64, 64).cuda()
    with gpu_scratch_at_most(64 * MIB):
        blit.convert_(dst, src, scale=scale, block=(128, 128))
    on_gpu, again = src.cuda(), torch.empty_like(dst)
    with gpu_scratch_at_most(0):
        blit.convert_(again, on_gpu, scale=scale, block=(128, 128))
    assert torch.equal(dst.view(torch.uint8), again.view(torch.uint8))


@needs_gpu
@pytest.mark.parametrize("as_list", [False, True])
def test_each_replay_of_a_download_draws_anew(as_list):
    halves, graph = torch.full([500], 0.5, device="cuda"), torch.cuda.CUDAGraph()
    dst = torch.empty(500, dtype=torch.uint8, pin_memory=True)
    convert = blit.foreach_convert_ if as_list else blit.convert_
    with torch.cuda.graph(graph):
        convert(*([t] if as_list else t for t in (dst, halves)), stochastic=True, non_blocking=True)
    results = set()
    for _ in range(3):
        graph.replay()
        torch.cuda.synchronize()
        results.add(tuple(dst.tolist()))
    assert len(results) == 3


@needs_gpu
def test_each_replay_of_a_graph_draws_anew():
    halves, graph = torch.full([500], 0.5, device="cuda"), torch.cuda.CUDAGraph()
    dst = torch.empty(500, dtype=torch.uint8, device="cuda")
    with torch.cuda.graph(graph):
        blit.convert_(dst, halves, scale=torch.ones(500), stochastic=True)
    results = []
    for _ in range(2):
        graph.replay()
        results.append(dst.tolist())
    assert results[0] != results[1]
    assert 150 < sum(results[1]) < 350
