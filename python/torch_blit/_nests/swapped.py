"""Evaluating with other weights, such as an EMA's, with no extra copy of the model.

An interrupt can land between any two steps. So each step either may be repeated, or records that it
is done in the very act of being done.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

import torch
from torch import Tensor

from torch_blit._nests import frugal
from torch_blit._nests.frugal import Pair
from torch_blit._nests.pairs import mode_for, shards, take_changes
from torch_blit._nests.rebinding import Rebindings
from torch_blit._nests.weights import Side, Weights, matched_keys
from torch_blit._nests.with_block import WithBlock
from torch_blit._ops.lists import foreach_copy_, foreach_swap_


def _sides(pairs: list[Pair]) -> tuple[list[Tensor], list[Tensor]]:
    return [a for a, _ in pairs], [b for _, b in pairs]


def _version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def _copy(pairs: list[Pair]) -> None:
    with mode_for(pairs):
        foreach_copy_(*_sides(pairs))


def _copy_at_any_cost(pairs: list[Pair]) -> None:
    try:
        _copy(pairs)
    except (RuntimeError, MemoryError):
        with mode_for(pairs):
            for pair in pairs:
                for dst, src in frugal.in_pieces(*shards(*pair)):
                    frugal.write(dst, frugal.read(src))


class _Exchange:
    def __init__(self, a: Side, b: Side, strict: bool) -> None:
        self._a, self._b = a, b
        self._swaps: list[tuple[Any, Any]] = []
        self._overwrites: list[tuple[Any, Any]] = []
        self._casts: list[tuple[Any, Any]] = []  # The overwrites whose changes go back to `b`.
        lent: set[Any] = set()
        for keys in matched_keys(a, b, strict):
            # A tensor that is tied in `b` alone can hold only one of `a`'s.
            is_first = (tie := b.ties[keys[1]][0]) not in lent
            lent.add(tie)
            swaps = is_first and a.tensors[keys[0]].dtype == b.tensors[keys[1]].dtype
            (self._swaps if swaps else self._overwrites).append(keys)
            if is_first and not swaps:
                self._casts.append(keys)
        self._saved: list[Tensor] = []
        # The operator swaps all of its pairs or none, so this pair tells whether it has.
        self._is_swapped, self._other = torch.tensor([False, True], device="cpu").unbind()
        self._is_overwritten = False
        self._has_ended = False
        self._versions: list[tuple[int, int]] | None = None  # Of the casts, once the body runs.
        self._rebindings: tuple[Rebindings, ...] = ()
        self._written: list[Pair] | None = None
        self._has_taken_writes = False
        self._error: RuntimeError | None = None
        self._pieces: list[Pair] | None = None
        self._progress: tuple[int, list[Pair]] = (0, [])

    def _tensors(self, keys: list[tuple[Any, Any]]) -> list[Pair]:
        return [(self._a.own(a_key), self._b.own(b_key)) for a_key, b_key in keys]

    def _swap(self, pairs: list[Pair]) -> None:
        local = [*(shards(*pair) for pair in pairs), (self._is_swapped, self._other)]
        with mode_for(local):
            foreach_swap_(*_sides(local))
        # Autograd knows a DTensor by its own version, and not by its shard's.
        wrappers = [tensor for pair in pairs for tensor in pair if hasattr(tensor, "_local_tensor")]
        torch.autograd.graph.increment_version(wrappers)

    def begin(self) -> None:
        overwrites = self._tensors(self._overwrites)
        with mode_for(overwrites):
            self._saved = [torch.empty_like(b, dtype=a.dtype) for a, b in overwrites]
        _copy([(saved, a) for saved, (a, _) in zip(self._saved, overwrites, strict=True)])
        self._is_overwritten = True
        _copy(overwrites)
        self._swap(self._tensors(self._swaps))
        torch.clear_autocast_cache()
        self._versions = [(_version(a), _version(b)) for a, b in self._tensors(self._casts)]

    def _take_writes(self) -> None:
        """Puts all that the body wrote where the swap back takes it to `b`, or in `b` itself."""
        if self._versions is None:
            return
        if not self._rebindings:
            self._a.reshard()
            self._b.reshard()
            of_a, of_b = (
                [keys[side] for keys in self._swaps + self._overwrites] for side in (0, 1)
            )
            self._rebindings = Rebindings(self._a, of_a, True), Rebindings(self._b, of_b, False)
        self._rebindings[0].take_values()
        if self._written is None:  # Before any is taken, since views share their version.
            casts = zip(self._tensors(self._casts), self._versions, strict=True)
            # If the body wrote `b` itself, `a` differs from it only by being stale.
            self._written = [
                (a, b) for (a, b), was in casts if _version(a) != was[0] or _version(b) == was[1]
            ]
        for a, b in self._written:
            take_changes(b, a)

    def _swap_back_frugally(self, pairs: list[Pair]) -> None:
        with mode_for(pairs):
            if self._pieces is None:
                self._pieces = [p for pair in pairs for p in frugal.in_pieces(*shards(*pair))]
            while True:
                done, writes = self._progress
                for tensor, values in writes:
                    frugal.write(tensor, values)
                if done == len(self._pieces):
                    return
                a, b = self._pieces[done]
                self._progress = done + 1, [(a, frugal.read(b)), (b, frugal.read(a))]

    def _swap_back(self) -> None:
        pairs = self._tensors(self._swaps)
        if self._is_swapped and self._pieces is None:
            with suppress(RuntimeError, MemoryError):
                self._swap(pairs)
        if self._is_swapped:
            self._swap_back_frugally(pairs)

    def _despite_failure(self, step: Callable[[], None]) -> None:
        """Its error waits until the weights are back."""
        try:
            step()
        except RuntimeError as error:
            self._error = self._error or error

    def _restore(self) -> None:
        if not self._has_taken_writes:
            self._despite_failure(self._take_writes)
            self._has_taken_writes = True
        self._swap_back()
        if self._is_overwritten and self._saved:
            overwritten, _ = _sides(self._tensors(self._overwrites))
            _copy_at_any_cost(list(zip(overwritten, self._saved, strict=True)))
        for rebindings in self._rebindings:
            self._despite_failure(rebindings.undo)
        torch.clear_autocast_cache()
        self._has_ended = True

    def end(self) -> None:
        """Holds back any number of interrupts until it is done."""
        interrupt = None
        while not self._has_ended:
            try:
                self._restore()
            except Exception:
                raise
            except BaseException as error:
                interrupt = error
        if interrupt is not None:
            raise interrupt
        if (failure := self._error) is not None:
            self._error = None
            raise failure


def swapped(a: Weights, b: Weights, *, strict: bool = True) -> AbstractContextManager[None]:
    """Swaps two Modules, dicts or lists on entry, and back on exit, however that comes about.

    Entries match by name or position. `strict=False` takes only `b`'s names. What the body writes
    to `a`'s entries reaches `b`, whatever their dtypes.
    """
    return WithBlock(lambda: _Exchange(Side("a", a), Side("b", b), strict))
