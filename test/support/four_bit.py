"""The 4-bit casts and e4m3 scales as the manual states them. It shares no code with the kernels."""

import numpy as np
import torch

from support import scaled

FLOAT4, E4M3, E8M0 = torch.float4_e2m1fn_x2, torch.float8_e4m3fn, torch.float8_e8m0fnu
GRID = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])


def empty(*shape, device="cpu"):
    """For values of that shape."""
    return torch.empty(*shape[:-1], shape[-1] // 2, dtype=torch.uint8, device=device).view(FLOAT4)


def decoded(codes):
    pairs = codes.view(torch.uint8).cpu().long()
    digits = torch.stack([pairs % 16, pairs // 16], -1).flatten(-2)
    return torch.from_numpy(np.concatenate([GRID, -GRID])).float()[digits]


def encoded(values, seed=None):
    """As bytes."""
    values = torch.where(values.isnan(), 0, values)
    magnitude = np.minimum(values.double().abs().numpy(), 6)
    below = np.minimum(np.searchsorted(GRID, magnitude, "right") - 1, 6)
    share = (magnitude - GRID[below]) / (GRID[below + 1] - GRID[below])
    if seed is None:
        rises = (share > 0.5) | ((share == 0.5) & (below % 2 == 1))
    else:
        rises = share >= 1 - (scaled.draws(values.numel(), seed).reshape(share.shape) + 0.5) / 2**16
    digits = torch.from_numpy(below + rises) + 8 * values.signbit()
    return (digits[..., ::2] + 16 * digits[..., 1::2]).to(torch.uint8)


def quantize(dtype, scale_dtype, src, block, global_scale=1.0):
    """Codes, as bytes if they are 4-bit, and scales. No value may be near overflow."""
    largest = src.cpu().float().abs().numpy()
    for dim, extent in enumerate(scaled.extents(src.shape, block)):
        largest = np.maximum.reduceat(largest, range(0, src.size(dim), extent), dim)
    top = 6 if dtype == FLOAT4 else scaled.limits(dtype)[1]
    wanted = torch.from_numpy(largest / np.float32(top) / np.float32(global_scale))
    scale = wanted.clamp(2.0**-6, 448) if scale_dtype == E4M3 else wanted.clamp(min=2.0**-126)
    if scale_dtype == E8M0:
        scale = scale.double().log2().ceil().exp2().float()
    scale = torch.where(wanted.isfinite(), scale, torch.nan).to(scale_dtype)
    divisors = scale.float() * np.float32(global_scale)
    values = scaled.convert(torch.float, src, divisors, block=block, divide=True)
    return encoded(values) if dtype == FLOAT4 else scaled.nearest(values, dtype), scale
