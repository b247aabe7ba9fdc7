"""`to(obj, out=...)`: writes a nest into the tensors of another."""

from collections.abc import MutableMapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer

from torch_blit._nests.containers import Attribute, flatten
from torch_blit._nests.paths import (
    Path,
    difference,
    holds_tensors,
    name_entries,
    opened_alike,
    path_text,
)
from torch_blit._nests.request import Request
from torch_blit._nests.views import Spans, has_address, view_key
from torch_blit._ops.lists import foreach_copy_
from torch_blit._wording import a_kind


class _Match:
    """Each tensor of `obj` with its counterpart in `out`, which must be built alike."""

    def __init__(self, out: Any, obj: Any) -> None:
        self.tensors: list[tuple[Path, Tensor, Tensor]] = []
        self.other_leaves_agree = True
        self._open: set[int] = set()
        self._visit(out, obj, ())

    def _visit(self, out: Any, obj: Any, path: Path) -> None:
        if isinstance(obj, Tensor) and isinstance(out, Tensor):
            self.tensors.append((path, out, obj))
        elif isinstance(obj, (Module, Optimizer)):
            raise RuntimeError(
                f"blit.to: {path_text('obj', path)} is {a_kind(obj)}, which moves in place and "
                "takes no out. To copy its tensors, pass its state_dict()"
            )
        elif isinstance(out, (Module, Optimizer)):
            raise RuntimeError(
                f"blit.to: {path_text('out', path)} is {a_kind(out)}. Pass its state_dict()"
            )
        elif id(obj) in self._open:
            pass
        elif nodes := opened_alike(out, obj):
            self._open.add(id(obj))
            for key, child in nodes[1].children.items():
                if key in nodes[0].children:
                    self._visit(nodes[0].children[key], child, (*path, key))
                elif type(out) is type(obj):
                    self.other_leaves_agree = False
            self._open.remove(id(obj))
        elif out is not obj:
            if holds_tensors((out, obj)):
                raise RuntimeError(f"blit.to: {difference(('out', 'obj'), (out, obj), path)}")
            self.other_leaves_agree = False


def _refreshed(out: Any, obj: Any, seen: set[int]) -> Any:
    """`out` with its own tensors and `obj`'s other leaves, changed in place where it can be."""
    if isinstance(out, Tensor) or id(out) in seen:
        return out
    if not (nodes := opened_alike(out, obj)):
        return obj
    own, seen = nodes[0].children, seen | {id(out)}
    children = {
        key: _refreshed(own[key], child, seen) if key in own else child
        for key, child in nodes[1].children.items()
        if key in own or type(out) is type(obj)
    }
    changed = {key: new for key, new in children.items() if key not in own or new is not own[key]}
    if changed and not isinstance(out, (MutableMapping, list)):
        return nodes[0].rebuild(own | changed)
    try:
        for key, child in changed.items():
            if isinstance(key, Attribute):
                object.__setattr__(out, key.name, child)
            else:
                out[key] = child
    except TypeError:  # A frozen subclass of dict or list.
        return nodes[0].rebuild(own | changed)
    return out


def _misplacement(dst: Tensor, src: Tensor, request: Request) -> str:
    if request.device not in (None, dst.device):
        return f"is on {dst.device}, but device is {request.device}. Leave device out"
    if request.dtype is not None and dst.dtype != request.dtype_for(src):
        return f"is {dst.dtype}, but the result would be {request.dtype_for(src)}. Leave dtype out"
    return "is not pinned, but pin_memory is set. Pin it, or leave pin_memory out"


def _misfit(dst: Tensor, src: Tensor, request: Request) -> str | None:
    """Why `dst` cannot stand for the result for `src`."""
    if dst.shape != src.shape:
        return f"has shape {tuple(dst.shape)}, but its source has {tuple(src.shape)}"
    if dst.layout != src.layout:
        return f"is {dst.layout}, but its source is {src.layout}"
    if dst.is_meta and not src.is_meta and request.device is None:
        return "is on the meta device, which holds no values. Call to_empty() on its model first"
    if not request.is_placed(dst, src):
        return _misplacement(dst, src, request)
    wanted = request.format_for(src)
    if not (request.has_format(dst) or dst.is_contiguous(memory_format=wanted)):
        return f"does not have {wanted}. Leave memory_format out"
    if (
        request.dtype is None
        and dst.dtype != src.dtype
        and not torch.can_cast(src.dtype, dst.dtype)
    ):
        return (
            f"is {dst.dtype}, which cannot hold {src.dtype}. To cast it all the same, pass dtype="
        )
    return None


def _distinct_pairs(match: _Match, request: Request) -> list[tuple[Path, Tensor, Tensor]]:
    by_address: dict[int, list[tuple[Tensor, Tensor]]] = {}
    pairs = []
    for path, dst, src in match.tensors:
        if misfit := _misfit(dst, src, request):
            raise RuntimeError(f"blit.to: {path_text('out', path)} {misfit}")
        # Only tensors at one address can be tied, which spares the rest their view_key.
        neighbours = by_address.setdefault(dst.data_ptr() if has_address(dst) else id(dst), [])
        tied = [source for other, source in neighbours if view_key(other) == view_key(dst)]
        if tied and view_key(tied[0]) != view_key(src):
            raise RuntimeError(
                f"blit.to: {path_text('out', path)} is tied, but its source is not. It shares its "
                "memory with another tensor of out, so give it memory of its own"
            )
        if not tied:
            neighbours.append((dst, src))
            pairs += [] if dst is src else [(path, dst, src)]
    return pairs


def write_into(out: Any, obj: Any, request: Request) -> Any:
    match = _Match(out, obj)
    found = _distinct_pairs(match, request)
    # A list of copies acts in order, but here every source is read first.
    written = Spans(dst for _, dst, _ in found)
    pairs = [(dst, src.clone() if written.meets(src) else src) for _, dst, src in found]
    strided = [pair for pair in pairs if pair[0].layout == torch.strided]
    dsts, srcs = ([pair[side] for pair in strided] for side in (0, 1))
    try:
        foreach_copy_(dsts, srcs, non_blocking=request.non_blocking)
    except RuntimeError as error:
        paths = [path for path, dst, _ in found if dst.layout == torch.strided]
        name_entries(error, "to", ("out", "obj"), paths)
        raise
    for dst, src in pairs if len(strided) < len(pairs) else ():
        if dst.layout != torch.strided:
            dst.copy_(src.to(dst.device, dst.dtype))
    if match.other_leaves_agree:
        return out
    leaves: list[Any] = []
    apart_from_out = flatten(obj, leaves)(leaves)  # `obj` may hold containers of `out`.
    return _refreshed(out, apart_from_out, set())
