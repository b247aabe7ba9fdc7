"""Python sequences as CPU tensors, with no digit lost."""

import numbers
import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_INT64 = range(-(2**63), 2**63)
_UINT64 = range(2**64)


def as_indices(op: str, name: str, indices: Tensor | Iterable[int], skip_invalid: bool) -> Tensor:
    if isinstance(indices, Tensor):
        return indices
    try:
        items = list(map(operator.index, indices))
    except TypeError as error:
        raise RuntimeError(f"blit.{op}: {name} must be a sequence of integers: {error}") from None
    if items and (min(items) < _INT64.start or max(items) >= _INT64.stop):
        position = next(i for i, item in enumerate(items) if item not in _INT64)
        if not skip_invalid:
            raise IndexError(f"blit.{op}: {name}[{position}] is {items[position]}, past any size")
        items = [item if item in _INT64 else -1 for item in items]
    return torch.tensor(items, dtype=torch.int64, device="cpu")


def _exact_dtype(position: int, value: Any) -> torch.dtype:
    if isinstance(value, numbers.Integral):
        if int(value) in _INT64:
            return torch.int64
        if int(value) in _UINT64:
            return torch.uint64
        raise RuntimeError(f"blit.set_sparse_: values[{position}] is {value}, past 64 bits")
    if isinstance(value, numbers.Complex):
        return torch.float64 if isinstance(value, numbers.Real) else torch.complex128
    raise RuntimeError(f"blit.set_sparse_: values[{position}] is {value!r}, not a number")


def as_values(values: Tensor | Iterable[Any], dtype: torch.dtype) -> Tensor:
    """A tensor that casts to `dtype` as each of the values would on its own."""
    if isinstance(values, Tensor):
        return values
    values = list(values)
    if torch.is_grad_enabled() and any(getattr(value, "requires_grad", False) for value in values):
        raise RuntimeError(
            "blit.set_sparse_: a list of values would lose their gradient. Pass torch.stack(values)"
        )
    items = [value.item() if hasattr(value, "item") else value for value in values]
    positions: dict[torch.dtype, list[int]] = {}
    for position, value in enumerate(items):
        positions.setdefault(_exact_dtype(position, value), []).append(position)
    if len(positions) <= 1:
        return torch.tensor(items, dtype=next(iter(positions), dtype), device="cpu")
    # No one dtype holds both 0.5 and 2**53 + 1, so each kind is cast apart.
    result = torch.empty(len(items), dtype=dtype, device="cpu")
    for exact, group in positions.items():
        part = torch.tensor([items[i] for i in group], dtype=exact, device="cpu")
        torch.ops.blit.set_sparse_.default(result, torch.tensor(group, device="cpu"), part)
    return result
