"""From cuda:0 to cuda:1, by each route, against the driver's flat copy."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

import torch_blit as blit
from torch_blit._tuning import tuned
from torch_blit.bench.case import Call, Case, Table, Work, same_bits, sample

SIDE = 8192
View = Callable[[Tensor], Tensor]
SHAPES: dict[str, tuple[View, torch.dtype]] = {
    "flat": (lambda x: x, torch.float32),
    "f32>bf16": (lambda x: x, torch.bfloat16),
    "transposed": (Tensor.t, torch.float32),
    "half of each row": (lambda x: x[:, : SIDE // 2], torch.float32),
}


def _timer(call: Call) -> float:
    def finish() -> float:
        for gpu in (0, 1):
            torch.cuda.synchronize(gpu)
        return time.perf_counter()

    start = finish()
    call()
    return finish() - start


def _work(name: str, direct: bool, swaps: bool, route: str) -> Work:
    view, dtype = SHAPES[name]
    base = sample((SIDE, SIDE), torch.float32, "cuda:0")
    src, flat = view(base), torch.empty_like(base, device="cuda:1")
    dst = sample(src.shape, dtype, "cuda:1")
    operator = blit.swap_ if swaps else blit.copy_

    def check() -> bool:
        of_dst, of_src = dst.cpu(), src.cpu()
        operator(dst, src)
        return (
            blit.explain(operator, dst, src).route == route
            and same_bits(of_src.to(dtype), dst)
            and same_bits(of_dst if swaps else of_src, src)
        )

    work = Work(partial(operator, dst, src), check, partial(flat.copy_, base), _timer)
    if not swaps:
        work.peers["eager"] = partial(dst.copy_, src)
    work.bytes, work.limit_scale = src.nbytes, src.nbytes / base.nbytes
    work.resources.enter_context(tuned(peer_access=int(direct)))
    return work


def cases() -> Iterator[Case]:
    if torch.cuda.device_count() < 2:
        return
    for direct in [True, False] if torch.cuda.can_device_access_peer(0, 1) else [False]:
        for name, swaps in [*((name, False) for name in SHAPES), ("flat", True)]:
            is_flat = name == "flat" and not swaps
            route = ("peer dma" if is_flat else "peer kernel") if direct else "host relay"
            title = f"{route}: {'swap, each way' if swaps else name}"
            yield Case(title, None, partial(_work, name, direct, swaps, route))


TABLE = Table(
    "peers",
    "Between two GPUs: the source's bytes a second, as a share of PyTorch's flat copy.",
    needs_gpu=True,
    cases=cases,
)
