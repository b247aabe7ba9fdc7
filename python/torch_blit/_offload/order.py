"""Guesses which blocks come next, from the last call of the same kind."""

from contextlib import suppress

from torch_blit._offload.survey import Block

MOST_AHEAD = 8


class Order:
    def __init__(self, as_defined: list[Block]) -> None:
        self._as_defined = self._last = self._expected = as_defined
        self._seen: list[Block] = []
        self._next = 0

    def restart(self) -> None:
        self._expected = self._last = self._seen or self._last
        self._seen, self._next = [], 0

    def note(self, block: Block) -> None:
        if self._seen and self._seen[-1] is block:
            return
        self._seen.append(block)
        for expected, start in (self._expected, self._next), (self._last, 0), (self._as_defined, 0):
            with suppress(ValueError):
                self._expected, self._next = expected, expected.index(block, start) + 1
                return

    def ahead(self) -> list[Block]:
        return self._expected[self._next : self._next + MOST_AHEAD]
