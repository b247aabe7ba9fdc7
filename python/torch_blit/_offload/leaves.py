"""The plain tensors that hold a weight's memory: itself, or those inside a quantized subclass."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from torch_blit._background.belongings import is_wrapper
from torch_blit._background.relocation import has_plain_memory
from torch_blit._nests.request import is_lazy
from torch_blit._packing.tensor import bytes_in, is_packed

ALIGNMENT = 512
"""That of PyTorch's allocator. cuBLAS chooses its kernel by it, and with that the rounding."""


def _can_be_opened(tensor: Tensor) -> bool:
    return type(tensor) is not Parameter and hasattr(tensor, "__tensor_flatten__")


def leaves_of(tensors: Iterable[Any]) -> list[Tensor]:
    leaves: list[Tensor] = []
    for tensor in tensors:
        if type(tensor) is Parameter:
            leaves.append(tensor)
        elif is_packed(tensor):  # As below, but small blocks have no time for that.
            leaves.append(bytes_in(tensor))
        elif _can_be_opened(tensor):
            leaves += leaves_of(getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
        elif isinstance(tensor, Tensor):
            leaves.append(tensor)
    return leaves


def outline_of(tensor: Any) -> Callable[[Callable[[], Tensor]], Any]:
    """A function that builds such a tensor from other leaves. It keeps none of these alive."""
    if not _can_be_opened(tensor):
        return (lambda take: take()) if isinstance(tensor, Tensor) else (lambda _: tensor)
    names, context = tensor.__tensor_flatten__()
    parts = {name: outline_of(getattr(tensor, name)) for name in names}
    kind, geometry = type(tensor), (tensor.shape, tensor.stride())
    return lambda take: kind.__tensor_unflatten__(
        {name: build(take) for name, build in parts.items()}, context, *geometry
    )


def room_for(leaf: Tensor) -> int:
    return -(-leaf.nbytes // ALIGNMENT) * ALIGNMENT


def bytes_of(tensors: Iterable[Tensor]) -> int:
    distinct = {id(tensor): tensor for tensor in tensors if not is_lazy(tensor)}
    leaves = leaves_of(distinct.values())
    return sum(room_for(leaf) for leaf in leaves if leaf.layout == torch.strided)


def unpacked_bytes_of(tensors: Iterable[Tensor]) -> int:
    """Of those among them that are packed."""
    return sum(map(room_for, {id(each): each for each in tensors if is_packed(each)}.values()))


def resident_bytes_of(tensors: list[Tensor]) -> int:
    return bytes_of(each for each in tensors if not is_packed(each)) + unpacked_bytes_of(tensors)


def can_stream(weight: Tensor) -> bool:
    """A subclass with a `to` of its own, as bitsandbytes' has, does more than copy as it moves."""
    if not isinstance(weight, Parameter) or is_lazy(weight) or not weight.numel():
        return False
    if not is_wrapper(weight) and type(weight).to is not Tensor.to:
        return False
    return all(map(has_plain_memory, leaves_of([weight])))
