"""Packs a tensor, a nest or a Module."""

import ctypes
from collections.abc import Hashable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from torch_blit._nests.containers import flatten
from torch_blit._nests.to import refuse_iterator, to
from torch_blit._nests.views import has_storage, view_key
from torch_blit._offload.detour import is_part_of_an_offloaded_model
from torch_blit._ops.tensors import to_copy
from torch_blit._packing.tensor import PackedTensor, in_packed_order, is_packed
from torch_blit._pinning import start_pinning

T = TypeVar("T")

LEAST_BYTES = 256 << 10
"""A smaller tensor crosses the link in about the time that it takes to launch its kernel."""


def _is_worth_packing(tensor: Tensor) -> bool:
    is_strided = has_storage(tensor) and tensor.layout == torch.strided and not tensor.is_nested
    return is_strided and tensor.dtype == torch.bfloat16 and tensor.nbytes >= LEAST_BYTES


class _Packer:
    def __init__(self, pin_memory: bool) -> None:
        self._pin_memory = pin_memory
        self._packed: dict[Hashable, Tensor] = {}

    def on_host(self, tensor: Tensor) -> Tensor:
        if is_packed(tensor):
            return tensor.pin_memory() if self._pin_memory else tensor
        return to(tensor, "cpu", pin_memory=self._pin_memory)

    def packed(self, tensor: Tensor) -> Tensor:
        if not _is_worth_packing(tensor):
            return self.on_host(tensor)
        if (key := view_key(tensor)) not in self._packed:
            values = tensor.detach()
            is_dense = in_packed_order(values, values).is_contiguous()
            if not (values.is_cpu and is_dense) or values.is_neg() or values.data_ptr() % 2:
                values = to_copy(values, "cpu")
            data = torch.ops.blit._pack(in_packed_order(values, values), self._pin_memory)
            self._packed[key] = PackedTensor(data, values.shape, values.stride())
        return self._packed[key]

    def pack_module(self, module: Module) -> None:
        # PyTorch swaps each Parameter's attributes away with its memory.
        attributes = [(weight, vars(weight).copy()) for weight in module.parameters()]
        try:
            module._apply(lambda t: self.packed(t) if isinstance(t, Parameter) else self.on_host(t))
        finally:
            for weight, own in attributes:
                vars(weight).update(own | vars(weight))
        # The old weights leave holes in the heap, which malloc would keep.
        ctypes.CDLL(None).malloc_trim(0)


def pack(obj: T, *, pin_memory: bool = False) -> T:
    """Keeps large bfloat16 tensors on the host in about 0.7 of their bytes, and loses no bit.

    `obj` is a tensor, a nest, or a Module, whose parameters are packed in place. Other tensors go
    to the host as they are. A packed tensor is read-only. It can be copied from and offloaded, and
    then the link carries the packed bytes. `to` unpacks it.
    """
    refuse_iterator("pack", obj)
    leaves: list[Any] = []
    rebuild = flatten(obj, leaves)
    modules = dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, Module))
    tensors = {id(leaf): leaf for leaf in leaves if isinstance(leaf, Tensor)}
    parts = [part for module in modules for part in module.modules()]
    if any(map(is_part_of_an_offloaded_model, parts)):
        raise RuntimeError("blit.pack: the model is offloaded. Call pack before offload")
    owned = [t for m in modules for t in (*m.parameters(), *m.buffers())]
    if any(tensor.is_meta for tensor in (*tensors.values(), *owned)):
        raise RuntimeError("blit.pack: a tensor is on the meta device. Load it first")
    if pin_memory:
        start_pinning("pack")
    packer = _Packer(pin_memory)
    with torch.no_grad():
        results = {key: packer.packed(tensor) for key, tensor in tensors.items()}
    for module in modules:
        packer.pack_module(module)
    return cast(T, rebuild([results.get(id(leaf), leaf) for leaf in leaves]))
