"""Work on the CPU: large tensors against a dense `Tensor.copy_`, and others against aten."""

import importlib.util
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch import bfloat16 as bf16
from torch import float32 as f32
from torch import float64 as f64
from torch import int16 as i16
from torch import int32 as i32
from torch import int64 as i64
from torch import uint8 as u8

import torch_blit as blit
from torch_blit.bench.case import DTYPES, Call, Case, Table, Timer, Work, cast_name, sample, short
from torch_blit.bench.cpu_tensors import GIB, PERIOD, empty, equal, random, repeated, zeros
from torch_blit.bench.gpu import COMMON_CASTS, permutations
from torch_blit.bench.timing import on_one_thread, wall_timer

View = Callable[[Tensor], Tensor]
Copy = tuple[Tensor, Tensor, Callable[[], bool]]
"""A destination, a source, and a call that copies and says whether the result is right."""

SQUARES = {8: [8192, 16384], 4: [16384, 16384], 2: [16384, 32768], 1: [32768, 32768]}
"""Matrices of 1 GiB, by the width of an element."""

NUMPY_DTYPES = {torch.bool, u8, i16, i32, i64, torch.float16, f32, f64}
NUMPY_PARTS = 16
"""Where NumPy, on its one thread, would take seconds a call, it does one of so many parts."""


def _copy(dst: Tensor, shape: Sequence[int], dtype: torch.dtype, view: View) -> Copy:
    period = sample([PERIOD], dtype, "cpu")
    src = view(repeated("src", shape, period))

    def check() -> bool:
        return equal(blit.copy_(dst, src), view(repeated("expected", shape, period.to(dst.dtype))))

    return dst, src, check


def permuted(
    shape: Sequence[int], order: Sequence[int], src: torch.dtype, dst: torch.dtype
) -> Copy:
    return _copy(
        zeros([shape[axis] for axis in order], dst), shape, src, lambda t: t.permute(*order)
    )


def pitched(shape: Sequence[int], src: torch.dtype, dst: torch.dtype, odd: bool = False) -> Copy:
    rows, columns = shape
    dst_pad, dst_skip, src_pad, src_skip = (131, 2, 77, 6) if odd else (256, 0, 512, 0)
    to = zeros([rows, columns + dst_pad], dst)[:, dst_skip : dst_skip + columns]
    return _copy(to, [rows, columns + src_pad], src, lambda t: t[:, src_skip : src_skip + columns])


def gathered(rows: int, columns: int, of: int) -> Copy:
    return _copy(zeros([rows, columns], f32), [rows, of], f32, lambda t: t[:, :columns])


def scattered(rows: int, columns: int, of: int) -> Copy:
    return _copy(zeros([rows, of], f32)[:, :columns], [rows, columns], f32, lambda t: t)


def stepped(count: int, src: torch.dtype, dst: torch.dtype) -> Copy:
    return _copy(zeros([2 * count], dst)[::2], [3 * count], src, lambda t: t[::3])


def broadcast(rows: int, columns: int) -> Copy:
    return _copy(zeros([rows, columns], f32), [rows, 1], f32, lambda t: t.expand(rows, columns))


