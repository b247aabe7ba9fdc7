import pytest

from torch_blit._background import relocation, sleeper


@pytest.fixture
def home(device, monkeypatch):
    """Without a GPU, CPU tensors stand in for its own, and so move from the host to the host."""
    monkeypatch.setattr(sleeper, "_sleeps", lambda place: place.type == device)
    monkeypatch.setattr(relocation, "BATCH_BYTES", 5000)
    return device
