"""What a call of `to` asks for, and what that means for one tensor."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.parameter import UninitializedBuffer, UninitializedParameter

from torch_blit._ops.tensors import to_copy
from torch_blit._ops.wrappers import is_foreign_wrapper
from torch_blit._packing.tensor import is_packed
from torch_blit._pinning import pin_new

_RANKS = {torch.channels_last: 4, torch.channels_last_3d: 5}
OUR_DEVICES = ("cpu", "cuda")


def is_lazy(tensor: Tensor) -> bool:
    """Dynamo cannot trace PyTorch's is_lazy()."""
    return isinstance(tensor, (UninitializedBuffer, UninitializedParameter))


def takes_a_dtype(dtype: torch.dtype) -> bool:
    """In a nest or Module. Narrower floats are quantized, and a real dtype would ruin a complex."""
    return dtype.is_floating_point and dtype.itemsize >= 2


@dataclass(frozen=True)
class Request:
    device: torch.device | None
    dtype: torch.dtype | None
    memory_format: torch.memory_format
    non_blocking: bool
    copy: bool
    pin_memory: bool
    lone: bool
    """A lone tensor gets the dtype and format whatever it is."""

    def dtype_for(self, tensor: Tensor) -> torch.dtype:
        applies = self.lone or takes_a_dtype(tensor.dtype)
        return self.dtype if self.dtype is not None and applies else tensor.dtype

    def format_for(self, tensor: Tensor) -> torch.memory_format:
        if self.memory_format == torch.preserve_format or self.lone:
            return self.memory_format
        if is_lazy(tensor) or tensor.layout != torch.strided:
            return torch.preserve_format
        applies = _RANKS.get(self.memory_format, tensor.dim()) == tensor.dim()
        return self.memory_format if applies else torch.preserve_format

    def pins(self, tensor: Tensor) -> bool:
        if not (self.pin_memory or (self.non_blocking and tensor.is_cuda)):
            return False
        return (self.device or tensor.device).type == "cpu"

    def has_format(self, tensor: Tensor) -> bool:
        """As Tensor.to sees it, which goes by the strides of axes of size 1 too."""
        wanted = self.format_for(tensor)
        if wanted == torch.preserve_format:
            return True
        is_scrambled = wanted == torch.contiguous_format and not tensor.is_contiguous()
        outline = torch.empty_strided(tensor.shape, tensor.stride(), device="meta")
        fits = _RANKS.get(wanted, tensor.dim()) == tensor.dim()
        return fits and not is_scrambled and outline.to(memory_format=wanted) is outline

    def is_placed(self, tensor: Tensor, like: Tensor) -> bool:
        """Whether `tensor` has the device, dtype and pinning of the result for `like`."""
        return (
            (self.device is None or tensor.device == self.device)
            and (self.dtype is None or tensor.dtype == self.dtype_for(like))
            and (not self.pin_memory or not tensor.is_cpu or tensor.is_pinned())
        )

    def leaves_alone(self, tensor: Tensor) -> bool:
        copies = self.copy or is_packed(tensor)
        return not copies and self.is_placed(tensor, tensor) and self.has_format(tensor)

    def empty_result(self, tensor: Tensor) -> Tensor:
        pins = self.pins(tensor)
        result = torch.empty_like(
            tensor,
            device=self.device,
            dtype=self.dtype_for(tensor),
            memory_format=self.format_for(tensor),
            pin_memory=pins and not self.pin_memory,
        )
        return pin_new("to", result) if pins and self.pin_memory else result

    def is_for_pytorch(self, tensor: Tensor) -> bool:
        """Whether the operators cannot move it, or would miss what its own `to` does."""
        return (
            is_lazy(tensor)
            or (type(tensor) is not Tensor and type(tensor).to is not Tensor.to)
            or (is_foreign_wrapper(tensor) and not is_packed(tensor))
            or tensor.layout != torch.strided
            or tensor.is_nested
            or tensor.is_quantized
            or tensor.device.type not in OUR_DEVICES
            or (self.device or tensor.device).type not in OUR_DEVICES
        )

    def options(self, memory_format: torch.memory_format) -> dict[str, Any]:
        """Only those that are set, since an overridden `to` often knows no others."""
        options: dict[str, Any] = {"non_blocking": True} if self.non_blocking else {}
        if memory_format != torch.preserve_format:
            options["memory_format"] = memory_format
        return options

    def move_pytorchs_way(self, tensor: Tensor) -> Tensor:
        if is_lazy(tensor):
            return tensor.to(self.device, self.dtype_for(tensor))
        options = self.options(self.format_for(tensor))
        if self.copy or is_packed(tensor):
            options["copy"] = True
        dtype = None if self.dtype is None else self.dtype_for(tensor)
        result = tensor.to(device=self.device or tensor.device, dtype=dtype, **options)
        if options.get("memory_format") == torch.contiguous_format:
            result = result.contiguous()
        pins = self.pin_memory and result.is_cpu and not is_foreign_wrapper(result)
        return result.pin_memory() if pins else result

    def move_alone(self, tensor: Tensor) -> Tensor:
        if self.is_for_pytorch(tensor):
            return self.move_pytorchs_way(tensor)
        if self.leaves_alone(tensor):
            return tensor
        return to_copy(
            tensor,
            self.device,
            self.dtype_for(tensor),
            non_blocking=self.non_blocking,
            memory_format=self.format_for(tensor),
            pin_memory=self.pin_memory and self.pins(tensor),
        )
