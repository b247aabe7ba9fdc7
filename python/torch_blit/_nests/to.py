"""`.to()` for tensors, nests, Modules and optimizers, as one batched move."""

from collections.abc import Hashable, Iterator, MappingView
from dataclasses import replace
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer

from torch_blit._nests.containers import flatten
from torch_blit._nests.modules import ModuleMover
from torch_blit._nests.out import write_into
from torch_blit._nests.request import Request
from torch_blit._nests.views import has_storage, has_tangent, view_key
from torch_blit._ops.lists import foreach_copy_
from torch_blit._ops.tensors import as_device, as_dtype
from torch_blit._packing.tensor import is_packed
from torch_blit._wording import a_kind

T = TypeVar("T")


def _can_batch(tensor: Tensor, request: Request) -> bool:
    """Whether a result can be allocated first and written later."""
    return (
        (has_storage(tensor) or is_packed(tensor))
        and not request.is_for_pytorch(tensor)
        and not (tensor.requires_grad and torch.is_grad_enabled())
        and not has_tangent(tensor)
    )


def _move_tensors(
    tensors: list[Tensor], request: Request, moved_views: dict[Hashable, Tensor]
) -> dict[int, Tensor]:
    """The result for each tensor's id. Those that were batched are added to `moved_views`."""
    results: dict[int, Tensor] = {}
    dsts, srcs = [], []
    for tensor in tensors:
        if id(tensor) in results:
            continue
        if not _can_batch(tensor, request):
            result = request.move_alone(tensor)
        elif request.leaves_alone(tensor):
            result = tensor
        elif (tied := moved_views.get(key := view_key(tensor))) is not None:
            result = tied
        else:
            result = moved_views[key] = request.empty_result(tensor)
            dsts.append(result)
            srcs.append(tensor)
        results[id(tensor)] = result
    foreach_copy_(dsts, srcs, non_blocking=request.non_blocking)
    return results


def _move_state(optimizer: Optimizer, request: Request) -> None:
    """As in `load_state_dict`, `step` is left alone unless the optimizer's kernels read it."""
    states = {key: state for key, state in optimizer.state.items() if isinstance(state, dict)}
    steps: dict[Tensor, dict[Any, Any]] = {}
    rest = {parameter: dict(state) for parameter, state in states.items()}
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            if "step" in rest.get(parameter, ()):
                step = rest[parameter].pop("step")
                if group.get("capturable") or group.get("fused"):
                    steps[parameter] = {"step": step}
    moved = _move_nest(rest, request), _move_nest(steps, replace(request, dtype=torch.float32))
    for parameter, state in (item for part in moved for item in part.items()):
        states[parameter].update(state)


def _move_nest(obj: Any, request: Request) -> Any:
    leaves: list[Any] = []
    rebuild = flatten(obj, leaves)
    moved_views: dict[Hashable, Tensor] = {}
    tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
    results = _move_tensors(tensors, request, moved_views)
    if modules := [leaf for leaf in leaves if isinstance(leaf, Module)]:
        mover = ModuleMover(modules, request, moved_views)
        for module in dict.fromkeys(modules):
            mover.move(module)
    for optimizer in dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, Optimizer)):
        _move_state(optimizer, request)
    return rebuild([results.get(id(leaf), leaf) for leaf in leaves])


def refuse_iterator(op: str, obj: object) -> None:
    """It is no nest, so it would come back as it is, with nothing said."""
    if isinstance(obj, (Iterator, MappingView)):
        raise RuntimeError(
            f"blit.{op}: obj is {a_kind(obj)}. Pass a list of its items, or the Module or dict "
            "that they come from"
        )


def _resolved(device: torch.device | str | int | None) -> torch.device | None:
    if device is None:
        return None
    device = as_device("to", device)
    if device.type == "cuda" and device.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device("cpu") if device.type == "cpu" else device


def to(
    obj: T,
    device: torch.device | torch.dtype | str | int | None = None,
    dtype: torch.dtype | None = None,
    *,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: torch.memory_format = torch.preserve_format,
    pin_memory: bool = False,
    out: T | None = None,
) -> T:
    """`.to()` for a tensor, a nest, a Module or an optimizer, as one batched move.

    A Module, or an optimizer's state, moves in place. In those and in a nest, `dtype` touches only
    floats of 16 bits or more, and tied tensors stay tied. `out` is a nest of tensors to write into.
    Packed tensors come out as plain ones.
    """
    refuse_iterator("to", obj)
    dtype = as_dtype("to", dtype)
    if isinstance(device, torch.dtype):
        if dtype is not None:
            raise RuntimeError(f"blit.to: the dtype is given twice, as {device} and {dtype}")
        device, dtype = None, device
    if memory_format is None:
        memory_format = torch.preserve_format
    lone = isinstance(obj, Tensor)
    request = Request(_resolved(device), dtype, memory_format, non_blocking, copy, pin_memory, lone)
    if pin_memory and request.device is not None and request.device.type != "cpu":
        raise RuntimeError(f"blit.to: pin_memory needs a CPU result, but device is {device}")
    if out is not None:
        return cast(T, write_into(out, obj, request))
    return cast(T, request.move_alone(obj) if isinstance(obj, Tensor) else _move_nest(obj, request))
