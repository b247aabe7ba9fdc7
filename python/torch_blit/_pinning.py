"""Page-locked host memory, without PyTorch's copy or its rounding up."""

import operator
from collections.abc import Sequence

import torch
from torch import Tensor

from torch_blit._library import build_info


def _require_cuda(op: str) -> None:
    if not build_info.cuda:
        raise RuntimeError(f"blit.{op}: pinning needs CUDA, but torch-blit was built without it")
    if not torch.cuda.is_available():
        raise RuntimeError(f"blit.{op}: pinning needs CUDA, but no GPU is available")


def _checked(op: str, tensor: Tensor) -> Tensor:
    _require_cuda(op)
    if not tensor.is_cpu or tensor.layout != torch.strided:
        raise RuntimeError(
            f"blit.{op}: tensor must be a strided CPU tensor, "
            f"but is {tensor.layout} on {tensor.device}"
        )
    return tensor.detach()


def pin_(tensor: Tensor) -> Tensor:
    """Page-locks the tensor's whole storage where it lies, until it is unpinned, freed or moved."""
    checked = _checked("pin_", tensor)
    torch.cuda.init()
    torch.ops.blit._pin(checked)
    return tensor


def unpin_(tensor: Tensor) -> Tensor:
    """Undoes `pin_`, once blit's queued work on the tensor is done. Other pinning stays."""
    torch.ops.blit._unpin(_checked("unpin_", tensor))
    return tensor


def start_pinning(op: str) -> None:
    _require_cuda(op)
    torch.cuda.init()


def pin_new(op: str, tensor: Tensor) -> Tensor:
    """Gives an uninitialised CPU tensor pinned memory in place of its own."""
    start_pinning(op)
    torch.ops.blit._pin_new(tensor)
    return tensor


def empty_pinned(*size: int | Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
    """An uninitialised pinned tensor that takes its own size, to the page."""
    _require_cuda("empty_pinned")
    shape = size[0] if len(size) == 1 and isinstance(size[0], Sequence) else size
    like = torch.empty(tuple(map(operator.index, shape)), dtype=dtype, device="meta")  # type: ignore[arg-type]
    if like.nbytes == 0:
        return torch.empty_like(like, device="cpu", pin_memory=True)
    torch.cuda.init()
    pinned: Tensor = torch.ops.blit._empty_pinned(like.shape, like.dtype)
    return pinned
