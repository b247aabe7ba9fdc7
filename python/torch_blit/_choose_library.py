"""Chooses the operator library for a PyTorch. The wrong one would crash, or miss a symbol.

A source build has one, in `lib/`. The portable wheel has a folder for each release of PyTorch, in a
CPU and a CUDA form, such as `lib/torch_2_11_cuda/`.
"""

import ctypes
import json
import re
from dataclasses import dataclass
from pathlib import Path

FROM_SOURCE = (
    "run `pip install --no-build-isolation --force-reinstall --no-deps .` in its source folder"
)
# Not a nightly or a vendor's snapshot, such as 2.12.0a0+git1234, whose classes may differ.
_RELEASE = re.compile(r"(\d+)\.(\d+)\.\d+(\.post\d+)?(\+.*)?")
_OLDEST_DRIVER = (12, 2)  # The newest CUDA that driver 535 knows.


@dataclass(frozen=True)
class BuildInfo:
    """What this installation was built with."""

    version: str
    torch: str
    cuda: str
    """The toolkit's version, or "" in a build for the CPU alone."""
    architectures: str
    compiler: str


def read_build_info(folder: Path) -> BuildInfo:
    return BuildInfo(**json.loads((folder / "build_info.json").read_text()))


def _newest_cuda_of_driver() -> tuple[int, int] | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))  # Does not start CUDA, so a fork stays safe.
    return version.value // 1000, version.value % 1000 // 10


def _check_driver(torch_cuda: str) -> None:
    of_torch = int(torch_cuda.split(".")[0])
    if of_torch > _OLDEST_DRIVER[0]:
        return
    # A driver that PyTorch cannot use either leaves the CPU, which needs none.
    if (driver := _newest_cuda_of_driver()) and (of_torch, 0) <= driver < _OLDEST_DRIVER:
        raise ImportError(
            "This torch-blit wheel needs NVIDIA's driver 535 or later, but this one stops at "
            f"CUDA {driver[0]}.{driver[1]}. Update the driver."
        )


def choose_library(lib: Path, torch_version: str, torch_cuda: str | None) -> Path:
    if (lib / "build_info.json").exists():
        if (built_for := read_build_info(lib).torch) != torch_version:
            raise ImportError(
                f"torch-blit was built for PyTorch {built_for}, but this is {torch_version}. "
                f"To rebuild it, {FROM_SOURCE}."
            )
        return lib

    served = sorted(".".join(path.name.split("_")[1:3]) for path in lib.glob("torch_*_cpu"))
    if not served:
        raise ImportError(f"torch-blit has not been built: {FROM_SOURCE}")
    release = _RELEASE.fullmatch(torch_version)
    if release is None or f"{release[1]}.{release[2]}" not in served:
        raise ImportError(
            f"This torch-blit wheel serves the PyTorch releases {', '.join(served)}, but this is "
            f"{torch_version}. To build torch-blit for it, {FROM_SOURCE}."
        )
    folder = lib / f"torch_{release[1]}_{release[2]}_{'cuda' if torch_cuda else 'cpu'}"
    if torch_cuda:
        _check_driver(torch_cuda)
    return folder