@cache
def _limit_tensors() -> tuple[Tensor, Tensor]:
    return torch.zeros(GIB // 4), torch.ones(GIB // 4)


def _numpy_call(function: Callable[..., Any], *tensors: Tensor) -> Call | None:
    if importlib.util.find_spec("numpy") and all(t.dtype in NUMPY_DTYPES for t in tensors):
        return partial(function, *(tensor.numpy() for tensor in tensors))
    return None


def _numpy_copy(dst: Any, src: Any) -> None:
    dst[...] = src


def _numpy_sequence(dst: Any) -> None:
    dst[...] = importlib.import_module("numpy").arange(len(dst), dtype=dst.dtype)  # It has no out=.


def _with_numpy(work: Work, function: Callable[..., Any], *tensors: Tensor) -> Work:
    # NumPy goes in the destination's order, so the leading rows are how the whole would begin.
    # Long runs are timed whole: they are quick, and memcpy() changes its ways with their length.
    slow = function is _numpy_sequence or any(tensor.stride(-1) != 1 for tensor in tensors)
    rows = math.ceil(len(tensors[0]) / (NUMPY_PARTS if slow else 1))
    if call := _numpy_call(function, *(tensor[:rows] for tensor in tensors)):
        work.peers["NumPy"] = call
        work.peer_shares["NumPy"] = rows / len(tensors[0])
    return work


def _work(call: Call, check: Callable[[], bool], traffic: int, **peers: Call | None) -> Work:
    # The limit moves as many bytes as the case, so that the caches help both alike.
    dst, src = (tensor[: traffic // 8] for tensor in _limit_tensors())
    return Work(
        call,
        check,
        limit=lambda: dst.copy_(src),
        timer=wall_timer(gpu=False),
        peers={name: peer for name, peer in peers.items() if peer is not None},
        limit_scale=traffic / (2 * src.nbytes),
        bytes=traffic,
        needs_warm_up=False,  # The check has touched every page, and no cache holds the tensors.
    )


Copier = Callable[[Tensor, Tensor], Call | None]
"""Makes another library's call for a copy, if it has one."""


def large(make: Callable[[], Copy], copiers: dict[str, Copier]) -> Work:
    dst, src, check = make()
    work = _work(
        lambda: blit.copy_(dst, src),
        check,
        dst.nbytes + src.nbytes,
        eager=lambda: dst.copy_(src),
        **{name: copier(dst, src) for name, copier in copiers.items()},
    )
    return _with_numpy(work, _numpy_copy, dst, src)


def pair(src: torch.dtype, dst: torch.dtype) -> Work:
    """There are hundreds, so the two tensors are 1 GiB together and have no peers."""
    shape = [GIB // (src.itemsize + dst.itemsize) // PERIOD, PERIOD]
    to, of = zeros(shape, dst), random("src", shape, src)

    def check() -> bool:
        words = blit.copy_(to, of).view(i64)
        return torch.equal(words, of[0].to(dst).view(i64).expand_as(words))

    return _work(lambda: blit.copy_(to, of), check, to.nbytes + of.nbytes)


def swap(transposed: bool) -> Work:
    shape = SQUARES[4]
    of_a, of_b = sample([PERIOD], f32, "cpu"), sample([PERIOD], f32, "cpu")
    view: View = Tensor.t if transposed else Tensor.detach
    a, b = repeated("dst", shape, of_a), view(repeated("src", shape, of_b))
    saved = empty("expected", shape, f32)

    def check() -> bool:
        blit.swap_(a, b)
        return equal(a, view(repeated("expected", shape, of_b))) and equal(
            b, repeated("expected", shape, of_a)
        )

    def three_copies(copy: Callable[[Any, Any], Any], a: Any, b: Any, saved: Any) -> None:
        copy(saved, a)
        copy(a, b)
        copy(b, saved)

    eager = partial(three_copies, Tensor.copy_, a, b, saved)
    work = _work(lambda: blit.swap_(a, b), check, 4 * a.nbytes, eager=eager)
    return _with_numpy(work, partial(three_copies, _numpy_copy), a, b, saved)


def _update(
    dst: Tensor, ours: View, eager: View, numpy: Callable[[Any], Any], passes: int = 1
) -> Work:
    def check() -> bool:
        expected = eager(empty("expected", dst.shape, dst.dtype).copy_(dst))
        return equal(ours(dst), expected)

    work = _work(partial(ours, dst), check, passes * dst.nbytes, eager=partial(eager, dst))
    return _with_numpy(work, numpy, dst)


def fill(dtype: torch.dtype, padding: int) -> Work:
    rows, columns = SQUARES[dtype.itemsize]
    dst = zeros([rows, columns + padding], dtype)[:, :columns]
    return _update(dst, lambda t: blit.fill_(t, 7), lambda t: t.fill_(7), lambda a: a.fill(7))


def add(dtype: torch.dtype) -> Work:
    dst = random("dst", [GIB // dtype.itemsize], dtype)
    return _update(
        dst, lambda t: blit.add_(t, 3), lambda t: t.add_(3), lambda a: a.__iadd__(3), passes=2
    )


def sequence(dtype: torch.dtype) -> Work:
    dst = zeros([GIB // dtype.itemsize], dtype)
    return _update(dst, blit.sequence_, lambda t: torch.arange(len(t), out=t), _numpy_sequence)


def _large_copies() -> Iterator[tuple[str, float | None, Callable[[], Copy]]]:
    for src, dst in [(f32, f32), *COMMON_CASTS]:
        count = GIB // max(src.itemsize, dst.itemsize)
        yield f"dense {cast_name(src, dst)}", 1.2, partial(permuted, [count], [0], src, dst)
    for src, dst in [(f32, f32), (u8, u8), (f32, bf16)]:
        tile = partial(pitched, SQUARES[src.itemsize], src, dst)
        yield f"pitched tile {cast_name(src, dst)}", 1.2, tile
    odd = partial(pitched, SQUARES[2], bf16, bf16, odd=True)
    yield "pitched tile bf16, odd pitches and offsets", 1.12, odd
    yield "rows of 256 bytes, gathered", None, partial(gathered, 2**21, 64, 128)
    yield "rows of 256 bytes, scattered", None, partial(scattered, 2**21, 64, 128)
    for src, dst in [(f64, f64), (f32, f32), (bf16, bf16), (u8, u8), (f32, bf16)]:
        square = partial(permuted, SQUARES[src.itemsize], [1, 0], src, dst)
        yield f"transposition {cast_name(src, dst)}", 0.80, square
    yield "transposition f32, odd sizes", 0.72, partial(permuted, [16421, 16363], [1, 0], f32, f32)
    for name, target, shape, order, src, dst in [
        ("NCHW to NHWC bf16", 0.90, [512, 256, 64, 64], [0, 2, 3, 1], bf16, bf16),
        ("NHWC to NCHW bf16", 0.90, [512, 64, 64, 256], [0, 3, 1, 2], bf16, bf16),
        ("images u8 HWC to f32 CHW", 0.90, [1792, 224, 224, 3], [0, 3, 1, 2], u8, f32),
        ("images u8 HWC to f32 CHW, 299 x 299", 0.82, [1024, 299, 299, 3], [0, 3, 1, 2], u8, f32),
        ("images f32 CHW to u8 HWC", None, [1792, 3, 224, 224], [0, 2, 3, 1], f32, u8),
        ("heads bf16 BSHD to BHSD", 0.90, [64, 2048, 32, 128], [0, 2, 1, 3], bf16, bf16),
    ]:
        yield name, target, partial(permuted, shape, order, src, dst)


def large_cases(copiers: dict[str, Copier]) -> Iterator[Case]:
    for name, target, make in _large_copies():
        yield Case(name, target, partial(large, make, copiers))
    for entry in permutations():
        yield Case(
            f"permutation {entry['permute']} of {entry['shape']}",
            None,
            partial(large, partial(permuted, entry["shape"], entry["permute"], f32, f32), copiers),
            group="the 57 permutations f32",
            mean_target=0.80,
        )
    yield Case("swap f32", 1.2, partial(swap, False))
    yield Case("swap f32, one side transposed", 0.70, partial(swap, True))
    yield Case("fill f32", 1.0, partial(fill, f32, 0))
    yield Case("fill pitched tile u8", 1.0, partial(fill, u8, 256))
    for dtype in (i32, bf16):
        yield Case(f"add {short(dtype)}", 1.0, partial(add, dtype))
    for dtype in (i32, i64):
        yield Case(f"sequence {short(dtype)}", 1.0, partial(sequence, dtype))
    for src, dst in itertools.product(DTYPES, DTYPES):
        if (src, dst) not in [(f32, f32), *COMMON_CASTS]:
            name = f"pair {short(src)}>{short(dst)}"
            yield Case(name, 0.80, partial(pair, src, dst), group="every other pair")


def _warm_timer(dst: Tensor, one_thread: bool) -> Timer:
    repeated_timer = wall_timer(min(max(2**23 // dst.nbytes, 1), 500), gpu=False)

    def timer(call: Call) -> float:
        call()  # Warms the caches, and wakes the threads.
        return repeated_timer(call)

    return on_one_thread(timer) if one_thread else timer


def small_copy(make: Callable[[], Copy], one_thread: bool) -> Work:
    dst, src, check = make()
    ours, theirs = torch.ops.blit.copy_.default, torch.ops.aten.copy_.default
    numpy = _numpy_call(_numpy_copy, dst, src)
    return Work(
        lambda: ours(dst, src),
        check,
        limit=lambda: theirs(dst, src),
        timer=_warm_timer(dst, one_thread),
        peers={"NumPy": numpy} if numpy else {},
    )


def small_fill(rows: int, columns: int, of: int, one_thread: bool) -> Work:
    dst = zeros([rows, of], f32)[:, :columns]
    ours, theirs = torch.ops.blit.fill_.default, torch.ops.aten.fill_.Scalar
    numpy = _numpy_call(lambda a: a.fill(7), dst)
    return Work(
        lambda: ours(dst, 7),
        lambda: bool(blit.fill_(dst, 7).eq(7).all()),
        limit=lambda: theirs(dst, 7),
        timer=_warm_timer(dst, one_thread),
        peers={"NumPy": numpy} if numpy else {},
    )


def _small_copies(count: int) -> Iterator[tuple[str, Callable[[], Copy]]]:
    side = math.isqrt(count)
    for src, dst in [(f32, f32), (f32, bf16), (u8, f32), (f64, f32), (i16, i64), (f32, i32)]:
        yield f"dense {cast_name(src, dst)}", partial(permuted, [count], [0], src, dst)
    yield "pitched tile f32", partial(pitched, [side, side], f32, f32)
    yield "rows of 64, f32>bf16", partial(pitched, [count // 64, 64], f32, bf16)
    yield "steps on both sides, f64>f32", partial(stepped, count, f64, f32)
    yield "a column, broadcast to 32", partial(broadcast, count // 32, 32)
    yield "a column of 8, gathered", partial(gathered, count // 8, 1, 8)
    yield "a column of 8, scattered", partial(scattered, count // 8, 1, 8)
    yield "5 columns of 8, gathered", partial(gathered, count // 8, 5, 8)
    yield "5 columns of 8, scattered", partial(scattered, count // 8, 5, 8)
    yield "transposition f32", partial(permuted, [side, side], [1, 0], f32, f32)
    yield "matrices of 8 x 8", partial(permuted, [count // 64, 8, 8], [0, 2, 1], f32, f32)
    yield "images u8 HWC to f32 CHW", partial(permuted, [count // 4, 3], [1, 0], u8, f32)
    yield "heads f32", partial(permuted, [count // 128, 2, 64], [1, 0, 2], f32, f32)


def small_cases() -> Iterator[Case]:
    for one_thread, counts in [(True, [2**8, 2**12, 2**16, 2**22]), (False, [2**16, 2**18, 2**22])]:
        threads = "one thread" if one_thread else "all threads"
        for count in counts:
            group = f"{count} elements, {threads}"
            works = {name: partial(small_copy, make) for name, make in _small_copies(count)}
            works["fill of rows of 64"] = partial(small_fill, count // 64, 64, 80)
            for name, work in works.items():
                yield Case(f"{name}, {group}", 0.91, partial(work, one_thread), group=group)


def table(**copiers: Copier) -> Table:
    return Table(
        "cpu",
        "On the CPU: bytes read plus written a second, as a share of Tensor.copy_ on dense f32.",
        needs_gpu=False,
        cases=partial(large_cases, copiers),
    )


SMALL_TABLE = Table(
    "cpu-small",
    "On the CPU, in the caches: speed as a multiple of aten's operator on the same tensors.",
    needs_gpu=False,
    cases=small_cases,
)
