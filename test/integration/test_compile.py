"""torch.compile and torch.export give the eager result.

Inductor takes seconds for a graph, so its tests put many calls in one.
"""

import io
import re

import pytest
import torch
from support import needs_gpu
from support.calls import (
    CALLS,
    LINEAR_CALLS,
    Recorder,
    assert_acts_as,
    assert_same,
    every_call,
    four_bits,
    on_copies,
    operands,
)
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._pytree import tree_map_only

import torch_blit as blit

E4M3 = torch.float8_e4m3fn


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()
    # A cached graph would hide a change to the rules that made it.
    with (
        torch._inductor.config.patch(fx_graph_cache=False),
        torch._functorch.config.patch(enable_autograd_cache=False),
    ):
        yield


def compiled(function, backend="inductor", **options):
    return torch.compile(function, fullgraph=True, backend=backend, **options)


def each_on_its_own_pair(calls):
    def function(*tensors):
        for i, call in enumerate(calls):
            call(tensors[2 * i], tensors[2 * i + 1])

    return function


def many(make_pair, calls=CALLS):
    return lambda: [tensor for _ in calls for tensor in make_pair()]


def past_the_start(tensor):
    """The same values, at a storage offset."""
    return torch.cat([tensor[:2], tensor])[2:]


@every_call
def test_opcheck(device, call):
    with Recorder() as recorder:
        call(*operands(device))
    ((op, args, kwargs),) = recorder.calls
    # opcheck cannot compare float8.
    args = tree_map_only(torch.Tensor, lambda t: t.float() if t.dtype == E4M3 else t.clone(), args)
    torch.library.opcheck(op, args, kwargs)


@every_call
@pytest.mark.parametrize("offset", [False, True], ids=["plain", "offset"])
def test_functionalization(call, offset):
    def make_operands():
        return [past_the_start(t) if offset else t for t in operands()]

    assert_acts_as(compiled(call, "aot_eager"), call, make_operands)


@pytest.mark.parametrize("inputs", ["plain", "offset", "inference"])
def test_inductor_writes_its_inputs(device, inputs):
    function = each_on_its_own_pair(CALLS)

    def make_pair():
        return [past_the_start(t) if inputs == "offset" else t for t in operands(device)]

    with torch.inference_mode(inputs == "inference"):
        assert_acts_as(compiled(function), function, many(make_pair))


def test_a_graph_is_reused_at_another_offset(device):
    def function(x, y):
        blit.swap_(x[1:3, 2:], y[:4, :2])

    graph = compiled(function)
    assert_acts_as(graph, function, lambda: operands(device))
    assert_acts_as(graph, function, lambda: [torch.cat([t[:4], t])[4:] for t in operands(device)])


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_training(device, backend):
    def loss(*leaves):
        tensors = [leaf.clone() for leaf in leaves]
        each_on_its_own_pair(LINEAR_CALLS)(*tensors)
        return (torch.stack(tensors[::2]) * torch.stack(tensors[1::2])).sum()

    inputs = many(lambda: operands(device, torch.float64, requires_grad=True), LINEAR_CALLS)()
    actual, expected = compiled(loss, backend)(*inputs), loss(*inputs)
    assert_same(actual, expected)
    assert_same(torch.autograd.grad(actual, inputs), torch.autograd.grad(expected, inputs))


def test_a_compiled_function_draws_a_new_seed_for_each_call(device):
    @compiled
    def draw(halves):
        return blit.convert_(torch.empty_like(halves, dtype=torch.uint8), halves, stochastic=True)

    first, second = (draw(torch.full([200], 0.5, device=device)).tolist() for _ in range(2))
    assert first != second
    assert 60 < sum(first) < 140


