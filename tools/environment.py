"""Prints the path of a Python that has PyTorch and the named sets of requirements.

That is the running Python if it lacks nothing, and then no network is used. Otherwise it is a
virtual environment, which borrows the running Python's packages if PyTorch is among them.
"""

import argparse
import re
import shutil
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

REQUIREMENTS = Path(__file__).resolve().parent.parent / "requirements"


def version_of(package: str, folders: list[str]) -> str | None:
    return next((d.version for d in metadata.distributions(name=package, path=folders)), None)


def is_met(requirement: str, folders: list[str]) -> bool:
    version = version_of(re.split("[<=>]", requirement)[0], folders)
    return version is not None and requirement.partition("==")[2] in ("", version)


def has_recent_cmake() -> bool:
    if shutil.which("cmake") is None:
        return False
    banner = subprocess.check_output(["cmake", "--version"], text=True)
    return [int(part) for part in re.findall(r"\d+", banner)[:2]] >= [3, 25]


def create(folder: Path, *, borrow: bool) -> Path:
    """Makes a virtual environment unless it is there, and returns its site-packages."""
    if not (folder / "bin" / "pip").exists():
        venv.create(folder, with_pip=True, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    # Not system_site_packages: that skips the running Python if it is a virtual environment too.
    # From sys.path, so that what the running Python has borrowed is lent on.
    installed = [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
    lenders = [path for path in installed if borrow and Path(path) != packages]
    (packages / "borrowed.pth").write_text("\n".join(lenders))
    return packages


def provide(folder: Path, wanted: list[str]) -> Path:
    if all(is_met(requirement, sys.path) for requirement in wanted):
        return Path(sys.executable)
    borrow = version_of("torch", sys.path) is not None
    folders = [str(create(folder, borrow=borrow)), *(sys.path if borrow else [])]
    python = folder / "bin" / "python"
    if missing := [requirement for requirement in wanted if not is_met(requirement, folders)]:
        # Without the pin, torchvision would bring along a PyTorch of its own choosing.
        if torch_version := version_of("torch", folders):
            missing.append(f"torch=={torch_version}")
        subprocess.run([python, "-m", "pip", "install", *missing], stdout=sys.stderr, check=True)
    return python


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv", type=Path, help="where to install what is missing")
    parser.add_argument("sets", nargs="*", help="files in requirements/, such as test")
    arguments = parser.parse_args()
    wanted = [
        line
        for name in ["run", *arguments.sets]
        for line in (REQUIREMENTS / f"{name}.txt").read_text().splitlines()
        if line and not line.startswith("#")
    ]
    if not has_recent_cmake():
        wanted.append("cmake")
    print(provide(arguments.venv.absolute(), wanted))


if __name__ == "__main__":
    main()
