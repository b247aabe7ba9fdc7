"""Everyday moves, checked against PyTorch and timed beside it."""

from collections.abc import Callable
from functools import partial

import torch
from comparison import Job, compare, options
from torch import Tensor

import torch_blit as blit
from torch_blit.bench.case import sample
from torch_blit.bench.layouts import Layout, named

setup = options(__doc__)
BATCH, SIDE = (4, 256) if setup.small else (1024, 16384) if setup.on_gpu else (128, 4096)
REAL_LAYOUTS = ["nearest upsampling", "patchify 14", "pixel shuffle 2", "resnet 7 to nchw"]
Move = Callable[[Tensor, Tensor], object]


def images(copy: Move) -> Job:
    pixels = torch.randint(256, (BATCH, 224, 224, 3), dtype=torch.uint8, device=setup.device)
    batch = torch.empty(BATCH, 3, 224, 224, device=setup.device)
    return lambda: copy(batch, pixels.permute(0, 3, 1, 2))


def operands(layout: Layout) -> list[Tensor]:
    return [
        view.of(sample([view.buffer], view.dtype, setup.device), layout.shape)
        for view in (layout.dst, layout.src)
    ]


def real_layout(layout: Layout, copy: Move) -> Job:
    dst, src = operands(layout)
    return lambda: copy(dst, src)


def weight_tile(copy: Move) -> Job:
    weights = torch.randn(SIDE + 64, SIDE + 64, device=setup.device)
    padded = torch.zeros(SIDE, SIDE + 128, dtype=torch.bfloat16, device=setup.device)
    return lambda: copy(padded, weights)


def swap_through_a_temporary(a: Tensor, b: Tensor) -> None:
    saved = a.clone()
    a.copy_(b)
    b.copy_(saved)


def swap(exchange: Move) -> Job:
    a, b = torch.randn(2, SIDE // 2, SIDE // 2, device=setup.device)

    def job() -> tuple[Tensor, Tensor]:
        exchange(a, b.t())
        return a, b

    return job


for each in named():
    if each.name in REAL_LAYOUTS[: 1 if setup.small else None]:
        walk = blit.explain(blit.copy_, *operands(each)).kernel
        compare(
            f"{each.name.capitalize()}, by the {walk} walk",
            setup,
            partial(real_layout, each, Tensor.copy_),
            partial(real_layout, each, blit.copy_),
        )
compare(
    f"{BATCH} uint8 images to float32, channels first",
    setup,
    partial(images, Tensor.copy_),
    partial(images, blit.copy_),
)
compare(
    f"A {SIDE} x {SIDE} tile of weights to padded bfloat16",
    setup,
    partial(weight_tile, lambda dst, src: dst[:SIDE, :SIDE].copy_(src[:SIDE, :SIDE])),
    partial(weight_tile, lambda dst, src: blit.copy_tile_(dst, src, SIDE, SIDE)[:SIDE, :SIDE]),
)
compare(
    f"A swap of two {SIDE // 2} x {SIDE // 2} matrices, one transposed",
    setup,
    partial(swap, swap_through_a_temporary),
    partial(swap, blit.swap_),
    rounds=4,  # With the warm-up that is an odd number of swaps.
)
