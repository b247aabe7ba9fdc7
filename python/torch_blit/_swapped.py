"""Evaluating with other weights, such as an EMA's, with no extra copy of the model."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from torch_blit._lists import foreach_copy_, foreach_swap_
from torch_blit._to import view_key

Weights = Module | Mapping[Any, Tensor] | Iterable[Tensor]


def _named(name: str, weights: Weights) -> dict[Any, Tensor]:
    # Not state_dict(), whose hooks may hand out copies.
    if isinstance(weights, Module):
        named: dict[Any, Tensor] = dict(weights.named_parameters(remove_duplicate=False))
        for prefix, part in weights.named_modules(remove_duplicate=False):
            for key, buffer in part._buffers.items():
                if buffer is not None and key not in part._non_persistent_buffers_set:
                    named[f"{prefix}.{key}" if prefix else key] = buffer
        return named
    if isinstance(weights, Tensor):
        raise RuntimeError(f"blit.swapped: {name} must be a Module, dict or list, but is a tensor")
    named = dict(weights) if isinstance(weights, Mapping) else dict(enumerate(weights))
    for key, value in named.items():
        if not isinstance(value, Tensor):
            raise RuntimeError(f"blit.swapped: {name}[{key!r}] is {value!r}, not a tensor")
    return named


def _pairs(a: dict[Any, Tensor], b: dict[Any, Tensor], strict: bool) -> list[tuple[Tensor, Tensor]]:
    if unknown := [key for key in b if key not in a]:
        raise RuntimeError(f"blit.swapped: b has {unknown[:5]}, which a lacks")
    pairs: dict[Hashable, tuple[Tensor, Tensor]] = {}
    for key, tensor in a.items():
        if key not in b:
            continue
        if tensor.shape != b[key].shape:
            raise RuntimeError(
                f"blit.swapped: a[{key!r}] has shape {tuple(tensor.shape)}, "
                f"but b[{key!r}] has {tuple(b[key].shape)}"
            )
        pairs.setdefault(view_key(tensor), (tensor, b[key]))
    missing = [key for key, tensor in a.items() if key not in b and view_key(tensor) not in pairs]
    if strict and missing:
        raise RuntimeError(f"blit.swapped: b lacks {missing[:5]}. strict=False leaves those alone")
    return list(pairs.values())


def _mode_for(tensors: list[Tensor]) -> Any:
    return torch.inference_mode() if any(t.is_inference() for t in tensors) else torch.no_grad()


def _swap(a: list[Tensor], b: list[Tensor]) -> None:
    with _mode_for(a + b):
        foreach_swap_(a, b)


def _copy(dsts: list[Tensor], srcs: list[Tensor]) -> None:
    with _mode_for(dsts):
        foreach_copy_(dsts, srcs)


@contextmanager
def swapped(a: Weights, b: Weights, *, strict: bool = True) -> Iterator[None]:
    """Swaps two Modules, dicts or lists on entry, and back on exit, on an exception too.

    Entries match by name or position. `strict=False` takes only `b`'s names. Where dtypes differ,
    `a`'s tensor is saved on `b`'s device, overwritten and restored, and `b`'s is never written.
    """
    pairs = _pairs(_named("a", a), _named("b", b), strict)
    of_a, of_b = ([p[side] for p in pairs if p[0].dtype == p[1].dtype] for side in (0, 1))
    cast_to, cast_from = ([p[side] for p in pairs if p[0].dtype != p[1].dtype] for side in (0, 1))
    saved = [torch.empty_like(b, dtype=a.dtype) for a, b in zip(cast_to, cast_from, strict=True)]
    _copy(saved, cast_to)
    with ExitStack() as undo:
        _swap(of_a, of_b)
        undo.callback(_swap, of_a, of_b)
        _copy(cast_to, cast_from)
        undo.callback(_copy, cast_to, saved)
        yield
