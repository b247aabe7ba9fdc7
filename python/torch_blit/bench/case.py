"""What a benchmark case is."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

Call = Callable[[], Any]
Timer = Callable[[Call], float]
"""Seconds for one call."""

SHORT_NAMES = {
    torch.float64: "f64",
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float8_e4m3fn: "e4m3",
    torch.uint8: "u8",
    torch.int32: "i32",
    torch.int64: "i64",
}
_DTYPE_NAMES = """
bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float8_e4m3fn float8_e4m3fnuz float8_e5m2
float8_e5m2fnuz float8_e8m0fnu float16 bfloat16 float32 float64 complex32 complex64 complex128
"""
DTYPES: list[torch.dtype] = [getattr(torch, name) for name in _DTYPE_NAMES.split()]


@dataclass
class Work:
    """A case's tensors, bound into calls. Each call's figure is `limit`'s time over its own."""

    blit: Call
    check: Callable[[], bool]
    """Runs `blit` and says whether its result is right."""
    limit: Call
    timer: Timer
    peers: dict[str, Call] = field(default_factory=dict)
    compile_peer: Callable[[], Call] | None = None
    limit_scale: float = 1.0
    """The case's bytes over the limit's."""
    bytes: int = 0
    peer_shares: dict[str, float] = field(default_factory=dict)
    """How much of the case a peer's call does, if not all."""
    needs_warm_up: bool = True
    operands: object = None
    """Kept alive for calls that know only their addresses, as a graph's replay does."""
    resources: ExitStack = field(default_factory=ExitStack)
    """Closed once the case has been measured."""


@dataclass(frozen=True)
class Case:
    name: str
    target: float | None
    prepare: Callable[[], Work]
    group: str = ""
    """Cases of a group print as its geometric mean and its worst."""
    mean_target: float | None = None
    tenth_target: float | None = None
    """If there is one, the group prints its tenth percentile too."""


@dataclass(frozen=True)
class Table:
    name: str
    meaning: str
    needs_gpu: bool
    cases: Callable[..., Iterable[Case]]
    behind_eager: float | None = None
    """No case should be slower than eager PyTorch by more than this share."""
    limit_is_eager: bool = False
    takes_a_seed: bool = False
    """Whether `cases` does, for what it draws."""


def short(dtype: torch.dtype) -> str:
    return SHORT_NAMES.get(dtype, str(dtype).removeprefix("torch."))


def cast_name(src: torch.dtype, dst: torch.dtype) -> str:
    return short(src) if src == dst else f"{short(src)}>{short(dst)}"


def sample(shape: Iterable[int], dtype: torch.dtype, device: str) -> Tensor:
    """Random values that every dtype can take, so that PyTorch's casts are a reference."""
    values = torch.empty(tuple(shape), device=device)
    if dtype == torch.bool:
        return values.uniform_() < 0.5
    return values.uniform_(0, 90).to(dtype)


def same_bits(a: Tensor, b: Tensor) -> bool:
    def raw(tensor: Tensor) -> Tensor:
        return tensor.to(a.device).contiguous().view(-1).view(torch.uint8)

    return a.dtype == b.dtype and torch.equal(raw(a), raw(b))
