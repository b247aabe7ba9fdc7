"""For walking two nests side by side."""

from typing import Any

from torch import Tensor

from torch_blit._nests.containers import Attribute, Node, flatten, open_node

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
