"""Moves Modules by their own `to` and PyTorch's own walk. Only the copies are ours.

`Module.to` hands a function for one tensor to `_apply`. We step in between, and answer for plain
tensors from batches that are copied ahead of the walk.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from torch_blit._nests.request import OUR_DEVICES, Request, takes_a_dtype
from torch_blit._nests.views import has_tangent, view_key
from torch_blit._offload.detour import is_offloaded
from torch_blit._ops.lists import foreach_copy_
from torch_blit._ops.tensors import to_copy
from torch_blit._packing.tensor import is_packed

WINDOW_BYTES = 128 << 20
"""Results made ahead of the walk, on a device where their sources still take up room."""

Convert = Callable[[Tensor], Tensor]
Kind = tuple[torch.device, torch.dtype]


@cache
def _is_plain_type(kind: type[Tensor]) -> bool:
    """Parameter's subclasses mostly just carry attributes."""
    return kind is Tensor or (
        kind.to is Tensor.to
        and kind.__torch_function__ is Parameter.__torch_function__
        and kind.__torch_dispatch__ is Tensor.__torch_dispatch__
    )


def _replaces_parameters() -> bool:
    return (
        torch.__future__.get_swap_module_params_on_conversion()
        or torch.__future__.get_overwrite_module_params_on_conversion()
    )


def _list_tensors(module: Module, tensors: list[Tensor], seen: set[Module]) -> None:
    """In the order of `_apply`. A buffer with a history keeps it by moving PyTorch's way."""
    seen.add(module)
    if is_offloaded(module):  # It refuses to move, and might not fit.
        return
    for child in module._modules.values():
        if child is not None and child not in seen:
            _list_tensors(child, tensors, seen)
    for parameter in module._parameters.values():
        if parameter is not None:
            tensors.append(parameter)
            if (gradient := parameter.grad) is not None:
                tensors.append(gradient)
    for buffer in module._buffers.values():
        if buffer is not None and not (buffer.requires_grad or has_tangent(buffer)):
            tensors.append(buffer)


