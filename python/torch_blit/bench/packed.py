"""Packed weights over the link. They are normally distributed, and pack as real ones do."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor, nn

import torch_blit as blit
from torch_blit.bench import link
from torch_blit.bench.case import Call, Case, Table, Work, same_bits
from torch_blit.bench.timing import wall_timer

SHAPE, COUNT = (4096, 4096), 32


def _weights() -> list[Tensor]:
    return [torch.randn(SHAPE, device="cuda").mul_(0.02).bfloat16() for _ in range(COUNT)]


def upload(pinned: bool) -> Work:
    expected = _weights()
    dsts, packed = list(map(torch.empty_like, expected)), blit.pack(expected, pin_memory=pinned)
    ours, size = partial(blit.foreach_copy_, dsts, packed), sum(each.nbytes for each in dsts)

    def check() -> bool:
        ours()
        return all(map(same_bits, dsts, expected))

    if pinned:
        scale = size / link.FLAT_BYTES
        return Work(ours, check, link.flat_dma(True), wall_timer(), limit_scale=scale, bytes=size)
    plain = partial(blit.foreach_copy_, dsts, blit.to(expected, "cpu"))
    return Work(ours, check, plain, wall_timer(), bytes=size)


def packing() -> Work:
    weights = blit.to(_weights(), "cpu")
    size = sum(each.nbytes for each in weights)

    models: list[nn.ParameterList] = []

    def ours() -> None:
        models.append(blit.pack(nn.ParameterList(weights)))

    def check() -> bool:
        ours()
        return all(map(same_bits, blit.to(models[0]), weights))

    def timer(call: Call) -> float:
        models.clear()
        return wall_timer()(call)

    scale = size / link.FLAT_BYTES
    return Work(ours, check, link.flat_dma(True), timer, limit_scale=scale, bytes=size)


def cases() -> Iterator[Case]:
    yield Case("upload from pinned memory", 1.38, partial(upload, True))
    yield Case("upload from pageable memory, against ours unpacked", 1.30, partial(upload, False))
    yield Case("pack of a Module on the host", None, packing)


TABLE = Table(
    "packed",
    "Packed weights: unpacked bytes a second, as a multiple of the link or of what is named.",
    needs_gpu=True,
    cases=cases,
)
