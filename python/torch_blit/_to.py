"""`.to()` for tensors, nests and Modules, as one batched move."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.nn.parameter import UninitializedBuffer, UninitializedParameter

from torch_blit._lists import foreach_copy_
from torch_blit._nests import Path, flatten, match_tensors, path_text, refreshed
from torch_blit._operators import as_device, to_copy
from torch_blit._wrappers import is_foreign_wrapper

T = TypeVar("T")
_RANKS = {torch.channels_last: 4, torch.channels_last_3d: 5}


def _is_lazy(tensor: Tensor) -> bool:
    """Dynamo cannot trace PyTorch's is_lazy()."""
    return isinstance(tensor, (UninitializedBuffer, UninitializedParameter))


def _has_storage(tensor: Tensor) -> bool:
    """False for subclasses, sparse tensors, and those inside torch.vmap and its kin."""
    return type(tensor) in (Tensor, Parameter) and torch._C._has_storage(tensor)


def _has_address(tensor: Tensor) -> bool:
    return _has_storage(tensor) and not tensor.is_nested and tensor.data_ptr() != 0


def view_key(tensor: Tensor) -> Hashable:
    """Equal for identical views, as tied weights are."""
    if not _has_address(tensor):
        return id(tensor)
    bits = tensor.dtype, tensor.is_conj(), tensor.is_neg()
    return tensor.data_ptr(), tensor.shape, tensor.stride(), bits


def _is_plain(tensor: Tensor) -> bool:
    """Whether a result can be allocated first and written later."""
    return (
        _has_storage(tensor)
        and not (tensor.is_nested or tensor.is_quantized)
        and not (tensor.requires_grad and torch.is_grad_enabled())
    )


@dataclass(frozen=True)
class _Request:
    device: torch.device | None
    dtype: torch.dtype | None
    memory_format: torch.memory_format
    non_blocking: bool
    copy: bool
    pin_memory: bool
    lone: bool
    """A lone tensor gets the dtype and format whatever it is."""

    def dtype_for(self, tensor: Tensor) -> torch.dtype:
        own = tensor.dtype
        applies = self.lone or (own.is_floating_point and own.itemsize >= 2)
        return self.dtype if self.dtype is not None and applies else own

    def format_for(self, tensor: Tensor) -> torch.memory_format:
        rank = _RANKS.get(self.memory_format)
        applies = self.lone or rank is None or rank == tensor.dim()
        return self.memory_format if applies else torch.preserve_format

    def pins(self, tensor: Tensor) -> bool:
        if not (self.pin_memory or (self.non_blocking and tensor.is_cuda)):
            return False
        return (self.device or tensor.device).type == "cpu"

    def is_met_by(self, tensor: Tensor, like: Tensor) -> bool:
        memory_format = self.format_for(like)
        return (
            (self.device is None or tensor.device == self.device)
            and (self.dtype is None or tensor.dtype == self.dtype_for(like))
            and (
                memory_format == torch.preserve_format
                or tensor.is_contiguous(memory_format=memory_format)
            )
            and (not self.pin_memory or not tensor.is_cpu or tensor.is_pinned())
        )

    def move_alone(self, tensor: Tensor) -> Tensor:
        dtype = self.dtype_for(tensor)
        if _is_lazy(tensor):
            return tensor.to(self.device, dtype)
        memory_format = self.format_for(tensor)
        if is_foreign_wrapper(tensor):
            # Subclasses often know only the options that they have met.
            options: dict[str, Any] = (
                {"non_blocking": self.non_blocking} if self.non_blocking else {}
            )
            options |= {"copy": True} if self.copy else {}
            options |= (
                {} if memory_format == torch.preserve_format else {"memory_format": memory_format}
            )
            return tensor.to(device=self.device or tensor.device, dtype=dtype, **options)
        return to_copy(
            tensor,
            self.device,
            dtype,
            non_blocking=self.non_blocking,
            memory_format=memory_format,
            pin_memory=self.pins(tensor),
        )

    def move(self, tensors: list[Tensor], by_view: dict[Hashable, Tensor]) -> dict[int, Tensor]:
        """The result for each tensor's id. `by_view` has the earlier results to tie to."""
        results: dict[int, Tensor] = {}
        dsts, srcs = [], []
        for tensor in tensors:
            if id(tensor) in results:
                continue
            if not (self.copy or _is_lazy(tensor)) and self.is_met_by(tensor, tensor):
                result = tensor
            elif self.lone or not _is_plain(tensor):
                result = self.move_alone(tensor)
            elif (tied := by_view.get(key := view_key(tensor))) is not None:
                result = tied
            else:
                result = by_view[key] = torch.empty_like(
                    tensor,
                    device=self.device,
                    dtype=self.dtype_for(tensor),
                    memory_format=self.format_for(tensor),
                    pin_memory=self.pins(tensor),
                )
                dsts.append(result)
                srcs.append(tensor)
            results[id(tensor)] = result
        foreach_copy_(dsts, srcs, non_blocking=self.non_blocking)
        return results


