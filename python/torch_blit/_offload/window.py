"""The buffer on the device that streamed blocks pass through."""

from itertools import chain

import torch
from torch import Tensor

from torch_blit._offload.lease import Lease
from torch_blit._offload.survey import Block


class Window:
    """An upload follows the stream's work, so memory is free once its block has returned."""

    def __init__(self, device: torch.device, size: int) -> None:
        self._device, self.size = device, size
        self._buffer = self._allocate(size)
        self._leases: dict[Block, Lease] = {}
        self._stream = torch.cuda.current_stream(device) if device.type == "cuda" else None

    def follow_stream(self) -> None:
        """Orders the current stream after the last that used the buffer."""
        # A Stream takes thirty times as long to make as this does to ask, for each block.
        if (
            self._stream is None
            or torch._C._cuda_getCurrentStream(self._device.index)[0] == self._stream.stream_id
        ):
            return
        now = torch.cuda.current_stream(self._device)
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError("blit.offload: streamed blocks cannot be captured in a CUDA graph")
        now.wait_stream(self._stream)
        for memory in chain([self._buffer], *map(Lease.memories, self._leases.values())):
            memory.record_stream(now)
        self._stream = now

    def lease_of(self, block: Block) -> Lease:
        return self._leases[block]

    def fetch(self, needed: Block | None, ahead: list[Block]) -> None:
        """Starts the upload of one block, and of as many later ones as fit."""
        if needed is None and not ahead:
            return
        self.follow_stream()
        wanted, room = [], self.size
        for block in dict.fromkeys(ahead if needed is None else (needed, *ahead)):
            if (room := room - block.bytes) < 0:
                break
            wanted.append(block)
        lease = None if needed is None else self._leases.get(needed)
        if lease is not None and not lease.users and not lease.is_fresh():
            self._drop(lease)
        self._drop_all_but(wanted)
        if needed is not None and needed not in self._leases:
            lease = Lease(needed)
            if self._gap_for(lease.bytes) is None:
                self._drop_all_but([])
            self._start(lease)
        for block in wanted:
            if block not in self._leases:
                if self._gap_for(block.bytes) is None:
                    break
                self._start(Lease(block))

    def clear(self) -> None:
        if self._leases:
            self.follow_stream()
            self._drop_all_but([])

    def _drop_all_but(self, wanted: list[Block]) -> None:
        for lease in list(self._leases.values()):
            if not (lease.users or lease.block in wanted):
                self._drop(lease)

    def _drop(self, lease: Lease) -> None:
        lease.drop()
        del self._leases[lease.block]

    def _start(self, lease: Lease) -> None:
        begin = self._gap_for(lease.bytes)
        # With no gap, other blocks are running: this one's caller, or another thread's.
        lease.start(self._allocate(lease.bytes) if begin is None else self._buffer, begin or 0)
        self._leases[lease.block] = lease

    def _gap_for(self, size: int) -> int | None:
        leases, free = self._leases.values(), 0
        for begin, length in sorted(
            [(x.begin, x.bytes) for x in leases if x.memory is self._buffer]
        ):
            if begin - free >= size:
                return free
            free = begin + length
        return free if self.size - free >= size else None

    def _allocate(self, size: int) -> Tensor:
        return torch.empty(size, dtype=torch.uint8, device=self._device)
