"""quantize_, beside the model and beside other libraries. test_properties.py has random layouts."""

import math

import pytest
import torch
from support import gpu_scratch_at_most, needs_gpu, scaled
from support.model import assert_same

import torch_blit as blit

E4M3, E8M0 = torch.float8_e4m3fn, torch.float8_e8m0fnu


def quantized(src, block, dtype=E4M3, scale_dtype=torch.float, **options):
    scale = src.new_empty(scaled.block_counts(src.shape, block), dtype=scale_dtype)
    return blit.quantize_(src.new_empty(src.shape, dtype=dtype), scale, src, block=block, **options)


def test_the_manuals_example(device):
    codes, scale = quantized(torch.tensor([[0.0, 0], [224, -896]], device=device), (1, -1))
    assert codes.tolist() == [[0, 0], [112, -448]]
    assert_same(scale, torch.tensor([2.0**-126, 2]))


@pytest.mark.parametrize("scale_dtype", [torch.float, E8M0], ids=str)
@pytest.mark.parametrize(
    "block", [(1, 32), (1, 128), (128, 1), (128, 128), (1, -1), (-1, 1), (-1, -1), (5, 7)], ids=str
)
@pytest.mark.parametrize("shape", [(2, 400, 1040), (131, 67)], ids=str)
def test_everyday_blocks_with_a_twin(device, shape, block, scale_dtype, rng):
    dtype = rng.choice(scaled.CODE_DTYPES)
    src = torch.randn(shape) * torch.randn(shape[-1]).mul(3).exp()
    src = src.to(device, rng.choice([torch.bfloat16, torch.float]))
    twin = torch.empty_like(src.mT.contiguous(), dtype=dtype).mT
    codes, scale = quantized(src, block, dtype, scale_dtype, twin=twin)
    expected_codes, expected_scale = scaled.quantize(dtype, scale_dtype, src, block)
    assert_same(scale, expected_scale)
    assert_same(codes, expected_codes)
    assert_same(twin, expected_codes)
    assert_same(blit.convert_(twin, src, scale=scale, block=block, divide=True), expected_codes)


@pytest.mark.parametrize("scale_dtype", [torch.float, E8M0], ids=str)
@pytest.mark.parametrize("width", [16, 15])
def test_a_block_with_a_nan_or_an_infinity_gets_a_nan(device, scale_dtype, width):
    src = torch.ones(4, width, device=device)
    src[0, 3], src[2, 0] = math.nan, -math.inf
    codes, scale = quantized(src, (1, -1), torch.int8, scale_dtype)
    assert scale.float().isnan().flatten().tolist() == [True, False, True, False]
    assert not codes[::2].any()


def test_a_power_of_two_is_the_smallest_that_is_no_less(device):
    largest = torch.tensor([448, 448.0001, 447.9999, 896], device=device)
    _, scale = quantized(largest[:, None].repeat(1, 8), (1, -1), scale_dtype=E8M0)
    assert scale.float().flatten().tolist() == [1, 2, 1, 2]


def every_magnitude(dtype):
    """All the finite ones of 16 bits. Of float32, those and the very last."""
    narrow = torch.from_numpy(scaled.magnitudes(torch.bfloat16 if dtype == torch.float else dtype))
    if dtype != torch.float:
        return narrow.to(dtype)
    ends = torch.cat([torch.arange(64), 0x7F7FFFFF - torch.arange(64)]).int().view(torch.float)
    return torch.cat([narrow.float() * 1.001, ends])


