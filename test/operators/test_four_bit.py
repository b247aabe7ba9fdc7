"""float4 in convert_ and quantize_, e4m3 scales and global_scale."""

import math
import re

import pytest
import torch
from support import TINY_LIMITS, finish, four_bit, needs_gpu, put, scaled
from support.four_bit import E4M3, E8M0, FLOAT4

import torch_blit as blit
from torch_blit._tuning import tuned

BF16, NAN, INF = torch.bfloat16, math.nan, math.inf
GUARD = 0xA5


def assert_bits(actual, expected):
    actual, expected = actual.cpu(), expected.cpu()
    if actual.dtype == FLOAT4:
        return torch.testing.assert_close(actual.view(torch.uint8), expected.view(torch.uint8))
    actual, expected = actual.float(), expected.float()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    return torch.testing.assert_close(*((x.signbit() & ~x.isnan()) for x in (actual, expected)))


def as_codes(values, device="cpu"):
    return blit.convert_(four_bit.empty(*values.shape, device=device), values.to(device))


def as_values(codes, **options):
    shape = *codes.shape[:-1], 2 * codes.size(-1)
    return blit.convert_(torch.empty(shape, device=codes.device), codes, **options)


def test_the_manuals_examples(device):
    codes = torch.tensor([0x21, 0xF7], dtype=torch.uint8, device=device).view(FLOAT4)
    assert as_values(codes).tolist() == [0.5, 1, 6, -6]
    codes = as_codes(torch.tensor([0.25, 0.75, 2.5, 100, NAN, -NAN]), device)
    assert codes.view(torch.uint8).tolist() == [0x20, 0x74, 0]


@pytest.mark.parametrize("dtype", [BF16, torch.half])
def test_every_value_of_sixteen_bits(device, dtype):
    values = torch.arange(2**16).to(torch.int16).view(dtype)
    assert_bits(as_codes(values, device), four_bit.encoded(values.float()))


def test_float32_around_every_tie(device):
    ties = torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 7])
    values = (ties.view(torch.int32)[:, None] + torch.arange(-4, 4).int()).view(torch.float)
    values = torch.cat([values, -values])
    assert_bits(as_codes(values, device), four_bit.encoded(values))


def laid_out(rng, values, place, keeps_rows):
    """A view with these values, and all the bytes around it."""
    order = list(range(values.dim() - keeps_rows))
    is_plain = rng.random() < 0.5
    if not is_plain:
        rng.shuffle(order)
    strides, extent = [1] * values.dim(), values.size(-1) if keeps_rows else 1
    for axis in reversed(order):
        strides[axis] = extent if is_plain else extent + rng.choice([0, 0, 1, 3])
        extent = strides[axis] * values.size(axis)
    offset = 16 if is_plain else rng.randint(1, 17)
    memory = put(torch.full([(offset + extent + 16) * values.itemsize], GUARD).byte(), place)
    view = memory.view(values.dtype).as_strided(values.shape, strides, offset)
    return blit.copy_(view, values), memory


def assert_untouched_around(view, memory):
    blit.copy_(view, torch.full([view.itemsize], GUARD).byte().view(view.dtype))
    assert memory.eq(GUARD).all()


def random_shape(rng):
    row = rng.choice([2, 6, 10, 16, 32, 64, 96, 250, 1024])
    return (*(rng.randint(1, 7) for _ in range(rng.randint(0, 2))), row)


def random_options(rng, shape, place):
    block = rng.choice([(), (16,), (32,), (32,), (-1,), (3,), (2, 8)])[-len(shape) :]
    counts = [rng.choice([n, n, n, 1]) for n in scaled.block_counts(shape, block)]
    options = {"block": block, "divide": rng.random() < 0.25}
    for name, odds in {"scale": 0.85, "shift": 0.15}.items():
        if rng.random() < odds:
            factors = (torch.rand(counts) * 4 + 0.1).to(rng.choice([*scaled.FACTOR_DTYPES, E4M3]))
            options[name] = laid_out(rng, factors, rng.choice([place, "cpu"]), False)[0]
    if rng.random() < 0.4:
        options["global_scale"] = put(torch.rand(()) + 0.3, rng.choice([place, "cpu"]))
    return options | ({"seed": rng.getrandbits(60)} if rng.random() < 0.25 else {})


def folded(options):
    """For the model, which knows no global scale."""
    options = dict(options)
    if (overall := options.pop("global_scale", None)) is not None:
        options["scale"] = options.get("scale", torch.ones(())).cpu().float() * overall.cpu()
    return options


