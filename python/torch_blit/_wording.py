"""For error messages."""

import numbers
from collections.abc import Iterable
from typing import Any

_NAMES_SHOWN = 5


def a_kind(obj: object) -> str:
    """Such as "a list" or "an OrderedDict"."""
    name = type(obj).__name__
    return f"{'an' if name[0] in 'aeioAEIO' or name == 'ndarray' else 'a'} {name}"


def brief(obj: object) -> str:
    """The value if it is short, and otherwise its type."""
    return repr(obj) if obj is None or isinstance(obj, (str, numbers.Number)) else a_kind(obj)


def some_of(keys: Iterable[Any]) -> str:
    listed = list(keys)
    rest = len(listed) - _NAMES_SHOWN
    return f"{listed[:_NAMES_SHOWN]}" + (f" and {rest} more" if rest > 0 else "")
