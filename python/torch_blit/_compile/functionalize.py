"""Steers each in-place call round the faults in PyTorch's functionalization of custom operators.

An ordinary call is left to PyTorch, and ends up in place in the compiled graph.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode

from torch_blit._compile.variants import define_variant
from torch_blit._ops.overloads import (
    OVERLOADS,
    PRIVATE_OVERLOADS,
    Arguments,
    OpOverload,
    add_rule,
    addressing_of,
    storage_of,
    tensors_in,
    written_tensors,
)

Variants = dict[tuple[bool, bool], OpOverload]  # By whether functional, and whether uncaptured.
_EXOTIC_DTYPES = (torch.float8_e8m0fnu, torch.float4_e2m1fn_x2)


def _base_of(tensor: Tensor) -> Tensor:
    in_inference = torch.is_inference_mode_enabled()
    base = getattr(tensor, "_inference_mode_base", None) if in_inference else tensor._base
    return tensor if base is None else base


def _is_exotic(tensor: Tensor) -> bool:
    """Inductor fails on an in-place call with these dtypes, and loses the sign bits of views."""
    return tensor.is_complex() or tensor.dtype in _EXOTIC_DTYPES or tensor.is_neg()


def _let_inductor_move(dtype: torch.dtype) -> None:
    """For the CPU it knows no C++ type for these. For a GPU it moves them as bytes too."""
    from torch._inductor.codegen.cpp_utils import DTYPE_TO_CPP

    DTYPE_TO_CPP.setdefault(dtype, "uint8_t")


def _starts_its_storage(tensor: Tensor) -> bool:
    # This module is slow to import, and whoever functionalizes has it already.
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return statically_known_true(tensor.storage_offset() == 0)


def _can_write_in_place(tensor: Tensor) -> bool:
    # A view is made again from its base, but as if the base began its storage.
    base = _base_of(tensor)
    return _starts_its_storage(base) and base.dtype == tensor.dtype and not _is_exotic(base)


def _write(tensor: Tensor, result: Tensor) -> None:
    base = _base_of(tensor)
    is_part_of_float4 = base is not tensor and base.dtype == tensor.dtype == torch.float4_e2m1fn_x2
    if not (
        is_part_of_float4 and tensor.is_cpu and _starts_its_storage(base) and base.is_contiguous()
    ):
        tensor.copy_(result)
        return
    # Inductor's code for the CPU can put a part into bytes, and not into float4.
    place = tensor.shape, tensor.stride(), tensor.storage_offset()
    whole = base.view(torch.uint8).as_strided_scatter(result.view(torch.uint8), *place)
    base.copy_(whole.view(base.dtype))


def _is_uncapturable(arguments: Arguments) -> bool:
    devices = {tensor.device for tensor in tensors_in(arguments.values())}
    checks_indices = not arguments.get("skip_invalid", True)
    return any(d.type == "cuda" for d in devices) and (checks_indices or len(devices) > 1)


def _entries(mode: FunctionalTensorMode, arguments: Arguments, start: int, end: int) -> Arguments:
    """Draws depend on an entry's place in the list, so empty tensors hold the earlier places."""
    places = start if arguments.get("seed") is not None else 0
    with mode:
        return arguments | {
            name: [tensor.new_empty(0) for tensor in arguments[name][:places]]
            + list(arguments[name][start:end])
            for name in ("dsts", "srcs")
        }


def _independent_parts(
    op: OpOverload, mode: FunctionalTensorMode, arguments: Arguments
) -> Iterator[Arguments]:
    """Cuts a list where an entry reads an earlier one's result, which functionalization hides."""
    if "srcs" not in arguments or len(arguments["dsts"]) != len(arguments["srcs"]):
        yield arguments
        return
    dsts, srcs = arguments["dsts"], arguments["srcs"]
    keeps_part_of_dst = addressing_of(op) in ("prefix", "tile", "keys", "blocks")
    all_written = set(map(storage_of, dsts))
    for name, value in arguments.items():  # What serves every entry is read first.
        if isinstance(value, Tensor) and storage_of(value) in all_written:
            with mode:
                arguments[name] = torch.ops.blit.to_copy.default(value)
    start = 0
    written: set[int] = set()
    for i, (dst, src) in enumerate(zip(dsts, srcs, strict=True)):
        if storage_of(src) in written or (keeps_part_of_dst and storage_of(dst) in written):
            yield _entries(mode, arguments, start, i)
            start, written = i, set()
        written.add(storage_of(dst))
    yield _entries(mode, arguments, start, len(dsts))


def _functionalize(
    op: OpOverload, variants: Variants, mode: FunctionalTensorMode, arguments: Arguments
) -> Any:
    tensors = tensors_in(arguments.values())
    if any(type(tensor) not in (Tensor, FakeTensor, FunctionalTensor) for tensor in tensors):
        return NotImplemented  # The subclass goes first, and comes back with plain tensors.
    if "staging" in arguments:
        arguments["staging"] = None  # The graph might pass a copy of it, which is not pinned.
    for part in _independent_parts(op, mode, arguments):
        written = written_tensors(op, part)
        if not written:
            continue
        for tensor in written:
            if tensor.is_cpu and tensor.dtype in _EXOTIC_DTYPES:
                _let_inductor_move(tensor.dtype)
        exotic = any(map(_is_exotic, tensors_in(part.values())))
        functional = exotic or not all(map(_can_write_in_place, written))
        uncaptured = _is_uncapturable(part)
        if functional or uncaptured or "srcs" in part:
            with mode:
                results = variants[functional, uncaptured](**part)
                for tensor, result in zip(written, results or [], strict=False):
                    _write(tensor, result)
        else:
            mode.__torch_dispatch__(op, (FunctionalTensor,), (), part)
    return None


def _register() -> None:
    for op in OVERLOADS + PRIVATE_OVERLOADS:
        if op._schema.is_mutable:
            variants = {
                (functional, uncaptured): define_variant(
                    op, functional=functional, uncaptured=uncaptured
                )
                for functional, uncaptured in product((False, True), repeat=2)
            }
            add_rule(op, FunctionalTensorMode, partial(_functionalize, op, variants))


_register()
