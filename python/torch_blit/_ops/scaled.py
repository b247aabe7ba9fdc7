"""Typed functions for the scaled, stochastic and quantizing casts."""

import numbers
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from torch_blit._ops.binding import called_directly
from torch_blit._ops.lists import check_entries, listed
from torch_blit._ops.tensors import as_number
from torch_blit._ops.wrappers import is_dtensor
from torch_blit._wording import brief

_ops = torch.ops.blit


def _as_factor(op: str, name: str, factor: Tensor | float | None) -> Tensor | None:
    if factor is None or isinstance(factor, Tensor):
        return factor
    if not isinstance(factor, numbers.Real):
        raise RuntimeError(f"blit.{op}: {name} is {brief(factor)}, not a tensor or a real number")
    return torch.tensor(as_number(factor), dtype=torch.float32, device="cpu")


def _drawn_seed(dsts: list[Tensor], srcs: list[Tensor]) -> Tensor:
    # A CUDA graph draws anew only from a GPU's generator.
    tensors = [*dsts, *srcs] or [torch.empty(0, device="meta")]
    like = next((tensor for tensor in tensors if tensor.is_cuda), tensors[0])
    like = like.to_local() if is_dtensor(like) else like  # type: ignore[attr-defined]
    seed = torch.randint_like(like.new_empty((), dtype=torch.int64), 2**62)
    if not any(is_dtensor(tensor) for tensor in dsts):
        return seed
    from torch_blit._dtensor.scaled import agreed_by_replicas

    return agreed_by_replicas(seed, dsts)


def _as_seed(
    op: str, seed: Tensor | int | None, stochastic: bool, dsts: list[Tensor], srcs: list[Tensor]
) -> Tensor | None:
    if stochastic:
        if seed is not None:
            raise RuntimeError(f"blit.{op}: stochastic=True draws a seed, so none may be given")
        return _drawn_seed(dsts, srcs)
    if seed is None or isinstance(seed, Tensor):
        return seed
    if not isinstance(seed, numbers.Integral) or not -(2**63) <= int(seed) < 2**64:
        raise RuntimeError(
            f"blit.{op}: seed is {brief(seed)}, not a tensor or an integer of 64 bits"
        )
    return torch.tensor((int(seed) + 2**63) % 2**64 - 2**63, dtype=torch.int64, device="cpu")


def _as_block(op: str, block: Sequence[int]) -> list[int]:
    if isinstance(block, int):
        raise RuntimeError(f"blit.{op}: block is {block}, but must be extents, such as [{block}]")
    return list(block)


def convert_(
    dst: Tensor,
    src: Tensor,
    *,
    scale: Tensor | float | None = None,
    shift: Tensor | float | None = None,
    seed: Tensor | int | None = None,
    block: Sequence[int] = (),
    divide: bool = False,
    non_blocking: bool = False,
    stochastic: bool = False,
    global_scale: Tensor | float | None = None,
) -> Tensor:
    """`dst = round(src * scale + shift)` in one pass, between any two layouts and devices.

    With `divide` it is `src / scale`. `scale` and `shift` broadcast to `dst`, or have an element
    for each `block` along its last axes. Integers and float8 saturate. Rounding is stochastic with
    a `seed`, or with `stochastic`, which takes one from PyTorch's generator. `global_scale`
    multiplies each scale. Either side may be float4_e2m1fn_x2, with a last axis half as long.
    """
    _ops.convert_.default(
        dst,
        src,
        _as_factor("convert_", "scale", scale),
        _as_factor("convert_", "shift", shift),
        _as_seed("convert_", seed, stochastic, [dst], [src]),
        block=_as_block("convert_", block),
        divide=divide,
        non_blocking=non_blocking,
        global_scale=_as_factor("convert_", "global_scale", global_scale),
    )
    return dst


def foreach_convert_(
    dsts: Iterable[Tensor],
    srcs: Iterable[Tensor],
    *,
    scale: Tensor | float | None = None,
    seed: Tensor | int | None = None,
    non_blocking: bool = False,
    stochastic: bool = False,
) -> None:
    """`convert_` for each pair, with one scale for all. Each entry gets draws of its own."""
    op = "foreach_convert_"
    to, of = listed(op, "dsts", dsts), listed(op, "srcs", srcs)
    if stochastic:  # Drawing the seed looks at the tensors.
        check_entries(op, dsts=to, srcs=of)
    operands = _as_factor(op, "scale", scale), _as_seed(op, seed, stochastic, to, of)
    if not called_directly(op, to, of, *operands, non_blocking):
        check_entries(op, dsts=to, srcs=of)
        _ops.foreach_convert_.default(to, of, *operands, non_blocking=non_blocking)


def quantize_(
    dst: Tensor,
    scale: Tensor,
    src: Tensor,
    *,
    twin: Tensor | None = None,
    block: Sequence[int],
    global_scale: Tensor | float | None = None,
) -> tuple[Tensor, Tensor]:
    """Sets each block's `scale` from its largest magnitude, and `dst` to `src / scale`.

    `block` has a block's extents along the last axes, with -1 for a whole axis. `twin`, usually
    column-major, gets the same codes as `dst`. With a `global_scale`, the divisor is
    `scale * global_scale`. `dst` may be float4_e2m1fn_x2. Returns `(dst, scale)`.
    """
    extents, overall = (
        _as_block("quantize_", block),
        _as_factor("quantize_", "global_scale", global_scale),
    )
    _ops.quantize_.default(dst, scale, src, twin, block=extents, global_scale=overall)
    return dst, scale
