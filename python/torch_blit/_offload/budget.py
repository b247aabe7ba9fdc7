"""Shares a budget between resident blocks and the buffer that the others pass through."""

from typing import NamedTuple

from torch_blit._offload.survey import Block

BLOCKS_IN_FLIGHT = 3
"""One computes and one arrives. The third keeps the link busy while the host changes over."""


class Shares(NamedTuple):
    resident: set[int]
    """Positions of blocks."""
    buffer_bytes: int
    unpacking_bytes: int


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


def share_out(blocks: list[Block], fixed: int, budget: int | None) -> Shares:
    """`fixed` is the bytes of all but the blocks."""
    sent, held = [block.bytes for block in blocks], [block.resident_bytes for block in blocks]
    unpacking = max((block.unpacked_bytes for block in blocks), default=0)
    # Nothing is fetched ahead of a call, so the first block would have to wait for the link.
    first = {0} if len(blocks) > 1 else set()
    default = Shares(first, _buffer_for(sent, first), unpacking)
    if budget is None:
        return default
    if budget - fixed >= sum(held):
        return Shares(set(range(len(blocks))), 0, 0)
    room = budget - fixed - unpacking
    if room < max(sent, default=0):
        least = fixed + min(unpacking + max(sent, default=0), sum(held))
        raise RuntimeError(
            f"blit.offload: a budget of {budget} bytes is too small. The resident weights and the "
            f"largest block need {least} bytes"
        )
    if (spare := room - held[0] - default.buffer_bytes) >= 0:
        return Shares(_spread(held, spare), default.buffer_bytes, unpacking)
    if room - held[0] >= _buffer_for(sent, {0}, 2):
        return Shares({0}, room - held[0], unpacking)
    return Shares(set(), room, unpacking)
