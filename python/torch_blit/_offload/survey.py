"""Finds a model's blocks, and which weights each could stream."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from torch import Tensor, nn
from torch.jit import ScriptModule
from torch.nn import Module

from torch_blit._offload.leaves import bytes_of, can_stream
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


def _own_tensors(module: Module) -> Iterator[Tensor]:
    entries = chain(module._parameters.values(), module._buffers.values())
    return (tensor for tensor in entries if tensor is not None)


class Survey:
    def __init__(self, model: Module, chosen: Iterable[Module] | None) -> None:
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
        for block, modules in parts.items():
            block.places = [
                (module._parameters, name)
                for module in modules
                # Each of these keeps its weights' addresses where we cannot change them.
                if not isinstance(module, (nn.RNNBase, ScriptModule))
                for name, weight in module._parameters.items()
                if weight is not None and owners[id(weight)] == 1 and can_stream(weight)
                if not (weight.requires_grad and keeps_trainable)
            ]
            block.bytes = bytes_of(block.weights())
        everything = chain(model.parameters(), model.buffers())
        self.resident_bytes = bytes_of(everything) - sum(block.bytes for block in self.blocks)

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
    """Says quickly whether Modules have changed so that they need another survey."""

    def __init__(self, modules: Iterable[Module]) -> None:
        plain = [module for module in modules if not isinstance(module, ScriptModule)]
        self._tables = [
            table.values() for m in plain for table in (m._parameters, m._buffers, m._modules)
        ]
        self._entries = list(chain.from_iterable(self._tables))
        self._tensors = [entry for entry in self._entries if isinstance(entry, Tensor)]
        self._ids, self._facts = list(map(id, self._entries)), self._facts_now()

    def _facts_now(self) -> list[tuple[bool, bool]]:
        return [(tensor.requires_grad, tensor.is_cpu) for tensor in self._tensors]

    def matches(self) -> bool:
        ids = list(map(id, chain.from_iterable(self._tables)))
        return ids == self._ids and self._facts_now() == self._facts
