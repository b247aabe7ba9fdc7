"""The README's chart of whole programs, from the benchmark's JSON. It needs matplotlib."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

COMMAND = "python -m torch_blit bench -t programs -t offload -t files --json results.json"
WITHOUT, PEER, OURS = "without torch-blit", "the best other library", "with torch-blit"
COLOURS = {WITHOUT: "#9aa0a6", PEER: "#e69f00", OURS: "#0072b2"}
BAR_HEIGHT = 0.28

Ratios = dict[str, float]


@dataclass(frozen=True)
class Row:
    label: str
    table: str
    case: str
    usual: str | None = None
    """The peer that stands for the program without us. With none, that is the case's limit."""
    peers_case: str | None = None
    """The case in which the peers are timed, if it is another."""


@dataclass(frozen=True)
class Bar:
    series: str
    speed_up: float
    note: str = ""


_LARGE, _SMALL = (
    f"{blocks} MiB, pageable, short" for blocks in ("12 blocks of 236", "40 blocks of 29")
)
_PACKED = "12 blocks of 236 MiB, packed and pinned, short"
ROWS = [
    Row("Offloaded model, layers of 236 MiB", "offload", _LARGE, "accelerate"),
    Row("The same, packed and pinned", "offload", _PACKED, "accelerate", _LARGE),
    Row("Offloaded model, layers of 29 MiB", "offload", _SMALL, "accelerate"),
    Row("A cached checkpoint onto the GPU", "files", "4 GB, cached", "eager"),
    Row('Llama to("cuda"), by the switch', "programs", 'Llama: to("cuda")'),
    Row("Llama under save_on_cpu, by the switch", "programs", "Llama: a step under save_on_cpu"),
    Row("Whisper's forward pass, by the switch", "programs", "Whisper-small forward, GPU time"),
    Row("Llama decoding, by the switch", "programs", "Llama: decoding"),
]


def bars_of(row: Row, results: dict[tuple[str, str], Ratios]) -> list[Bar]:
    """Empty if the run lacks the case, or the peer that it is measured against."""
    ours = results.get((row.table, row.case))
    peers = dict(results.get((row.table, row.peers_case or row.case), {}))
    peers.pop("blit", None)
    usual = 1.0 if row.usual is None else peers.pop(row.usual, None)
    if ours is None or usual is None:
        return []
    bars = [Bar(WITHOUT, 1.0, row.usual or "")]
    if peers:
        best = max(peers, key=peers.__getitem__)
        bars.append(Bar(PEER, peers[best] / usual, best))
    return [*bars, Bar(OURS, ours["blit"] / usual)]


def _draw_row(axes: Any, position: int, bars: list[Bar]) -> None:
    for index, bar in enumerate(bars):
        y = position + (index - (len(bars) - 1) / 2) * BAR_HEIGHT
        drawn = axes.barh(y, bar.speed_up, BAR_HEIGHT, color=COLOURS[bar.series], label=bar.series)
        axes.bar_label(drawn, [f"{bar.speed_up:.1f}  {bar.note}".strip()], fontsize=8, padding=3)


def draw(results: Path, picture: Path) -> None:
    from matplotlib.figure import Figure

    run = json.loads(results.read_text())
    ratios = {
        (table, case["name"]): case["ratios"]
        for table, cases in run["tables"].items()
        for case in cases
    }
    rows = {row.label: bars for row in ROWS if (bars := bars_of(row, ratios))}
    if not rows:
        raise SystemExit(f"{results} has none of the chart's cases. Run `{COMMAND}`.")

    figure = Figure(figsize=(8.5, 1 + 0.48 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for position, bars in enumerate(rows.values()):
        _draw_row(axes, position, bars)
    axes.set_yticks(range(len(rows)), rows)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.margins(x=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    handles, labels = axes.get_legend_handles_labels()
    legend = dict(zip(labels, handles, strict=True))
    axes.legend(legend.values(), legend, loc="lower right", frameon=False)
    machine = run["machine"]
    axes.set_xlabel(f"Times as fast, on {machine['GPUs']} with PyTorch {machine['PyTorch']}")
    figure.savefig(picture, dpi=110)
