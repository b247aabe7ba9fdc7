"""Pairs the tensors of two nests of one structure."""

from collections.abc import Iterator, ValuesView
from typing import Any

from torch import Tensor
from torch.nn import Module, Parameter
from torch.optim import Optimizer

from torch_blit._nests.containers import flatten
from torch_blit._nests.paths import Path, difference, opened_alike, path_text
from torch_blit._wording import a_kind


def _holds_something_to_copy(obj: Any) -> bool:
    leaves: list[Any] = []
    flatten(obj, leaves)
    return any(isinstance(leaf, (Tensor, Module, Optimizer)) for leaf in leaves)


def _mismatch(dst: Any, src: Any, path: Path) -> str:
    if isinstance(dst, (Module, Optimizer)) or isinstance(src, (Module, Optimizer)):
        to, of = path_text("dst", path), path_text("src", path)
        return f"{to} is {a_kind(dst)} and {of} {a_kind(src)}. Pass state_dicts"
    return difference(("dst", "src"), (dst, src), path)


class _Matcher:
    def __init__(self, op: str) -> None:
        self._op = op
        self._entered: set[int] = set()
        self.dsts: list[Tensor] = []
        self.srcs: list[Tensor] = []
        self.paths: list[Path] = []

    def visit(self, dst: Any, src: Any, path: Path) -> None:
        if isinstance(dst, Tensor) and isinstance(src, Tensor):
            self.dsts.append(dst)
            self.srcs.append(src)
            self.paths.append(path)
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


def matched(op: str, dst: Any, src: Any) -> tuple[list[Tensor], list[Tensor], list[Path]]:
    """Dicts match by key, and leaves that are not tensors are skipped. Two lists have no paths."""
    dst, src = (list(o) if isinstance(o, (Iterator, ValuesView)) else o for o in (dst, src))
    are_lists = type(dst) is type(src) is list and len(dst) == len(src)
    if are_lists and {*map(type, dst), *map(type, src)} <= {Tensor, Parameter}:
        return dst.copy(), src.copy(), []  # The walk would take longer than starting the copy.
    matcher = _Matcher(op)
    matcher.visit(dst, src, ())
    return matcher.dsts, matcher.srcs, matcher.paths
