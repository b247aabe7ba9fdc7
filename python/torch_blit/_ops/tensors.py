"""Typed functions for the operators on single tensors."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from torch_blit._ops.binding import called_directly
from torch_blit._ops.sequences import as_indices, as_values
from torch_blit._ops.wrappers import is_foreign_wrapper

_ops = torch.ops.blit
Number = bool | int | float | complex


def copy_(
    dst: Tensor, src: Tensor, non_blocking: bool = False, *, staging: Tensor | None = None
) -> Tensor:
    """`dst.copy_(src)`: broadcasts `src`, between any two dtypes, layouts and devices."""
    if staging is None and called_directly("copy_", dst, src, non_blocking):
        return dst
    if is_foreign_wrapper(dst) or is_foreign_wrapper(src):
        dst.copy_(src, non_blocking)
    else:
        _ops.copy_.default(dst, src, non_blocking, staging)
    return dst


def copy_flat_(
    dst: Tensor,
    src: Tensor,
    *,
    staging: Tensor | None = None,
    count: int | None = None,
    non_blocking: bool = False,
) -> Tensor:
    """Copies the first `count` elements of `src` (default: all) in row-major order."""
    _ops.copy_flat_.default(dst, src, staging, count=count, non_blocking=non_blocking)
    return dst


def copy_tile_(
    dst: Tensor,
    src: Tensor,
    rows: int,
    cols: int,
    *,
    staging: Tensor | None = None,
    non_blocking: bool = False,
) -> Tensor:
    """Copies a tile: the upper-left corner of a 2-D side, the first elements of a 1-D one."""
    _ops.copy_tile_.default(dst, src, rows, cols, staging, non_blocking=non_blocking)
    return dst


def peer_copy_(dst: Tensor, src: Tensor, *, non_blocking: bool = False) -> Tensor:
    """A raw transfer by the driver, between dense tensors of one dtype."""
    _ops.peer_copy_.default(dst, src, non_blocking=non_blocking)
    return dst


def as_device(op: str, device: torch.device | str | int) -> torch.device:
    if isinstance(device, torch.dtype | Tensor):  # Tensor.to takes these in that place.
        example = ", as in device=other.device" if isinstance(device, Tensor) else ""
        raise RuntimeError(
            f"blit.{op}: device is a {type(device).__name__}. Pass device= and dtype= by "
            f"name{example}"
        )
    return torch.device(device)


def as_dtype(op: str, dtype: object) -> torch.dtype | None:
    """torch.ops would take True, or any integer, for the dtype that has that number."""
    if dtype is None or isinstance(dtype, torch.dtype):
        return dtype
    if isinstance(dtype, type) and dtype in (bool, int, float, complex):
        return torch.empty(0, dtype=cast(torch.dtype, dtype), device="meta").dtype
    raise TypeError(f"blit.{op}: dtype must be a torch.dtype, but is {dtype!r}")


def as_number(value: Any) -> Any:
    """torch.ops takes only those of NumPy's scalars that subclass Python's."""
    return value.item() if type(value).__module__ == "numpy" else value


def _start_cuda() -> None:
    """PyTorch's factories do, and that is when a seed that was set earlier takes effect."""
    if torch.compiler.is_compiling() or torch.cuda.is_initialized():
        return
    if torch.cuda.is_available():
        torch.cuda.init()


def to_copy(
    src: Tensor,
    device: torch.device | str | int | None = None,
    dtype: torch.dtype | None = None,
    *,
    non_blocking: bool = False,
    memory_format: torch.memory_format | None = None,
    pin_memory: bool = False,
) -> Tensor:
    """`src.to(..., copy=True)`. A CPU result of a `non_blocking` download is pinned."""
    target = None if device is None else as_device("to_copy", device)
    if target is not None and target.type == "cuda" and type(src).__name__ != "FakeTensor":
        _start_cuda()
    result: Tensor = _ops.to_copy.default(
        src,
        target,
        as_dtype("to_copy", dtype),
        non_blocking=non_blocking,
        memory_format=memory_format,
        pin_memory=pin_memory,
    )
    return result


def swap_(a: Tensor, b: Tensor, *, non_blocking: bool = False) -> None:
    """Exchanges the elements of two tensors of one dtype, in row-major order."""
    _ops.swap_.default(a, b, non_blocking=non_blocking)


def fill_(dst: Tensor, value: Number | Tensor) -> Tensor:
    """Sets every element. A tensor `value` on the GPU is read there, with no wait."""
    (_ops.fill_.Tensor if isinstance(value, Tensor) else _ops.fill_.default)(dst, as_number(value))
    return dst


def add_(dst: Tensor, value: Number | Tensor) -> Tensor:
    """Adds one value to every element. Integers wrap."""
    (_ops.add_.Tensor if isinstance(value, Tensor) else _ops.add_.default)(dst, as_number(value))
    return dst


def sequence_(dst: Tensor, start: float | Tensor = 0, step: float = 1) -> Tensor:
    """Sets element `i`, in row-major order, to `start + i * step`."""
    overload = _ops.sequence_.Tensor if isinstance(start, Tensor) else _ops.sequence_.default
    overload(dst, as_number(start), as_number(step))
    return dst


def set_sparse_(
    dst: Tensor,
    keys: Tensor | Sequence[int],
    values: Tensor | Sequence[Number],
    *,
    skip_invalid: bool = False,
) -> Tensor:
    """Sets the element at row-major position `keys[i]` to `values[i]`. The last key wins."""
    _ops.set_sparse_.default(
        dst,
        as_indices("set_sparse_", "keys", keys, skip_invalid),
        as_values(values, dst.dtype),
        skip_invalid=skip_invalid,
    )
    return dst
