"""Prints docs/reference.md, from the signatures and docstrings of the package."""

import ast
import inspect
import re
import textwrap
from typing import Any

import torch_blit

HEADING = """\
# API reference

The functions and classes of `torch_blit`.
[Operators](operators.md), [Scaled casts](scaled.md), [Large models](offload.md) and
[Transfers in the background](background.md) have the full rules.
`make reference` writes this page from the docstrings.
"""


def definition_of(thing: Any) -> ast.FunctionDef | ast.ClassDef:
    """From the source, because PyTorch's and Python's versions print annotations differently."""
    node = ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]
    assert isinstance(node, ast.FunctionDef | ast.ClassDef)
    return node


def signature_of(node: ast.FunctionDef) -> str:
    returns = ast.unparse(node.returns) if node.returns else "None"
    outside_brackets = r", (?![^\[(]*[\])])"
    parameters = re.split(outside_brackets, ast.unparse(node.args).replace("=", " = "))
    line = f"{node.name}({', '.join(parameters)}) -> {returns}"
    if len(line) <= 100:
        return line
    return "\n".join([f"{node.name}(", *(f"    {p}," for p in parameters), f") -> {returns}"])


def members_of(node: ast.ClassDef) -> list[str]:
    """Its fields and properties, each with the string that follows it or opens it."""
    members: list[str] = []
    for item in node.body:
        if isinstance(item, ast.AnnAssign):
            members.append(f"- `{ast.unparse(item.target)}`")
        elif isinstance(item, ast.FunctionDef) and not item.name.startswith("_"):
            text = " ".join((ast.get_docstring(item) or "").split())
            members.append(f"- `{item.name}` {text}".rstrip())
        elif isinstance(item, ast.Expr) and members:
            members[-1] += f" {ast.literal_eval(item.value)}"
    return members


def section(name: str) -> str:
    thing = getattr(torch_blit, name)
    node = definition_of(thing if callable(thing) else type(thing))
    text = ast.get_docstring(node) or ""
    if isinstance(node, ast.FunctionDef):
        parts = [f"```python\n{signature_of(node)}\n```", text]
    else:
        parts = [text, "\n".join(members_of(node))]
    return "\n\n".join([f"## `{name}`", *filter(None, parts)]) + "\n"


def page() -> str:
    names = [name for name in torch_blit.__all__ if not isinstance(getattr(torch_blit, name), str)]
    return "\n".join([HEADING, *map(section, sorted(names, key=str.lower))])


if __name__ == "__main__":
    print(page(), end="")