def python_functions(x, y):
    rows, cols = x.shape
    blit.copy_(x[0], y[1], staging=torch.empty(4) if x.is_cpu else None)
    blit.copy_flat_(y, x[1:], count=cols + 1)
    blit.copy_tile_(x, y, rows - 2, cols - 2)
    blit.peer_copy_(x[1], y[2])
    blit.swap_(x[:, 0], y[:, 1])
    blit.add_(blit.fill_(x[2], rows), y[0, 0])
    blit.sequence_(y[3], cols, 2)
    blit.set_sparse_(x, [3, 0, 3], [1, 2.5, 2**40])
    blit.foreach_copy_((x[3], y[0]), (y[3], x[3]))
    blit.foreach_swap_([x[0]], [y[1]])
    blit.foreach_fill_([x[4]], 0.5)
    blit.copy_blocks_(x, y, [1, 2], [0, 3], dim=0)
    coarse = blit.convert_(x.bfloat16(), y, scale=0.3, shift=y[:1, :1], seed=3, block=(2, -1))
    blit.foreach_convert_([x[1], y[2]], [coarse[0], x[1]], scale=2)
    scale = x.new_empty(rows, (cols + 3) // 4)
    x.add_(blit.quantize_(torch.empty_like(x, dtype=torch.int8), scale, y, block=(4,))[0])
    return blit.to_copy(x, "cpu", torch.float16)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_the_python_functions_compile_once_for_all_sizes(device, backend):
    counter = CompileCounterWithBackend(backend)
    graph = compiled(python_functions, counter, dynamic=True)
    for shape in [(7, 9), (8, 13), (21, 10)]:
        x, y = torch.randn(2, *shape, device=device)
        assert_acts_as(graph, python_functions, lambda x=x, y=y: (x.clone(), y.clone()))
    assert counter.frame_count == 1


def test_to_compiles_for_one_tensor(device):
    convert = compiled(lambda x: (blit.to(x, torch.int8), blit.to(x, torch.float)), "aot_eager")
    x = torch.tensor([300.0, -1.5], device=device)
    cast, unchanged = convert(x)
    assert cast.tolist() == [127, -1]
    assert unchanged is x


def test_a_tensor_value_does_not_recompile(device):
    counter = CompileCounterWithBackend("aot_eager")
    graph = compiled(lambda x, start: blit.sequence_(x, start), counter)
    for start in range(3):
        x = torch.empty(2, device=device)
        assert graph(x, torch.tensor(start, device=device)).tolist() == [start, start + 1]
    assert counter.frame_count == 1


def test_an_in_place_call_makes_no_hidden_copy(device):
    def function(x, y, z, index):
        blit.copy_(x, y)
        blit.swap_(x[1:], y[1:])
        blit.add_(x.t(), 1)
        blit.foreach_copy_([x, z], [y, y])
        blit.copy_blocks_([x, z], [x, z], index, index, dim=0)

    def make_operands():
        return *operands(device), operands(device)[0], torch.tensor([1, 2])

    graph = compiled(function)
    _, (code,) = torch._inductor.utils.run_and_get_code(graph, *make_operands())
    body = code.partition("def call(")[2].partition("def get_args")[0]
    assert len(re.findall(r"= torch\.ops\.blit|^ +torch\.ops\.blit", body, re.MULTILINE)) == 5
    assert "empty_strided" not in body
    assert_acts_as(graph, function, make_operands)


@pytest.mark.filterwarnings("ignore:Torchinductor does not support code generation for complex")
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_complex_conjugate_and_e8m0(device, backend):
    def function(x, y, z, w, real):
        blit.copy_(real[0], x.conj()[0].imag)
        blit.copy_(x.conj()[1:], y[:-1])
        blit.swap_(y, z.conj())
        blit.add_(torch.view_as_real(w)[1], 1)
        scales = blit.copy_(torch.empty_like(real, dtype=torch.float8_e8m0fnu), real)
        blit.copy_(real, scales)

    def make_operands():
        x, y = operands(device)
        pairs = [(x, y), (y, x), (x, -x), (y, y)]
        return *(torch.complex(*pair) for pair in pairs), y

    assert_acts_as(compiled(function, backend), function, make_operands)


def test_a_clone_keeps_the_values_from_before_the_call(device):
    def function(a, b, c, d, e, f, index):
        blit.foreach_copy_([a, b], [b.clone(), a.clone()])
        blit.copy_blocks_([c, d], [d.clone(), c.clone()], index, index, dim=0)
        old = e.clone()
        blit.swap_(e, old[:])
        blit.copy_(e, f)
        blit.copy_(f, old)

    def make_operands():
        return *(t * k for k in (1, 2, 3) for t in operands(device)), torch.tensor([0, 2])

    assert_acts_as(compiled(function), function, make_operands)


def test_arguments_that_alias(device):
    def function(x, y):
        blit.copy_(x[1:], y[:-1])
        blit.swap_(x[0], y[1])
        blit.foreach_copy_([x[2], y[3]], [y[0], x[2]])

    def make_operands():
        x = operands(device)[0]
        return x, x.view(5, 6)

    assert_acts_as(compiled(function), function, make_operands)


def test_casts_keep_their_rules(device):
    def function(x):
        return blit.to_copy(x, dtype=torch.int8), blit.copy_(x.new_empty(3, dtype=torch.int32), x)

    x = torch.tensor([torch.nan, 1e20, -1e20], device=device)
    assert [t.tolist() for t in compiled(function)(x)] == [[0, 127, -128], [0, 2**31 - 1, -(2**31)]]


def test_bad_arguments_raise():
    with pytest.raises(RuntimeError, match="the tile is 6 x 2, but dst is 5 x 6"):
        compiled(lambda x, y: blit.copy_tile_(x, y, 6, 2), "aot_eager")(*operands())
    graph = compiled(lambda x, y, keys: blit.set_sparse_(x, keys, y[0, :1]))
    with pytest.raises(IndexError, match=r"keys\[0\] is 30"):
        graph(*operands(), torch.tensor([30]))


@needs_gpu
def test_reduce_overhead():
    def function(x, y):
        return torch.stack([torch.stack(on_copies(call)(x, y)) for call in CALLS])

    graph = compiled(function, mode="reduce-overhead")
    for step in range(4):
        x, y = operands("cuda")
        assert_same(graph(x + step, y), function(x + step, y))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        graph(x, y)
    # A replay runs no operator on the host.
    names = {event.name for event in profile.events()}
    assert any("CompiledFxGraph" in name or "Compiled Region" in name for name in names)
    assert not any(name.startswith("blit") for name in names)


@needs_gpu
def test_reduce_overhead_leaves_calls_that_wait_uncaptured():
    def function(x, keys, host):
        x = blit.set_sparse_(x * 2, keys, x[0, :2]) + 1
        return blit.copy_flat_(x, host) * blit.to_copy(host, "cuda")

    graph = compiled(function, mode="reduce-overhead")
    for step in range(4):
        inputs = operands("cuda")[0], torch.tensor([9, 20 + step]).cuda(), torch.randn(6)
        assert_same(graph(*inputs), function(*inputs))


@every_call
def test_meta_and_fake_tensors_are_written_as_real_ones_are(call):
    def written(x, y):
        call(x, y)
        return [tensor._version > 0 for tensor in (x, y)]

    expected = written(*operands())
    assert any(expected)
    assert written(*operands("meta")) == expected
    with FakeTensorMode():
        assert written(*operands()) == expected


def test_a_fake_result_is_laid_out_as_the_real_one(places):
    src = torch.zeros(2, 3, 4, 5, device=places[1].replace("pinned", "cpu")).permute(0, 3, 1, 2)
    device = places[0].replace("pinned", "cpu")
    for memory_format in (None, torch.contiguous_format):
        real = blit.to_copy(src, device, torch.int8, memory_format=memory_format)
        with FakeTensorMode() as mode:
            fake = blit.to_copy(
                mode.from_tensor(src), device, torch.int8, memory_format=memory_format
            )
        assert (fake.device, fake.dtype, fake.stride()) == (real.device, real.dtype, real.stride())


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, y):
        self.function(x, y)
        return x + y