class ModuleMover:
    """Its tables go by id, and each keeps its tensor alive only until the walk has replaced it."""

    def __init__(
        self, modules: list[Module], request: Request, moved_views: dict[Hashable, Tensor]
    ) -> None:
        self._asked = self._request = request
        self._moved_views = moved_views
        self._is_fussy = (
            request.memory_format != torch.preserve_format
            or request.copy
            or request.pin_memory
            or request.non_blocking
        )
        self._waiting: dict[int, Tensor] = {}
        self._ready: dict[int, tuple[Tensor, Tensor]] = {}
        self._aliases: dict[int, list[Tensor]] = {}
        self._repeats: dict[int, int] = {}
        self._result_addresses: dict[int, int] = {}
        self._convert: Convert = lambda tensor: tensor
        self._targets: dict[Kind, Kind | None] = {}
        tensors: list[Tensor] = []
        seen: set[Module] = set()
        for module in modules:
            if module not in seen:
                _list_tensors(module, tensors, seen)
        self._queue(tensors)

    def _queue(self, tensors: list[Tensor]) -> None:
        at_address: dict[int, Tensor] = {}
        first_of_view: dict[Hashable, Tensor] = {}
        listed: set[int] = set()
        for tensor in tensors:
            if (key := id(tensor)) in listed:
                self._repeats[key] = self._repeats.get(key, 0) + 1
                continue
            listed.add(key)
            if is_packed(tensor):
                self._wait_unless_tied(tensor, first_of_view)
                continue
            if not (_is_plain_type(type(tensor)) and torch._C._has_storage(tensor)):
                continue
            if tensor.is_nested or tensor.is_quantized or tensor.is_meta or not tensor.numel():
                continue
            address = tensor.data_ptr()
            if address == tensor.storage_offset() * tensor.itemsize:
                to_copy(tensor)  # Its storage was freed. This says so before anything changes.
            # Only tensors at one address can be tied, which spares the rest their view_key.
            if (neighbour := at_address.setdefault(address, tensor)) is not tensor:
                first_of_view.setdefault(view_key(neighbour), neighbour)
                self._wait_unless_tied(tensor, first_of_view)
            else:
                self._waiting[key] = tensor

    def _wait_unless_tied(self, tensor: Tensor, first_of_view: dict[Hashable, Tensor]) -> None:
        if (first := first_of_view.setdefault(view_key(tensor), tensor)) is tensor:
            self._waiting[id(tensor)] = tensor
        else:
            self._aliases.setdefault(id(first), []).append(tensor)

    def move(self, module: Module) -> None:
        request, own_apply = self._asked, vars(module).get("_apply")
        real_apply = module._apply

        def step_out() -> None:
            del vars(module)["_apply"]
            if own_apply is not None:
                vars(module)["_apply"] = own_apply

        def apply(convert: Convert, *args: object, **kwargs: object) -> Module:
            step_out()
            self._walk(lambda function: real_apply(function, *args, **kwargs), convert)
            return module

        vars(module)["_apply"] = apply
        try:
            arguments = [given for given in (request.device, request.dtype) if given is not None]
            module.to(*arguments, **request.options(request.memory_format))  # type: ignore[call-overload]
        finally:
            if vars(module).get("_apply") is apply:
                step_out()

    def _walk(self, apply: Callable[[Convert], object], convert: Convert) -> None:
        self._convert, self._targets = convert, {}
        self._request = replace(self._asked, memory_format=self._format_passed_on())
        crossing = set()
        if self._request.device is not None:
            crossing = {key for key, tensor in self._waiting.items() if self._crosses(tensor)}
        if not crossing:
            apply(self._result_for)
            return
        # Whatever changes device is copied before the walk, so that lack of memory changes nothing.
        # But casts in place go first, since they may make the room.
        staying = (tensor for key, tensor in self._waiting.items() if key not in crossing)
        if not any(self._target_of(t) not in (None, (t.device, t.dtype)) for t in staying):
            self._copy([self._waiting.pop(key) for key in list(self._waiting) if key in crossing])
            apply(self._result_for)
            return
        if _replaces_parameters():  # Then even a walk that passes a tensor by changes it.
            apply(self._result_for)
            return
        held = {key: tensor for key, tensor in self._waiting.items() if key in crossing}
        for key in held:
            del self._waiting[key]
        later = crossing | {id(alias) for key in crossing for alias in self._aliases.get(key, ())}
        apply(partial(self._result_if, lambda key: key not in later))
        self._copy([held.pop(key) for key in list(held)])
        apply(partial(self._result_if, self._ready.__contains__))

    def _result_if(self, wanted: Callable[[int], bool], tensor: Tensor) -> Tensor:
        return self._result_for(tensor) if wanted(id(tensor)) else tensor

    def _format_passed_on(self) -> torch.memory_format:
        """The Module's `to` may have changed the arguments, so this asks its own function."""
        wanted = self._asked.memory_format
        if wanted == torch.preserve_format:
            return wanted
        other = torch.channels_last if wanted == torch.contiguous_format else None
        shape = (2,) * (5 if wanted == torch.channels_last_3d else 4)
        probe = self._convert(torch.empty(shape, device="cpu", memory_format=other))
        return wanted if probe.is_contiguous(memory_format=wanted) else torch.preserve_format

    def _kind_passed_on(self, tensor: Tensor) -> Kind:
        is_cast = takes_a_dtype(tensor.dtype)
        dtype = tensor.dtype if is_cast else torch.uint8
        probe = self._convert(torch.empty(0, device=tensor.device, dtype=dtype))
        return probe.device, probe.dtype if is_cast else tensor.dtype

    def _target_of(self, tensor: Tensor) -> Kind | None:
        """None if the copy is not ours to make."""
        if (kind := (tensor.device, tensor.dtype)) not in self._targets:
            target = self._kind_passed_on(tensor)
            is_ours = kind[0].type in OUR_DEVICES and target[0].type in OUR_DEVICES
            self._targets[kind] = target if is_ours else None
        return self._targets[kind]

    def _crosses(self, tensor: Tensor) -> bool:
        target = self._target_of(tensor)
        return target is not None and target[0] != tensor.device

    def _empty_result(self, tensor: Tensor, target: Kind) -> Tensor:
        """The tensor itself, if it needs nothing."""
        device, dtype = target
        if self._is_fussy or is_packed(tensor):
            request = replace(self._request, device=device, dtype=dtype)
            return tensor if request.leaves_alone(tensor) else request.empty_result(tensor)
        if device != tensor.device:
            return torch.empty_like(tensor, device=device, dtype=dtype)
        return tensor if dtype == tensor.dtype else torch.empty_like(tensor, dtype=dtype)

    def _copy(self, tensors: list[Tensor]) -> None:
        dsts, srcs = [], []
        with torch.no_grad():
            for tensor in tensors:
                if (target := self._target_of(tensor)) is None:
                    continue
                moved = self._moved_views.get(view_key(tensor)) if self._moved_views else None
                if moved is not None and (moved.device, moved.dtype) == target:
                    result = moved.detach()
                elif (result := self._empty_result(tensor, target)) is not tensor:
                    dsts.append(result)
                    srcs.append(tensor)
                self._ready[id(tensor)] = tensor, result
                for alias in self._aliases.pop(id(tensor), ()):
                    self._ready[id(alias)] = alias, alias if result is tensor else result.detach()
            foreach_copy_(dsts, srcs, non_blocking=self._request.non_blocking)

    def _copy_window(self, first: Tensor) -> None:
        window, room = [first], WINDOW_BYTES
        del self._waiting[id(first)]
        width = 0 if self._request.dtype is None else self._request.dtype.itemsize
        for tensor in self._waiting.values():
            room -= tensor.numel() * (
                width if width and tensor.is_floating_point() else tensor.itemsize
            )
            if room < 0:
                break
            window.append(tensor)
        for tensor in window[1:]:
            del self._waiting[id(tensor)]
        self._copy(window)

    def _result_for(self, tensor: Tensor) -> Tensor:
        key = id(tensor)
        if key in self._waiting:
            self._copy_window(tensor)
        if key not in self._ready:
            return self._move_alone(tensor)
        if key not in self._repeats:
            return self._ready.pop(key)[1]
        self._repeats[key] -= 1
        _, result = self._ready[key] if self._repeats[key] >= 0 else self._ready.pop(key)
        # A tied weight has changed in place by now, but a tied buffer has not.
        address = self._result_addresses.setdefault(key, result.data_ptr())
        return tensor if not is_packed(tensor) and tensor.data_ptr() == address else result

    def _move_alone(self, tensor: Tensor) -> Tensor:
        request = self._request
        keeps_dtype = tensor.dtype.is_floating_point or tensor.dtype.is_complex
        keeps_dtype = keeps_dtype and request.dtype is not None and not takes_a_dtype(tensor.dtype)
        differs = (
            request.memory_format != torch.preserve_format or request.copy or request.pin_memory
        )
        if not (keeps_dtype or differs):
            return self._convert(tensor)
        device, dtype = self._kind_passed_on(tensor)
        passed_on = replace(request, device=device, dtype=request.dtype and dtype)
        return passed_on.move_pytorchs_way(tensor)
