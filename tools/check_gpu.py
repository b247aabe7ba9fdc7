"""Runs every check that needs a GPU, and keeps a log of each.

The checks share the card, so it should have no other work. They take about ten minutes on an H100.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
PROPERTIES = "test/operators/test_properties.py::test_with_a_gpu"
REARRANGEMENTS = [
    f"test/drop_in/test_likeness.py::test_{name}"
    for name in ("random_rearrangements", "stacks_along_the_last_axis")
]
FEWER_BYTES = [
    "test/packing/test_pack.py::test_every_bit_comes_back_and_no_other_is_written",
    "test/operators/test_four_bit.py::test_random_casts",
    "test/operators/test_four_bit.py::test_random_quantizing",
]
ALLOCATORS = {
    "native": "",
    "expandable": "expandable_segments:True",
    "async": "backend:cudaMallocAsync",
}


@dataclass(frozen=True)
class Check:
    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)


def sanitized(tool: str) -> Check:
    # initcheck must see PyTorch's kernels too, or it would miss what they wrote.
    ours = [] if tool == "initcheck" else ["--kernel-name", "kns=blit"]
    # The driver's refusals are answers to questions, here and in PyTorch.
    options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no", *ours]
    kernels = [
        "every_walk_at_every_pair_of_widths",
        "every_walk_of_the_everyday_casts",
        "a_tile_loads_a_last_vector_of_any_length",
        "large_matrices_of_bytes_at_any_alignment",
    ]
    tests = [f"test/operators/test_layouts.py::test_{name}" for name in kernels]
    tests += ["test/operators/test_quantize.py::test_everyday_blocks_with_a_twin"]
    tests += ["test/operators/test_convert.py::test_factors_along_every_axis_of_every_order"]
    # racecheck is slow, and looks only at shared memory, whose kernels those tests reach.
    tests += [] if tool == "racecheck" else [PROPERTIES, *REARRANGEMENTS, *FEWER_BYTES]
    return Check(
        tool,
        ["compute-sanitizer", *options, *PYTEST, *tests, "-k", "gpu or cuda"],
        {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},  # Or an overrun would stay inside the cache.
    )


def on_two_gpus(gpus: int, scratch: Path) -> list[Check]:
    """Two cards if there are two, and otherwise one that the double shows as two."""
    command = [*PYTEST, "-n", "3", "-m", "two_gpus"]
    if gpus > 1:
        return [Check("two-gpus", command)]
    toolkit = Path(shutil.which("nvcc") or "").resolve().parent.parent
    source, double = ROOT / "test" / "two_gpus" / "double.cpp", scratch / "double.so"
    flags = ["-std=c++20", "-O2", "-shared", "-fPIC", f"-I{toolkit / 'include'}"]
    subprocess.run(["c++", *flags, source, "-o", double], check=True)
    return [
        Check(name, command, {"LD_PRELOAD": str(double), "DOUBLE_PEER_ACCESS": access})
        for name, access in (("double-peers", "1"), ("double-apart", "0"))
    ]


def from_ptx(build: Path, scratch: Path) -> Check:
    """The tests that reach the kernels, on a copy of the package that has this build's library."""
    python = scratch / build.name
    shutil.copytree(ROOT / "python", python)
    shutil.copytree(build / "installed", python / "torch_blit", dirs_exist_ok=True)
    tests = ["test/operators", "test/packing", "test/transfers/test_link.py"]
    tests += ["test/drop_in/test_likeness.py"]
    return Check(
        build.name,
        [*PYTEST, "-n", "4", *tests, "-m", "not large", "-k", "gpu or cuda or link"],
        {"PYTHONPATH": os.pathsep.join([str(python), os.environ.get("PYTHONPATH", "")])},
    )


