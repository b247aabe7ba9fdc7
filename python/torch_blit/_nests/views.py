"""What a tensor's memory is, as far as Python needs to know: ties, and who may overlap whom."""

import bisect
import itertools
from collections.abc import Hashable, Iterable

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Parameter

from torch_blit._packing.tensor import bytes_in, is_packed


def has_storage(tensor: Tensor) -> bool:
    """False for subclasses, sparse tensors, and those inside torch.vmap and its kin."""
    return type(tensor) in (Tensor, Parameter) and torch._C._has_storage(tensor)


def has_address(tensor: Tensor) -> bool:
    return has_storage(tensor) and not tensor.is_nested and tensor.data_ptr() != 0


def has_tangent(tensor: Tensor) -> bool:
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


def view_key(tensor: Tensor) -> Hashable:
    """Equal for identical views, as tied weights are."""
    if is_packed(tensor):
        return "packed", bytes_in(tensor).data_ptr()
    if not has_address(tensor) or has_tangent(tensor):
        return id(tensor)
    bits = tensor.dtype, tensor.is_conj(), tensor.is_neg()
    return tensor.data_ptr(), tensor.shape, tensor.stride(), bits


def _span(tensor: Tensor) -> tuple[int, int]:
    """What has no address is known by its identity, below every address."""
    if not has_address(tensor):
        return -id(tensor), 1 - id(tensor)
    begin = tensor.data_ptr()
    if tensor.is_contiguous():
        return begin, begin + tensor.nbytes
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return begin, begin + (last + 1) * tensor.itemsize


class Spans:
    """The memory from each tensor's first byte to its last."""

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        spans = sorted(map(_span, tensors))
        self._begins = [begin for begin, _ in spans]
        self._furthest_ends = list(itertools.accumulate((end for _, end in spans), max))

    def meets(self, tensor: Tensor) -> bool:
        begin, end = _span(tensor)
        before = bisect.bisect_left(self._begins, end)
        return before > 0 and self._furthest_ends[before - 1] > begin
