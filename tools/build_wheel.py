"""Builds the portable wheel: one core, and a thin operator library for each release of PyTorch.

The compilers come from conda-forge, by micromamba. One PyTorch at a time is on the disk.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import check_kernels

ROOT = Path(__file__).resolve().parent.parent
TORCH_RELEASES = ("2.11", "2.12", "2.13", "2.14", "2.15", "2.16")
ARCHITECTURES = "7.5;8.0;8.6;9.0;10.0;12.0+PTX"
PLATFORM = "manylinux_2_28_x86_64"
MAX_BYTES = 30_000_000
# A static CUDA 12 runtime serves drivers for CUDA 12 and 13 alike.
TOOLCHAIN = [
    *("gxx_linux-64=12", "sysroot_linux-64=2.28", "python=3.10", "pip", "cmake", "ninja"),
    *("cuda-version=12.9", "cuda-nvcc-tools", "cuda-nvcc-impl", "cuda-nvcc-dev_linux-64"),
    *("cuda-cudart-static", "cuda-cudart-dev", "cuda-cuobjdump", "patchelf"),
]
TORCH_LIBRARIES = [
    f"lib{name}.so"
    for name in ("c10", "c10_cuda", "shm", "torch_cpu", "torch_cuda", "torch_python")
]


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def conda_environment(folder: Path, *packages: str) -> Path:
    if shutil.which("micromamba") is None:
        raise SystemExit("The portable wheel needs micromamba on PATH, to fetch its compilers.")
    action = "install" if folder.exists() else "create"
    channel = ("--override-channels", "--channel", "conda-forge")
    run("micromamba", action, "--quiet", "--yes", "--prefix", folder, *channel, *packages)
    return folder


def activate_toolchain(work: Path) -> Path:
    toolchain = conda_environment(work / "toolchain", *TOOLCHAIN)
    os.environ.pop("PYTHONPATH", None)
    os.environ["PATH"] = f"{toolchain / 'bin'}{os.pathsep}{os.environ['PATH']}"
    run("python", "-m", "pip", "install", "--quiet", "-r", ROOT / "requirements" / "wheel.txt")
    return toolchain


def old_cpp_runtime(work: Path, toolchain: Path) -> Path:
    """A folder whose libstdc++ is one that manylinux allows, with what is newer linked in."""
    old = conda_environment(work / "old-runtime", "--no-deps", "libstdcxx-ng=7.5")
    (recent,) = toolchain.glob("lib/gcc/*/*/libstdc++.a")
    folder = work / "runtime"
    folder.mkdir(exist_ok=True)
    (folder / "libstdc++.so").write_text(f'INPUT("{old}/lib/libstdc++.so.6" "{recent}")\n')
    return folder


def set_compilers(work: Path, toolchain: Path) -> None:
    compiler = str(toolchain / "bin" / "x86_64-conda-linux-gnu-g++")
    os.environ.update(
        CXX=compiler,
        CUDAHOSTCXX=compiler,
        CUDACXX=str(toolchain / "bin" / "nvcc"),
        CXXFLAGS=f"-ffile-prefix-map={work}=. -ffile-prefix-map={ROOT}=.",
        CUDAFLAGS="",
        LDFLAGS=f"-L{old_cpp_runtime(work, toolchain)} -Wl,--exclude-libs,ALL",
        TORCH_CUDA_ARCH_LIST=ARCHITECTURES,
    )


@contextmanager
def libtorch(release: str, work: Path) -> Iterator[Path]:
    """The headers and libraries of a release, without the gigabytes that it needs to run."""
    shutil.rmtree(work / "torch", ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=work) as folder:
        # Any Python that every release supports will do: the C++ is the same.
        wanted = ("--python-version=3.12", f"--platform={PLATFORM}", f"torch=={release}.0")
        download = ("download", "--quiet", "--no-deps", "--no-cache-dir", "--dest", folder)
        run("python", "-m", "pip", *download, *wanted)
        parts = ("torch/include/", "torch/version.py", *(f"torch/lib/{n}" for n in TORCH_LIBRARIES))
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            wheel.extractall(work, [name for name in wheel.namelist() if name.startswith(parts)])
    yield work / "torch"
    shutil.rmtree(work / "torch")


def build_part(part: str, torch: Path, work: Path, jobs: int) -> None:
    build = work / ("core" if part == "core" else "operators")
    os.environ["TORCH_BLIT_CUDA"] = "0" if part == "cpu" else "1"
    options = {
        "TORCH_BLIT_WHEEL_PART": part,
        "TORCH_BLIT_UNITY": "ON",
        "TORCH_ROOT": torch,
        "Python_EXECUTABLE": shutil.which("python"),
        "CMAKE_REQUIRE_FIND_PACKAGE_Python": "ON",
        "CMAKE_INSTALL_PREFIX": work / "prebuilt",
    }
    flags = [f"-D{name}={value}" for name, value in options.items()]
    run("cmake", "-S", ROOT, "-B", build, "-G", "Ninja", "--no-warn-unused-cli", *flags)
    run("cmake", "--build", build, "--parallel", str(jobs))
    run("cmake", "--install", build, "--strip")


def forget_the_toolchain(libraries: Path) -> None:
    """Its compiler adds its own folder to the search path of all that it links."""
    for library in libraries.rglob("*.so"):
        run(
            "patchelf",
            "--set-rpath",
            "$ORIGIN" if library.parent == libraries else "$ORIGIN/..",
            library,
        )
        if os.fsencode(libraries.parent.parent) in library.read_bytes():
            raise SystemExit(f"{library} names the folder that it was built in.")


def package(work: Path, dist: Path) -> Path:
    forget_the_toolchain(work / "prebuilt" / "lib")
    with tempfile.TemporaryDirectory(dir=work) as folder:
        # A copy, so that nothing which another build left in the checkout gets in.
        source, audited = Path(folder) / "source", Path(folder) / "audited"
        built = shutil.ignore_patterns("lib", "include", "share", "*.egg-info", "__pycache__")
        shutil.copytree(ROOT / "python", source / "python", ignore=built)
        for name in ("pyproject.toml", "setup.py", "README.md"):
            shutil.copy(ROOT / name, source)
        os.environ["TORCH_BLIT_PREBUILT"] = str(work / "prebuilt")
        stable_abi = "--config-setting=--build-option=--py-limited-api=cp310"
        run("python", "-m", "build", "--wheel", stable_abi, "--outdir", folder, source)
        (plain,) = Path(folder).glob("*.whl")
        from_torch = [f"--exclude={name}" for name in TORCH_LIBRARIES]
        policy = ("--plat", PLATFORM, "--only-plat")
        run("auditwheel", "repair", *policy, *from_torch, "--wheel-dir", audited, plain)
        (wheel,) = audited.iterdir()
        bindings = work.glob("prebuilt/lib/*/_binding.abi3.so")
        run("abi3audit", "--strict", "--assume-minimum-abi3=3.10", *bindings)
        if wheel.stat().st_size > MAX_BYTES:
            raise SystemExit(f"The wheel has {wheel.stat().st_size} bytes, over {MAX_BYTES}.")
        dist.mkdir(exist_ok=True)
        return Path(shutil.copy(wheel, dist))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="for the compilers and the builds")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--torch", nargs="+", default=TORCH_RELEASES, help="releases, such as 2.12")
    arguments = parser.parse_args()
    work = arguments.work.resolve()
    set_compilers(work, activate_toolchain(work))
    shutil.rmtree(work / "prebuilt", ignore_errors=True)
    for position, release in enumerate(arguments.torch):
        with libtorch(release, work) as torch:
            for part in ["core", "cpu", "cuda"] if position == 0 else ["cpu", "cuda"]:
                print(f"=== PyTorch {release}: {part}", flush=True)
                build_part(part, torch, work, arguments.jobs)
    check_kernels.check(work / "prebuilt" / "lib" / "libtorch_blit_core.so")
    wheel = package(work, ROOT / "dist")
    print(f"Wrote {wheel}, of {wheel.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
