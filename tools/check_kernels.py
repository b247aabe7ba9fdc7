"""Checks that every kernel of a library can be launched, on each architecture that it is built for.

Only a card of that kind would otherwise tell, since each gets its own number of registers.
"""

import argparse
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

CSRC = Path(__file__).resolve().parent.parent / "csrc"
REGISTERS_PER_BLOCK = 65536
SHARED_BYTES_PER_BLOCK = 48 * 1024  # More would need a request for each kernel.
RESERVED_SHARED_BYTES = 1024  # From 9.0 on, cuobjdump counts the system's own in a kernel's.
THREADS_PER_BLOCK = 1024


@dataclass(frozen=True)
class Kernel:
    architecture: int
    name: str
    registers: int
    stack_bytes: int
    shared_bytes: int


def constant(header: str, name: str) -> int:
    (value,) = re.findall(rf"\b{name} = (\d+);", (CSRC / header).read_text())
    return int(value)


def launch_of(name: str) -> tuple[int, int]:
    """The most threads and dynamic shared memory that a kernel is launched with."""
    if "tile_kernel" in name:
        shape = "cuda/tile/shape.h"
        return constant(shape, "kMaxTileThreads"), constant(shape, "kMaxTileSharedBytes")
    if "quantize_kernel" in name:  # A byte for each element of the largest block, and its padding.
        return THREADS_PER_BLOCK, constant("cuda/scaled/quantization.h", "kMaxVectors") * 10
    if "thin_rows_kernel" in name:
        return constant("exec/limits.h", "thin_row_threads"), 0
    counts = re.findall(r"_threads = (\d+);", (CSRC / "cuda/tuning.h").read_text())
    return max(map(int, counts)), 0


def kernels_of(listing: str) -> Iterator[Kernel]:
    usage = r"Function (\S+):\s+REG:(\d+) STACK:(\d+) SHARED:(\d+)"
    for part in listing.split("arch = sm_")[1:]:
        architecture = int(re.split(r"\D", part)[0])
        for name, *numbers in re.findall(usage, part):
            yield Kernel(architecture, name, *map(int, numbers))


def fault_of(kernel: Kernel) -> str | None:
    threads, dynamic_bytes = launch_of(kernel.name)
    registers = -(-kernel.registers // 8) * 8  # They are handed out in eights.
    if registers * threads > REGISTERS_PER_BLOCK:
        return f"{threads} threads of {kernel.registers} registers"
    own_bytes = max(kernel.shared_bytes - RESERVED_SHARED_BYTES * (kernel.architecture >= 90), 0)
    if own_bytes + dynamic_bytes > SHARED_BYTES_PER_BLOCK:
        return f"{own_bytes} and {dynamic_bytes} bytes of shared memory"
    return None


def check(library: Path) -> None:
    command = ["cuobjdump", "--dump-resource-usage", str(library)]
    kernels = list(kernels_of(subprocess.check_output(command, text=True)))
    for architecture in sorted({kernel.architecture for kernel in kernels}):
        own = [kernel for kernel in kernels if kernel.architecture == architecture]
        print(
            f"sm_{architecture}: {len(own)} kernels, up to {max(k.registers for k in own)} "
            f"registers and {max(k.stack_bytes for k in own)} bytes of stack"
        )
    faults = [f"sm_{k.architecture} {k.name}: {fault}" for k in kernels if (fault := fault_of(k))]
    if faults or not kernels:
        raise SystemExit("\n".join(faults) or f"{library} has no kernels.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    check(parser.parse_args().library)
