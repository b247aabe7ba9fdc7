"""Served calls give PyTorch's bits, strides, errors, warnings, versions and gradients."""

import math
import random
from itertools import product

import pytest
import torch
from support import TINY_LIMITS, needs_gpu, put
from support.model import DTYPES, one_in
from support.serving import assert_alike, reasons, served, serving_all
from torch.utils._python_dispatch import TorchDispatchMode

import torch_blit as blit

EVERYDAY = [torch.uint8, torch.bool, torch.bfloat16, torch.float, torch.long, torch.cdouble]


def random_shape(rng):
    while True:
        shape = [rng.choice([1, 1, 2, 3, 4, 7, 16, 33, 64, 130]) for _ in range(rng.randint(1, 6))]
        if math.prod(shape) <= 20_000:
            return shape


def random_view(rng, shape, dtype, place, broadcasts=True):
    """Permuted, sliced, stepped and offset. Returns its buffer too."""
    order = list(range(len(shape)))
    kind = rng.choice(["contiguous", "contiguous", "channels last", "any"])
    if kind == "any":
        rng.shuffle(order)
    elif kind == "channels last":
        order = order[:1] + order[2:] + order[1:2]
    ragged, strides, stride = one_in(rng, 3), [0] * len(shape), 2 if one_in(rng, 8) else 1
    for axis in reversed(order):
        strides[axis] = 0 if broadcasts and one_in(rng, 12) else stride
        stride = stride * max(shape[axis], 1) + ragged * rng.choice([0, 1, 8])
    offset = ragged * rng.randrange(4)
    buffer = put(torch.randint(100, (offset + stride,)).to(dtype), place)
    return buffer.as_strided(shape, strides, offset), buffer


def copy_(rng, places):
    shape, to = random_shape(rng), rng.choice(EVERYDAY[:-1])
    dst, buffer = random_view(rng, shape, to, places[0], broadcasts=False)
    shape = shape[rng.randrange(len(shape)) :] if one_in(rng, 5) else shape
    src, _ = random_view(rng, shape, rng.choice([to, *EVERYDAY[:-1]]), places[1])
    dst.copy_(src, non_blocking=one_in(rng, 3))
    return buffer


def _foreach_copy_(rng, places):
    dtypes = rng.choices([torch.float, torch.bfloat16], k=2)
    shapes = [random_shape(rng) for _ in range(rng.randint(1, 5))]
    dsts = [random_view(rng, shape, dtypes[0], places[0], broadcasts=False) for shape in shapes]
    srcs = [random_view(rng, shape, dtypes[1], places[1])[0] for shape in shapes]
    torch._foreach_copy_([view for view, _ in dsts], srcs, non_blocking=one_in(rng, 3))
    return [buffer for _, buffer in dsts]


def cat(rng, places):
    shape, dtype = random_shape(rng), rng.choice(EVERYDAY)
    dim, parts = rng.randrange(-len(shape), len(shape)), []
    layouts = [rng.random() for _ in range(2)]  # Parts that are laid out alike decide the format.
    for _ in range(rng.choice([1, 2, 2, 3, 12])):
        shape[dim] = rng.choice([0, 1, 2, 5, shape[dim]])
        parts.append(random_view(random.Random(rng.choice(layouts)), shape, dtype, places[0])[0])
    return torch.cat(parts[:1] * len(parts) if one_in(rng, 5) else parts, dim)


def constant_pad_nd(rng, places):
    shape, dtype = random_shape(rng), rng.choice(EVERYDAY)
    shape[-1] = rng.choice([16, 19, 70])
    src, _ = random_view(rng, shape, dtype, places[0])
    src = src if one_in(rng, 2) else src.contiguous()
    padded = shape[::-1][: rng.randint(1, 3)]
    widths = [rng.choice([0, 0, 1, 1, 2, 5, -(size > 2)]) for size in padded for _ in range(2)]
    return torch.constant_pad_nd(src, widths, rng.choice([0, 1, True, 0.1, 100]))


def roll(rng, places):
    src, _ = random_view(rng, random_shape(rng), rng.choice(EVERYDAY), places[0])
    dims = [rng.randrange(-src.dim(), src.dim()) for _ in range(rng.randrange(4))]
    return src.roll([rng.randint(-140, 140) for _ in dims or [0]], dims)


def flip(rng, places):
    src, _ = random_view(rng, random_shape(rng), rng.choice(EVERYDAY), places[0])
    dims = rng.sample(range(src.dim()), rng.randint(0, src.dim()))
    return src.flip([dim - src.dim() * rng.randrange(2) for dim in dims])


