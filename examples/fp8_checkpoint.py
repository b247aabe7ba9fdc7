"""Loads block-scaled FP8 and MXFP4 weights from a mapped file, straight into bfloat16."""

import tempfile
from collections.abc import Callable
from functools import partial

import torch
from comparison import Job, compare, options
from torch import Tensor

import torch_blit as blit

setup = options(__doc__)
LAYERS, ROWS, COLS = (2, 200, 320) if setup.small else (8, 2112, 7168)
FP8_BLOCK, MXFP4_BLOCK = (128, 128), (1, 32)
Widen = Callable[[Tensor, Tensor, Tensor], None]


def as_fp8(weight: Tensor) -> tuple[Tensor, Tensor]:
    codes = torch.empty(ROWS, COLS, dtype=torch.float8_e4m3fn)
    scale = torch.empty(-(-ROWS // FP8_BLOCK[0]), -(-COLS // FP8_BLOCK[1]))
    return blit.quantize_(codes, scale, weight, block=FP8_BLOCK)


def fp8_in_pytorch(weight: Tensor, codes: Tensor, scale: Tensor) -> None:
    scale = scale.to(weight.device).repeat_interleave(128, 0).repeat_interleave(128, 1)
    weight.copy_(codes.to(weight.device).float() * scale[:ROWS, :COLS])


def fp8_in_one_pass(weight: Tensor, codes: Tensor, scale: Tensor) -> None:
    blit.convert_(weight, codes, scale=scale, block=FP8_BLOCK, non_blocking=True)


def as_mxfp4(weight: Tensor) -> tuple[Tensor, Tensor]:
    """As bytes, which is how checkpoints such as gpt-oss hold both."""
    codes = torch.empty(ROWS, COLS // 2, dtype=torch.float4_e2m1fn_x2)
    scale = torch.empty(ROWS, COLS // 32, dtype=torch.float8_e8m0fnu)
    blit.quantize_(codes, scale, weight, block=MXFP4_BLOCK)
    return codes.view(torch.uint8), scale.view(torch.uint8)


def mxfp4_in_pytorch(weight: Tensor, codes: Tensor, scale: Tensor) -> None:
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=weight.device)
    codes, scale = codes.to(weight.device), scale.to(weight.device)
    digits = torch.stack([codes & 15, codes >> 4], -1).view(ROWS, -1, 32).int()
    values = torch.cat([magnitudes, -magnitudes])[digits]
    weight.copy_((values * scale.view(torch.float8_e8m0fnu).float()[..., None]).flatten(1))


def mxfp4_in_one_pass(weight: Tensor, codes: Tensor, scale: Tensor) -> None:
    codes, scale = codes.view(torch.float4_e2m1fn_x2), scale.view(torch.float8_e8m0fnu)
    blit.convert_(weight, codes, scale=scale, block=MXFP4_BLOCK, non_blocking=True)


def loader(path: str, widen: Widen) -> Job:
    weights = torch.empty(LAYERS, ROWS, COLS, dtype=torch.bfloat16, device=setup.device)

    def job() -> Tensor:
        for weight, (codes, scale) in zip(weights, torch.load(path, mmap=True), strict=True):
            widen(weight, codes, scale)
        return weights

    return job


for name, quantized, in_pytorch, in_one_pass in [
    ("FP8", as_fp8, fp8_in_pytorch, fp8_in_one_pass),
    ("MXFP4", as_mxfp4, mxfp4_in_pytorch, mxfp4_in_one_pass),
]:
    with tempfile.NamedTemporaryFile() as file:
        torch.save([quantized(torch.randn(ROWS, COLS)) for _ in range(LAYERS)], file.name)
        sides = partial(loader, file.name, in_pytorch), partial(loader, file.name, in_one_pass)
        compare(f"{LAYERS} {name} weights of {ROWS} x {COLS}, into bfloat16", setup, *sides)
