"""Results as a Markdown table."""

import statistics
from collections.abc import Callable
from dataclasses import replace

from torch_blit.bench.timing import Result


def _tenth_percentile(values: list[float]) -> float:
    return statistics.quantiles(values, n=10, method="inclusive")[0]


def _summaries(group: str, results: list[Result]) -> list[Result]:
    first = replace(results[0], seconds=0.0, bytes=0)
    peers = [peer for peer in first.ratios if all(peer in r.ratios for r in results)]

    def row(name: str, target: float | None, statistic: Callable[[list[float]], float]) -> Result:
        ratios = {peer: statistic([result.ratios[peer] for result in results]) for peer in peers}
        return replace(first, name=f"{group}: {name}", target=target, ratios=ratios)

    rows = [row(f"geometric mean of {len(results)}", first.mean_target, statistics.geometric_mean)]
    if first.tenth_target is not None:
        rows.append(row("tenth percentile", first.tenth_target, _tenth_percentile))
    return [*rows, row("worst", first.target, min)]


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


def cases_behind_eager(results: list[Result], share: float, limit_is_eager: bool = False) -> str:
    compared = [result for result in results if limit_is_eager or "eager" in result.ratios]
    behind = [r.name for r in compared if r.ratios["blit"] < (1 - share) * r.ratios.get("eager", 1)]
    count = f"Behind eager by over {share:.0%}: {len(behind)} of {len(compared)}."
    return "\n".join([count, *(f"- {name}" for name in behind)])
