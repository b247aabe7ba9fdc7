"""Nests: pytrees, Mappings and dataclasses, opened one level at a time."""

import copy
import dataclasses
import operator
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any, NamedTuple

import torch.utils._pytree as pytree
from torch import Tensor
from torch.nn import Module
from torch.nn.utils.rnn import PackedSequence


class Node(NamedTuple):
    children: dict[Any, Any]
    rebuild: Callable[[dict[Any, Any]], Any]


def _with_items(mapping: Any, children: dict[Any, Any]) -> Any:
    if not isinstance(mapping, MutableMapping):
        return type(mapping)(children)
    # A copy keeps attributes, such as a state_dict's metadata. Only dicts and UserDicts are known
    # not to share their items with a shallow one.
    if isinstance(mapping, dict) or hasattr(mapping, "__copy__"):
        result = copy.copy(mapping)
    else:
        shared = {id(child): child for child in mapping.values()}
        result = copy.deepcopy(mapping, shared)
    for key, child in children.items():
        result[key] = child
    return result


def _with_fields(instance: Any, children: dict[Any, Any]) -> Any:
    result = copy.copy(instance)
    for name, child in children.items():
        object.__setattr__(result, name, child)  # It may be frozen.
    return result


def open_node(obj: Any) -> Node | None:
    """None for a leaf."""
    if type(obj) is dict:
        return Node(obj, dict)
    if isinstance(obj, (Tensor, Module, str, int, float, type)) or obj is None:
        return None
    if isinstance(obj, PackedSequence):  # Its batch_sizes must stay on the CPU.
        moving = {name: getattr(obj, name) for name in obj._fields if name != "batch_sizes"}
        return Node(moving, lambda children: obj._replace(**children))
    if isinstance(obj, Mapping):
        return Node(dict(obj), lambda children: _with_items(obj, children))
    if not pytree.tree_is_leaf(obj):
        opened = iter([False])
        items, spec = pytree.tree_flatten(obj, is_leaf=lambda _: next(opened, True))
        return Node(dict(enumerate(items)), lambda children: spec.unflatten(children.values()))
    if dataclasses.is_dataclass(obj):
        names = [field.name for field in dataclasses.fields(obj) if hasattr(obj, field.name)]
        fields = {name: getattr(obj, name) for name in names}
        return Node(fields, lambda children: _with_fields(obj, children))
    return None


def flatten(obj: Any, leaves: list[Any]) -> Callable[[list[Any]], Any]:
    """Appends to `leaves`. Returns what rebuilds `obj` from a list with their replacements.

    Each node is opened once, since some hand out new objects every time.
    """
    node = open_node(obj)
    if node is None:
        leaves.append(obj)
        return operator.itemgetter(len(leaves) - 1)
    parts = {key: flatten(child, leaves) for key, child in node.children.items()}

    def rebuild(replacements: list[Any]) -> Any:
        children = {key: part(replacements) for key, part in parts.items()}
        unchanged = all(children[key] is child for key, child in node.children.items())
        # Some tuples, such as torch.Size, would not come back as their own type.
        return obj if unchanged and isinstance(obj, tuple) else node.rebuild(children)

    return rebuild


Path = tuple[Any, ...]


def path_text(path: Path) -> str:
    return "out" + "".join(f"[{key!r}]" for key in path)


def match_tensors(
    out: Any, obj: Any, found: list[tuple[Path, Tensor, Tensor]], path: Path = ()
) -> bool:
    """Lists each tensor of `obj` with its counterpart in `out`, which must be built alike.

    Returns whether the other leaves are the same objects in both.
    """
    if isinstance(obj, Module) or isinstance(out, Module):
        raise RuntimeError("blit.to: a Module moves in place, so it takes no out")
    if isinstance(obj, Tensor) and isinstance(out, Tensor):
        found.append((path, out, obj))
        return True
    node, out_node = open_node(obj), open_node(out)
    if node and out_node and node.children.keys() == out_node.children.keys():
        same = True
        for key, child in node.children.items():
            same &= match_tensors(out_node.children[key], child, found, (*path, key))
        return same
    leaves: list[Any] = []
    flatten((obj, out), leaves)
    if any(isinstance(leaf, Tensor) for leaf in leaves):
        raise RuntimeError(f"blit.to: {path_text(path)} is not built like its counterpart in obj")
    return out is obj


def refreshed(out: Any, obj: Any) -> Any:
    """`out` with its own tensors and `obj`'s other leaves, changed in place where it can be."""
    if isinstance(out, Tensor):
        return out
    node, out_node = open_node(obj), open_node(out)
    if not (node and out_node and node.children.keys() == out_node.children.keys()):
        leaves: list[Any] = []
        return flatten(obj, leaves)(leaves)
    children = {
        key: refreshed(child, node.children[key]) for key, child in out_node.children.items()
    }
    changed = {key: child for key, child in children.items() if child is not out_node.children[key]}
    if not changed:
        return out
    if not isinstance(out, (MutableMapping, list)):
        return out_node.rebuild(children)
    for key, child in changed.items():
        out[key] = child
    return out
