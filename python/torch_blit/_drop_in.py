"""The switch that has torch-blit serve PyTorch's own copies, and its report."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

import torch_blit._library  # noqa: F401


def enable() -> None:
    """From now on, in every thread, serves those of PyTorch's copies that it does faster.

    These are `copy_` (and so `to`, `clone`, `contiguous` and the like), `_foreach_copy_`, `cat`,
    `roll`, `flip` and `constant_pad_nd`. Results, errors and ordering stay PyTorch's.
    """
    torch.ops.blit._enable()


def disable() -> None:
    """Leaves every call to PyTorch again. The report stays as it is."""
    torch.ops.blit._disable()


def is_enabled() -> bool:
    """Whether PyTorch's own copies are being served."""
    return bool(torch.ops.blit._is_enabled())


@contextmanager
def enabled() -> Iterator[None]:
    """Calls `enable`, for the whole process, and at the end restores what was."""
    restore = enable if is_enabled() else disable
    try:
        enable()
        yield
    finally:
        restore()


@dataclass(frozen=True)
class ReportRow:
    operator: str
    served: bool
    detail: str
    """The route of calls that were served, or the reason for declining."""
    calls: int
    bytes: int


@dataclass(frozen=True, repr=False)
class Report:
    """What became of PyTorch's calls. It prints as a table."""

    rows: tuple[ReportRow, ...]

    @property
    def served(self) -> int:
        return sum(row.calls for row in self.rows if row.served)

    @property
    def declined(self) -> int:
        return sum(row.calls for row in self.rows if not row.served)

    @property
    def served_bytes(self) -> int:
        """The bytes that the served calls wrote."""
        return sum(row.bytes for row in self.rows)

    def __repr__(self) -> str:
        lines = [
            f"torch-blit served {self.served:,} calls ({self.served_bytes / 1e6:,.1f} MB) "
            f"and declined {self.declined:,}"
        ]
        if self.rows:
            lines.append(f"  {'operator':<14} {'calls':>11} {'MB':>11}  route, or why declined")
        for row in self.rows:
            megabytes = f"{row.bytes / 1e6:,.1f}" if row.served else "-"
            detail = row.detail if row.served else f"declined: {row.detail}"
            lines.append(f"  {row.operator:<14} {row.calls:>11,} {megabytes:>11}  {detail}")
        return "\n".join(lines)


def report() -> Report:
    """The calls since `enable` or `enabled` last turned serving on."""
    return Report(tuple(ReportRow(*row) for row in torch.ops.blit._report()))