@pytest.mark.parametrize("kinds", ["from", "to", "both", "neither"])
@pytest.mark.parametrize("limits", [{}, TINY_LIMITS], ids=["usual", "tiny"])
def test_random_casts(places, kinds, limits, rng):
    reads, writes = kinds in ("from", "both"), kinds in ("to", "both")
    for _ in range(60):
        shape, dtype = random_shape(rng), rng.choice([BF16, BF16, torch.float, *scaled.DTYPES])
        values = scaled.nearest(torch.randn(shape) * 3, rng.choice([BF16, dtype]))
        source = four_bit.encoded(values.float()).view(FLOAT4) if reads else values
        src, _ = laid_out(rng, source, places[1], reads)
        like = four_bit.empty(*shape) if writes else torch.empty(shape, dtype=dtype)
        dst, memory = laid_out(rng, like, places[0], writes)
        options = random_options(rng, shape, "cuda" if "cuda" in places else "cpu")
        with tuned(**limits):
            blit.convert_(dst, src, non_blocking=rng.random() < 0.5, **options)
        finish()
        values, options = four_bit.decoded(source) if reads else values, folded(options)
        if writes:
            seed = options.pop("seed", None)
            expected = four_bit.encoded(scaled.convert(torch.float, values, **options), seed)
        else:
            expected = scaled.convert(dtype, values, **options)
        assert_bits(dst, expected)
        assert_untouched_around(dst, memory)


@pytest.mark.parametrize("limits", [{}, TINY_LIMITS], ids=["usual", "tiny"])
def test_random_quantizing(device, limits, rng):
    for _ in range(150):
        shape, dtype = random_shape(rng), rng.choice([FLOAT4, FLOAT4, FLOAT4, E4M3, torch.int8])
        block = rng.choice([(16,), (16,), (32,), (32,), (-1,), (5,), (2, 16)])[-len(shape) :]
        values = torch.randn(shape) * 2.0 ** rng.randint(-12, 8)
        for special in rng.choice([[], [], [], [NAN], [INF, 0]]):
            values.view(-1)[rng.randrange(values.numel())] = special
        values = values.to(rng.choice([BF16, torch.half, torch.float]))
        scale_dtype = rng.choice([E4M3, E8M0, torch.float])
        overall = rng.choice([None, torch.rand(1) + 0.01])
        codes, scales = four_bit.quantize(
            dtype, scale_dtype, values, block, (overall and overall.item()) or 1
        )
        like = codes.view(dtype)
        written = [
            laid_out(
                rng, torch.zeros_like(t.view(torch.uint8)).view(t.dtype), device, t.dtype == FLOAT4
            )
            for t in (like.contiguous(), scales.contiguous(), like.contiguous())
        ]
        (dst, _), (scale, _), (twin, _) = written
        src, _ = laid_out(rng, values, device, False)
        overall = overall and put(overall, rng.choice([device, "cpu"]))
        with tuned(**limits):
            blit.quantize_(dst, scale, src, twin=twin, block=block, global_scale=overall)
        for (actual, memory), expected in zip(written, (codes, scales, codes), strict=True):
            assert_bits(actual, expected)
            assert_untouched_around(actual, memory)


@pytest.mark.parametrize("dtype", [BF16, torch.half, torch.float])
@pytest.mark.parametrize("scale_dtype", [E8M0, E4M3, torch.float])
@pytest.mark.parametrize("codes_dtype", [FLOAT4, E4M3])
def test_the_largest_values_come_back_finite_and_near(device, dtype, scale_dtype, codes_dtype):
    top = torch.finfo(dtype).max
    largest = top * torch.linspace(1, 0.4, 500, dtype=torch.double)[:, None]
    x = (largest * torch.linspace(-1, 1, 32)).to(device, dtype)
    overall = top / 2000 / (6 if codes_dtype == FLOAT4 else 448) * 5
    codes = four_bit.empty(500, 32) if codes_dtype == FLOAT4 else torch.empty(500, 32).to(E4M3)
    scale = torch.empty(500, 1, dtype=scale_dtype, device=device)
    options = {"block": [32], "global_scale": overall}
    codes, _ = blit.quantize_(blit.to(codes, device), scale, x, **options)
    back = blit.convert_(torch.empty_like(x), codes, scale=scale, **options)
    errors = (back.double() - x.double()).abs().cpu() / largest
    assert errors.max() <= (0.34 if codes_dtype == FLOAT4 else 0.1)


def test_zeros_under_a_global_scale_of_zero_stay_zeros(device):
    zeros = torch.zeros(2, 32, device=device)
    for codes in (four_bit.empty(2, 32, device=device), zeros.to(E4M3)):
        scale = torch.empty(2, 2, dtype=E4M3, device=device)
        blit.quantize_(codes, scale, zeros, block=[16], global_scale=0)
        assert not blit.convert_(zeros + 1, codes, scale=scale, block=[16], global_scale=0).any()


