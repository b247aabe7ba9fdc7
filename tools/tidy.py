"""Runs clang-tidy on every C++ source of some configured builds.

Nearly all of its time goes to other libraries' headers. So the tests are checked as one unit, as is
each folder of csrc/, and the library is configured with TORCH_BLIT_UNITY. The private names within
a unit must therefore differ.
"""

import argparse
import json
import shlex
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
Flags = tuple[str, ...]


def flags_of(command: str) -> Flags:
    words = shlex.split(command)
    flags = words[1 : words.index("-o")]
    return tuple(flag for flag in flags if not flag.startswith(("-W", "-fsanitize", "-fopenmp")))


def unit_of(source: Path) -> str:
    # The tests of the CUDA headers define names such as threadIdx, so they stay apart.
    is_test = source.parent == ROOT / "test" / "cpp" and not source.name.startswith("cuda_")
    # The files of csrc/cpu/loops/ each compile the same headers for another instruction set.
    is_core = source.parent.parent == ROOT / "csrc"
    return str(source.parent if is_test or is_core else source)


def units_of(builds: list[Path]) -> dict[tuple[str, Flags], list[Path]]:
    flags: dict[Path, Flags] = {}
    for build in builds:
        for entry in json.loads((build / "compile_commands.json").read_text()):
            if entry["file"].endswith(".cpp"):
                flags.setdefault(Path(entry["file"]).resolve(), flags_of(entry["command"]))
    # These are projects of their own.
    library_flags = (*flags[ROOT / "csrc" / "core" / "plan.cpp"], f"-I{ROOT}/ops/include")
    flags.update(dict.fromkeys(ROOT.glob("test/packaging/consumer/*.cpp"), library_flags))
    flags.update(dict.fromkeys(ROOT.glob("test/fuzz/*.cpp"), library_flags))
    # It needs CUDA's headers, as the library's own units do where CUDA is built.
    with_cuda = [each for each in flags.values() if any("cuda" in flag for flag in each)]
    if with_cuda:
        flags[ROOT / "test/two_gpus/double.cpp"] = with_cuda[0]
    units: dict[tuple[str, Flags], list[Path]] = {}
    for source, its_flags in flags.items():
        units.setdefault((unit_of(source), its_flags), []).append(source)
    return units


def check(sources: list[Path], flags: Flags) -> bool:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{source}"  // NOLINT\n' for source in sources)
        unit.flush()
        result = subprocess.run(
            ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", unit.name, "--", *flags],
            capture_output=True,
            text=True,
        )
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", nargs="+", type=Path)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    # The slow units start first.
    units = sorted(units_of(arguments.builds).items(), key=lambda unit: "/csrc/" in unit[0][0])
    with ThreadPoolExecutor(arguments.jobs) as pool:
        passed = list(pool.map(lambda unit: check(unit[1], unit[0][1]), units))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} units are clean")
    raise SystemExit(not all(passed))


if __name__ == "__main__":
    main()