@pytest.mark.parametrize("layout", ["rows", "columns", "odd rows"])
@pytest.mark.parametrize("scale_dtype", [torch.float, E8M0], ids=str)
@pytest.mark.parametrize("source", [torch.half, torch.bfloat16, torch.float], ids=str)
def test_any_finite_value_comes_back_finite_and_near(device, source, scale_dtype, layout):
    largest = every_magnitude(source)[:, None].double()
    shares = torch.rand(len(largest), 7 if layout == "odd rows" else 16).mul(2).sub(1).double()
    shares[:, :4] = torch.tensor([1, -1, 0.995, -0.97])
    src, block = (largest * shares).to(source), (1, -1)
    if layout == "columns":
        src, largest, block = src.t().contiguous(), largest.t(), (-1, 1)
    for dtype in scaled.CODE_DTYPES:
        codes, scale = quantized(src.to(device), block, dtype, scale_dtype)
        back = blit.convert_(torch.empty_like(src), codes, scale=scale, block=block).double()
        last_place = torch.finfo(dtype).eps if dtype.is_floating_point else 1 / 63
        floor = torch.finfo(source).tiny * torch.finfo(source).eps + 2.0**-126
        assert ((back - src).abs() <= last_place * largest + floor).all(), dtype
        expected_codes, expected_scale = scaled.quantize(dtype, scale_dtype, src, block)
        assert_same(scale, expected_scale)
        assert_same(codes, expected_codes)


def test_squared_gradients_are_not_lost(device):
    """FBGEMM#1628"""
    src = torch.full((2, 16), 1e-19, device=device)
    codes, scale = quantized(src, (1, -1))
    torch.testing.assert_close(codes.float() * scale, src, rtol=1e-6, atol=0)


def test_the_largest_float16_takes_the_next_code_toward_zero(device):
    """triton#8356. convert_ knows nothing of the way back, and takes the nearest."""
    src = torch.tensor([[65504, -65504] * 8], dtype=torch.half, device=device)
    codes, scale = quantized(src, (1, -1), scale_dtype=E8M0)
    assert (codes.tolist(), scale.item()) == ([[240, -240] * 8], 256)
    assert blit.convert_(codes, src, scale=scale, divide=True).tolist() == [[256, -256] * 8]


@pytest.mark.parametrize("scale_dtype", [torch.float, E8M0], ids=str)
@pytest.mark.parametrize(("block", "shape"), [((-1, -1), (1, 1)), ((-1, 16), (1, 4))], ids=str)
def test_an_empty_block_has_the_scale_of_zeros(device, scale_dtype, block, shape):
    """vllm#39645"""
    src = torch.empty(0, 64, device=device)
    scale = torch.ones(shape, device=device).to(scale_dtype)
    blit.quantize_(torch.empty_like(src, dtype=E4M3), scale, src, block=block)
    assert_same(scale, quantized(src.new_zeros(3, 64), block, E4M3, scale_dtype)[1])