def test_empty_tensors(device):
    scale = torch.empty(3, 1, dtype=E4M3, device=device)
    codes = torch.empty(3, 0, dtype=FLOAT4, device=device)
    blit.quantize_(codes, scale, torch.empty(3, 0, device=device), block=[-1])
    assert scale.float().tolist() == [[2.0**-6]] * 3
    assert as_values(codes).shape == (3, 0)


def test_codes_widen_and_narrow_in_place(device):
    values = four_bit.decoded(torch.randint(256, (4096,), dtype=torch.uint8)).to(device)
    memory = values.clone()
    codes = memory.view(torch.uint8)[:4096].view(FLOAT4)
    blit.convert_(codes, memory)
    assert_bits(blit.convert_(memory, codes), values)


def test_gradients_reach_both_scales(device):
    codes = torch.randint(256, (3, 16), dtype=torch.uint8, device=device).view(FLOAT4)
    scale, overall = (torch.rand(s, device=device, requires_grad=True) for s in [(3, 2), ()])
    actual = as_values(codes, scale=scale, block=[16], global_scale=overall)
    expected = four_bit.decoded(codes).to(device) * (scale * overall).repeat_interleave(16, 1)
    gradients = (
        torch.autograd.grad(y.square().sum(), [scale, overall]) for y in (actual, expected)
    )
    torch.testing.assert_close(*gradients)
    assert not blit.convert_(codes, expected).requires_grad


