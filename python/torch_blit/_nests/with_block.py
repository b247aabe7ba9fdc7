"""A context manager whose exit no signal can skip.

Python handles a pending signal on entering a function, before any `try` of that function's. So an
`__exit__` that is written in Python may never start. This one is made of builtins, and the first
Python that it runs is a generator, which resumes inside its `try`.
"""

from collections.abc import Callable, Generator
from contextlib import ContextDecorator
from functools import partial
from inspect import GEN_CREATED, getgeneratorstate
from typing import Any, Protocol


class Change(Protocol):
    def begin(self) -> None: ...

    def end(self) -> None:
        """Undoes as much as was begun. It may be called again."""


def _steps(make_change: Callable[[], Change]) -> Generator[int, Any, None]:
    change = make_change()
    try:
        try:
            change.begin()
            yield 0
        finally:
            change.end()
    finally:
        change.end()  # In case the first was interrupted before it began, or failed once.
    del change
    while True:
        yield 0


class WithBlock(ContextDecorator, partial[None]):
    _make_change: Callable[[], Change]
    _steps: Generator[int, Any, None]

    def __new__(cls, make_change: Callable[[], Change]) -> "WithBlock":
        steps = _steps(make_change)
        # `max` takes an exit's three arguments, resumes the generator, and returns the first: None.
        block = partial.__new__(cls, max, None, key=steps.send)
        block._make_change, block._steps = make_change, steps
        return block

    def __enter__(self) -> None:
        if getgeneratorstate(self._steps) != GEN_CREATED:
            raise RuntimeError(
                "blit: this context manager has been entered before. Make a new one for each block"
            )
        try:
            next(self._steps)
        except BaseException:
            self._steps.close()
            raise

    __exit__ = partial.__call__

    def _recreate_cm(self) -> "WithBlock":
        return WithBlock(self._make_change)
