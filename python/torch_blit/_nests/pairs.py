"""Work on one tensor of each side of `swapped`."""

from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from torch_blit._nests import frugal
from torch_blit._nests.frugal import Pair
from torch_blit._ops.tensors import copy_, to_copy
from torch_blit._ops.wrappers import is_dtensor

COMPARED_ELEMENTS = 1 << 23  # At a time: enough to fill the link.
_WORDS = {1: torch.uint8, 2: torch.int16, 4: torch.int32}


def writing_mode(is_inference: bool) -> Any:
    """Not a guard written in Python, such as `no_grad`, which an interrupt could leave on."""
    return torch._C._InferenceMode(True) if is_inference else nullcontext()


def mode_for(pairs: Iterable[Pair]) -> Any:
    return writing_mode(any(a.is_inference() or b.is_inference() for a, b in pairs))


def shards(a: Any, b: Any) -> Pair:
    """DTensor's own code would run between a swap and its record."""
    if not (is_dtensor(a) and is_dtensor(b)):
        return a, b
    if (a.device_mesh, a.placements) != (b.device_mesh, b.placements):
        return a, b
    return a._local_tensor.detach(), b._local_tensor.detach()


def _words(tensor: Tensor) -> Tensor:
    """A row of bits for each element, so that a NaN equals itself."""
    flat = tensor.resolve_conj().resolve_neg().contiguous().as_strided((tensor.numel(), 1), (1, 1))
    return flat.view(_WORDS.get(tensor.itemsize, torch.int64))


def _take_piece(original: Tensor, cast: Tensor) -> bool:
    then, now = _words(to_copy(original, cast.device, cast.dtype)), _words(cast)
    if torch.equal(then, now):
        return False
    changed = to_copy((then != now).any(1, keepdim=True), original.device)
    new = _words(to_copy(cast, original.device, original.dtype))
    merged = torch.where(changed, new, _words(original))
    copy_(original, merged.view(original.dtype).view(original.shape))
    return True


def take_changes(original: Tensor, cast: Tensor) -> None:
    """Copies back those elements of `cast` that no longer equal `original`'s. It may be repeated.

    Only the values can tell: batch norm and `.data` write without counting a version.
    """
    with mode_for([(original, cast)]):
        original, cast = shards(original, cast)
        if is_dtensor(original) or is_dtensor(cast):
            placed_alike = copy_(torch.empty_like(original, dtype=cast.dtype), cast)
            original, cast = shards(original, placed_alike)
        if original.is_meta or cast.is_meta or not original.numel():
            return
        for piece in frugal.in_pieces(original, cast, COMPARED_ELEMENTS):
            try:
                _take_piece(*piece)
            except (RuntimeError, MemoryError):
                for part, of_cast in frugal.in_pieces(*piece):
                    if _take_piece(values := frugal.read(part), frugal.read(of_cast)):
                        frugal.write(part, values)