BYTES = torch.zeros(4, 1, dtype=torch.uint8)
REFUSED = {
    r"view\(torch.float8_e8m0fnu\) for MXFP4": lambda c, x: blit.convert_(x, c, scale=BYTES),
    r"view\(torch.float8_e4m3fn\) for NVFP4": lambda c, x: blit.quantize_(c, BYTES, x, block=[32]),
    "4 x 32 values, which do not broadcast to dst, which has 4 x 16": (
        lambda c, x: blit.convert_(x[:, :16], c)
    ),
    "last axis must be contiguous": lambda c, x: blit.convert_(c[:, ::2], x[:, :16]),
    "needs an axis": lambda c, x: blit.convert_(x[0, :2], c[0, 0]),
    "dst is 4 x 32 values, two to an element, but src is 4 x 31": (
        lambda c, x: blit.quantize_(c, BYTES.float(), x[:, :31], block=[32])
    ),
    "global_scale is float64": lambda c, x: blit.convert_(x, c, global_scale=x.double()[0, 0]),
    "global_scale must have one element": lambda c, x: blit.convert_(x, c, global_scale=x[0]),
    "srcs.0. is float4": lambda c, x: blit.foreach_convert_([x[:, :16]], [c]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_arguments_write_nothing(message):
    codes, x = torch.full((4, 16), 7, dtype=torch.uint8), torch.ones(4, 32)
    with pytest.raises(RuntimeError, match=message):
        REFUSED[message](codes.view(FLOAT4), x)
    assert codes.eq(7).all()
    assert x.eq(1).all()


def test_explain_shows_bounded_scratch(device):
    codes, x = four_bit.empty(4096, 8192, device=device), torch.empty(8192, 4096, device=device).t()
    for dst, src in (x, codes), (codes, x):
        plan = blit.explain(blit.convert_, dst, src, scale=2.0, global_scale=3.0)
        assert "four bits" in str(plan)
        assert 0 < plan.scratch_bytes <= 17 * 2**20


@needs_gpu
@pytest.mark.parametrize("extent", [32, 64])
def test_a_large_transpose_goes_in_pieces(extent):
    x = (torch.randn(4096, 5000) * torch.rand(5000)).to("cuda", BF16).t()
    results = []
    for src in (x, x.cpu()):
        codes, scale = four_bit.empty(*x.shape, device=src.device), src[:, ::extent].to(E8M0)
        blit.quantize_(codes, scale, src, block=[extent])
        back = blit.convert_(torch.empty_like(src), codes, scale=scale, block=[extent])
        results.append([codes, scale, back])
    for on_a_gpu, on_the_cpu in zip(*results, strict=True):
        assert_bits(on_a_gpu, on_the_cpu)


@needs_gpu
def test_the_link_carries_the_codes():
    for wide, narrow in ("cuda", "pinned"), ("pinned", "cuda"):
        x, codes = (
            put(torch.empty(2**17), wide),
            put(torch.empty(2**16).byte(), narrow).view(FLOAT4),
        )
        for dst, src in (x, codes), (codes, x):
            steps = str(blit.explain(blit.convert_, dst, src))
            assert re.findall(r"dma of (\d+) bytes", steps) == [str(2**16)]


@needs_gpu
def test_a_graph_replays_both_ways():
    x, overall = torch.zeros(64, 64, device="cuda").bfloat16(), torch.ones(1, device="cuda")
    codes, back = four_bit.empty(64, 64, device="cuda"), torch.empty_like(x).t()
    scale, options = x[:, :4].to(E4M3), {"block": [16], "global_scale": overall}
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        blit.quantize_(codes, scale, x, **options)
        blit.convert_(back, codes, scale=scale, **options)
    x.normal_()
    overall.fill_(0.01)
    graph.replay()
    wanted, scales = four_bit.quantize(FLOAT4, E4M3, x, [16], 0.01)
    assert_bits(
        back, scaled.convert(BF16, four_bit.decoded(wanted), scales.float() * 0.01, block=[16])
    )


def test_onnxs_vectors(device):
    """From ONNX 1.24's tests of Cast, QuantizeLinear and DequantizeLinear."""
    x = [0.48, 0.25, 1.05, -3.5, -8, 9, 1e6, 1e-7, -1e6, INF, INF, -INF, -4, 0.01, -0.0, 0]
    y = [0.5, 0, 1, -4, -6, 6, 6, 0, -6, 6, 6, -6, -4, 0, -0.0, 0]
    assert_bits(as_values(as_codes(torch.tensor(x), device)), torch.tensor(y))
    x = torch.tensor(
        [[0, 2.5, 4.8, 8.6], [-30, -20, 6, 9], [-0.0, -2.5, -4.8, -8.6]], device=device
    )
    options = {"scale": torch.tensor([[2.0], [3], [4]]), "shift": 0.0, "divide": True}
    codes = blit.convert_(four_bit.empty(3, 4, device=device), x, **options)
    assert_bits(as_values(codes), torch.tensor([[0, 1, 2, 4], [-6, -6, 2, 3], [0, -0.5, -1, -2]]))
    codes = as_codes(torch.tensor([0, 1, -1, 1.5, -4, 0]), device)
    assert as_values(codes, scale=2).tolist() == [0, 2, -2, 3, -8, 0]


def weights(device):
    return (torch.randn(256, 512) * torch.rand(256, 1) ** 4).to(device, BF16)


def test_torchaos_mxfp4(device):
    mx = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor")
    x = weights(device)
    scales, theirs = mx.to_mx(x.cpu(), FLOAT4, 32, mx.ScaleCalculationMode.RCEIL)
    codes, scale = four_bit.empty(256, 512, device=device), x[:, :16].to(E8M0)
    blit.quantize_(codes, scale, x, block=[32])
    assert_bits(codes, theirs)
    assert_bits(scale, scales)
    back = blit.convert_(torch.empty_like(x), codes, scale=scale, block=[32])
    assert_bits(back, mx.to_dtype(theirs, scales, FLOAT4, 32, BF16))


def test_torchaos_nvfp4(device):
    """It multiplies by a reciprocal, so a value at a tie may go the other way."""
    nv = pytest.importorskip("torchao.prototype.mx_formats.nvfp4_tensor")
    x = weights(device)
    overall = nv.per_tensor_amax_to_scale(x.abs().max().cpu())
    scales, theirs = nv.nvfp4_quantize(x.cpu(), 16, overall)
    codes, scale = four_bit.empty(256, 512, device=device), x[:, :32].to(E4M3)
    blit.quantize_(codes, scale, x, block=[16], global_scale=overall)
    assert_bits(scale, scales)
    ours, theirs = four_bit.decoded(codes), four_bit.decoded(theirs)
    quotients = x.cpu().float() / (scales.float() * overall).repeat_interleave(16, 1)
    differ = ours != theirs
    torch.testing.assert_close(quotients[differ], (ours + theirs)[differ] / 2)
    assert differ.float().mean() < 0.005


def test_transformers_loader_for_gpt_oss(device):
    mxfp4 = pytest.importorskip("transformers.integrations.mxfp4")
    blocks = torch.randint(256, (3, 40, 5, 16), dtype=torch.uint8)
    scales = torch.randint(100, 140, (3, 40, 5), dtype=torch.uint8)
    ours = torch.empty(3, 160, 40, dtype=BF16, device=device)
    blit.convert_(ours.mT, blocks.flatten(2).view(FLOAT4), scale=scales.view(E8M0), block=[32])
    assert_bits(ours, mxfp4.convert_moe_packed_tensors(blocks, scales))
