"""Keeps a block's weights out of what autograd saves, and fetches them again for backward."""

import sys
from collections.abc import Callable
from functools import partial
from types import FrameType

import torch
from torch import Tensor
from torch._C import _autograd
from torch.autograd.graph import _engine_run_backward

from torch_blit._background.relocation import has_plain_memory, storage_key
from torch_blit._offload.lease import Lease
from torch_blit._offload.leaves import leaves_of, outline_of
from torch_blit._offload.survey import Block
from torch_blit._ops.tensors import to_copy

Restore = Callable[[], Tensor]

LEAST_CAST_BYTES = 64 << 10
"""Telling a cast waits for the GPU, which a smaller one is not worth."""
_CAST_FROM = {torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.int8}


def hooks_in_force() -> tuple[Callable[[Tensor], object], Callable[[object], Tensor]] | None:
    return _autograd._top_saved_tensors_default_hooks(True)


def hooks_are_allowed() -> bool:
    """torch.func forbids them."""
    return bool(_autograd._saved_tensors_hooks_is_enabled())  # type: ignore[attr-defined]


def _version_of(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def _unchanged(tensor: Tensor, version: int) -> Tensor:
    """Autograd leaves this check to whoever has hooks."""
    if _version_of(tensor) != version:
        raise RuntimeError(
            "blit.offload: one of the variables needed for gradient computation has been modified "
            f"by an inplace operation: a {tensor.dtype} tensor of shape {tuple(tensor.shape)}"
        )
    return tensor


def _flat(tensor: Tensor, count: int) -> Tensor:
    return tensor.as_strided((count,), (1,), 0)


def _is_python(caller: FrameType | None) -> bool:
    """As opposed to autograd's engine, on its own thread or on that of `backward`."""
    while caller is not None and caller.f_globals.get("__package__") == "torch._dynamo":
        caller = caller.f_back  # The wrapper that keeps the compiler out.
    return caller is not None and caller.f_code is not _engine_run_backward.__code__


class Saver:
    """The saved-tensor hooks of one call of a block. All but weights go to the hooks outside."""

    def __init__(self, lease: Lease, hold: Callable[[Block, bool], Lease | None]) -> None:
        self._lease, self._hold = lease, partial(hold, lease.block)
        self._outer = hooks_in_force()
        self._positions = {storage_key(view): i for i, view in enumerate(lease.views)}
        self._cast_candidates = [i for i, v in enumerate(lease.views) if v.dtype in _CAST_FROM]

    def push(self) -> None:
        _autograd._push_saved_tensors_default_hooks(self.pack, self.unpack)

    def pop(self) -> None:
        if (hooks := hooks_in_force()) and hooks[0] == self.pack:
            _autograd._pop_saved_tensors_default_hooks()

    def pack(self, tensor: Tensor) -> Restore:
        leaves = leaves_of((tensor,))
        weights = [self._pack_weight(leaf) for leaf in leaves]
        if not any(weights):
            return self._pack_other(tensor)
        parts = [w or self._pack_other(leaf) for w, leaf in zip(weights, leaves, strict=True)]
        build = outline_of(tensor)
        return lambda: build((restore() for restore in parts).__next__)

    def unpack(self, restore: Restore) -> Tensor:
        tensor = restore()
        # Python, such as a checkpoint inside the block, may be about to run a part of it again.
        # Autograd's own nodes have no use for the Modules, so a failure leaves those as they were.
        self._hold(_is_python(sys._getframe().f_back))
        return tensor

    def _pack_other(self, tensor: Tensor) -> Restore:
        if self._outer is not None:
            return partial(self._outer[1], self._outer[0](tensor))
        return partial(_unchanged, tensor.detach(), _version_of(tensor))

    def _pack_weight(self, tensor: Tensor) -> Restore | None:
        if not has_plain_memory(tensor) or not torch._C._has_storage(tensor):
            return None
        if tensor.requires_grad or tensor.is_conj() or tensor.is_neg():
            return None
        position = self._positions.get(storage_key(tensor))
        is_cast = position is None
        if is_cast:
            position = self._original_of_cast(tensor)
        if position is None or self._lease.views[position]._version:
            return None
        source, hold = self._lease.sources[position], self._hold
        version, dtype, device = _version_of(source), tensor.dtype, tensor.device
        geometry = tensor.storage_offset(), tensor.shape, tensor.stride()

        def restore() -> Tensor:
            _unchanged(source, version)
            weight = None if (lease := hold(False)) is None else lease.view_of(source, position)
            if weight is None:  # The Module has been given another since.
                weight = to_copy(source, device)
            storage = (weight.to(dtype) if is_cast else weight).untyped_storage()
            return torch.empty(0, dtype=dtype, device=device).set_(storage, *geometry)

        return restore

    def _original_of_cast(self, tensor: Tensor) -> int | None:
        """Autocast saves casts of the weights, and nothing but their bits tells those apart."""
        size = tensor.untyped_storage().nbytes()
        if self._outer is not None or size < LEAST_CAST_BYTES or not tensor.is_floating_point():
            return None
        count = size // tensor.itemsize
        for position in self._cast_candidates:
            view = self._lease.views[position]
            if view.numel() != count or view.dtype == tensor.dtype or view.device != tensor.device:
                continue
            cast = _flat(view, count).to(tensor.dtype)
            if torch.equal(cast.view(torch.uint8), _flat(tensor, count).view(torch.uint8)):
                self._cast_candidates.sort(key=position.__eq__)  # The next is likely another's.
                return position
        return None