def check_random_calls(call, places, cases=150):
    count = 0
    for seed in range(cases):

        def function(seed=seed):
            result = call(random.Random(seed), places)
            if "cuda" in places:
                torch.cuda.synchronize()
            return result

        assert_alike(function, **(TINY_LIMITS if seed % 2 else {}))
        count += served(call.__name__) > 0
    assert count > cases / 2


@pytest.mark.parametrize("call", [cat, roll, flip, constant_pad_nd])
def test_random_rearrangements(device, call):
    check_random_calls(call, [device], cases=300)


@pytest.mark.parametrize("dtype", [*EVERYDAY, torch.half, torch.int8])
def test_a_border_has_pytorchs_value_or_its_error(device, dtype):
    x = torch.ones(3, 32, device=device).to(dtype)
    for value in (-1, 300, 2**53 + 1, 2**63, 1 + 2**-8 + 2**-30, 1e6, 1e300, -math.inf, -0.0, 2j):
        assert_alike(lambda value=value: torch.constant_pad_nd(x, (1, 2), value), may_raise=True)


@pytest.mark.parametrize("call", [copy_, _foreach_copy_])
def test_random_copies(places, call):
    check_random_calls(call, places)


def hard_values(dtype):
    """Every value of a narrow dtype. Otherwise random bits, with ties for each narrower float."""
    if dtype.itemsize <= 2:
        count = 2 if dtype == torch.bool else 256**dtype.itemsize
        raw = torch.arange(count).to(torch.uint8 if dtype.itemsize == 1 else torch.int16)
        return raw.view(dtype)
    noise = torch.randint(256, (4096 * dtype.itemsize,), dtype=torch.uint8).view(dtype)
    ties = [
        2**top + 2 ** (top - bits) + nudge
        for top, bits, nudge in product([14, 30, 60], [3, 4, 8, 11, 24], [-1, 0, 1])
        if top >= bits
    ]
    values = torch.tensor(ties).to(dtype)
    if dtype.is_floating_point:
        values = torch.cat([values / 2**scale for scale in (0, 28, 45, 58, 62)])
    return torch.cat([noise.view(torch.uint8), values.view(torch.uint8)]).view(dtype)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_every_cast(places, source):
    values = hard_values(source)
    src, served_casts = put(values.view(-1, 1).expand(-1, 2).clone(), places[1]), set()
    for dtype, view in product(DTYPES, [src, src.t()]):

        def call(dtype=dtype, view=view):
            where = {"pin_memory": True} if places[0] == "pinned" else {"device": places[0]}
            raw = torch.zeros(*view.shape, dtype.itemsize, dtype=torch.uint8, **where)
            return raw.view(dtype).squeeze(-1).copy_(view)

        assert_alike(call, may_raise=True)
        served_casts |= {dtype} if served() and not reasons() else set()
    if source == torch.float:
        assert {torch.half, torch.bfloat16, torch.double, torch.bool} < served_casts
        assert not {torch.uint8, torch.int, torch.cfloat} & served_casts


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_dtypes_that_some_kernels_refuse(device, dtype):
    x = torch.ones(70, 70 * dtype.itemsize, dtype=torch.uint8, device=device).view(dtype)
    for call in (lambda: torch.cat([x, x.t()], 1), lambda: x.roll(1, 1), lambda: x.flip(1)):
        assert_alike(call, may_raise=True)