def test_the_manuals_recipe_for_swizzled_scales(device):
    """The layout is that of cuBLAS's manual, "1D Block Scaling Factors Layout"."""
    src = (torch.randn(256, 384) * torch.randn(256, 1).mul(9).exp()).to(device, torch.bfloat16)
    codes, swizzled = torch.empty_like(src, dtype=E4M3), src.new_empty(2, 3, 32, 4, 4, dtype=E8M0)
    shape = (2, 4, 32, 3, 4, 32)
    scale = swizzled.permute(0, 3, 2, 1, 4)[..., None]
    blit.quantize_(codes.view(shape), scale, src.view(shape), block=[32])
    expected_codes, plain = scaled.quantize(E4M3, E8M0, src, (1, 32))
    row, column = torch.arange(256)[:, None], torch.arange(12)
    offsets = (
        (row // 128 * 3 + column // 4) * 512 + row % 32 * 16 + row % 128 // 32 * 4 + column % 4
    )
    assert_same(codes, expected_codes)
    assert torch.equal(swizzled.view(torch.uint8).cpu().flatten()[offsets], plain.view(torch.uint8))


BAD_CALLS = {
    "dst is uint8, but must be": lambda q, s, x: (q.view(torch.uint8), s, x, None, [3]),
    "scale is bfloat16, but must be": lambda q, s, x: (q, s.bfloat16(), x, None, [3]),
    "src is float64, but must be": lambda q, s, x: (q, s, x.double(), None, [3]),
    "block is empty": lambda q, s, x: (q, s, x, None, []),
    "scale is 4 x 2, but src's blocks are 4 x 3": lambda q, s, x: (q, s, x, None, [2]),
    "dst is 4 x 6, but src is a vector of 6": lambda q, s, x: (q, s, x[0], None, [3]),
    "twin is 6 x 4, but src is 4 x 6": lambda q, s, x: (q, s, x, q.t().clone(), [3]),
    "twin is float32, but must be int8": lambda q, s, x: (q, s, x, x + 1, [3]),
    "twin overlaps dst": lambda q, s, x: (q, s, x, q, [3]),
    "elements of scale overlap": lambda q, s, x: (q, s[:1].expand(4, 2), x, None, [3]),
    "src needs a gradient": lambda q, s, x: (q, s, x.requires_grad_(), None, [3]),
    "scale is on meta, but src is on": lambda q, s, x: (q, s.to("meta"), x, None, [3]),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_input_raises_and_writes_nothing(device, message):
    src = torch.ones(4, 6, device=device)
    codes, scale = torch.zeros_like(src, dtype=torch.int8), torch.zeros(4, 2, device=device)
    *tensors, twin, block = BAD_CALLS[message](codes, scale, src)
    with pytest.raises(RuntimeError, match=rf"^blit\.quantize_: {message}"):
        blit.quantize_(*tensors, twin=twin, block=block)
    assert not codes.any()
    assert not scale.any()


@needs_gpu
@pytest.mark.parametrize("block", [(1, 32), (1, 128), (1, -1), (128, 128), (128, 1)], ids=str)
def test_a_block_that_fits_the_chip_takes_one_launch(block):
    src = torch.randn(1024, 8192, device="cuda", dtype=torch.bfloat16)
    codes, scale = quantized(src, block)
    twin = codes.t().contiguous().t() if min(block) > 1 else None
    plan = blit.explain(blit.quantize_, codes, scale, src, twin=twin, block=block)
    assert (plan.kernel, plan.launches) == ("quantize", 1)
    with gpu_scratch_at_most(0):
        blit.quantize_(codes, scale, src, twin=twin, block=block)


@needs_gpu
@pytest.mark.parametrize("by", ["row", "block"])
def test_scaled_mm_takes_the_results(by):
    if torch.cuda.get_device_capability()[0] != 9:
        pytest.skip("these recipes need an H100")
    x, weight = torch.randn(256, 512, device="cuda"), torch.randn(384, 512, device="cuda")
    x_block, weight_block = [(1, -1)] * 2 if by == "row" else [(1, 128), (128, 128)]
    x_scale = x.new_empty(scaled.block_counts(x.shape, x_block)[::-1]).t()
    x_scale = x_scale.reshape(-1, 1) if by == "row" else x_scale
    x_codes, _ = blit.quantize_(torch.empty_like(x, dtype=E4M3), x_scale, x, block=x_block)
    weight_codes, weight_scale = quantized(weight, weight_block)
    actual = torch._scaled_mm(
        x_codes, weight_codes.t(), x_scale, weight_scale.t(), out_dtype=torch.bfloat16
    )
    exact = x @ weight.t()
    blit.convert_(x, x_codes, scale=x_scale, block=x_block)
    blit.convert_(weight, weight_codes, scale=weight_scale, block=weight_block)
    torch.testing.assert_close(actual.float(), x @ weight.t(), rtol=0.01, atol=0.1)
    assert (actual - exact).norm() < 0.05 * exact.norm()


@pytest.mark.parametrize("block", [(1, 128), (128, 128), (1, 256), (256, 256)], ids=str)
def test_torchao_has_the_same_float8(block):
    primitives = pytest.importorskip("torchao.quantization.quant_primitives")
    src = torch.randn(256, 256).bfloat16()
    # Given bfloat16, it would round its scale to that.
    expected_scale = primitives._choose_scale_float8(src.float(), block)
    codes, scale = quantized(src, block)
    assert_same(scale, expected_scale)
    assert_same(codes, primitives._quantize_affine_float8(src, expected_scale))


def test_torchao_has_the_same_mxfp8_if_it_rounds_its_scales_up():
    mx = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor")
    src = (torch.randn(256, 256) * torch.randn(256, 1).mul(3).exp()).bfloat16()
    expected_scale, expected = mx.to_mx(src, E4M3, 32, mx.ScaleCalculationMode.RCEIL)
    codes, scale = quantized(src, (1, 32), scale_dtype=E8M0)
    assert_same(scale, expected_scale)
    assert_same(codes, expected)
