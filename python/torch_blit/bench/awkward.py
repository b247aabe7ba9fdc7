"""Calls that are easy to get slow, each against PyTorch's own, with the host's work counted."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from torch_blit.bench.case import Case, Table, Work, sample
from torch_blit.bench.programs import on_and_off
from torch_blit.bench.timing import wall_timer

Program = Callable[[], list[Tensor]]


def stack_of_transposes(shape: tuple[int, int]) -> Program:
    x = sample(shape, torch.float16, "cuda").t()
    return lambda: [torch.stack([x, x], -1)]


def cat_of_transposes(shape: tuple[int, int]) -> Program:
    x = sample(shape, torch.bfloat16, "cuda").t()
    return lambda: [torch.cat([x] * 4, 1)]


def cat_of_expanded() -> Program:
    x = sample((3, 1, 33), torch.float32, "cuda").expand(3, 485942, 33)
    return lambda: [torch.cat([x] * 4, 1)]


def into_steps() -> Program:
    src = sample((1767, 33, 128), torch.float32, "cuda").transpose(1, 2)
    dst = torch.zeros(1767, 128, 132, device="cuda")[..., ::4]
    return lambda: [dst.copy_(src)]


def changing_lengths(rows: int) -> Program:
    memory = sample([rows * 2000], torch.bfloat16, "cuda")
    matrices = [memory[: rows * length].view(length, rows) for length in range(1000, 2000)]

    def program() -> list[Tensor]:
        for x in matrices:
            result = x.t().contiguous()
        return [result]

    return program


def copy_list(dsts: list[Tensor], times: int) -> Program:
    srcs = [sample(dst.shape, dst.dtype, dst.device.type) for dst in dsts]

    def program() -> list[Tensor]:
        for _ in range(times):
            torch._foreach_copy_(dsts, srcs)
        return dsts

    return program


def short_list() -> Program:
    return copy_list([torch.zeros(1000, device="cuda") for _ in range(128)], times=50)


def into_columns(rows: int) -> Program:
    return copy_list(list(torch.zeros(rows, 10_000).unbind(1)), times=1)


def column_to_short_rows(length: int) -> Program:
    dst = torch.zeros(2**25 // length, length)
    column = sample((len(dst), 1), torch.float32, "cpu")
    return lambda: [dst.copy_(column)]


ON_A_GPU: list[tuple[str, float, Callable[[], Program]]] = [
    (
        "stack of pairs, each the transpose of 129 x 472665",
        1.5,
        partial(stack_of_transposes, (129, 472665)),
    ),
    ("the same of 472665 x 129", 1.5, partial(stack_of_transposes, (472665, 129))),
    ("cat of four, each the transpose of 8 x 5389400", 1, partial(cat_of_transposes, (8, 5389400))),
    ("the same of 5389400 x 8", 1, partial(cat_of_transposes, (5389400, 8))),
    ("cat of four, each expanded", 1, cat_of_expanded),
    ("a transpose into every fourth element", 1, into_steps),
    *(
        (f"transposes of 1000 lengths x {rows}", 0.95, partial(changing_lengths, rows))
        for rows in (128, 512, 1024, 2048)
    ),
    ("a list of 128 x 1000 elements", 0.97, short_list),
]
ON_THE_CPU: list[tuple[str, float, Callable[[], Program]]] = [
    *((f"a list of 10,000 columns of {n}", 0.97, partial(into_columns, n)) for n in (8, 100, 1000)),
    *((f"a column to rows of {n}", 0.95, partial(column_to_short_rows, n)) for n in (3, 8, 20, 49)),
]


def _work(make: Callable[[], Program], gpu: bool) -> Work:
    return on_and_off(make(), wall_timer(gpu=gpu))


def cases(gpu: bool) -> Iterator[Case]:
    for name, target, make in ON_A_GPU if gpu else ON_THE_CPU:
        yield Case(name, target, partial(_work, make, gpu))


TABLES = [
    Table(
        name,
        f"Awkward calls on {where}: speed with serving on, as a multiple of that without.",
        needs_gpu=gpu,
        cases=partial(cases, gpu),
    )
    for name, where, gpu in [("awkward", "one GPU", True), ("cpu-awkward", "the CPU", False)]
]
