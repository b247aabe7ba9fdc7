"""Shares a budget between resident blocks and the buffer that the others pass through."""

from typing import NamedTuple

BLOCKS_IN_FLIGHT = 3
"""One computes and one arrives. The third keeps the link busy while the host changes over."""


class Shares(NamedTuple):
    resident: set[int]
    """Positions of blocks."""
    buffer_bytes: int


def _buffer_for(sizes: list[int], resident: set[int], count: int = BLOCKS_IN_FLIGHT) -> int:
    streamed = [size for i, size in enumerate(sizes) if i not in resident]
    return max((sum(streamed[i : i + count]) for i in range(len(streamed))), default=0)


def _spread(sizes: list[int], room: int) -> set[int]:
    """The first block, and others at even distances, so that the link works while they compute."""
    share = room / max(sum(sizes[1:]), 1)
    resident, earned = {0}, 0.0
    for i, size in enumerate(sizes[1:], 1):
        earned += share * size
        if size <= min(earned + size / 2, room):
            resident.add(i)
            earned, room = earned - size, room - size
    return resident


def share_out(sizes: list[int], fixed: int, budget: int | None) -> Shares:
    """`sizes` are the blocks' bytes, and `fixed` those of all else."""
    # Nothing is fetched ahead of a call, so the first block would have to wait for the link.
    default = Shares({0}, _buffer_for(sizes, {0})) if len(sizes) > 1 else Shares(set(), sum(sizes))
    if budget is None:
        return default
    room = budget - fixed
    if room >= sum(sizes):
        return Shares(set(range(len(sizes))), 0)
    if room < max(sizes, default=0):
        raise RuntimeError(
            f"blit.offload: a budget of {budget} bytes is too small. The resident weights and the "
            f"largest block need {fixed + max(sizes, default=0)}"
        )
    if (spare := room - sizes[0] - default.buffer_bytes) >= 0:
        return Shares(_spread(sizes, spare), default.buffer_bytes)
    if room - sizes[0] >= _buffer_for(sizes, {0}, 2):
        return Shares({0}, room - sizes[0])
    return Shares(set(), room)
