"""One block's weights on the device, and their stay in the block's Modules."""

import operator
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd.graph import increment_version
from torch.nn import Module, Parameter

from torch_blit._background.belongings import is_wrapper
from torch_blit._nests.pairs import writing_mode
from torch_blit._nests.to import to
from torch_blit._nests.views import view_key
from torch_blit._offload.leaves import leaves_of, outline_of, room_for
from torch_blit._offload.placement import HOST
from torch_blit._offload.survey import Block
from torch_blit._ops.tensors import copy_, to_copy
from torch_blit._packing.tensor import PackedTensor, bytes_in, in_packed_order, is_packed, refuse

_Shipment: Any = torch.classes.blit._Shipment


def refuse_gradients(block: Block, _gradient: Tensor | None = None) -> NoReturn:
    raise RuntimeError(
        f"blit.offload: the weights of {block.name!r} are streamed, and cannot get gradients. "
        "For inference, use torch.no_grad(). For training, call model.requires_grad_(False) and "
        "add an adapter, whose weights must be less than half of the blocks' bytes"
    )


def _stand_in_for(weight: Any, take: Any) -> Any:
    if type(weight) is Parameter or is_packed(weight) or not is_wrapper(weight):
        kind = Parameter if is_packed(weight) else type(weight)
        stand_in = Tensor._make_subclass(kind, take(), weight.requires_grad)
        stand_in.__dict__ = weight.__dict__
        return stand_in
    with torch._C._InferenceMode(False):
        stand_in = outline_of(weight)(take)
    vars(stand_in).update(vars(weight) | vars(stand_in))
    return stand_in.requires_grad_(weight.requires_grad)


def _are_the_same(these: list[Any], those: list[Any]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))


def _are_one(this: Tensor, that: Tensor) -> bool:
    if is_packed(this) or is_packed(that):
        return view_key(this) == view_key(that)
    return this.is_set_to(that)


def _write_back(leaf: Tensor, values: Tensor) -> None:
    with writing_mode(leaf.is_inference()):
        if (leaf.shape, leaf.stride(), leaf.dtype) == (values.shape, values.stride(), values.dtype):
            copy_(leaf.detach(), values.detach())
        else:
            leaf.data = to_copy(values.detach(), HOST)


