"""Slow moves that need no GPU memory and no pinned memory, for when there is none left."""

from collections.abc import Iterator

import torch
from torch import Tensor

from torch_blit._ops.tensors import copy_, peer_copy_

PIECE_ELEMENTS = 1 << 21

Pair = tuple[Tensor, Tensor]


def in_pieces(a: Tensor, b: Tensor, most: int | None = None) -> Iterator[Pair]:
    if a.numel() <= (most or PIECE_ELEMENTS):
        yield a, b
        return
    outermost = max((axis for axis in range(a.dim()) if a.size(axis) > 1), key=a.stride)
    for halves in zip(a.chunk(2, outermost), b.chunk(2, outermost), strict=True):
        yield from in_pieces(*halves, most)


def _dense_parts(gpu: Tensor, host: Tensor) -> Iterator[Pair]:
    order = sorted(range(gpu.dim()), key=gpu.stride, reverse=True)
    gpu, host = gpu.permute(order), host.permute(order)
    if gpu.is_contiguous():
        yield gpu, host
        return
    for parts in zip(gpu, host, strict=True):
        yield from _dense_parts(*parts)


def _host_buffer(like: Tensor) -> Tensor:
    return torch.empty(like.shape, dtype=like.dtype, device="cpu")


def read(tensor: Tensor) -> Tensor:
    """A copy in pageable memory."""
    values = _host_buffer(tensor)
    if not tensor.is_cuda:
        return copy_(values, tensor)
    for part, of_values in _dense_parts(tensor, values):
        copy_(of_values, peer_copy_(_host_buffer(part), part))
    return values


def write(tensor: Tensor, values: Tensor) -> None:
    if not tensor.is_cuda:
        copy_(tensor, values)
        return
    for part, of_values in _dense_parts(tensor, values):
        peer_copy_(part, copy_(_host_buffer(part), of_values))
