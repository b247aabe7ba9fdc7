"""Transfers beside computation. The limit is the longer of the two alone, or what is named."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor

import torch_blit as blit
from torch_blit.bench import link
from torch_blit.bench.case import Call, Case, Table, Work, same_bits, sample
from torch_blit.bench.timing import wall_timer

MIB = 2**20
COUNT, BYTES_EACH = 114, 9 * MIB


def _sides(count: int, size: int, pinned: bool, up: bool) -> tuple[list[Tensor], list[Tensor]]:
    gpu = [sample([size], torch.uint8, "cuda") for _ in range(count)]
    host = [torch.empty(size, dtype=torch.uint8, pin_memory=pinned) for _ in range(count)]
    blit.foreach_copy_(host, gpu[1:] + gpu[:1])
    return (gpu, host) if up else (host, gpu)


def _check(call: Call, dsts: list[Tensor], srcs: list[Tensor]) -> bool:
    call()
    torch.cuda.synchronize()
    return all(
        same_bits(*sorted((dst, src.to(dst.dtype)), key=lambda t: t.is_cpu))
        for dst, src in zip(dsts, srcs, strict=True)
    )


def _seconds(call: Call) -> float:
    return statistics.median(wall_timer()(call) for _ in range(5))


def _link(up: bool, size: int) -> Call:
    """Flat pinned transfers of so many bytes, to a multiple of their size."""
    flat = link.flat_dma(up)
    return lambda: [flat() for _ in range(round(size / link.FLAT_BYTES))]


def _matmuls(seconds: float) -> Call:
    x = sample([4096, 4096], torch.bfloat16, "cuda")
    product = partial(torch.mm, x, x, out=torch.empty_like(x))
    count = round(50 * seconds / _seconds(lambda: [product() for _ in range(50)]))
    return lambda: [product() for _ in range(count)]


def _loop(dsts: list[Tensor], srcs: list[Tensor]) -> None:
    for dst, src in zip(dsts, srcs, strict=True):
        dst.copy_(src, non_blocking=True)


def beside_matmuls(pinned: bool, up: bool) -> Work:
    dsts, srcs = _sides(COUNT, BYTES_EACH, pinned, up)
    transfer, side = _link(up, COUNT * BYTES_EACH), torch.cuda.Stream()
    compute = _matmuls(_seconds(transfer))

    def ours() -> None:
        work = blit.start_copy(dsts, srcs)
        compute()
        work.wait()

    def eager() -> None:
        compute()
        with torch.cuda.stream(side):
            _loop(dsts, srcs)

    limit = max(transfer, compute, key=_seconds)
    work = Work(ours, partial(_check, ours, dsts, srcs), limit, wall_timer(), {"eager": eager})
    work.bytes = COUNT * BYTES_EACH
    return work


def own_time() -> Work:
    """The limit is the time that it is allowed."""
    dsts, srcs = _sides(COUNT, BYTES_EACH // 9, pinned=False, up=True)

    def start() -> blit.Work:
        return blit.start_copy(dsts, srcs)

    def timer(call: Call) -> float:
        if call is not start:
            return 100e-6 + 2e-6 * COUNT
        begin = time.perf_counter()
        work = start()
        seconds = time.perf_counter() - begin
        work.wait()
        return seconds

    return Work(start, partial(_check, lambda: start().wait(), dsts, srcs), lambda: None, timer)


def sleep_and_wake() -> Work:
    shapes = [(2048, 2048), (512, 2048), (512, 2048), (2048, 2048), (2048,), *[(8192, 2048)] * 3]
    model = torch.nn.ParameterList(sample(s, torch.bfloat16, "cuda") for s in shapes * 22)
    size = sum(weight.nbytes for weight in model)
    sums, sleeper = [weight.float().sum().item() for weight in model], blit.Sleeper(model)

    def ours() -> None:
        sleeper.sleep()
        sleeper.wake()

    def check() -> bool:
        ours()
        return sums == [weight.float().sum().item() for weight in model]

    def eager() -> None:
        model.cpu()
        torch.cuda.empty_cache()
        model.cuda()

    down, up = _link(False, size), _link(True, size)
    work = Work(ours, check, lambda: (down(), up()), wall_timer(), {"eager": eager}, bytes=2 * size)
    work.limit_scale = size / link.FLAT_BYTES / round(size / link.FLAT_BYTES)
    return work


def _during_a_long_kernel(ours: Call, eager: Call, dsts: list[Tensor], srcs: list[Tensor]) -> Work:
    a, b = (sample(shape, torch.bfloat16, "cuda") for shape in [(4096, 2**19), (2**19, 4096)])
    product, busy = a.new_empty(4096, 4096), torch.cuda.Stream()

    def timer(call: Call) -> float:
        torch.cuda.synchronize()
        with torch.cuda.stream(busy):
            torch.mm(a, b, out=product)  # Each of its blocks runs for milliseconds.
        begin = time.perf_counter()
        call()
        torch.cuda.current_stream().synchronize()
        return time.perf_counter() - begin

    return Work(ours, partial(_check, ours, dsts, srcs), eager, timer)


def _switched(call: Callable[[], object], is_on: bool) -> None:
    with blit.enabled() if is_on else nullcontext():
        call()


def dense_list(count: int, size: int, pinned: bool, switch: bool) -> Work:
    dsts, srcs = _sides(count, size, pinned, up=True)
    eager = partial(torch._foreach_copy_, dsts, srcs, True)
    ours = eager if switch else partial(blit.foreach_copy_, dsts, srcs, non_blocking=True)
    return _during_a_long_kernel(partial(_switched, ours, switch), eager, dsts, srcs)


def served_cast() -> Work:
    src = sample([2**24], torch.float32, "cpu")
    dst = torch.zeros_like(src, dtype=torch.bfloat16, device="cuda")
    eager = partial(dst.copy_, src)
    return _during_a_long_kernel(partial(_switched, eager, True), eager, [dst], [src])


def prefetch() -> Work:
    dsts, srcs = _sides(192, 4 * MIB, pinned=True, up=True)
    layers = [(dsts[i : i + 12], srcs[i : i + 12]) for i in range(0, len(dsts), 12)]
    side = torch.cuda.Stream()
    compute = _matmuls(_seconds(partial(_loop, *layers[0])))

    def run(copy: Callable[[list[Tensor], list[Tensor]], None]) -> None:
        for layer in layers:
            with torch.cuda.stream(side):
                copy(*layer)
            compute()
            torch.cuda.current_stream().wait_stream(side)

    ours = partial(run, partial(blit.foreach_copy_, non_blocking=True))
    return Work(ours, partial(_check, ours, dsts, srcs), partial(run, _loop), wall_timer())


def pinned_results() -> Work:
    src = sample([16 * MIB], torch.float32, "cuda")
    ours = partial(blit.to_copy, src, "cpu", pin_memory=True)

    def eager() -> Tensor:
        return torch.empty_like(src, device="cpu", pin_memory=True).copy_(src)

    return Work(ours, lambda: same_bits(src, ours()), eager, wall_timer(10))


def cases() -> Iterator[Case]:
    for pinned, memory in ((False, "pageable"), (True, "pinned")):
        for up in (True, False):
            name = f"start_copy, {memory}, {'up' if up else 'down'}"
            yield Case(name, 0.95 if pinned else 0.90, partial(beside_matmuls, pinned, up))
    yield Case("the call's own time, against 100 us and 2 us a tensor", 1.0, own_time)
    yield Case("Sleeper, down and up, against the link", 0.80, sleep_and_wake)
    for count, size, pinned in ((128, 4096, True), (128, MIB // 4, True), (128, MIB // 4, False)):
        for switch in (False, True):
            name = f"{count} x {size // 1024} KiB, {'pinned' if pinned else 'pageable'}"
            name = f"in a long kernel, against eager: {name}{', switch on' * switch}"
            yield Case(name, 0.9, partial(dense_list, count, size, pinned, switch))
    yield Case("in a long kernel, against eager: a cast upload, switch on", 0.9, served_cast)
    yield Case("layers prefetched by foreach_copy_, against a loop", 1.0, prefetch)
    yield Case("to_copy to pinned memory in a loop, against eager", 0.9, pinned_results)


TABLE = Table(
    "background",
    "Beside computation: speed as a share of the longer of link and computation, or as named.",
    needs_gpu=True,
    cases=cases,
)