class Lease:
    """Each step may be interrupted and done again."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self._entries = block.weights()
        self._weights = {id(weight): weight for weight in self._entries if weight is not None}
        # Small blocks wait for the host, so plain Parameters take the shortest way at each step.
        kinds = set(map(type, self._weights.values()))
        self._is_plain = kinds == {Parameter}
        self._leaves = self._leaves_of(self._weights)
        self._packed = self._packed_by_position() if PackedTensor in kinds else {}
        self._packed_copies: dict[int, Tensor] = {}
        *self._offsets, self.bytes = accumulate(map(room_for, self._leaves), initial=0)
        self.memory: Tensor | None = None
        self.begin = 0
        self.users: set[object] = set()
        self.views: list[Tensor] = []
        self.is_bound = False
        self._is_spent = False
        self._stand_ins: dict[int, Any] = {}
        self._shipment: Any = None

    def _leaves_of(self, weights: dict[int, Any]) -> list[Tensor]:
        return [*weights.values()] if self._is_plain else leaves_of(weights.values())

    def _packed_by_position(self) -> dict[int, Tensor]:
        weights = list(self._weights.values())
        positions = accumulate((len(leaves_of([weight])) for weight in weights), initial=0)
        return {
            at: weight for at, weight in zip(positions, weights, strict=False) if is_packed(weight)
        }

    def start(self, memory: Tensor, begin: int) -> None:
        self.memory, self.begin = memory, begin
        self._shipment = _Shipment(self._leaves, memory, [begin + at for at in self._offsets])

    def is_fresh(self) -> bool:
        return (
            not self._is_spent
            and _are_the_same(self.block.weights(), self._entries)
            and (self._is_plain or _are_the_same(self._leaves_of(self._weights), self._leaves))
            and bool(self._shipment.is_up_to_date())
        )

    @cached_property
    def sources(self) -> list[Tensor]:
        """The host's memory of each view, wherever its weight is pointed later."""
        sources = enumerate(self._shipment.sources())
        return [self._packed[i].detach() if i in self._packed else each for i, each in sources]

    def view_of(self, source: Tensor, position: int) -> Tensor | None:
        is_there = position < len(self.sources) and _are_one(self.sources[position], source)
        return self.views[position] if is_there else None

    def receive(self) -> None:
        """Afterwards the current stream may use its views."""
        if not self._stand_ins:
            views = self._shipment.lend(self._is_plain)
            self.views = self._unpacked(views) if self._packed else views
            self._stand_ins = self._make_stand_ins()

    def bind(self) -> None:
        self.is_bound = True
        for (table, name), weight in zip(self.block.places, self._entries, strict=True):
            if weight is not None:
                table[name] = self._stand_ins[id(weight)]

    def _unpacked(self, views: list[Tensor]) -> list[Tensor]:
        """On the block's own stream, so that the link never waits for room for a kernel."""
        self._packed_copies = {position: views[position] for position in self._packed}
        with torch._C._InferenceMode(False):
            for i, weight in self._packed.items():
                views[i] = views[i].new_empty_strided(
                    weight.shape, weight.stride(), dtype=weight.dtype
                )
            dsts = [in_packed_order(views[i], weight) for i, weight in self._packed.items()]
        on_host = list(map(bytes_in, self._packed.values()))
        torch.ops.blit._unpack_(dsts, [*self._packed_copies.values()], on_host, True)
        return views

    def memories(self) -> list[Tensor]:
        """Those on the device that it uses."""
        own = [self.views[position] for position in self._packed if self.views]
        return own if self.memory is None else [self.memory, *own]

    def _make_stand_ins(self) -> dict[int, Any]:
        if not self._is_plain:
            take = iter(self.views).__next__
            return {key: _stand_in_for(weight, take) for key, weight in self._weights.items()}
        for view, weight in zip(self.views, self._leaves, strict=True):
            view.__class__, view.__dict__ = Parameter, weight.__dict__
        return dict(zip(self._weights, self.views, strict=True))

    def note_written(self, module: Module) -> None:
        own = set(map(id, module.parameters()))
        if any(id(self._stand_ins[id(weight)]) in own for weight in self._packed.values()):
            refuse(f"merging an adapter into {self.block.name!r}")
        increment_version([each for each in self._stand_ins.values() if id(each) in own])

    def unbind(self) -> None:
        """Gives the Modules their own weights again, with what the block has done to them."""
        origins = dict(zip(map(id, self._stand_ins.values()), self._weights.values(), strict=False))
        for (table, name), weight in zip(self.block.places, self._entries, strict=True):
            if id(now := table.get(name)) in origins:
                table[name] = origins[id(now)]
            elif now is not weight and isinstance(now, Parameter) and not now.is_cpu:
                table[name] = Parameter(to(now.detach(), HOST), now.requires_grad)
        try:
            self._keep_writes()
            self._lose_no_gradient()
        except Exception:  # Unlike Ctrl-C, it would only happen again.
            self.is_bound = False
            raise
        self.is_bound = False

    def _keep_writes(self) -> None:
        leaves = self._leaves_of(self._stand_ins)
        loans = (
            [self._packed_copies.get(i, each) for i, each in enumerate(leaves)]
            if self._packed
            else leaves
        )
        changed = self._shipment.changed(loans)
        changed += (i for i in self._packed if not leaves[i].is_set_to(self.views[i]))
        for stand_in in () if self._is_plain else self._stand_ins.values():
            if stand_in._version:  # The leaves of a subclass may not have counted the write.
                own = set(map(id, leaves_of([stand_in])))
                changed += [position for position, leaf in enumerate(leaves) if id(leaf) in own]
        for position in changed:
            self._is_spent = True
            if position not in self._packed:
                _write_back(self._leaves[position], leaves[position])
        if any(position in self._packed for position in changed):
            refuse(f"the write in {self.block.name!r}, which has been dropped,")

    def _lose_no_gradient(self) -> None:
        """The block may have enabled gradients itself."""
        for stand_in in self._stand_ins.values():
            if not stand_in.requires_grad:
                continue
            if stand_in.grad is not None:
                self._is_spent = True
                refuse_gradients(self.block)
            if stand_in._use_count() > 1:
                stand_in.register_post_accumulate_grad_hook(partial(refuse_gradients, self.block))

    def drop(self) -> None:
        """Afterwards its memory may be used again."""
        self._stand_ins, self.views, self._is_spent = {}, [], True
        self._packed_copies = {}
        if self._shipment is not None:
            self._shipment.reclaim()
        self._shipment = self.memory = None
