"""The two sides of `swapped`, and which of their entries match."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from torch_blit._nests.views import has_address, has_tangent, view_key
from torch_blit._ops.wrappers import is_foreign_wrapper
from torch_blit._packing.tensor import is_packed
from torch_blit._wording import brief, some_of

Weights = Module | Mapping[Any, Tensor] | Iterable[Tensor]


def _places_in(module: Module) -> dict[Any, tuple[Module, str]]:
    """Not state_dict(), whose hooks may hand out copies. Parameters come first."""
    parameters: dict[Any, tuple[Module, str]] = {}
    buffers = {}
    for prefix, part in module.named_modules(remove_duplicate=False):
        start = f"{prefix}." if prefix else ""
        parameters |= {start + name: (part, name) for name, _ in part._parameters.items()}
        for name, _ in part._buffers.items():
            if name not in part._non_persistent_buffers_set:
                buffers[start + name] = part, name
    return parameters | buffers


def _entry_at(part: Module, name: str) -> Tensor | None:
    for table in (part._parameters, part._buffers):
        if name in table:
            return table[name]
    return None


def _is_extra_state(key: Any) -> bool:
    return isinstance(key, str) and key.rpartition(".")[2] == "_extra_state"


def _memory_of(tensor: Tensor) -> Tensor:
    """A DTensor stands for its own, since FSDP2 may move its shard."""
    alias = tensor.detach()
    return alias if has_address(alias) and not has_tangent(tensor) else tensor


def fsdp_parts(module: Module) -> list[Any]:
    """By name, because importing FSDP2 takes half a second."""
    parts = list(module.modules())
    kinds = {type(part) for part in parts}
    sharded = {kind for kind in kinds if any(k.__name__ == "FSDPModule" for k in kind.__mro__)}
    return [part for part in parts if type(part) in sharded]


class Side:
    def __init__(self, name: str, weights: Weights) -> None:
        self.name = name
        self.module = weights if isinstance(weights, Module) else None
        self._container: Any = weights if isinstance(weights, (dict, list)) else None
        self.reshard()
        # Those of now, since the body may put another model's part in the place of one.
        self._places = {} if self.module is None else _places_in(self.module)
        if isinstance(weights, Tensor):
            raise RuntimeError(
                f"blit.swapped: {name} must be a Module, dict or list, but is a tensor"
            )
        if isinstance(weights, Module):
            self.tensors = self.entries()
        elif isinstance(weights, Mapping):
            self.tensors = {key: weights[key] for key in weights if not _is_extra_state(key)}
        else:
            self.tensors = dict(enumerate(weights))
        self._keys_by_view: dict[Hashable, list[Any]] = {}
        self.ties: dict[Any, list[Any]] = {}
        """For each key, all those of the same tensor, in order."""
        for key, tensor in self.tensors.items():
            if not isinstance(tensor, Tensor):
                raise RuntimeError(
                    f"blit.swapped: {name}[{key!r}] is {brief(tensor)}, not a tensor"
                )
            self.ties[key] = self._keys_by_view.setdefault(view_key(tensor), [])
            self.ties[key].append(key)
        self.memory = {key: _memory_of(tensor) for key, tensor in self.tensors.items()}
        """Each entry as it is now. The body may point the tensor itself elsewhere, by `.data`."""

    def own(self, key: Any) -> Tensor:
        """The entry's own memory, to be written with no record for autograd."""
        memory = self.memory[key]
        return memory.detach() if memory.requires_grad else memory

    def refuse_packed_weights(self) -> None:
        for prefix, part in () if self.module is None else self.module.named_modules():
            if any(type(value) is torch.ScriptObject for value in vars(part).values()):
                raise RuntimeError(
                    f"blit.swapped: {self.name} has quantized, packed weights in {prefix!r}, which "
                    "cannot be swapped. Pass a dict of the other weights as b, with strict=False"
                )

    def keys_by_name(self) -> dict[Any, Any]:
        """A wrapper, as for activation checkpoints, has other names in its state_dict.

        And `torch.compile` adds a level to the names of what it wraps.
        """
        keys = {key: key for key in self.tensors}
        state = {} if self.module is None else self.module.state_dict(keep_vars=True)
        for name, tensor in state.items():
            tied = self._keys_by_view.get(view_key(tensor)) if isinstance(tensor, Tensor) else None
            if tied:
                keys.setdefault(name, tied[0])
        for name, key in list(keys.items()):
            if isinstance(name, str):
                keys.setdefault(name.replace("_orig_mod.", ""), key)
        return keys

    def reshard(self) -> None:
        """FSDP2 may have left gathered weights in its shards' place, which would hide a swap."""
        for part in () if self.module is None else fsdp_parts(self.module):
            part.reshard()

    def entries(self) -> dict[Any, Tensor]:
        """What it holds now, as far as that can be asked again."""
        if self.module is not None:
            found = {key: _entry_at(*place) for key, place in self._places.items()}
            return {key: entry for key, entry in found.items() if entry is not None}
        given = self._container
        items = given.items() if isinstance(given, dict) else enumerate(given or ())
        return {key: item for key, item in items if isinstance(item, Tensor)}

    def bind(self, key: Any, tensor: Tensor) -> None:
        if self.module is not None:
            if _entry_at(*self._places[key]) is not None:
                setattr(*self._places[key], tensor)
        elif self._container is not None:
            with suppress(LookupError):
                if self._container[key] is not tensor:
                    self._container[key] = tensor


