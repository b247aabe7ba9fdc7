"""Typed functions for the operators on lists."""

from collections.abc import Iterable, Mapping
from itertools import chain, starmap
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import increment_version
from torch.nn import Module

from torch_blit._explain import explain
from torch_blit._nests.matching import matched
from torch_blit._nests.paths import name_entries
from torch_blit._nests.views import Spans
from torch_blit._ops.binding import called_directly
from torch_blit._ops.sequences import as_indices
from torch_blit._ops.tensors import Number, as_number, copy_
from torch_blit._ops.wrappers import is_foreign_wrapper
from torch_blit._packing.tensor import can_unpack_into, is_packed, refuse, unpack_into
from torch_blit._wording import a_kind, brief

_ops = torch.ops.blit
Pair = tuple[Tensor, Tensor]
_PASS_WEIGHTS = "For a model's weights, pass state_dict().values()"


def listed(op: str, name: str, tensors: Iterable[Tensor]) -> list[Tensor]:
    # A tensor is iterable, and would be taken for the list of its rows.
    if isinstance(tensors, Tensor):
        raise RuntimeError(f"blit.{op}: {name} must be a list of tensors, but is one tensor")
    if isinstance(tensors, Module) and not isinstance(tensors, Iterable):
        raise RuntimeError(f"blit.{op}: {name} is {a_kind(tensors)}. {_PASS_WEIGHTS}")
    return list(tensors)


def _advice(entry: object) -> str:
    if isinstance(entry, str):
        return ". For a dict, pass its values()"
    if isinstance(entry, (list, tuple)):
        return ". Pass one flat list"
    return f". {_PASS_WEIGHTS}" if isinstance(entry, Module) else ""


def check_entries(op: str, **lists: list[Tensor]) -> None:
    """torch.ops would say only that a list is no list of tensors."""
    for name, entries in lists.items():
        for position, entry in enumerate(entries):
            if not isinstance(entry, Tensor):
                raise RuntimeError(
                    f"blit.{op}: {name}[{position}] is {brief(entry)}, not a tensor{_advice(entry)}"
                )


def _stand_ins(dst: Tensor, src: Tensor) -> Pair:
    if is_packed(dst):
        refuse("foreach_copy_, as a destination,")
    if is_packed(src) and not is_foreign_wrapper(dst):
        return dst, torch.empty((), dtype=src.dtype, device="cpu").expand(src.shape)
    if is_foreign_wrapper(dst) or is_foreign_wrapper(src):
        return torch.empty(dst.shape, device="meta"), torch.empty(src.shape, device="meta")
    return dst, src


def _check(pairs: list[Pair]) -> None:
    """Finds a bad entry before any write."""
    if pairs:
        explain(_ops.foreach_copy_, *map(list, zip(*starmap(_stand_ins, pairs), strict=True)))


def _can_go_ahead(packed: list[Pair], others: list[Pair]) -> bool:
    """Whether the entries with packed sources may go first, as one transfer."""
    rest = list(chain.from_iterable(others))
    if not all(starmap(can_unpack_into, packed)) or any(map(is_foreign_wrapper, rest)):
        return False
    if torch.is_grad_enabled() and any(t.requires_grad for t in chain.from_iterable(packed)):
        return False
    if not torch.is_inference_mode_enabled() and any(dst.is_inference() for dst, _ in packed):
        return False
    return not rest or not any(map(Spans(dst for dst, _ in packed).meets, rest))


def _copy_with_wrappers(dsts: list[Tensor], srcs: list[Tensor], non_blocking: bool) -> None:
    """`copy_` leaves wrapper subclasses to their own methods."""
    pairs = list(zip(dsts, srcs, strict=True))
    if not torch.compiler.is_compiling():
        packed = [pair for pair in pairs if is_packed(pair[1])]
        others = [pair for pair in pairs if not is_packed(pair[1])]
        if _can_go_ahead(packed, others):
            _check(pairs if others else [])  # Unpacking makes its own checks first.
            to, of = map(list, zip(*packed, strict=True))
            unpack_into(to, of, non_blocking)
            increment_version(to)
            to, of = ([pair[side] for pair in others] for side in (0, 1))
            foreach_copy_(to, of, non_blocking=non_blocking)
            return
        _check(pairs)
    for dst, src in pairs:
        copy_(dst, src, non_blocking)


def foreach_copy_(
    dsts: Iterable[Tensor] | Mapping[Any, Any],
    srcs: Iterable[Tensor] | Mapping[Any, Any],
    *,
    non_blocking: bool = False,
) -> None:
    """`copy_` for each pair, with the result of that loop, in few steps. Dicts match by key."""
    if isinstance(dsts, Mapping) or isinstance(srcs, Mapping):
        dsts, srcs, paths = matched("foreach_copy_", dsts, srcs)
        try:
            return foreach_copy_(dsts, srcs, non_blocking=non_blocking)
        except RuntimeError as error:
            name_entries(error, "foreach_copy_", ("dsts", "srcs"), paths)
            raise
    to, of = listed("foreach_copy_", "dsts", dsts), listed("foreach_copy_", "srcs", srcs)
    if called_directly("call_pairwise", "blit::foreach_copy_", to, of, non_blocking):
        return
    check_entries("foreach_copy_", dsts=to, srcs=of)
    if len(to) == len(of) and any(is_foreign_wrapper(tensor) for tensor in to + of):
        _copy_with_wrappers(to, of, non_blocking)
    else:
        _ops.foreach_copy_.default(to, of, non_blocking=non_blocking)


def foreach_swap_(a: Iterable[Tensor], b: Iterable[Tensor], *, non_blocking: bool = False) -> None:
    """`swap_` for each pair. One that is listed twice, as tied weights are, is swapped once."""
    first, second = listed("foreach_swap_", "a", a), listed("foreach_swap_", "b", b)
    if not called_directly("call_pairwise", "blit::foreach_swap_", first, second, non_blocking):
        check_entries("foreach_swap_", a=first, b=second)
        _ops.foreach_swap_.default(first, second, non_blocking=non_blocking)


def foreach_fill_(dsts: Iterable[Tensor], value: Number) -> None:
    """`fill_` for each tensor."""
    to = listed("foreach_fill_", "dsts", dsts)
    check_entries("foreach_fill_", dsts=to)
    _ops.foreach_fill_.default(to, as_number(value))


def copy_blocks_(
    dsts: Tensor | Iterable[Tensor],
    srcs: Tensor | Iterable[Tensor],
    dst_index: Tensor | Iterable[int],
    src_index: Tensor | Iterable[int],
    *,
    dim: int,
    cast: bool = False,
    non_blocking: bool = False,
    skip_invalid: bool = False,
) -> None:
    """Copies block `src_index[i]` of each of `srcs` onto block `dst_index[i]` of its `dsts`."""
    to = [dsts] if isinstance(dsts, Tensor) else list(dsts)
    of = [srcs] if isinstance(srcs, Tensor) else list(srcs)
    check_entries("copy_blocks_", dsts=to, srcs=of)
    _ops.copy_blocks_.default(
        to,
        of,
        as_indices("copy_blocks_", "dst_index", dst_index, skip_invalid),
        as_indices("copy_blocks_", "src_index", src_index, skip_invalid),
        dim=dim,
        cast=cast,
        non_blocking=non_blocking,
        skip_invalid=skip_invalid,
    )