UNUSUAL = {
    "onto itself": lambda x: x.copy_(x),
    "overlapping": lambda x: x.view(-1)[1:].copy_(x.view(-1)[:-1]),
    "onto a broadcast": lambda x: x[:1].expand(4, 6).copy_(x + 1),
    "no broadcast": lambda x: x.copy_(x.t() + 1),
    "more axes": lambda x: x.copy_(x[None] + 1),
    "to an integer": lambda x: (x * 1e20).to(torch.int16),
    "to a real": lambda x: x.copy_(x * 1j),
    "conjugate": lambda x: (x * 1j).copy_((x * 2j).conj()),
    "negative": lambda x: x.copy_((x * 2j).conj().imag),
    "zero tensor": lambda x: x.copy_(torch._efficientzerotensor(4, 6, device=x.device)),
    "sparse": lambda x: x.copy_(x.to_sparse()),
    "from meta": lambda x: x.copy_(x.to("meta")),
    "leaf": lambda x: x.requires_grad_().copy_(x + 1),
    "cat of nothing": lambda x: torch.cat([]),
    "cat of scalars": lambda x: torch.cat([x[0, 0], x[0, 0]]),
    "cat with an old empty": lambda x: torch.cat([x.new_empty(0), x], 1),
    "cat of empties": lambda x: torch.cat([x[:0], x[:0]], 1),
    "cat of misfits": lambda x: torch.cat([x, x.t()]),
    "cat of ranks": lambda x: torch.cat([x, x[0]], 1),
    "cat out of range": lambda x: torch.cat([x, x], -3),
    "cat that promotes": lambda x: torch.cat([x.half(), x.long()]),
    "cat of sparse": lambda x: torch.cat([x.to_sparse(), x.to_sparse()]),
    "cat of nested": lambda x: torch.cat([torch.nested.as_nested_tensor([x, x[1:]])] * 2),
    "roll of a scalar": lambda x: x[0, 0].roll(1, 0),
    "roll by nothing": lambda x: x.roll([], []),
    "roll by too many": lambda x: x.roll([1, 2]),
    "roll by too few": lambda x: x.roll([1], [0, 1]),
    "roll out of range": lambda x: x.roll(1, 2),
    "roll of an empty": lambda x: x[:0].roll(1, 1),
    "pad of an odd length": lambda x: torch.constant_pad_nd(x, (1, 1, 1)),
    "pad of too many axes": lambda x: torch.constant_pad_nd(x, (1,) * 6),
    "pad that crops all": lambda x: torch.constant_pad_nd(x, (-6, 2)),
    "pad that crops more": lambda x: torch.constant_pad_nd(x, (-7, 9)),
    "pad past any size": lambda x: torch.constant_pad_nd(x, (2**62, 0, 2**62, 0)),
    "flip twice": lambda x: x.flip(1, -1),
    "flip out of range": lambda x: x.flip(2),
    "flip of a scalar": lambda x: x[0, 0].flip(0),
    "flip of many axes": lambda x: x.view(4, 6, *[1] * 70).flip(0),
    "empty lists": lambda x: torch._foreach_copy_([], []),
    "unequal lists": lambda x: torch._foreach_copy_([x, x + 1], [x + 2]),
    "a list that fails late": lambda x: torch._foreach_copy_([x[0], x[1]], [x[2], x[3, :2]]),
    "a list in a chain": lambda x: torch._foreach_copy_([x[:, 0], x[:, 1]], [x[:, 2], x[:, 0]]),
    "a list with an empty": lambda x: torch._foreach_copy_([x[:0], x[1]], [x[:0] + 1, x[2]]),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_unusual_and_bad_calls(device, name):
    def call():
        x = torch.arange(24.0, device=device).view(4, 6)
        try:
            return x, UNUSUAL[name](x)
        except Exception as error:
            return x, repr(error)

    assert_alike(call)
    assert "an error, such as no memory for scratch" not in reasons()


@pytest.mark.parametrize(("made_inside", "written_inside"), [*product([False, True], repeat=2)])
def test_inference_tensors(device, made_inside, written_inside):
    def call():
        with torch.inference_mode(made_inside):
            dsts = [torch.zeros(3, device=device) for _ in range(2)]
        with torch.inference_mode(written_inside):
            torch._foreach_copy_(dsts, [dst + 1 for dst in dsts])
            dsts[0].copy_(dsts[1] + 1)
        return dsts

    assert_alike(call, may_raise=True)


@pytest.mark.parametrize("count", [2, 3, 4])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.half, torch.float, torch.long], ids=str)
@pytest.mark.parametrize("n", [96, 91])
def test_stacks_along_the_last_axis(device, dtype, count, n):
    def call():
        x = torch.randint(99, (70, 193), device=device).to(dtype)
        parts = [x[:, :n].clone(), x[:, 1 : 2 * n : 2], x[:, 3 : 3 + n], x[:, :1].expand(70, n)]
        return torch.stack(parts[:count], -1)

    assert_alike(call)
    assert served("cat") == 1


@pytest.mark.parametrize("dim", [0, 1, -2, 4])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 1, 3), (0, 3, 1, 2)], ids=str)
def test_a_cat_skips_empty_vectors(device, order, dim):
    def call():
        x, nothing = (
            torch.randn(2, 3, 4, 5, device=device).permute(order),
            torch.zeros(0, device=device),
        )
        return [torch.cat(parts, dim) for parts in ([nothing, x], [x, nothing, x], [x, x, nothing])]

    assert_alike(call, may_raise=dim == 4)
    assert served("cat") == (0 if dim == 4 else 3)


