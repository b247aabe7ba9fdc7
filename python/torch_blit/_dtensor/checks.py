"""What the rules for DTensors refuse."""

from typing import NoReturn

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor
from torch.utils._python_dispatch import _disable_current_modes

from torch_blit._dtensor import shards
from torch_blit._ops.overloads import Arguments, OpOverload, map_tensors, name_of


def refuse(op: OpOverload, reason: str) -> NoReturn:
    raise RuntimeError(f"blit.{name_of(op)}: {reason}")


def check_globally(op: OpOverload, arguments: Arguments) -> None:
    def without_data(tensor: Tensor) -> Tensor:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")

    with _disable_current_modes():
        op(**{name: map_tensors(without_data, value) for name, value in arguments.items()})


def check_dst(op: OpOverload, dst: Tensor, name: str = "dst", *, by_position: bool) -> None:
    if not isinstance(dst, DTensor):
        refuse(op, f"{name} is a plain tensor among DTensors. Use full_tensor() or to_local()")
    if shards.is_partial(dst) or (by_position and not shards.has_plain_shards(dst)):
        refuse(op, f"{name} has placements {dst.placements}, but needs Shard or Replicate")


def check_pair(op: OpOverload, dst: Tensor, src: Tensor, names: tuple[str, str]) -> None:
    """As in PyTorch, a plain tensor goes with a DTensor only if it is a single number."""
    if not isinstance(dst, DTensor) and not isinstance(src, DTensor):
        return
    check_dst(op, dst, names[0], by_position=False)
    assert isinstance(dst, DTensor)
    if not isinstance(src, DTensor):
        if src.numel() != 1:
            refuse(op, f"{names[0]} is a DTensor, but {names[1]} is not. Use distribute_tensor()")
    elif src.device_mesh != dst.device_mesh:
        refuse(op, f"{names[0]} is on {dst.device_mesh}, but {names[1]} is on {src.device_mesh}")
