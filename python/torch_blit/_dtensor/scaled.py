"""The scaled casts on DTensors. Blocks and draws are those of the whole tensor."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

from torch_blit._dtensor import shards
from torch_blit._dtensor.checks import check_dst, check_pair, refuse
from torch_blit._dtensor.shards import local_of, shard_for, whole, write_box
from torch_blit._ops.overloads import OpOverload, map_tensors

_ops = torch.ops.blit


def agreed_by_replicas(seed: Tensor, dsts: list[Tensor]) -> Tensor:
    """One seed for the ranks that hold the same elements, whose generators may differ."""
    agreed = []
    for dst in dsts:
        if not isinstance(dst, DTensor):
            continue
        mesh = dst.device_mesh
        axes = [p.is_replicate() and mesh.size(i) > 1 for i, p in enumerate(dst.placements)]
        if any(axes) and (mesh, axes) not in agreed:
            agreed.append((mesh, axes))
            placements = [Partial("max") if has_replicas else Replicate() for has_replicas in axes]
            seed = DTensor.from_local(seed, mesh, placements).full_tensor()
    return seed


def _convert_entry(dst: Tensor, src: Tensor, entry: int, **options: Any) -> None:
    corner = [0] * dst.ndim
    if isinstance(dst, DTensor):
        src, corner = shard_for(dst, src, dst.shape), shards.corner_of(dst)
    if local_of(dst).numel() > 0:
        _ops._convert_shard_.default(
            local_of(dst), src, **options, whole=list(dst.shape), corner=corner, entry=entry
        )


def _refuse_pairs(op: OpOverload, *sides: Tensor) -> None:
    if any(side.dtype == torch.float4_e2m1fn_x2 for side in sides):
        refuse(op, "float4 does not go with DTensors. Call it on each rank's to_local()")


def convert(
    op: OpOverload, dst: Tensor, src: Tensor, global_scale: Tensor | None, **options: Any
) -> None:
    _refuse_pairs(op, dst, src)
    check_pair(op, dst, src, ("dst", "src"))
    options |= {name: map_tensors(whole, options[name]) for name in ("scale", "shift", "seed")}
    if global_scale is not None:
        overall = whole(global_scale).reshape(())
        if (scale := options["scale"]) is not None:
            overall = _ops.to_copy(scale, dst.device, torch.float32) * overall.to(dst.device)
        options["scale"] = overall
    operands = [options[name] for name in ("scale", "shift") if options[name] is not None]
    if options["seed"] is None and all(operand.numel() == 1 for operand in operands):
        # Nothing depends on the position, so any kind of shard will do.
        src = shard_for(dst, src, dst.shape) if isinstance(dst, DTensor) else src
        return op(local_of(dst), src, **options)  # type: ignore[no-any-return]
    if isinstance(dst, DTensor):
        check_dst(op, dst, by_position=True)
    _convert_entry(dst, src, 0, **options)


def foreach_convert(op: OpOverload, dsts: list[Tensor], srcs: list[Tensor], **options: Any) -> None:
    """With a seed. Each entry then has a place in its whole, which a batch cannot hold."""
    for i, (dst, src) in enumerate(zip(dsts, srcs, strict=True)):
        check_pair(op, dst, src, (f"dsts[{i}]", f"srcs[{i}]"))
        if isinstance(dst, DTensor):
            check_dst(op, dst, f"dsts[{i}]", by_position=True)
    for name in ("scale", "seed"):  # They are read first, and may lie in an entry.
        options[name] = map_tensors(lambda t: _ops.to_copy(whole(t)).reshape(()), options[name])
    for i, (dst, src) in enumerate(zip(dsts, srcs, strict=True)):
        _convert_entry(dst, src, i, shift=None, block=[], divide=False, **options)


def _keeps_blocks_whole(dst: DTensor, block: list[int]) -> bool:
    extents = [1] * (dst.ndim - len(block)) + block
    for dim, extent in enumerate(extents):
        cuts = [axis for axis, placement in enumerate(dst.placements) if placement == Shard(dim)]
        ranks = math.prod(map(dst.device_mesh.size, cuts))
        if ranks > 1 and extent != 1 and (extent < 0 or dst.size(dim) % (ranks * extent) != 0):
            return False
    return True


def quantize(
    op: OpOverload,
    dst: DTensor,
    scale: Tensor,
    src: Tensor,
    twin: Tensor | None,
    block: list[int],
    global_scale: Tensor | None,
) -> None:
    _refuse_pairs(op, dst)
    options = {"block": block, "global_scale": map_tensors(whole, global_scale)}
    written = {"dst": dst, "scale": scale} | ({} if twin is None else {"twin": twin})
    for name, tensor in written.items():
        check_dst(op, tensor, name, by_position=True)
        check_pair(op, tensor, src, (name, "src"))
    alike = all(shards.lies_as(dst, tensor, tensor.shape) for tensor in written.values())
    if alike and _keeps_blocks_whole(dst, list(block)) and isinstance(src, DTensor):
        own = map_tensors(local_of, [dst, scale, twin])
        return op(*own[:2], shard_for(dst, src, dst.shape), own[2], **options)  # type: ignore[no-any-return]
    # A block's elements are on several ranks, so each quantizes the whole.
    source = whole(src)
    codes, scales = (source.new_empty(t.shape, dtype=t.dtype) for t in (dst, scale))
    op(codes, scales, source, **options)
    for name, tensor in written.items():
        assert isinstance(tensor, DTensor)
        write_box(tensor, [0] * tensor.ndim, scales if name == "scale" else codes, False)
