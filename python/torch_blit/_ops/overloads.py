"""The operators' overloads, and a call to one as a dictionary of its arguments."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload as OpOverload

Arguments = dict[str, Any]

OVERLOADS: list[OpOverload] = [
    getattr(getattr(torch.ops.blit, name), overload or "default")
    for name, _, overload in (
        full.removeprefix("blit::").partition(".")
        for full in sorted(torch._C._dispatch_get_all_op_names())
        if full.startswith("blit::") and not full.startswith("blit::_")
    )
]
PRIVATE_OVERLOADS: list[OpOverload] = [torch.ops.blit._convert_shard_.default]
"""What our own rules call, and so a graph may name."""
_ADDRESSING: dict[OpOverload, str] = {
    op: torch.ops.blit._addressing(op._schema.name) for op in OVERLOADS + PRIVATE_OVERLOADS
}


def name_of(op: OpOverload) -> str:
    return op._schema.name.removeprefix("blit::")


def addressing_of(op: OpOverload) -> str:
    """A trait from the operator's definition: see ops/dispatch/operator.h."""
    return _ADDRESSING[op]


def bind(op: OpOverload, args: Iterable[Any], kwargs: Arguments) -> Arguments:
    parameters = op._schema.arguments
    defaults = {p.name: p.default_value for p in parameters}
    return defaults | dict(zip(defaults, args, strict=False)) | kwargs


def written_names(op: OpOverload) -> list[str]:
    return [p.name for p in op._schema.arguments if p.alias_info and p.alias_info.is_write]


def tensors_in(values: Iterable[Any]) -> list[Tensor]:
    lists = (value if isinstance(value, list | tuple) else [value] for value in values)
    return [item for items in lists for item in items if isinstance(item, Tensor)]


def written_tensors(op: OpOverload, arguments: Arguments) -> list[Tensor]:
    return tensors_in(arguments[name] for name in written_names(op))


def storage_of(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def map_tensors(change: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [map_tensors(change, item) for item in value]
    return change(value) if isinstance(value, Tensor) else value


def add_rule(op: OpOverload, kind: type, rule: Callable[[Any, Arguments], Any]) -> None:
    """Has `rule(handler, arguments)` serve `op` for a tensor subclass or a dispatch mode."""

    def serve(handler: Any, _op: Any, _types: Any, args: Any, kwargs: Arguments) -> Any:
        return rule(handler, bind(op, args, kwargs))

    torch.library.register_torch_dispatch(op, kind, serve)
