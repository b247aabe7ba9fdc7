"""The benchmark: each case beside PyTorch and the measured limit of the hardware."""

import argparse
import json
import re
import sys
from dataclasses import asdict
from pathlib import Path

import torch

from torch_blit._about import about
from torch_blit._library import build_info
from torch_blit.bench import (
    awkward,
    background,
    cpu,
    files,
    gpu,
    link,
    lists,
    modules,
    offloaded,
    packed,
    pageable,
    peers,
    programs,
    real,
    scaled,
    served,
    wide,
)
from torch_blit.bench.case import Case, Table
from torch_blit.bench.report import cases_behind_eager, markdown
from torch_blit.bench.timing import Result, measure

TABLES = [
    real.GPU_TABLE,
    gpu.TABLE,
    *link.TABLES,
    pageable.TABLE,
    files.table(),
    background.TABLE,
    offloaded.TABLE,
    packed.TABLE,
    peers.TABLE,
    *lists.TABLES,
    *scaled.TABLES,
    modules.TABLE,
    programs.TABLE,
    *served.TABLES,
    *wide.TABLES,
    *awkward.TABLES,
    real.CPU_TABLE,
    cpu.table(),
    cpu.SMALL_TABLE,
]


def add_arguments(parser: argparse.ArgumentParser, tables: list[Table] = TABLES) -> None:
    parser.add_argument(
        "-t",
        "--table",
        action="append",
        choices=[table.name for table in tables],
        help="a table to run, and may be repeated (default: all that this machine can)",
    )
    parser.add_argument("-k", "--filter", type=_pattern, default="", help="a regex on case names")
    parser.add_argument("--compile", action="store_true", help="also time torch.compile (slow)")
    parser.add_argument(
        "--no-peers", action="store_true", help="time only torch-blit and the limit"
    )
    parser.add_argument("--rounds", type=_positive, default=7, help="timings a median is taken of")
    parser.add_argument("--seed", type=int, help="draws other cases, in the tables that draw")
    parser.add_argument("--each", action="store_true", help="print every case of a group")
    parser.add_argument("--list", action="store_true", help="name the cases and run none")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every result here too")


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def _selected(arguments: argparse.Namespace, tables: list[Table]) -> list[tuple[Table, list[Case]]]:
    has_gpu = bool(build_info.cuda) and torch.cuda.is_available()
    selected = []
    for table in tables:
        if arguments.table and table.name not in arguments.table:
            continue
        seed = [arguments.seed] if table.takes_a_seed and arguments.seed is not None else []
        cases = [case for case in table.cases(*seed) if arguments.filter.search(case.name)]
        if cases and table.needs_gpu and not has_gpu and not arguments.list:
            print(f"Skipping the {table.name} table: it needs CUDA and a GPU.", file=sys.stderr)
        elif cases:
            selected.append((table, cases))
    return selected


def _measure_all(table: Table, cases: list[Case], arguments: argparse.Namespace) -> list[Result]:
    if table.needs_gpu:
        # Each CUDA graph of an earlier table left a pool that slows PyTorch's non-blocking copies.
        torch._C._host_emptyCache()
    results = []
    for number, case in enumerate(cases, 1):
        torch.manual_seed(0)
        results.append(measure(case, arguments.rounds, arguments.compile, not arguments.no_peers))
        figure = results[-1].ratios["blit"]
        print(f"[{table.name} {number}/{len(cases)}] {case.name}: {figure:.2f}", file=sys.stderr)
    return results


def run(arguments: argparse.Namespace, tables: list[Table] = TABLES) -> None:
    selected = _selected(arguments, tables)
    if not selected:
        raise SystemExit(
            "No case to run here. `bench --list` names the cases. Most tables need a GPU, and "
            "`peers` needs two."
        )
    if arguments.list:
        for table, cases in selected:
            print("\n".join(f"{table.name}: {case.name}" for case in cases))
        return

    machine = about()
    measured: dict[str, object] = {}

    def save() -> None:
        if arguments.json:
            arguments.json.write_text(
                json.dumps({"machine": machine, "tables": measured}, indent=1)
            )

    save()  # A path that cannot be written fails now, and not after the run.
    print("; ".join(f"{name}: {value}" for name, value in machine.items()))
    for table, cases in selected:
        results = _measure_all(table, cases, arguments)
        print(f"\n{table.meaning}\n\n{markdown(results, not arguments.each)}", flush=True)
        if table.behind_eager is not None and not arguments.no_peers:
            behind = cases_behind_eager(results, table.behind_eager, table.limit_is_eager)
            print(f"\n{behind}", flush=True)
        measured[table.name] = [asdict(result) for result in results]
        save()