def rounds_of_checks(
    cases: int, soak_seconds: int, other_machines: list[Check]
) -> list[list[Check]]:
    """The checks of a round run side by side."""
    workers = ["-n", str(max((os.cpu_count() or 1) // 2, 1)), "--dist", "worksteal"]
    soaks = [
        Check(
            f"soak-{name}",
            [*PYTEST, "-s", "test/transfers/test_soak.py"],
            {"TORCH_BLIT_SOAK_SECONDS": str(soak_seconds), "PYTORCH_CUDA_ALLOC_CONF": setting},
        )
        for name, setting in ALLOCATORS.items()
    ]
    return [
        [
            Check("suite", [*PYTEST, *workers, "-m", "not large", "--durations=10"]),
            Check(
                "large",
                [*PYTEST, "test/operators/test_large.py", "--durations=3"],
                {"OMP_NUM_THREADS": "8"},
            ),
        ],
        [
            Check(
                "properties",
                [*PYTEST, *workers, "-rP", PROPERTIES],
                {"TORCH_BLIT_CASES": str(cases)},
            ),
            *map(sanitized, ["memcheck", "racecheck", "initcheck", "synccheck"]),
            *soaks,
        ],
        [
            Check(
                "opinfos",
                [*PYTEST, *workers, "-rP", "test/drop_in/test_opinfos.py", "-k", "cuda"],
                {"TORCH_BLIT_SLOW_TESTS": "1"},
            ),
            *other_machines,
        ],
    ]


def run(logs: Path, check: Check) -> bool:
    log, start = logs / f"{check.name}.log", time.monotonic()
    environment = {
        **os.environ,
        "OMP_NUM_THREADS": "2",
        "PYTHONUNBUFFERED": "1",
        **check.environment,
    }
    with log.open("w") as output:
        done = subprocess.run(
            check.command, cwd=ROOT, env=environment, stdout=output, stderr=subprocess.STDOUT
        )
    verdict = "passed" if done.returncode == 0 else f"FAILED, see {log}"
    last_line = log.read_text().rstrip().rpartition("\n")[2]
    print(f"{check.name}: {verdict}, in {time.monotonic() - start:.0f} s: {last_line}", flush=True)
    return done.returncode == 0


def count_gpus() -> int:
    """Without a GPU every test would skip, and so pass."""
    probe = "import torch, torch_blit as b; print(b.build_info.cuda and torch.cuda.device_count())"
    answer = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True).stdout
    if not (gpus := int(answer.strip() or 0)):
        raise SystemExit("These checks need a GPU, and torch-blit built with CUDA.")
    if not all(map(shutil.which, ["compute-sanitizer", "nvcc"])):
        raise SystemExit("These checks need the CUDA Toolkit's compute-sanitizer and nvcc on PATH.")
    return gpus


def run_all(arguments: argparse.Namespace, scratch: Path) -> bool:
    others = on_two_gpus(count_gpus(), scratch)
    others += [from_ptx(build, scratch) for build in arguments.from_ptx]
    rounds = rounds_of_checks(arguments.cases, arguments.soak_seconds, others)
    known = [check.name for checks in rounds for check in checks]
    if not set(arguments.names) <= set(known):
        raise SystemExit(f"The checks are {', '.join(known)}.")
    arguments.logs.mkdir(parents=True, exist_ok=True)
    passed: list[bool] = []
    for checks in rounds:
        wanted = [check for check in checks if check.name in (arguments.names or known)]
        with ThreadPoolExecutor(len(checks)) as pool:
            passed += pool.map(partial(run, arguments.logs), wanted)
    return all(passed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the checks to run (default: all)")
    parser.add_argument("--cases", type=int, default=100_000, help="random calls")
    parser.add_argument("--soak-seconds", type=int, default=180)
    parser.add_argument("--logs", type=Path, default=ROOT / "build" / "gpu-checks")
    parser.add_argument("--from-ptx", nargs="*", type=Path, default=[], help="older cards' builds")
    with tempfile.TemporaryDirectory() as scratch:
        raise SystemExit(not run_all(parser.parse_args(), Path(scratch)))


if __name__ == "__main__":
    main()
