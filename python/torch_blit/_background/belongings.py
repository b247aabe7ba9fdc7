"""Finds the tensors of Modules and optimizers, each under a key that outlasts the tensor."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer

from torch_blit._nests.containers import flatten
from torch_blit._nests.request import is_lazy
from torch_blit._nests.weights import fsdp_parts


class Belonging(NamedTuple):
    key: Hashable
    tensor: Tensor
    follows: Tensor | None = None
    """The tensor on whose device it belongs, if it is new."""
    gradient_of: Tensor | None = None


def is_wrapper(tensor: Tensor) -> bool:
    return type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__


def _of_parameter(key: Hashable, parameter: Tensor) -> Iterator[Belonging]:
    yield Belonging(key, parameter)
    if parameter.is_leaf and (gradient := parameter.grad) is not None:
        yield Belonging((key, "grad"), gradient, parameter, parameter)


def _of_module(module: Module) -> Iterator[Belonging]:
    for part in module.modules():
        for name, tensor in (*part._parameters.items(), *part._buffers.items()):
            if tensor is not None and not is_lazy(tensor):
                yield from _of_parameter((id(part), name), tensor)
    for part in fsdp_parts(module):
        state = part._get_fsdp_state()
        # Later releases of PyTorch have several.
        for group in getattr(state, "_fsdp_param_groups", None) or [state._fsdp_param_group]:
            for shard in group.fsdp_params if group else ():
                yield Belonging(id(shard), shard._sharded_param_data)


def _of_optimizer(optimizer: Optimizer) -> Iterator[Belonging]:
    for number, group in enumerate(optimizer.param_groups):
        kernels_read_step = group.get("capturable") or group.get("fused")
        for position, parameter in enumerate(group["params"]):
            place = id(optimizer), number, position
            yield from _of_parameter(place, parameter)
            for name, value in optimizer.state.get(parameter, {}).items():
                stays = name == "step" and not kernels_read_step
                leaves: list[Any] = []
                flatten(value, leaves)
                for i, leaf in enumerate(leaves):
                    if isinstance(leaf, Tensor):
                        yield Belonging((place, name, i), leaf, leaf if stays else parameter)


def _with_parts(whole: Belonging) -> Iterator[Belonging]:
    """A wrapper's memory is in other tensors, and a view keeps that of its base."""
    yield whole
    tensor: Any = whole.tensor
    parts = {}
    if is_wrapper(tensor):
        if tensor.is_cuda and not hasattr(tensor, "__tensor_flatten__"):
            kind = type(tensor).__name__
            raise RuntimeError(
                f"blit.Sleeper: {kind} has no __tensor_flatten__ to find its memory. Give it one, "
                "or leave the Module that holds it out"
            )
        names = tensor.__tensor_flatten__()[0] if hasattr(tensor, "__tensor_flatten__") else ()
        parts = {name: getattr(tensor, name) for name in names}
    elif tensor._base is not None and whole.gradient_of is None and tensor.layout == torch.strided:
        parts = {"_base": tensor._base}
    for name, part in parts.items():
        if isinstance(part, Tensor):
            yield from _with_parts(Belonging((whole.key, name), part, whole.follows))


def belongings(owners: tuple[Module | Optimizer, ...]) -> list[Belonging]:
    """A parameter comes before its gradient and its state."""
    return [
        part
        for owner in owners
        for whole in (_of_module(owner) if isinstance(owner, Module) else _of_optimizer(owner))
        for part in _with_parts(whole)
    ]
