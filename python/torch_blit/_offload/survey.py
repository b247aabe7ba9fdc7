"""Finds a model's blocks, and which weights each could stream."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from torch import Tensor, nn
from torch.jit import ScriptModule
from torch.nn import Module

from torch_blit._offload.leaves import bytes_of, can_stream, resident_bytes_of, unpacked_bytes_of
from torch_blit._ops.wrappers import is_dtensor

Place = tuple[dict[str, Any], str]
"""A Module's table of parameters, and a name in it."""


@dataclass(eq=False)
class Block:
    name: str
    module: Module
    places: list[Place] = field(default_factory=list)
    """Of the weights that it streams."""
    bytes: int = 0
    """That cross the link."""
    resident_bytes: int = 0
    unpacked_bytes: int = 0
    """What its packed weights take beside those, while it runs."""

    def weights(self) -> list[Any]:
        return [table.get(name) for table, name in self.places]

    def holders(self) -> list[Module]:
        """Its Modules that have streamed weights, or contain one that has."""
        tables = {id(table) for table, _ in self.places}
        return [
            module
            for module in self.module.modules()
            if any(id(part._parameters) in tables for part in module.modules())
        ]


def has_forward(module: Module) -> bool:
    return type(module).forward is not Module.forward or "forward" in vars(module)


def own_parameters(model: Module) -> list[Tensor]:
    """A plain tensor in a parameter's place is its caller's, as under functional_call."""
    return [weight for weight in model.parameters() if isinstance(weight, nn.Parameter)]


def _own_tensors(module: Module) -> Iterator[Tensor]:
    entries = chain(module._parameters.values(), module._buffers.values())
    return (tensor for tensor in entries if tensor is not None)


class Survey:
    def __init__(
        self, model: Module, chosen: Iterable[Module] | None, trained: Container[int]
    ) -> None:
        self._chosen = None if chosen is None else set(chosen)
        self._blocks: dict[Module, Block] = {}
        self.blocks_under: dict[Module, list[Block]] = {}
        """For each Module outside the blocks."""
        self._walk(model, "", is_listed=False)
        self.blocks = list(self._blocks.values())
        parts = {block: list(block.module.modules()) for block in self.blocks}
        owners = Counter(
            key
            for modules in (self.blocks_under, *parts.values())
            for key in {id(tensor) for module in modules for tensor in _own_tensors(module)}
        )
        self._check(model)
        in_blocks = [weight for block in self.blocks for weight in block.module.parameters()]
        trainable = bytes_of(weight for weight in in_blocks if weight.requires_grad)
        keeps_trainable = 2 * trainable < bytes_of(in_blocks)
        self.trained = {
            id(weight): weight
            for weight in in_blocks
            if id(weight) in trained or (weight.requires_grad and keeps_trainable)
        }
        """These stay resident for good. PEFT freezes an adapter between forward and backward."""
        for block, modules in parts.items():
            block.places = [
                (module._parameters, name)
                for module in modules
                # Each of these keeps its weights' addresses where we cannot change them.
                if not isinstance(module, (nn.RNNBase, ScriptModule))
                for name, weight in module._parameters.items()
                if weight is not None and owners[id(weight)] == 1 and can_stream(weight)
                if id(weight) not in self.trained
            ]
            block.bytes = bytes_of(block.weights())
            block.resident_bytes = resident_bytes_of(block.weights())
            block.unpacked_bytes = unpacked_bytes_of(block.weights())
        everything = resident_bytes_of([*own_parameters(model), *model.buffers()])
        self.resident_bytes = everything - sum(block.resident_bytes for block in self.blocks)

    def _walk(self, module: Module, name: str, is_listed: bool) -> list[Block]:
        if module in self._blocks:
            return [self._blocks[module]]
        if module in self.blocks_under:
            return self.blocks_under[module]
        if (is_listed and has_forward(module)) if self._chosen is None else module in self._chosen:
            return [self._blocks.setdefault(module, Block(name, module))]
        found = self.blocks_under[module] = []
        is_list = isinstance(module, (nn.ModuleList, nn.Sequential))
        for key, child in () if isinstance(module, ScriptModule) else module.named_children():
            found += self._walk(child, f"{name}.{key}" if name else key, is_list)
        return found

    @staticmethod
    def _check(model: Module) -> None:
        for name, tensor in chain(model.named_parameters(), model.named_buffers()):
            if tensor.is_meta:
                raise RuntimeError(f"blit.offload: {name} is on the meta device. Load it first")
            if is_dtensor(tensor):
                raise RuntimeError(f"blit.offload: {name} is a DTensor, which cannot be offloaded")


class Fingerprint:
    """Says quickly whether Modules need another survey. It keeps no replaced weight alive."""

    def __init__(self, modules: Iterable[Module], trained: Container[int]) -> None:
        plain = [module for module in modules if not isinstance(module, ScriptModule)]
        self._weights = [module._parameters.values() for module in plain]
        self._buffers = [module._buffers.values() for module in plain]
        self._children = [module._modules.values() for module in plain]
        self._trained = trained
        self._facts = self._facts_now()

    def _facts_now(self) -> tuple[list[Any], ...]:
        weights = [
            (id(w), type(w), w.is_cpu, w.dtype, w.requires_grad or id(w) in self._trained)
            for w in chain.from_iterable(self._weights)
            if w is not None
        ]
        buffers = [b.is_cpu for b in chain.from_iterable(self._buffers) if b is not None]
        return weights, buffers, list(chain.from_iterable(self._children))

    def matches(self) -> bool:
        return self._facts_now() == self._facts
