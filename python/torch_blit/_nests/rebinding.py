"""The entries that the body of `swapped` has bound to other memory, which may be anyone's."""

from collections.abc import Hashable
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from torch_blit._nests.pairs import take_changes, writing_mode
from torch_blit._nests.views import Spans, view_key
from torch_blit._nests.weights import Side
from torch_blit._ops.tensors import to_copy
from torch_blit._ops.wrappers import is_dtensor

Kind = tuple[torch.device, torch.dtype]


def _kind_of(tensor: Tensor) -> Kind:
    return tensor.device, tensor.dtype


def _are_one_view(entry: Tensor, memory: Tensor) -> bool:
    return entry is memory or view_key(entry.detach()) == view_key(memory)


class Rebindings:
    def __init__(self, side: Side, keys: list[Any], takes_values: bool) -> None:
        self._side = side
        self._kinds: dict[Any, Kind] = {}
        self._replaced: set[Any] = set()
        self._values: dict[Any, Tensor] = {}  # By the first key of a tie.
        self._casts: dict[Hashable, Tensor] = {}
        self._holders: dict[Hashable, Tensor] = {}
        entries = side.entries()
        for key in chain.from_iterable(side.ties[matched] for matched in keys):
            first, own = side.tensors[key], side.memory[key]
            now = entries.get(key, first)
            has_moved = not _are_one_view(now, own)
            if now is not first:
                self._replaced.add(key)
            elif not has_moved:
                continue
            fits = now.shape == own.shape and not now.is_meta and is_dtensor(now) == is_dtensor(own)
            self._kinds[key] = _kind_of(now if fits else own)
            if fits and has_moved and takes_values:
                self._values.setdefault(side.ties[key][0], now.detach())
        if self._values:  # Two entries may have changed places.
            written = Spans(side.memory[key] for key in self._values)
            self._values = {
                key: values.clone() if written.meets(values) else values
                for key, values in self._values.items()
            }

    def take_values(self) -> None:
        """Writes them to the side's own memory, as if the body had."""
        for key in list(self._values):
            take_changes(self._side.own(key), self._values[key])
            del self._values[key]

    def undo(self) -> None:
        """Binds each entry to the side's own values, in the dtype and on the device it has now."""
        self._values.clear()
        for key in self._kinds:  # First without a cast, for which there may be no room.
            self._bind(key, self._side.memory[key])
        for key, kind in self._kinds.items():
            own = self._side.memory[key]
            if kind == _kind_of(own):
                continue
            if (tie := (self._side.ties[key][0], kind)) not in self._casts:
                with writing_mode(own.is_inference()):
                    self._casts[tie] = to_copy(own.detach(), *kind)
            self._bind(key, self._casts[tie])

    def _bind(self, key: Any, values: Tensor) -> None:
        """The first tensor is the one that an optimizer knows, so it comes back where it can."""
        first = holder = self._side.tensors[key]
        is_own = values is self._side.memory[key]
        if (key in self._replaced and not is_own) or first.is_meta != values.is_meta:
            is_parameter = isinstance(first, Parameter)
            new = Parameter(values, first.requires_grad) if is_parameter else values
            holder = self._holders.setdefault((id(first), _kind_of(values)), new)
        elif not _are_one_view(first, values):
            first.data = values
        self._side.bind(key, holder)
