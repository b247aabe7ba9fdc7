"""Results as a Markdown table."""

import statistics
from dataclasses import replace

from torch_blit.bench.timing import Result


def _summaries(group: str, results: list[Result]) -> list[Result]:
    peers = [peer for peer in results[0].ratios if all(peer in r.ratios for r in results)]
    columns = {peer: [result.ratios[peer] for result in results] for peer in peers}
    first = replace(results[0], seconds=0.0, bytes=0)
    return [
        replace(
            first,
            name=f"{group}: geometric mean of {len(results)}",
            target=first.mean_target,
            ratios={peer: statistics.geometric_mean(values) for peer, values in columns.items()},
        ),
        replace(
            first,
            name=f"{group}: worst",
            ratios={peer: min(values) for peer, values in columns.items()},
        ),
    ]


def _with_groups_summarised(results: list[Result]) -> list[Result]:
    rows: dict[str, list[Result]] = {}
    for result in results:
        rows.setdefault(result.group or result.name, []).append(result)
    return [
        row
        for name, members in rows.items()
        for row in (_summaries(name, members) if len(members) > 1 else members)
    ]


def _speed(result: Result) -> str:
    if result.bytes:
        return f"{result.bytes / result.seconds / 1e9:.0f} GB/s"
    return f"{result.seconds * 1e6:.1f} us" if result.seconds else ""


def _target(result: Result) -> str:
    if result.target is None:
        return ""
    missed = round(result.ratios["blit"], 2) < result.target
    return f"{result.target:.2f}{' missed' if missed else ''}"


def markdown(results: list[Result], summarise: bool = True) -> str:
    rows = _with_groups_summarised(results) if summarise else results
    peers = list(dict.fromkeys(peer for row in rows for peer in row.ratios if peer != "blit"))
    table = [["case", *peers, "torch-blit", "target", "speed"], ["---"] * (len(peers) + 4)]
    for row in rows:
        figures = [f"{row.ratios[p]:.2f}" if p in row.ratios else "" for p in (*peers, "blit")]
        table.append([row.name, *figures, _target(row), _speed(row)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in table)
