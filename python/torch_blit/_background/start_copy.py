"""A copy that runs while the program goes on."""

import atexit
from typing import Any

import torch
from torch import Tensor

import torch_blit._library  # noqa: F401
from torch_blit._nests.matching import matched
from torch_blit._nests.pairs import shards
from torch_blit._nests.paths import name_entries
from torch_blit._ops.wrappers import is_dtensor
from torch_blit._packing.tensor import (
    PackedTensor,
    bytes_in,
    can_unpack_into,
    in_packed_order,
    refuse,
)
from torch_blit._wording import a_kind

_MILLISECONDS_BETWEEN_SIGNALS = 20
_ScriptWork: Any = torch.classes.blit._Work

# While Python still runs, since the owners of the tensors' memory may need it.
atexit.register(torch.ops.blit._finish_copies)


class Work:
    """A copy that `start_copy` has started. It may be dropped at any time, and the copy goes on."""

    def __init__(self, started: Any) -> None:
        self._started = started

    def wait(self, *, non_blocking: bool = False) -> None:
        """Returns when the host and every stream may use both sides, or raises the copy's failure.

        With `non_blocking`, only the current stream may, and the host waits as little as it can.
        """
        while not self._started.wait(non_blocking, _MILLISECONDS_BETWEEN_SIGNALS):
            pass

    def is_completed(self) -> bool:
        """Whether `wait` would return, or raise, at once."""
        return bool(self._started.is_completed())


def _open_packed(dsts: list[Tensor], srcs: list[Tensor]) -> list[int]:
    """Puts the bytes of packed sources in their places, and returns those."""
    if PackedTensor in set(map(type, dsts)):
        refuse("start_copy, as a destination,")
    positions = [i for i, kind in enumerate(map(type, srcs)) if kind is PackedTensor]
    for i in positions:
        dst, src = dsts[i], srcs[i]
        if torch.is_grad_enabled() and (dst.requires_grad or src.requires_grad):
            raise RuntimeError(
                f"blit.start_copy: the copy of srcs[{i}] would record a gradient. Detach both "
                "sides, or call this under torch.no_grad()"
            )
        if not can_unpack_into(dst, src):
            raise RuntimeError(
                f"blit.start_copy: srcs[{i}] is packed, so dsts[{i}] must be a plain tensor of its "
                f"shape, {tuple(src.shape)}, but is {a_kind(dst)} of {tuple(dst.shape)}"
            )
        dsts[i], srcs[i] = in_packed_order(dst, src), bytes_in(src)
    return positions


def start_copy(dst: Any, src: Any) -> Work:
    """Starts `foreach_copy_` in the background, for two tensors or two nests of one structure.

    It follows the work that the current stream holds now, and runs beside what is queued later.
    Until `wait`, `src` must not be written nor `dst` touched.
    """
    dsts, srcs, paths = matched("start_copy", dst, src)
    sharded = []
    for i in [i for i, to in enumerate(dsts) if is_dtensor(to)]:
        to = dsts[i]
        wants_gradient = torch.is_grad_enabled() and (to.requires_grad or srcs[i].requires_grad)
        if to.shape == srcs[i].shape and not wants_gradient:
            sharded.append(to)
            dsts[i], srcs[i] = shards(to, srcs[i])
    try:
        work = Work(_ScriptWork(dsts, srcs, _open_packed(dsts, srcs)))
    except RuntimeError as error:
        name_entries(error, "start_copy", ("dst", "src"), paths)
        raise
    torch.autograd.graph.increment_version(sharded)
    return work
