"""Copy, cast, swap and fill tensors of any layout and dtype, at the speed of the hardware."""

# First, because with TORCH_BLIT set it imports some of our modules, which must not be half done.
import torch as _torch  # noqa: F401

from torch_blit import _compile, _dtensor  # noqa: F401  (They register their rules.)
from torch_blit._background.sleeper import Sleeper
from torch_blit._background.start_copy import Work, start_copy
from torch_blit._drop_in import Report, disable, enable, enabled, is_enabled, report
from torch_blit._explain import Explanation, explain
from torch_blit._library import build_info, cmake_prefix_path
from torch_blit._nests.swapped import swapped
from torch_blit._nests.to import to
from torch_blit._offload.offload import Offloading, offload
from torch_blit._ops.lists import copy_blocks_, foreach_copy_, foreach_fill_, foreach_swap_
from torch_blit._ops.scaled import convert_, foreach_convert_, quantize_
from torch_blit._ops.tensors import (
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
from torch_blit._packing.pack import pack
from torch_blit._pinning import empty_pinned, pin_, unpin_
from torch_blit._threads import get_transfer_threads, set_transfer_threads

__version__ = build_info.version

__all__ = [
    "Explanation",
    "Offloading",
    "Report",
    "Sleeper",
    "Work",
    "add_",
    "build_info",
    "cmake_prefix_path",
    "convert_",
    "copy_",
    "copy_blocks_",
    "copy_flat_",
    "copy_tile_",
    "disable",
    "empty_pinned",
    "enable",
    "enabled",
    "explain",
    "fill_",
    "foreach_convert_",
    "foreach_copy_",
    "foreach_fill_",
    "foreach_swap_",
    "get_transfer_threads",
    "is_enabled",
    "offload",
    "pack",
    "peer_copy_",
    "pin_",
    "quantize_",
    "report",
    "sequence_",
    "set_sparse_",
    "set_transfer_threads",
    "start_copy",
    "swap_",
    "swapped",
    "to",
    "to_copy",
    "unpin_",
]
