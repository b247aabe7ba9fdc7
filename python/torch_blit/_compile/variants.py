"""Private forms of the in-place operators, which compiled graphs call where the operator won't do.

A functional form returns the new contents of the written tensors. An uncaptured form is kept out of
CUDA graphs. All are defined at import, since a cached graph may name one without being traced.
"""

import re
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode

from torch_blit._ops.overloads import (
    Arguments,
    OpOverload,
    add_rule,
    bind,
    map_tensors,
    name_of,
    storage_of,
    written_names,
    written_tensors,
)

_library = torch.library.Library("blit_compiled", "DEF")
_to_copy = torch.ops.blit.to_copy.default


def _run_functional(op: OpOverload, /, *args: Any, **kwargs: Any) -> list[Tensor]:
    arguments = bind(op, args, kwargs)
    for name in written_names(op):
        arguments[name] = map_tensors(_to_copy, arguments[name])
    op(**arguments)
    return written_tensors(op, arguments)


def _run_in_place(op: OpOverload, /, *args: Any, **kwargs: Any) -> None:
    arguments = bind(op, args, kwargs)
    if "srcs" in arguments:
        # When it was traced, no entry read what an earlier one wrote. If one does now, Inductor
        # has dropped a clone, whose values are those from before the call.
        written: set[int] = set()
        srcs = []
        for dst, src in zip(arguments["dsts"], arguments["srcs"], strict=True):
            srcs.append(_to_copy(src) if storage_of(src) in written else src)
            written.add(storage_of(dst))
        arguments["srcs"] = srcs
    op(**arguments)


def _run_fake(
    op: OpOverload, functional: bool, mode: FakeTensorMode, arguments: Arguments
) -> list[Tensor] | None:
    with mode:
        op(**arguments)
        written = written_tensors(op, arguments)
        return [torch.empty_like(tensor) for tensor in written] if functional else None


def define_variant(op: OpOverload, *, functional: bool, uncaptured: bool) -> OpOverload:
    name = "_".join(
        [
            name_of(op).rstrip("_"),
            op._overloadname.lower(),
            "functional" if functional else "in_place",
            *(["uncaptured"] if uncaptured else []),
        ]
    )
    signature = "(" + str(op._schema).partition("(")[2]
    if functional:
        signature = re.sub(r"\(\w!\)", "", signature).replace("-> ()", "-> Tensor[]")
    tags = [torch.Tag.cudagraph_unsafe] if uncaptured else []
    _library.define(name + signature, tags=tags)
    run = _run_functional if functional else _run_in_place
    _library.impl(name, partial(run, op), "CompositeExplicitAutograd")
    variant: OpOverload = getattr(torch.ops.blit_compiled, name).default
    add_rule(variant, FakeTensorMode, partial(_run_fake, op, functional))
    return variant