def _advice(a: Side, b: Side, unknown: Any) -> str:
    if any(isinstance(key, str) != isinstance(unknown, str) for key in a.tensors):
        return "Modules and dicts match by name, and lists by position. Pass two of one sort"
    if any(f"module.{key}" in b.tensors for key in a.tensors):
        return "If b wraps the model, as AveragedModel and DDP do, pass b.module"
    return "Each name in b must be in a"


def _counterparts(a: Side, b: Side) -> dict[Any, Any]:
    """From keys of `a` to keys of `b`."""
    if all(key in a.tensors for key in b.tensors):
        return {key: key for key in b.tensors}
    in_a, known = a.keys_by_name(), set()
    found: dict[Any, Any] = {}
    for name, key in b.keys_by_name().items():
        if name in in_a:
            found.setdefault(in_a[name], key)
            known.update(b.ties[key] if b.module is not None else [key])
    if unknown := [key for key in b.tensors if key not in known]:
        advice = _advice(a, b, unknown[0])
        raise RuntimeError(f"blit.swapped: b has {some_of(unknown)}, which a lacks. {advice}")
    return found


def matched_keys(a: Side, b: Side, strict: bool) -> list[tuple[Any, Any]]:
    """One pair for each tensor of `a`, however many names it has."""
    b.refuse_packed_weights()
    if strict:
        a.refuse_packed_weights()
    counterparts = _counterparts(a, b)
    pairs: dict[Any, tuple[Any, Any]] = {}
    for key, tensor in a.tensors.items():
        if key not in counterparts:
            continue
        other = b.tensors[counterparts[key]]
        if tensor.shape != other.shape:
            raise RuntimeError(
                f"blit.swapped: a[{key!r}] has shape {tuple(tensor.shape)}, "
                f"but b[{counterparts[key]!r}] has {tuple(other.shape)}"
            )
        if is_packed(tensor) or is_packed(other):
            raise RuntimeError(
                f"blit.swapped: {key!r} is packed, and so is read-only. Unpack it with blit.to"
            )
        if any(is_foreign_wrapper(each) or each.is_quantized for each in (tensor, other)):
            raise RuntimeError(
                f"blit.swapped: {key!r} is quantized, or another wrapper subclass, and cannot be "
                "swapped. Leave it out of b, and pass strict=False"
            )
        pairs.setdefault(a.ties[key][0], (key, counterparts[key]))
    missing = [key for key in a.tensors if a.ties[key][0] not in pairs]
    if strict and missing:
        raise RuntimeError(
            f"blit.swapped: b lacks {some_of(missing)}. strict=False leaves those alone"
        )
    return list(pairs.values())
