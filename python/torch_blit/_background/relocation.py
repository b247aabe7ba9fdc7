"""Moves whole storages to another device, and points the same tensors at them."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from torch_blit._background.belongings import Belonging, is_wrapper
from torch_blit._background.start_copy import Work, start_copy

BATCH_BYTES = 128 << 20
"""Python allocates and rebinds one batch while the link carries another. Those for the host are
four times as large, since the link pauses after each pageable download while its ring drains."""

Allocate = Callable[[int, torch.device], Tensor]
"""So many bytes on a device."""


def storage_key(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def has_plain_memory(tensor: Tensor) -> bool:
    is_strided = tensor.layout == torch.strided and not tensor.is_nested
    return is_strided and not tensor.is_quantized and not is_wrapper(tensor)


@dataclass
class _Group:
    """The tensors of one storage, or one tensor that has no plain memory."""

    device: torch.device
    members: list[Belonging] = field(default_factory=list)
    memory: Tensor | None = None


def _moved(tensor: Tensor, group: _Group) -> Tensor:
    """What the tensor's data is to be."""
    # Whichever mode the caller is in, a tensor stays an inference tensor, or none.
    with torch._C._InferenceMode(tensor.is_inference()):
        if is_wrapper(tensor):  # Its parts move themselves, so this is only its outline.
            geometry = tensor.shape, tensor.stride(), tensor.storage_offset()
            options = {"dtype": tensor.dtype, "device": group.device}
            return Tensor._make_wrapper_subclass(type(tensor), *geometry, **options)  # type: ignore[arg-type]
        if group.memory is None:
            return tensor.detach().to(group.device)
        view = torch.empty(0, dtype=tensor.dtype, device=group.device)
        storage = group.memory.untyped_storage()
        view.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
        view = view.conj() if tensor.is_conj() else view
        return torch._neg_view(view) if tensor.is_neg() else view


def _bytes_of(tensor: Tensor) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def _batches(groups: Iterable[_Group]) -> Iterator[list[_Group]]:
    batch, size = [], 0
    for group in groups:
        batch.append(group)
        if has_plain_memory(first := group.members[0].tensor):
            size += first.untyped_storage().nbytes()
        if size >= BATCH_BYTES * (4 if group.device.type == "cpu" else 1):
            yield batch
            batch, size = [], 0
    yield batch


def _start(batch: list[_Group], allocate: Allocate) -> Work:
    dsts, srcs = [], []
    with torch._C._InferenceMode(False):
        for group in batch:
            first = group.members[0].tensor
            if has_plain_memory(first):
                srcs.append(_bytes_of(first))
                dsts.append(allocate(srcs[-1].numel(), group.device))
                group.memory = dsts[-1]
    return start_copy(dsts, srcs)


class Relocation:
    """However it is interrupted, every tensor has its values, and `settle` mends the sharing."""

    def __init__(self) -> None:
        self._unsettled: list[tuple[Belonging, Tensor]] = []

    def settle(self) -> None:
        for (_, tensor, _, parameter), data in self._unsettled:
            if parameter is None or tensor._base is None or not has_plain_memory(tensor):
                tensor.data = data
            else:  # It may be DDP's own view of a bucket, which must stay one.
                parameter.grad = data
        self._unsettled = []

    def move(self, targets: list[tuple[Belonging, torch.device]], allocate: Allocate) -> None:
        groups: dict[Hashable, _Group] = {}
        seen = set()
        # Gradients last, since one can be assigned only once its parameter has moved.
        for member, device in sorted(targets, key=lambda t: t[0].gradient_of is not None):
            if id(tensor := member.tensor) not in seen:
                seen.add(id(tensor))
                key = storage_key(tensor) if has_plain_memory(tensor) else (id(tensor),)
                groups.setdefault(key, _Group(device)).members.append(member)
        started = [(_start(batch, allocate), batch) for batch in _batches(groups.values())]
        for work, batch in started:
            work.wait()
            self._unsettled = [(m, _moved(m.tensor, g)) for g in batch for m in g.members]
            try:
                self.settle()
            finally:
                self.settle()
