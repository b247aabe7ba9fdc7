"""The scaled casts as the manual states them. It shares no code with the kernels."""

from functools import cache

import numpy as np
import torch

CODE_DTYPES = [torch.float8_e4m3fn, torch.float8_e5m2, torch.int8]
CODE_DTYPES += [torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]
DTYPES = [torch.float, torch.bfloat16, torch.half, torch.uint8, torch.int16, *CODE_DTYPES]
FACTOR_DTYPES = [torch.float, torch.bfloat16, torch.half, torch.float8_e8m0fnu]


def philox(counter, key):
    """Philox4x32-10 of four words and two, each an int or an array of uint64."""
    a, b, c, d = (np.asarray(word, np.uint64) for word in counter)
    for step in range(10):
        keys = (key[0] + step * 0x9E3779B9) % 2**32, (key[1] + step * 0xBB67AE85) % 2**32
        high_a, low_a = np.divmod(a * np.uint64(0xD2511F53), np.uint64(2**32))
        high_c, low_c = np.divmod(c * np.uint64(0xCD9E8D57), np.uint64(2**32))
        a, b, c, d = high_c ^ b ^ np.uint64(keys[0]), low_c, high_a ^ d ^ np.uint64(keys[1]), low_a
    return a, b, c, d


def draws(count, seed, entry=0, first=0):
    groups = np.arange(first // 8, (first + count + 7) // 8)
    counter = (groups % 2**32, groups // 2**32, 0 * groups + entry, 0 * groups)
    words = np.stack(philox(counter, (seed % 2**32, seed % 2**64 // 2**32)), 1)
    return words.astype("<u4").view("<u2").reshape(-1)[first % 8 :][:count]


def limits(dtype):
    info = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    return info.min, info.max


@cache
def magnitudes(dtype):
    """All the finite ones of a narrow dtype, in order."""
    codes = torch.arange(256**dtype.itemsize).to(torch.int16 if dtype.itemsize > 1 else torch.uint8)
    values = codes.view(dtype).double().abs()
    return values[values.isfinite()].unique().numpy()


def by_draws(values, dtype, noise):
    """The outer neighbour, if the value's share of the gap and the draw's make one together."""
    grid, magnitude = magnitudes(dtype), values.double().abs().numpy()
    with np.errstate(invalid="ignore"):
        inside = magnitude < grid[-1]
        below = np.searchsorted(grid, np.where(inside, magnitude, 0), "right") - 1
        share = (magnitude - grid[below]) / (grid[below + 1] - grid[below])
        rounded = grid[below + (share >= 1 - (noise + 0.5) / 2**16)]
    return torch.from_numpy(np.where(inside, rounded, magnitude)).float().copysign(values)


def nearest(values, dtype):
    if not dtype.is_floating_point:
        return values.nan_to_num(0).clamp(*limits(dtype)).round().to(dtype)
    return (values.clamp(*limits(dtype)) if dtype.itemsize == 1 else values).to(dtype)


def extents(shape, block):
    padded = [1] * (len(shape) - len(block)) + list(block)
    return [size if extent == -1 else extent for size, extent in zip(shape, padded, strict=True)]


def block_counts(shape, block):
    return tuple(-(-size // n) for size, n in zip(shape, extents(shape, block), strict=True))


def spread(factor, shape, block):
    factor = factor.float().expand(block_counts(shape, block))
    for dim, extent in enumerate(extents(shape, block)):
        factor = factor.index_select(dim, torch.arange(shape[dim]) // extent)
    return factor


def convert(dtype, src, scale=None, shift=None, seed=None, block=(), divide=False, entry=0):
    values = src.cpu().float()
    if scale is not None:
        factors = spread(scale.cpu(), src.shape, block)
        values = values / factors if divide else values * factors
    if shift is not None:
        values = values + spread(shift.cpu(), src.shape, block)
    if seed is not None and dtype != torch.float:
        values = by_draws(values.flatten(), dtype, draws(src.numel(), seed, entry)).view(src.shape)
    return nearest(values, dtype)


def quantize(dtype, scale_dtype, src, block):
    largest = src.cpu().float().abs().numpy()
    for dim, extent in enumerate(extents(src.shape, block)):
        largest = np.maximum.reduceat(largest, range(0, src.size(dim), extent), dim)
    with np.errstate(invalid="ignore"):
        scale = np.maximum(largest / np.float32(limits(dtype)[1]), np.float32(2.0**-126))
        if scale_dtype == torch.float8_e8m0fnu:
            scale = np.exp2(np.ceil(np.log2(scale.astype(np.float64)))).astype(np.float32)
    scale = torch.from_numpy(np.where(np.isfinite(largest), scale, np.float32("nan")))
    codes = convert(dtype, src, scale, block=block, divide=True)
    overflows = convert(src.dtype, codes, scale, block=block).float().isinf()
    if overflows.any():
        grid, values = torch.from_numpy(magnitudes(dtype)).float(), codes.float()
        inner = grid[torch.searchsorted(grid, values[overflows].abs()) - 1]
        values[overflows] = inner.copysign(values[overflows])
        codes = values.to(dtype)
    return codes, scale.to(scale_dtype)