def _weights_of(module: Module) -> Iterator[Tensor]:
    for parameter in module.parameters():
        yield parameter
        if parameter.grad is not None:
            yield parameter.grad


def _move_nest(obj: Any, request: _Request) -> Any:
    leaves: list[Any] = []
    rebuild = flatten(obj, leaves)
    modules = [leaf for leaf in leaves if isinstance(leaf, Module)]
    weights = [tensor for module in modules for tensor in _weights_of(module)]
    buffers = [tensor for module in modules for tensor in module.buffers()]
    by_view: dict[Hashable, Tensor] = {}
    results = request.move([leaf for leaf in leaves if isinstance(leaf, Tensor)], by_view)
    with torch.no_grad():
        new_state = request.move(weights + buffers, by_view)
    changed_in_place = set(map(id, weights))

    # Nothing changes until every tensor has moved. A weight that comes up a second time is tied,
    # and has changed already. Some Modules' _apply offers more tensors than these.
    def moved_state(tensor: Tensor) -> Tensor:
        if id(tensor) in changed_in_place:
            return new_state.pop(id(tensor), tensor)
        known = new_state.get(id(tensor))
        return request.move([tensor], {})[id(tensor)] if known is None else known

    for module in modules:
        module._apply(moved_state)
    return rebuild([results.get(id(leaf), leaf) for leaf in leaves])


def _write_into(out: Any, obj: Any, request: _Request) -> Any:
    found: list[tuple[Path, Tensor, Tensor]] = []
    other_leaves_agree = match_tensors(out, obj, found)
    by_address: dict[int, list[tuple[Tensor, Tensor]]] = {}
    dsts, srcs = [], []
    for path, dst, src in found:
        if dst.shape != src.shape or not request.is_met_by(dst, src):
            raise RuntimeError(
                f"blit.to: {path_text(path)} is {tuple(dst.shape)} {dst.dtype} on {dst.device}, "
                f"unlike the result for {tuple(src.shape)} {src.dtype} on {src.device}"
            )
        if dst is src:
            continue
        # Only tensors at one address can be tied, which spares the rest their view_key.
        neighbours = by_address.setdefault(dst.data_ptr() if _has_address(dst) else id(dst), [])
        tied = [source for other, source in neighbours if view_key(other) == view_key(dst)]
        if not tied:
            neighbours.append((dst, src))
            dsts.append(dst)
            srcs.append(src)
        elif view_key(tied[0]) != view_key(src):
            raise RuntimeError(f"blit.to: {path_text(path)} is tied, but its source is not")
    foreach_copy_(dsts, srcs, non_blocking=request.non_blocking)
    return out if other_leaves_agree else refreshed(out, obj)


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
    """`.to()` for a tensor, a nest or a Module, as one batched move.

    A Module moves in place. In a nest or Module, `dtype` touches only floats of 16 bits or more,
    and tied tensors stay tied. `out` is an earlier result to write into again.
    """
    if isinstance(device, torch.dtype):
        if dtype is not None:
            raise RuntimeError(f"blit.to: the dtype is given twice, as {device} and {dtype}")
        device, dtype = None, device
    lone = isinstance(obj, Tensor)
    request = _Request(
        _resolved(device), dtype, memory_format, non_blocking, copy, pin_memory, lone
    )
    if pin_memory and request.device is not None and request.device.type != "cpu":
        raise RuntimeError(f"blit.to: pin_memory needs a CPU result, but device is {device}")
    return cast(T, _move_nest(obj, request) if out is None else _write_into(out, obj, request))
