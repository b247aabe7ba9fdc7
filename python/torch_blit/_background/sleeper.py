"""Frees the GPU memory of models and optimizers for a while."""

from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer

from torch_blit._background.belongings import Belonging, belongings
from torch_blit._background.relocation import Relocation, has_plain_memory, storage_key
from torch_blit._nests.weights import fsdp_parts
from torch_blit._wording import a_kind

_HOST = torch.device("cpu")


def _sleeps(device: torch.device) -> bool:
    return device.type == "cuda"


def _is_only_ours(memory: Tensor) -> bool:
    """A state_dict that was taken during the last sleep must keep its values."""
    storage = memory.untyped_storage()
    return torch._C._storage_Use_Count(storage._cdata) == 2 and not storage.is_shared()


class Sleeper:
    """Moves Modules and optimizers to the host and back, and training goes on as if it had not.

    Parameters, gradients, buffers and the optimizers' state keep their identity, strides and shared
    storages. Asleep, they are ordinary CPU tensors. As a context manager it sleeps for the block.
    """

    def __init__(self, *owners: Module | Optimizer) -> None:
        for position, owner in enumerate(owners):
            if not isinstance(owner, (Module, Optimizer)):
                raise RuntimeError(
                    f"blit.Sleeper: argument {position} is {a_kind(owner)}, "
                    "not a Module or an Optimizer"
                )
        self._owners = owners
        self._relocation = Relocation()
        self._homes: dict[Hashable, torch.device] | None = None
        self._in_use: dict[int, Tensor] = {}  # The host's memory, by storage.
        self._spare: dict[int, list[Tensor]] = {}  # And that of the last sleep, by size.
        self._leaves: list[tuple[Tensor, torch.device, torch.dtype]] = []
        self._accumulators: Any = None

    @property
    def asleep(self) -> bool:
        """True from the start of `sleep` until `wake` has succeeded."""
        return self._homes is not None

    def sleep(self) -> None:
        """Moves all to the host, and gives the GPU's memory back to the driver.

        If it fails or is interrupted, nothing is lost, and `sleep` or `wake` can be called.
        """
        self._relocation.settle()
        for owner in self._owners:
            for part in fsdp_parts(owner) if isinstance(owner, Module) else ():
                part.reshard()
        everything = belongings(self._owners)
        leaving = [b for b in everything if _sleeps(b.tensor.device) and not self._is_away(b)]
        self._set_aside_all_but({storage_key(b.tensor) for b in everything if self._is_away(b)})
        gpus = {b.tensor.device for b in leaving if b.tensor.is_cuda}
        for gpu in gpus:
            torch.cuda.synchronize(gpu)  # Any stream may still be using them.
        if self._homes is None:
            leaves = [b.tensor for b in leaving if b.tensor.requires_grad and b.tensor.is_leaf]
            self._leaves = [(leaf, leaf.device, leaf.dtype) for leaf in leaves]
            self._accumulators = torch.classes.blit._Accumulators(leaves)
            self._homes = {b.key: b.tensor.device for b in everything}
        self._homes |= {b.key: b.tensor.device for b in leaving}
        self._relocation.move([(b, _HOST) for b in leaving], self._allocate_on_host)
        self._spare = {}
        torch.cuda.empty_cache()

    def wake(self) -> None:
        """Moves all back to its own device, with whatever has been written to it.

        If it fails or is interrupted, nothing is lost, and `sleep` or `wake` can be called.
        """
        self._relocation.settle()
        if self._homes is None:
            return
        targets = []
        home_of: dict[int, torch.device] = {}
        gpus = list(filter(_sleeps, set(self._homes.values())))
        for belonging in belongings(self._owners):
            key, tensor, follows, _ = belonging
            of_newcomer = gpus[0] if follows is None and len(gpus) == 1 else tensor.device
            leader = tensor if follows is None else follows
            home = self._homes.get(key) or home_of.get(id(leader), of_newcomer)
            home_of[id(tensor)] = home
            if _sleeps(home) and (tensor.device != home or self._is_away(belonging)):
                targets.append((belonging, home))
        self._relocation.move(targets, lambda n, to: torch.empty(n, dtype=torch.uint8, device=to))
        for index, (leaf, device, dtype) in enumerate(self._leaves):
            if (leaf.device, leaf.dtype) == (device, dtype):
                self._accumulators.restore(index, leaf)
        self._set_aside_all_but(set())
        self._homes, self._leaves = None, []

    def __enter__(self) -> "Sleeper":
        try:
            self.sleep()
        except BaseException:
            self.wake()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.wake()

    def _is_away(self, belonging: Belonging) -> bool:
        tensor = belonging.tensor
        return tensor.is_cpu and has_plain_memory(tensor) and storage_key(tensor) in self._in_use

    def _set_aside_all_but(self, used: set[int]) -> None:
        """Keeps the rest of the host's memory for the next sleep, or the next try."""
        for key in self._in_use.keys() - used:
            memory = self._in_use.pop(key)
            self._spare.setdefault(memory.numel(), []).append(memory)

    def _allocate_on_host(self, size: int, host: torch.device) -> Tensor:
        spare = self._spare.get(size, [])
        while spare and not _is_only_ours(spare[-1]):
            spare.pop()
        memory = spare.pop() if spare else torch.empty(size, dtype=torch.uint8, device=host)
        self._in_use[storage_key(memory)] = memory
        return memory
