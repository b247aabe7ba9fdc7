"""Page-locked host memory, without PyTorch's copy or its rounding up."""

import operator
import weakref
from collections.abc import Sequence

import torch
from torch import Tensor

from torch_blit._library import build_info

# PyTorch knows shared memory by its deleter, so a finalizer unpins it and not a deleter of ours.
_shared_unpinners: dict[int, "weakref.finalize[..., torch.UntypedStorage]"] = {}


def _require_cuda(op: str) -> None:
    if not build_info.cuda:
        raise RuntimeError(f"blit.{op}: pinning needs CUDA, but torch-blit was built without it")
    if not torch.cuda.is_available():
        raise RuntimeError(f"blit.{op}: pinning needs CUDA, but no GPU is available")


def _storage_of(op: str, tensor: Tensor) -> torch.UntypedStorage:
    _require_cuda(op)
    if not tensor.is_cpu or tensor.layout != torch.strided:
        raise RuntimeError(
            f"blit.{op}: tensor must be a strided CPU tensor, "
            f"but is {tensor.layout} on {tensor.device}"
        )
    return tensor.untyped_storage()


def _unpin_address(address: int) -> None:
    unpinner = _shared_unpinners.pop(address, None)
    if unpinner is not None:
        unpinner.detach()
    torch.ops.blit._unpin(address)


def pin_(tensor: Tensor) -> Tensor:
    """Page-locks the tensor's whole storage where it lies, until it is unpinned, freed or moved."""
    storage = _storage_of("pin_", tensor)
    shared = storage.is_shared()
    if torch.ops.blit._pin(tensor.detach(), not shared) and shared:
        unpinner = weakref.finalize(storage, _unpin_address, storage.data_ptr())
        unpinner.atexit = False
        _shared_unpinners[storage.data_ptr()] = unpinner
    return tensor


def unpin_(tensor: Tensor) -> Tensor:
    """Undoes `pin_`, once blit's queued work on the tensor is done. Other pinning stays."""
    _unpin_address(_storage_of("unpin_", tensor).data_ptr())
    return tensor


def empty_pinned(*size: int | Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
    """An uninitialised pinned tensor that takes its own size, to the page."""
    _require_cuda("empty_pinned")
    shape = size[0] if len(size) == 1 and isinstance(size[0], Sequence) else size
    like = torch.empty(tuple(map(operator.index, shape)), dtype=dtype, device="meta")  # type: ignore[arg-type]
    if like.nbytes == 0:
        return torch.empty_like(like, device="cpu", pin_memory=True)
    storage = torch.ops.blit._pinned_bytes(like.nbytes).untyped_storage()
    return torch.empty(0, dtype=like.dtype, device="cpu").set_(
        storage, 0, like.shape, like.stride()
    )
