import pytest
from torch import UntypedStorage

from torch_blit._offload.lease import Lease
from torch_blit._offload.window import Window


@pytest.fixture
def uploads(monkeypatch):
    """The names of the blocks, as their uploads start."""
    names, start = [], Lease.start
    monkeypatch.setattr(Lease, "start", lambda *a: (names.append(a[0].block.name), start(*a)))
    return names


@pytest.fixture
def overspending(monkeypatch):
    """Notes each time that a weight takes memory outside the buffer."""
    found, start, drop = [], Window._start, Lease.drop

    def watched_start(window, lease):
        start(window, lease)
        if lease.memory is not window._buffer:
            found.append(f"{lease.block.name} had no room")

    def watched_drop(lease):
        loans = [view.untyped_storage()._weak_ref() for view in lease.views]
        drop(lease)
        if not all(map(UntypedStorage._expired, loans)):
            found.append(f"{lease.block.name} was still in use")
        for loan in loans:
            UntypedStorage._free_weak_ref(loan)

    monkeypatch.setattr(Window, "_start", watched_start)
    monkeypatch.setattr(Lease, "drop", watched_drop)
    return found
