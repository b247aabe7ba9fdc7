"""Pairs the tensors of two nests of one structure."""

from collections.abc import Iterator, ValuesView
from typing import Any

from torch import Tensor
from torch.nn import Module, Parameter
from torch.optim import Optimizer

from torch_blit._nests.containers import flatten, open_node
from torch_blit._nests.paths import Path, opened_alike, path_text


def _holds_something_to_copy(obj: Any) -> bool:
    leaves: list[Any] = []
    flatten(obj, leaves)
    return any(isinstance(leaf, (Tensor, Module, Optimizer)) for leaf in leaves)


def _mismatch(dst: Any, src: Any, path: Path) -> str:
    to, of = path_text("dst", path), path_text("src", path)
    if isinstance(dst, (Module, Optimizer)) or isinstance(src, (Module, Optimizer)):
        return f"{to} is a {type(dst).__name__} and {of} a {type(src).__name__}. Pass state_dicts"
    nodes = open_node(dst), open_node(src)
    if nodes[0] is None or nodes[1] is None:
        return f"{to} is a {type(dst).__name__}, but {of} is a {type(src).__name__}"
    apart = sorted(nodes[0].children.keys() ^ nodes[1].children.keys(), key=repr)
    return f"only one of {to} and {of} has {apart[:5]}"


class _Matcher:
    def __init__(self, op: str) -> None:
        self._op = op
        self._entered: set[int] = set()
        self.dsts: list[Tensor] = []
        self.srcs: list[Tensor] = []

    def visit(self, dst: Any, src: Any, path: Path) -> None:
        if isinstance(dst, Tensor) and isinstance(src, Tensor):
            self.dsts.append(dst)
            self.srcs.append(src)
        elif id(src) in self._entered:
            pass
        elif nodes := opened_alike(dst, src):
            self._entered.add(id(src))
            for key, child in nodes[1].children.items():
                if key in nodes[0].children:
                    self.visit(nodes[0].children[key], child, (*path, key))
            self._entered.remove(id(src))
        elif _holds_something_to_copy((dst, src)):
            raise RuntimeError(f"blit.{self._op}: {_mismatch(dst, src, path)}")


def matched(op: str, dst: Any, src: Any) -> tuple[list[Tensor], list[Tensor]]:
    """Dicts match by key. Leaves that are not tensors are passed by."""
    dst, src = (list(o) if isinstance(o, (Iterator, ValuesView)) else o for o in (dst, src))
    are_lists = type(dst) is type(src) is list and len(dst) == len(src)
    if are_lists and {*map(type, dst), *map(type, src)} <= {Tensor, Parameter}:
        return dst.copy(), src.copy()  # The walk would take longer than starting the copy does.
    matcher = _Matcher(op)
    matcher.visit(dst, src, ())
    return matcher.dsts, matcher.srcs
