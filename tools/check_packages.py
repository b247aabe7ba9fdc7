"""Installs the committed source as a wheel, an sdist, a git URL and an editable checkout.

Each goes into a fresh environment outside the checkout and makes a copy there. The wheel also runs
the demo. The environments borrow the running Python's PyTorch. With ccache, the four builds cost
about one.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from environment import create

ROOT = Path(__file__).resolve().parent.parent
INSPECT = """
import pathlib, sys, torch
assert torch.ops.blit._is_enabled(), "TORCH_BLIT=1 was not read"
import torch_blit
matrix = torch.arange(12).view(3, 4).t()
assert torch_blit.to({"a": matrix}, copy=True)["a"].equal(matrix)
package = pathlib.Path(torch_blit.__file__).parent
assert package.is_relative_to(sys.argv[1]), f"imported from {package}"
for name in ("py.typed", "include/torch_blit/ops.h", "share/cmake/TorchBlit/TorchBlitConfig.cmake"):
    assert (package / name).exists(), f"{name} is missing"
"""


def run(*command: str | Path, cwd: Path) -> None:
    done = subprocess.run(
        command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode != 0:
        raise SystemExit(f"{done.stdout}\nFailed: {' '.join(map(str, command))}")


def check(name: str, work: Path, *install: str | Path, home: Path | None = None) -> None:
    folder = work / name
    create(folder, borrow=True)
    python = folder / "bin" / "python"
    if "--no-build-isolation" in install:  # The setuptools that comes with Python 3.11 is too old.
        run(python, "-m", "pip", "install", "setuptools>=70.1", cwd=folder)
    run(python, "-m", "pip", "install", "--no-deps", "--no-cache-dir", *install, cwd=folder)
    run("env", "TORCH_BLIT=1", python, "-c", INSPECT, home or folder, cwd=folder)
    print(f"{name}: installed, and it works", flush=True)


def run_demo(folder: Path) -> None:
    examples = shutil.copytree(ROOT / "examples", folder / "examples")
    run(folder / "bin" / "python", examples / "demo.py", "--small", cwd=folder)


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary).resolve()
        os.environ.pop("PYTHONPATH", None)
        os.environ.update(TMPDIR=str(work), CCACHE_BASEDIR=str(work))
        if shutil.which("ccache"):
            os.environ.update(
                CMAKE_CXX_COMPILER_LAUNCHER="ccache", CMAKE_CUDA_COMPILER_LAUNCHER="ccache"
            )
        source, dist = work / "source", work / "dist"
        run("git", "clone", ROOT, source, cwd=work)
        for kind in ("sdist", "wheel"):
            build = f"import setuptools.build_meta as m; m.build_{kind}({str(dist)!r})"
            run(sys.executable, "-c", build, cwd=source)
        check("wheel", work, *dist.glob("*.whl"))
        run_demo(work / "wheel")
        check("sdist", work, "--no-build-isolation", *dist.glob("*.tar.gz"))
        check("git", work, f"git+{source.as_uri()}")  # This one under pip's build isolation.
        check("editable", work, "--no-build-isolation", "--editable", source, home=source)


if __name__ == "__main__":
    main()