@every_call
def test_export_saved_and_loaded(call):
    program = torch.export.export(Module(call), operands())
    for form in (program, program.run_decompositions()):
        saved = io.BytesIO()
        torch.export.save(form, saved)
        assert_acts_as(torch.export.load(saved).module(), Module(call))


@pytest.mark.parametrize("strict", [False, True])
def test_export_with_dynamic_shapes(strict):
    shapes = [{0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}] * 2
    module = Module(python_functions)
    inputs = torch.randn(7, 9), torch.randn(7, 9)
    program = torch.export.export(module, inputs, dynamic_shapes=shapes, strict=strict)
    x, y = torch.randn(2, 11, 8)
    assert_acts_as(program.module(), module, lambda: (x.clone(), y.clone()))


@pytest.mark.parametrize(("backend", "dynamic"), [("aot_eager", True), ("inductor", False)])
def test_four_bits(device, backend, dynamic):
    assert_acts_as(
        compiled(four_bits, backend, dynamic=dynamic), four_bits, lambda: operands(device)
    )


def test_four_bits_as_arguments_of_a_graph(device):
    def there_and_back(x, codes, scale):
        blit.quantize_(codes, scale, x, block=[32], global_scale=0.5)
        return blit.convert_(torch.empty_like(x), codes, scale=scale, block=[32], global_scale=0.5)

    x, results = torch.randn(8, 64, device=device), []
    for function in (there_and_back, compiled(there_and_back)):
        codes, scale = (x.new_zeros(8, n, dtype=torch.uint8) for n in (32, 2))
        back = function(x, codes.view(torch.float4_e2m1fn_x2), scale.view(torch.float8_e8m0fnu))
        results.append([back, codes, scale])
    assert_same(*results)


def test_four_bits_are_exported(device):
    class Model(torch.nn.Module):
        def forward(self, x, y):
            return on_copies(four_bits)(x, y)

    program = torch.export.export(Model(), operands(device))
    for each in (program, program.run_decompositions()):
        assert_acts_as(each.module(), Model(), lambda: operands(device))
