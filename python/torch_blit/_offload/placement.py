"""Puts each of a model's tensors on the host or on the device, and can take that back."""

from bisect import bisect
from collections.abc import Callable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import Module

from torch_blit._nests.request import is_lazy
from torch_blit._nests.to import to
from torch_blit._offload.leaves import leaves_of
from torch_blit._offload.survey import own_parameters
from torch_blit._ops.tensors import to_copy
from torch_blit._packing.tensor import is_packed
from torch_blit._pinning import pin_, unpin_

HOST = torch.device("cpu")


def _replace(model: Module, replacements: dict[int, Tensor]) -> None:
    if replacements:
        model._apply(lambda tensor: replacements.get(id(tensor), tensor))


def place(model: Module, on_host: list[Tensor], device: torch.device, undo: ExitStack) -> None:
    """Every copy is made before the model changes, so a lack of memory changes nothing."""
    staying = set(map(id, on_host))
    buffers = list(model.buffers())
    batches: dict[tuple[torch.device, bool], list[Tensor]] = {}
    for owner in chain(own_parameters(model), buffers):
        target = HOST if id(owner) in staying else device
        for tensor in (owner, owner.grad if owner.is_leaf else None):
            unpacks = is_packed(tensor) and id(owner) not in staying
            if tensor is not None and (tensor.device != target or unpacks):
                is_inference = not is_lazy(tensor) and tensor.is_inference()
                batches.setdefault((target, is_inference), []).append(tensor)
    new: dict[int, Tensor] = {}
    old: dict[int, Tensor] = {}
    for (target, is_inference), tensors in batches.items():
        with torch._C._InferenceMode(is_inference):
            data = [tensor.data for tensor in tensors]
            new |= zip(map(id, tensors), to(data, target), strict=True)
            old |= zip(map(id, tensors), data, strict=True)
    old |= {
        id(new[id(buffer)]): buffer for buffer in buffers if old.pop(id(buffer), None) is not None
    }
    with torch._C._InferenceMode(False):
        undo.callback(new.clear)  # Until then its ids must stay taken.
        undo.callback(_replace, model, old)
        _replace(model, new)


def _file_mappings() -> Callable[[int], bool]:
    """Says whether an address is mapped from a file. Shared memory only looks like one."""
    edges: list[int] = []
    for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
        span, _, _, _, inode, *path = line.split(maxsplit=5)
        if inode != "0" and not "".join(path).startswith(("/dev/zero", "/dev/shm/torch_")):
            edges += (int(edge, 16) for edge in span.split("-"))
    return lambda address: bisect(edges, address) % 2 == 1


def pin(weights: list[Tensor], undo: ExitStack) -> list[Tensor]:
    """Returns those that it has pinned where they lay."""
    is_mapped, pinned = _file_mappings(), []
    for leaf in leaves_of(weights):
        if not leaf.numel() or leaf.is_pinned():
            continue
        with torch._C._InferenceMode(leaf.is_inference()):
            data = leaf.data
            if is_mapped(leaf.data_ptr()):
                undo.callback(setattr, leaf, "data", data)
                leaf.data = to_copy(data, HOST, pin_memory=True)
            else:
                undo.callback(unpin_, data)
                pinned.append(pin_(leaf))
    return pinned