def test_a_lazy_clone_is_written_as_pytorch_writes_it(device):
    def call():
        x = torch.arange(6.0, device=device)
        clones = [torch._lazy_clone(x), torch._lazy_clone(x), x.clone()]
        clones[0].copy_(x + 1)
        kept = x.clone()
        torch._foreach_copy_(clones[1:], [x + 2, x + 3])
        return kept, x, clones

    kept, x, _ = assert_alike(call)
    assert kept.tolist() == [0, 1, 2, 3, 4, 5]
    if device == "cpu":  # On a GPU, PyTorch's own list copy writes through to x.
        assert x.tolist() == [0, 1, 2, 3, 4, 5]


def test_casts_are_declined_where_subnormals_are_flushed():
    if not torch.set_flush_denormal(True):
        pytest.skip("needs a processor that can flush subnormals")
    try:
        assert_alike(lambda: torch.ones(99, dtype=torch.int16).view(torch.half).float())
        assert served() == 0
    finally:
        torch.set_flush_denormal(False)


def every_operator(x):
    y = torch.cat([x.t().contiguous(), x.flip(0, 1).t()], 1).roll((1, 2), (0, 1))
    rows = [torch.empty_like(y[0]) for _ in range(2)]
    torch._foreach_copy_(rows, [y[1].detach(), y[2].detach()])
    return y.double() * torch.stack(rows).sum(0)


def test_gradients_and_transforms(device):
    def call():
        x = torch.randn(4, 6, device=device, requires_grad=True)
        (grad,) = torch.autograd.grad(every_operator(x).square().sum(), x, create_graph=True)
        rearranged = lambda x: torch.cat([x.flip(0), x.roll(1, 1)]).t().contiguous()  # noqa: E731
        return (
            torch.autograd.grad(grad.sum(), x),
            torch.func.jvp(rearranged, (x.detach(),), (grad.detach(),)),
            torch.vmap(rearranged)(torch.stack([x, grad])),
            torch.func.functionalize(rearranged)(x.detach()),
        )

    assert_alike(call)
    assert all(map(served, ["copy_", "_foreach_copy_", "cat", "roll", "flip"]))


def seen_by_a_mode(x):
    seen = []

    class Watcher(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.append(str(op))
            return op(*args, **(kwargs or {}))

    with Watcher():
        every_operator(x)
    return seen


def seen_by_the_profiler(x):
    with torch.autograd.profiler.profile() as profile:
        every_operator(x)
    return [event.name for event in profile.function_events if event.cpu_parent is None]


def seen_by_export(x):
    class Model(torch.nn.Module):
        forward = staticmethod(every_operator)

    program = torch.export.export(Model(), (x,), dynamic_shapes=[{0: torch.export.Dim.AUTO}])
    return [program.run_decompositions().graph_module.code, program.module()(x)]


@pytest.mark.parametrize("watch", [seen_by_a_mode, seen_by_the_profiler, seen_by_export])
def test_the_same_operators_are_seen(device, watch):
    seen = assert_alike(lambda: watch(torch.randn(4, 6, device=device)))
    assert "flip" in str(seen)
    assert served("flip") > 0


def kernels_of(call):
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with serving_all(), torch.profiler.profile(activities=activities) as profile:
        call()
        torch.cuda.synchronize()
    return [event.name for event in profile.events() if event.device_type.name == "CUDA"]


@needs_gpu
def test_a_large_expanded_part_of_a_cat_runs_alone():
    plain = torch.randn(5, 21, 83, 587, device="cuda")
    parts = [plain[..., :1].expand_as(plain), plain, plain[:, :1].expand(-1, 2, -1, -1)]
    assert_alike(lambda: torch.cat(parts, 1))
    on_gpu = kernels_of(lambda: torch.cat(parts, 1))
    assert ["parts_kernel" in name for name in on_gpu] == [False, True]


@needs_gpu
def test_the_parts_of_a_cat_or_a_roll_share_one_launch():
    x = torch.randn(16, 56, 56, 96, device="cuda", dtype=torch.bfloat16)
    for call in (
        lambda: torch.cat([x[..., 48:], x[..., :48], x[..., 1:8:2]], -1),
        lambda: x.roll((3, 3), (1, 2)),
    ):
        on_gpu = kernels_of(call)
        assert (len(on_gpu), "parts_kernel" in on_gpu[0], blit.report().served) == (1, True, 1)
