"""Installs the portable wheel beside each PyTorch that it claims, with no compiler on PATH.

Each environment is new. It runs the demo and the tests that depend on PyTorch's version.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from build_wheel import ROOT, activate_toolchain, conda_environment, run

# Python and PyTorch: each of either once, and the patch releases, which share a library.
FROM_PYPI = [
    ("3.10", "2.11.0"),
    ("3.11", "2.12.0"),
    ("3.12", "2.12.1"),
    ("3.13", "2.13.0"),
    ("3.14", "2.14.0"),
    ("3.12", "2.14.1"),
    ("3.11", "2.15.0"),
    ("3.14", "2.16.0"),
]
# PyPI has only CUDA builds for Linux.
CPU_FROM_CONDA = [("3.13", "2.14.1")]
TESTS = [
    "drop_in/test_likeness.py",
    "integration/test_autograd.py",
    "integration/test_list_wrappers.py",
    "integration/test_torchscript.py",
    "integration/test_versions.py",
    "operators/test_convert.py",
    "operators/test_errors.py",
    "operators/test_lists.py",
    "operators/test_to_copy.py",
    "packaging/test_releases.py",
]
INSPECT = """
import shutil, sys, torch, torch_blit
from torch_blit._ops import binding
assert not any(map(shutil.which, ["cc", "c++", "gcc", "g++", "nvcc", "cmake"]))
assert torch_blit.__file__.startswith(sys.prefix) and binding._module is not None
assert bool(torch_blit.build_info.cuda) == bool(torch.version.cuda)
assert torch_blit.is_enabled()
"""


def passes(wheel: Path, folder: Path, python_version: str, torch: str, *, cpu: bool) -> bool:
    from_conda = [f"pytorch-cpu={torch}"] if cpu else []
    home = conda_environment(folder / "env", f"python={python_version}", "pip", *from_conda)
    python = home / "bin" / "python"
    wanted = ["numpy", "pytest", "hypothesis", *([] if cpu else [f"torch=={torch}"])]
    run("uv", "pip", "install", "--quiet", "--no-cache", "--python", python, *wanted)
    run(python, "-m", "pip", "install", "--quiet", "--no-index", wheel)
    for name in ("examples", "test"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "pyproject.toml", folder)

    def ran(*arguments: str, **variables: str) -> bool:
        environment = os.environ | {"PATH": str(home / "bin")} | variables
        return subprocess.run([python, *arguments], cwd=folder, env=environment).returncode == 0

    return (
        ran("-c", INSPECT, TORCH_BLIT="1")
        and ran("examples/demo.py", "--small")
        and ran("-m", "pytest", "-q", "-rfE", *(f"test/{name}" for name in TESTS))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder that built the wheel, for its tools")
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--torch", nargs="+", default=[""], help="releases, such as 2.12")
    arguments = parser.parse_args()
    work, wheel = arguments.work.resolve(), arguments.wheel.resolve()
    activate_toolchain(work)
    results = {}
    for cpu, versions in ((False, FROM_PYPI), (True, CPU_FROM_CONDA)):
        for python, torch in versions:
            if torch.startswith(tuple(arguments.torch)):
                name = f"Python {python}, PyTorch {torch} for {'the CPU' if cpu else 'CUDA'}"
                print(f"=== {name}", flush=True)
                with tempfile.TemporaryDirectory(dir=work) as folder:
                    results[name] = passes(wheel, Path(folder), python, torch, cpu=cpu)
    for name, passed in results.items():
        print(f"{name}: {'passed' if passed else 'FAILED'}")
    raise SystemExit(not (results and all(results.values())))


if __name__ == "__main__":
    main()
