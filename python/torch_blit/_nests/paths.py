"""For walking two nests side by side."""

import re
from typing import Any

from torch import Tensor

from torch_blit._nests.containers import Attribute, Node, flatten, open_node
from torch_blit._wording import a_kind, some_of

Path = tuple[Any, ...]


def path_text(name: str, path: Path) -> str:
    steps = (f".{key.name}" if isinstance(key, Attribute) else f"[{key!r}]" for key in path)
    return name + "".join(steps)


def holds_tensors(obj: Any) -> bool:
    leaves: list[Any] = []
    flatten(obj, leaves)
    return any(isinstance(leaf, Tensor) for leaf in leaves)


def opened_alike(out: Any, obj: Any) -> tuple[Node, Node] | None:
    """Containers of two types may differ in attributes: a dict can mirror a state_dict."""
    out_node, node = open_node(out), open_node(obj)
    if out_node is None or node is None:
        return None
    for key in out_node.children.keys() ^ node.children.keys():
        if not isinstance(key, Attribute):
            return None
        if type(out) is type(obj) and holds_tensors((out_node.children | node.children)[key]):
            return None
    return out_node, node


def difference(names: tuple[str, str], sides: tuple[Any, Any], path: Path) -> str:
    """Why two parts of nests do not open alike."""
    to, of = (path_text(name, path) for name in names)
    nodes = [node.children for node in map(open_node, sides) if node is not None]
    kinds = f"{to} is {a_kind(sides[0])}, but {of} is {a_kind(sides[1])}"
    if len(nodes) < 2:
        return kinds
    are_listed = [isinstance(side, (list, tuple)) for side in sides]
    if any(are_listed) and not all(are_listed):
        return kinds
    if all(are_listed) and len(sides[0]) != len(sides[1]):
        return f"{to} has length {len(sides[0])}, but {of} has length {len(sides[1])}"
    lacks = []
    for name, own, other in ((to, nodes[0], nodes[1]), (of, nodes[1], nodes[0])):
        keys = [key for key in other if key not in own]
        items = [key for key in keys if not isinstance(key, Attribute)]
        attributes = [k.name for k in keys if isinstance(k, Attribute) and holds_tensors(other[k])]
        if items or attributes:
            lacks.append(f"{name} lacks {some_of(items + attributes)}")
    return f"{', and '.join(lacks)}. Give both the same keys"


def name_entries(error: Exception, op: str, names: tuple[str, str], paths: list[Path]) -> None:
    """Rewrites an error about two lists for the caller, who gave two nests."""

    def place(found: re.Match[str]) -> str:
        return path_text(names[found[1] == "srcs"], paths[int(found[2])])

    if paths:
        text = re.sub(r"\b(dsts|srcs)\[(\d+)\]", place, str(error))
        error.args = (text.replace("blit.foreach_copy_:", f"blit.{op}:"),)
