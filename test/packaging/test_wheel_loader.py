"""How the portable wheel's library is chosen, from Python and from CMake."""

import dataclasses
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import torch_blit as blit
from torch_blit import _choose_library
from torch_blit._choose_library import choose_library
from torch_blit._library import LIBRARY_DIR

PACKAGE = Path(blit.__file__).parent
SERVED = [
    ("2.11.0+cu130", "13.0", "torch_2_11_cuda"),
    ("2.11.0+cpu", None, "torch_2_11_cpu"),
    ("2.12.1+cu126", "12.6", "torch_2_12_cuda"),
    ("2.12.1.post100", None, "torch_2_12_cpu"),
    ("2.12.0+rocm7.1", None, "torch_2_12_cpu"),
]
UNSERVED = ["2.1.0", "2.10.0+cu128", "2.13.0", "3.11.0", "2.12.0.dev20260301", "2.12.0a0+git1234"]


@pytest.fixture
def package(tmp_path):
    """A wheel for two releases, less its libraries."""
    folder = tmp_path / "torch_blit"
    shutil.copytree(PACKAGE / "share", folder / "share")
    for release in ("2_11", "2_12"):
        for form, cuda in (("cpu", ""), ("cuda", "12.9")):
            library = folder / "lib" / f"torch_{release}_{form}"
            library.mkdir(parents=True)
            info = dataclasses.asdict(blit.build_info) | {"cuda": cuda}
            (library / "build_info.json").write_text(json.dumps(info))
    return folder


def with_driver(monkeypatch, newest_cuda):
    monkeypatch.setattr(_choose_library, "_newest_cuda_of_driver", lambda: newest_cuda)


@pytest.mark.parametrize(("version", "cuda", "folder"), SERVED)
def test_the_folder_follows_pytorch(package, monkeypatch, version, cuda, folder):
    with_driver(monkeypatch, (13, 0))
    assert choose_library(package / "lib", version, cuda) == package / "lib" / folder


@pytest.mark.parametrize("version", UNSERVED)
def test_another_pytorch_is_told_to_build_from_source(package, version):
    with pytest.raises(ImportError, match="pip install --no-build-isolation") as error:
        choose_library(package / "lib", version, None)
    assert f"2.11, 2.12, but this is {version}." in str(error.value)


@pytest.mark.parametrize(
    ("torch_cuda", "driver"), [("12.8", None), ("12.8", (11, 8)), ("13.0", (12, 8))], ids=str
)
def test_the_cpu_is_served_where_pytorch_has_no_gpu_either(
    package, monkeypatch, torch_cuda, driver
):
    with_driver(monkeypatch, driver)
    assert choose_library(package / "lib", "2.11.0", torch_cuda).name == "torch_2_11_cuda"


@pytest.mark.parametrize("driver", [(12, 2), (12, 8), (13, 0)], ids=str)
def test_a_pytorch_for_cuda_12_is_served_from_driver_535_on(package, monkeypatch, driver):
    with_driver(monkeypatch, driver)
    assert choose_library(package / "lib", "2.11.0+cu126", "12.6").name == "torch_2_11_cuda"


@pytest.mark.skipif(shutil.which("cc") is None, reason="needs a C compiler")
def test_an_older_driver_is_refused(package, tmp_path):
    driver = "int cuDriverGetVersion(int* version) { *version = 12000; return 0; }"
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(build, input=driver, text=True, check=True)
    code = (
        "import pathlib, runpy, sys; choose = runpy.run_path(sys.argv[1])['choose_library'];"
        "choose(pathlib.Path(sys.argv[2]), '2.11.0+cu128', '12.8')"
    )
    error = subprocess.run(
        [sys.executable, "-c", code, _choose_library.__file__, package / "lib"],
        env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    ).stderr.splitlines()[-1]
    assert error.startswith("ImportError")
    assert "driver 535 or later, but this one stops at CUDA 12.0" in error


def test_the_operators_and_the_binding_load_from_a_release_folder(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "torch_blit", ignore=shutil.ignore_patterns("lib"))
    release = "_".join(torch.__version__.split(".")[:2])
    if not _choose_library._RELEASE.fullmatch(torch.__version__):
        pytest.skip("the wheel serves only releases of PyTorch")
    (copy / "lib").mkdir()
    for form in ("cpu", "cuda"):
        (copy / "lib" / f"torch_{release}_{form}").symlink_to(LIBRARY_DIR)
    code = """
import sys, torch, torch_blit as blit
dsts = [torch.zeros(2)]
blit.foreach_copy_(dsts, [torch.ones(2)])
print(dsts[0].tolist(), [name for name in sys.modules if name.startswith("torch_blit.lib.")][-1])
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    module = f"torch_blit.lib.torch_{release}_{'cuda' if torch.version.cuda else 'cpu'}"
    has_binding = any(LIBRARY_DIR.glob("_binding*"))
    assert done.stdout == f"[1.0, 1.0] {module}{'._binding' * has_binding}\n", done.stderr


def cmake_links(package, version, cuda):
    """What CMake prints for a project that finds the package beside this PyTorch."""
    root = package.parent
    (root / "torch" / "lib").mkdir(parents=True)
    (root / "torch" / "version.py").write_text(f"__version__ = '{version}'\n")
    for name in ["cpu", "cuda"] if cuda else ["cpu"]:
        (root / "torch" / "lib" / f"libtorch_{name}.so").touch()
    (root / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(probe NONE)\n"
        "find_package(TorchBlit REQUIRED)\n"
        "get_target_property(links TorchBlit::torch_blit INTERFACE_LINK_LIBRARIES)\n"
        'message("${links}")\n'
    )
    command = [
        "cmake",
        "-S",
        root,
        "-B",
        root / "build",
        f"-DCMAKE_PREFIX_PATH={package}/share/cmake",
    ]
    return " ".join(subprocess.run(command, capture_output=True, text=True).stderr.split())


@pytest.mark.skipif(shutil.which("cmake") is None, reason="needs CMake")
class TestCMake:
    @pytest.mark.parametrize(("version", "cuda", "folder"), SERVED)
    def test_it_links_the_same_folder(self, package, version, cuda, folder):
        links = cmake_links(package, version, cuda)
        assert f"{package}/lib/{folder}/libtorch_blit.so" in links
        assert ("libtorch_cuda.so" in links) == bool(cuda)

    @pytest.mark.parametrize("version", UNSERVED)
    def test_it_refuses_the_same_versions(self, package, version):
        assert "built for PyTorch 2.11, 2.12, which is not" in cmake_links(package, version, None)
