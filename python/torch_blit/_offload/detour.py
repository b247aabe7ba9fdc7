"""Steps in front of one Module's method.

PyTorch's hooks would not do. They turn off fast paths that round differently, run inside a compiled
Module, and are skipped by a direct call of `forward`.
"""

from collections.abc import Callable, Hashable
from functools import update_wrapper
from itertools import chain
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import Module

CALL = "_compiled_call_impl"
"""What `Module.__call__` tries first. It is outside the Module's hooks and its compiled code."""

MERGES = ("merge", "unmerge")
"""With these, PEFT's layers add an adapter on the device to a weight, through `.data`."""


class Host(Protocol):
    device: torch.device

    def enter(self, token: Hashable, module: Module, method: str) -> None: ...
    def leave(self, token: Hashable) -> None: ...


def _itself(method: Any) -> Any:
    return method


class Detour:
    def __init__(self, module: Module, name: str, host: Host) -> None:
        self._host: Host | None = host
        self._module, self._name, self._attributes = module, name, vars(module)
        self._hidden = self._attributes.get(name)
        self._of_class = "_call_impl" if name == CALL else name
        # Libraries read forward's signature.
        update_wrapper(self, self._hidden or getattr(module, self._of_class), updated=())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        module, host, token = self._module, self._host, object()
        method = self._hidden or getattr(type(module), self._of_class).__get__(module)
        if host is None:
            return method(*args, **kwargs)
        try:
            try:
                host.enter(token, module, self._name)
                return method(*args, **kwargs)
            finally:
                host.leave(token)
        finally:
            host.leave(token)  # Ctrl-C may have cut the first one short.

    @property
    def __code__(self) -> Any:
        """Some libraries read forward's arguments from this."""
        return self.__wrapped__.__code__  # type: ignore[attr-defined]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the Module is not offloaded."""
        if self._hidden is not None:
            return _itself, (self._hidden,)
        return getattr, (self._module, self._name)

    def is_laid(self) -> bool:
        return self._attributes.get(self._name) is self

    def lay(self) -> None:
        if self._attributes.get(self._name) is self._hidden:
            self._attributes[self._name] = self

    def lift(self) -> None:
        if self._attributes.get(self._name) is not self:
            return
        if self._hidden is None:
            del self._attributes[self._name]
        else:
            self._attributes[self._name] = self._hidden

    def retire(self) -> None:
        """Another library may have wrapped it. Then it stays, and lets calls pass."""
        self.lift()
        self._host = None


class MoveGuard(Detour):
    """Stands for `_apply`, which is behind `to`, `cuda`, `half` and their kin."""

    def __call__(self, convert: Callable[[Tensor], Tensor], /, *args: Any, **kwargs: Any) -> Any:
        module = self._module
        if self._host is None:
            return self.__wrapped__(convert, *args, **kwargs)  # type: ignore[attr-defined]
        device = self._host.device
        for dtype, rank in {
            (t.dtype, t.dim()) for t in chain(module.parameters(), module.buffers())
        }:
            probe = torch.empty((2,) * min(rank, 5), dtype=dtype, device=device)
            if convert(probe) is not probe:
                raise RuntimeError(
                    f"blit.offload: this {type(module).__name__} is offloaded to {device}, and so "
                    "cannot be moved or cast. Call remove() on what offload returned first"
                )
        return module


class CopyFilter(Detour):
    """Stands for `__getstate__`. Through a detour, a shallow copy would run the original."""

    def __call__(self) -> Any:
        state = self.__wrapped__()  # type: ignore[attr-defined]
        if not isinstance(state, dict):
            return state
        ours = {name: value for name, value in state.items() if isinstance(value, Detour)}
        others = {name: value for name, value in state.items() if name not in ours}
        return others | {name: each._hidden for name, each in ours.items() if each._hidden}


def is_part_of_an_offloaded_model(module: Module) -> bool:
    return any(isinstance(each, Detour) and each._host for each in vars(module).values())


def is_offloaded(module: Module) -> bool:
    return isinstance(vars(module).get("_apply"), MoveGuard)
