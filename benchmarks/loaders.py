"""Ways to load a safetensors file onto the GPU, as far as they are installed.

Each calls `take(name, tensor)` for every tensor of the file, which by then is on the GPU.
"""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from torch_blit.bench.files import Loader, Take


def _prefetch(path: Path, take: Take) -> None:
    with import_module("safetensors").safe_open(path, "pt", device="cuda:0") as file:
        for name, tensor in file.prefetch():
            take(name, tensor)


def _instanttensor(path: Path, take: Take) -> None:
    with import_module("instanttensor").safe_open(str(path), "pt", device=0, copy=False) as file:
        for name, tensor in file.tensors():
            take(name, tensor)


def _fastsafetensors(path: Path, take: Take) -> None:
    opened = import_module("fastsafetensors").fastsafe_open(str(path), device="cuda:0", nogds=True)
    with opened as file:
        for name in file.keys():  # noqa: SIM118  (It is no dict.)
            take(name, file.get_tensor(name))


def peers() -> dict[str, Loader]:
    found: dict[str, Loader] = {}
    if hasattr(import_module("safetensors").safe_open, "prefetch"):
        found["safetensors prefetch"] = _prefetch
    if find_spec("instanttensor"):
        found["InstantTensor"] = _instanttensor
    if find_spec("fastsafetensors"):
        found["fastsafetensors"] = _fastsafetensors
    return found
