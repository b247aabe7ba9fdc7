"""The operators on DTensors: shard by shard, with the result that the whole tensor would get.

Arguments are checked on the global shapes first, so that every rank raises or none does.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor
from torch.utils._python_dispatch import _disable_current_modes

from torch_blit._dtensor import scaled, shards
from torch_blit._dtensor.checks import check_dst, check_globally, check_pair, refuse
from torch_blit._dtensor.shards import local_of, shard_for, whole, write_box
from torch_blit._ops.overloads import (
    OVERLOADS,
    Arguments,
    OpOverload,
    add_rule,
    addressing_of,
    map_tensors,
    storage_of,
)

_ops = torch.ops.blit
_SEQUENCE_PIECE = 2**21  # Elements whose positions are worked out at a time.


def _copy(op: OpOverload, dst: DTensor, src: Tensor, **options: Any) -> None:
    check_pair(op, dst, src, ("dst", "src"))
    op(dst._local_tensor, shard_for(dst, src, dst.shape), **options)


def _copy_flat(op: OpOverload, dst: DTensor, src: Tensor, **options: Any) -> None:
    check_pair(op, dst, src, ("dst", "src"))
    count = src.numel() if options["count"] is None else options["count"]
    if src.shape == dst.shape and count == dst.numel():
        op(dst._local_tensor, shard_for(dst, src, dst.shape), **options | {"count": None})
        return
    check_dst(op, dst, by_position=True)
    rest = whole(src).reshape(-1)[:count]
    if dst.ndim == 0 and count:
        write_box(dst, [], rest[0], options["non_blocking"])
    # The first elements of a tensor are some whole slices, then some whole rows of the next, ...
    start = [0] * dst.ndim
    for dim in range(dst.ndim if count else 0):
        inner = dst.shape[dim + 1 :]
        slices = rest.numel() // math.prod(inner)
        box, rest = rest.tensor_split([slices * math.prod(inner)])
        write_box(dst, start, box.view(*[1] * dim, slices, *inner), options["non_blocking"])
        start[dim] = slices


def _copy_tile(
    op: OpOverload, dst: DTensor, src: Tensor, rows: int, cols: int, **options: Any
) -> None:
    check_pair(op, dst, src, ("dst", "src"))
    check_dst(op, dst, by_position=True)
    source = whole(src)
    tile = source[:rows, :cols] if source.ndim == 2 else source[: rows * cols]
    shape = (rows, cols) if dst.ndim == 2 else (rows * cols,)
    write_box(dst, [0] * dst.ndim, tile.reshape(shape), options["non_blocking"])


def _peer_copy(op: OpOverload, dst: DTensor, src: Tensor, **options: Any) -> None:
    check_pair(op, dst, src, ("dst", "src"))
    if src.shape != dst.shape:
        refuse(op, f"DTensors need one shape, not {dst.shape} and {src.shape}. Use copy_flat_")
    local = shard_for(dst, src, dst.shape)
    op(dst._local_tensor, local if local is local_of(src) else local.contiguous(), **options)


def _to_copy(op: OpOverload, src: DTensor, **options: Any) -> Tensor:
    if shards.is_partial(src) and options["dtype"] not in (None, src.dtype):
        src = shards.reduced(src)  # The cast of a sum is not the sum of the casts.
    local = op(src._local_tensor, **options)
    with _disable_current_modes():
        outline = torch.empty_strided(src.shape, src.stride(), device="meta")
        strides = torch.empty_like(outline, memory_format=options["memory_format"]).stride()
    return shards.placed_like(src, local, strides)


def _check_swap(op: OpOverload, a: Tensor, b: Tensor, names: tuple[str, str]) -> None:
    def describe(tensor: Tensor) -> Any:
        if not isinstance(tensor, DTensor):
            return "a plain tensor"
        return tensor.shape, tensor.placements, tensor.device_mesh

    if describe(a) != describe(b):
        refuse(
            op,
            f"DTensors need equal shapes, placements and meshes, but {names[0]} is {describe(a)} "
            f"and {names[1]} is {describe(b)}",
        )


def _swap(op: OpOverload, a: Tensor, b: Tensor, **options: Any) -> None:
    _check_swap(op, a, b, ("a", "b"))
    op(local_of(a), local_of(b), **options)


def _update(op: OpOverload, dst: DTensor, value: Any) -> None:
    check_dst(op, dst, by_position=False)
    op(dst._local_tensor, map_tensors(whole, value))


def _sequence(op: OpOverload, dst: DTensor, start: Any, step: float) -> None:
    check_dst(op, dst, by_position=True)
    start = map_tensors(lambda t: _ops.to_copy.default(whole(t)), start)  # It may lie in dst.
    integral = not dst.is_floating_point()
    if integral:
        step = (int(step) + 2**63) % 2**64 - 2**63
    strides = [math.prod(dst.shape[dim + 1 :]) for dim in range(dst.ndim)]

    def write(piece: Tensor, corner: list[int]) -> None:
        if piece.numel() > _SEQUENCE_PIECE:
            dim = max(range(piece.ndim), key=piece.size)
            first, second = piece.chunk(2, dim)
            write(first, corner)
            write(second, [c + first.size(dim) * (d == dim) for d, c in enumerate(corner)])
            return
        positions = torch.zeros((), dtype=torch.int64, device=piece.device)
        for first_index, size, stride in zip(corner, piece.shape, strides, strict=True):
            indices = torch.arange(first_index, first_index + size, device=piece.device)
            positions = positions.unsqueeze(-1) + indices * stride
        terms = positions * step if integral else positions.double() * float(step)
        (_ops.add_.Tensor if isinstance(start, Tensor) else _ops.add_.default)(terms, start)
        _ops.copy_.default(piece, terms)

    if dst._local_tensor.numel() > 0:
        write(dst._local_tensor, shards.corner_of(dst))


def _set_sparse(
    op: OpOverload, dst: DTensor, keys: Tensor, values: Tensor, skip_invalid: bool
) -> None:
    check_dst(op, dst, by_position=True)
    keys, values, local = whole(keys).long(), whole(values), dst._local_tensor
    here = (keys >= 0) & (keys < dst.numel())
    if not skip_invalid and not here.all():
        position = int((~here).nonzero()[0])
        raise IndexError(
            f"blit.set_sparse_: keys[{position}] is {int(keys[position])}, "
            f"but dst has {dst.numel()} elements"
        )
    if local.numel() == 0:
        return
    local_keys = torch.zeros_like(keys)
    for dim, corner in enumerate(shards.corner_of(dst)):
        index = keys // math.prod(dst.shape[dim + 1 :]) % dst.size(dim) - corner
        here = here & (index >= 0) & (index < local.size(dim))
        local_keys = local_keys * local.size(dim) + index
    op(local, local_keys.where(here, -1), values, skip_invalid=True)


def _copy_lists(op: OpOverload, dsts: list[Tensor], srcs: list[Tensor], **options: Any) -> None:
    dim = options.get("dim")  # Only copy_blocks_ has one.
    pairs = list(zip(dsts, srcs, strict=True))
    for i, (dst, src) in enumerate(pairs):
        check_pair(op, dst, src, (f"dsts[{i}]", f"srcs[{i}]"))
        if dim is not None and isinstance(dst, DTensor) and shards.is_cut_along(dst, dim):
            refuse(op, f"dsts[{i}] is sharded along dim {dim}, so blocks would change ranks")
    options = {name: map_tensors(whole, value) for name, value in options.items()}
    batch: list[tuple[Tensor, Tensor]] = []
    written: set[int] = set()

    def flush() -> None:
        op([dst for dst, _ in batch], [src for _, src in batch], **options)
        batch.clear()
        written.clear()

    for dst, src in pairs:
        if isinstance(dst, DTensor):
            shape = dst.shape if dim is None else src.shape
            # Redistributing reads src now, so earlier entries that write it must have run.
            if not shards.lies_as(dst, src, shape) and storage_of(local_of(src)) in written:
                flush()
            src = shard_for(dst, src, shape)
        batch.append((local_of(dst), src))
        written.add(storage_of(local_of(dst)))
    flush()


def _convert_lists(op: OpOverload, dsts: list[Tensor], srcs: list[Tensor], **options: Any) -> None:
    (_copy_lists if options["seed"] is None else scaled.foreach_convert)(op, dsts, srcs, **options)


def _foreach_swap(op: OpOverload, a: list[Tensor], b: list[Tensor], **options: Any) -> None:
    for i, (first, second) in enumerate(zip(a, b, strict=True)):
        _check_swap(op, first, second, (f"a[{i}]", f"b[{i}]"))
    op(map_tensors(local_of, a), map_tensors(local_of, b), **options)


def _foreach_fill(op: OpOverload, dsts: list[Tensor], value: Any) -> None:
    for i, dst in enumerate(dsts):
        if isinstance(dst, DTensor):
            check_dst(op, dst, f"dsts[{i}]", by_position=False)
    op(map_tensors(local_of, dsts), value)


# By the operator's addressing, and whether it takes lists.
_RULES: dict[tuple[str, bool], Callable[..., Tensor | None]] = {
    ("broadcast", False): _copy,
    ("prefix", False): _copy_flat,
    ("tile", False): _copy_tile,
    ("raw", False): _peer_copy,
    ("result", False): _to_copy,
    ("exchange", False): _swap,
    ("uniform", False): _update,
    ("position", False): _sequence,
    ("keys", False): _set_sparse,
    ("formula", False): scaled.convert,
    ("reduction", False): scaled.quantize,
    ("formula", True): _convert_lists,
    ("broadcast", True): _copy_lists,
    ("exchange", True): _foreach_swap,
    ("uniform", True): _foreach_fill,
    ("blocks", True): _copy_lists,
}


def _run(op: OpOverload, _kind: type, arguments: Arguments) -> Tensor | None:
    rule = _RULES.get((addressing_of(op), isinstance(next(iter(arguments.values())), list)))
    if rule is None:
        refuse(op, "it does not take DTensors. Use full_tensor() or to_local()")
    if isinstance(arguments.get("staging"), DTensor):
        refuse(op, "staging must be a plain tensor, but is a DTensor")
    if op._schema.is_mutable:
        check_globally(op, arguments)
    with torch.no_grad():  # Autograd has seen the call already.
        return rule(op, **arguments)


for overload in OVERLOADS:
    add_rule(overload, DTensor, partial(_run, overload))
