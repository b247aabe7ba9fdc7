"""Copy, cast, swap and fill tensors of any layout and dtype, at the speed of the hardware."""

from torch_blit._explain import Explanation, explain
from torch_blit._library import build_info
from torch_blit._operators import (
    add_,
    copy_,
    copy_flat_,
    copy_tile_,
    fill_,
    peer_copy_,
    sequence_,
    set_sparse_,
    swap_,
    to_copy,
)
from torch_blit._pinning import empty_pinned, pin_, unpin_

__version__ = build_info.version

__all__ = [
    "Explanation",
    "add_",
    "build_info",
    "copy_",
    "copy_flat_",
    "copy_tile_",
    "empty_pinned",
    "explain",
    "fill_",
    "peer_copy_",
    "pin_",
    "sequence_",
    "set_sparse_",
    "swap_",
    "to_copy",
    "unpin_",
]
