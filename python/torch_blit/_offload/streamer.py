"""Brings each block to the device as it is called, and its successors meanwhile."""

import threading
import weakref
from collections.abc import Hashable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import Module

from torch_blit._nests.to import to
from torch_blit._offload.arrangement import Arrangement, Settings
from torch_blit._offload.detour import CALL, MERGES
from torch_blit._offload.lease import Lease, refuse_gradients
from torch_blit._offload.order import Order
from torch_blit._offload.placement import HOST, place
from torch_blit._offload.saved import Saver, hooks_are_allowed, hooks_in_force
from torch_blit._offload.survey import Block
from torch_blit._offload.window import Window
from torch_blit._packing.tensor import is_packed
from torch_blit._pinning import unpin_

PATIENCE_SECONDS = 2


@dataclass
class _Visit:
    """A call of a Module, or a backward pass."""

    lease: Lease | None = None
    saver: Saver | None = None
    had_autocast_cache: bool = False


def _is_recording_a_graph() -> bool:
    return torch.jit.is_tracing() or torch.compiler.is_exporting()  # type: ignore[attr-defined]


class Streamer:
    """Nothing is fetched ahead of the outermost visit or kept after it, so no write is missed."""

    def __init__(self, settings: Settings) -> None:
        self.device, self.settings = settings.device, settings
        self.arrangement: Arrangement | None = None
        self._lock = threading.RLock()
        self._has_no_visit = threading.Condition(self._lock)
        self._visits: dict[Hashable, _Visit] = {}
        self._window = Window(self.device, 0)
        self._order = Order([])
        self._pinned: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()

    def arrange(self, new: Arrangement) -> None:
        old = self.arrangement
        with ExitStack() as undo:
            if old is not None:
                undo.callback(old.lay)
                old.lift()
            if self._window.size != new.buffer_bytes:
                self._window = Window(self.device, 0)  # First, to make room.
                self._window = Window(self.device, new.buffer_bytes)
            new.carry_out(self, undo)
            self._pinned |= {id(tensor): tensor for tensor in new.pinned}
            undo.callback(setattr, self, "arrangement", old)
            self.arrangement, new.pinned = new, []
            undo.pop_all()
        if old is not None:
            old.retire()

    def remove(self) -> None:
        with self._lock:
            # On a GPU, autograd's thread ends a failed pass only after `backward` has raised.
            self._has_no_visit.wait_for(
                lambda: not any(isinstance(token, int) for token in self._visits), PATIENCE_SECONDS
            )
            if self._visits:
                raise RuntimeError("blit.offload: remove() cannot be called while the model runs")
            if self.arrangement is None:
                return
            self.arrangement.retire()
            for tensor in self._pinned.values():
                if tensor.is_cpu:
                    unpin_(tensor)
            model = self.settings.model
            packed: list[Tensor] = list(filter(is_packed, model.parameters()))
            if packed:  # `to` would unpack them.
                place(model, packed, HOST, ExitStack())
            else:
                to(model, HOST)
            self.arrangement, self._window = None, Window(self.device, 0)

    def enter(self, token: Hashable, module: Module, method: str) -> None:
        if not self._visits and _is_recording_a_graph():
            raise RuntimeError(
                "blit.offload: an offloaded model cannot be traced or exported. Call remove() on "
                "what offload returned first"
            )
        with self._lock, torch._C._DisableFuncTorch():
            backward = self._join_backward()
            if not self._visits and not self._arranged().fits(module):
                self._window.clear()
                self.arrange(Arrangement(self.settings, self.arrangement))
            visit = self._open(token, module)
            if (block := self._arranged().block_of.get(module)) is None:
                return
            if method in MERGES:
                self._take(token, block)
                self._bind(visit.lease)
                if visit.lease is not None:
                    visit.lease.note_written(module)
                return
            is_whole_call = method == CALL and module is block.module
            records = torch.is_grad_enabled()
            # The cache would keep a cast of every weight. Resident blocks must compile alike.
            if not records and torch.is_autocast_enabled(self.device.type):
                visit.had_autocast_cache = torch.is_autocast_cache_enabled()
                torch.set_autocast_cache_enabled(False)
            if records and any(w is not None and w.requires_grad for w in block.weights()):
                refuse_gradients(block)
            if backward is not None and is_whole_call:
                self._give_up_all_but(backward, block)
            self._take(token, block)
            self._bind(visit.lease)
            if visit.lease is None or not records:
                return
            # A checkpoint must save the same twice, and a part has no detour in a whole call.
            may_hook = is_whole_call or hooks_in_force() is None
            if may_hook and hooks_are_allowed():
                visit.saver = Saver(visit.lease, self._hold)
                visit.saver.push()

    def leave(self, token: Hashable) -> None:
        """It may be interrupted, and called again."""
        if (visit := self._visits.get(token)) is None:
            return
        if visit.saver is not None:
            visit.saver.pop()
        if visit.had_autocast_cache:
            torch.set_autocast_cache_enabled(True)
        with self._lock, torch._C._DisableFuncTorch():
            self._give_up_all_but(token, None)
            self._visits.pop(token, None)
            if not self._visits:
                self._has_no_visit.notify_all()
                self._window.clear()

    def _arranged(self) -> Arrangement:
        if self.arrangement is None:
            raise RuntimeError(
                "blit.offload: backward needs weights, but remove() has been called. Call it after "
                "the backward pass"
            )
        return self.arrangement

    def _open(self, token: Hashable, module: Module | None) -> _Visit:
        if not self._visits:
            self._window.clear()  # The last visit may have failed to.
            self._order = self._arranged().order_for(module)
            self._order.restart()
        return self._visits.setdefault(token, _Visit())

    def _join_backward(self) -> int | None:
        """Makes the running backward pass a visit, and returns its token."""
        if (task := torch._C._current_graph_task_id()) == -1:
            return None
        if task not in self._visits:
            at_the_end = partial(self.leave, task)
            weakref.finalize(at_the_end, self.leave, task)  # A pass that fails only drops it.
            torch.autograd.Variable._execution_engine.queue_callback(at_the_end)
            self._open(task, None)
        return int(task)

    def _hold(self, block: Block, binds: bool) -> Lease | None:
        """Keeps the block on the device until the backward pass needs another."""
        with self._lock:
            current = self._arranged().block_of.get(block.module)
            if current is None or (task := self._join_backward()) is None:
                return None
            self._give_up_all_but(task, current)
            self._window.follow_stream()
            visit = self._visits[task]
            if visit.lease is None:
                self._take(task, current)
            if binds:
                self._bind(visit.lease)
            return visit.lease

    def _take(self, token: Hashable, block: Block) -> None:
        if not block.places:
            self._window.fetch(None, self._order.ahead())
            return
        self._order.note(block)
        self._window.fetch(block, self._order.ahead())
        lease = self._visits[token].lease = self._window.lease_of(block)
        lease.users.add(token)
        lease.receive()

    def _bind(self, lease: Lease | None) -> None:
        if lease is not None and not lease.is_bound:
            lease.bind()
            for detour in self._arranged().parts[lease.block]:
                detour.lift()

    def _give_up_all_but(self, token: Hashable, block: Block | None) -> None:
        visit = self._visits.get(token)
        if visit is None or (lease := visit.lease) is None or lease.block is block:
            return
        self._window.follow_stream()
        if lease.is_bound and lease.users <= {token}:
            for detour in self._arranged().parts[lease.block]:
                detour.lay()
            lease.unbind()
        lease.users.discard(token)
        visit.lease = None
