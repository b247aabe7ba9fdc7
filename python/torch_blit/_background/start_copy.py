"""A copy that runs while the program goes on."""

import atexit
from typing import Any

import torch

import torch_blit._library  # noqa: F401
from torch_blit._nests.matching import matched
from torch_blit._nests.pairs import shards
from torch_blit._ops.wrappers import is_dtensor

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


def start_copy(dst: Any, src: Any) -> Work:
    """Starts `foreach_copy_` in the background, for two tensors or two nests of one structure.

    It follows the work that the current stream holds now, and runs beside what is queued later.
    Until `wait`, `src` must not be written nor `dst` touched.
    """
    dsts, srcs = matched("start_copy", dst, src)
    sharded = []
    for i in [i for i, to in enumerate(dsts) if is_dtensor(to)]:
        to = dsts[i]
        wants_gradient = torch.is_grad_enabled() and (to.requires_grad or srcs[i].requires_grad)
        if to.shape == srcs[i].shape and not wants_gradient:
            sharded.append(to)
            dsts[i], srcs[i] = shards(to, srcs[i])
    work = Work(_ScriptWork(dsts, srcs))
    torch.autograd.graph.increment_version(sharded)
    return work
