"""However it is called and written, an offloaded model gives the resident model's bits."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
import torch
from support import failing_at_line, needs_gpu
from support.offloaded import WIDTH, Block, Stack, assert_alike, assert_same, batch, twins
from torch import nn
from torch._dynamo.testing import CompileCounter
from torch.nn.utils import parametrizations, prune

import torch_blit as blit
from torch_blit._offload.leaves import bytes_of


class Clamps(Block):
    def forward(self, x):
        self.up.weight.mul_(0.75)
        return super().forward(x)


class Assigns(Block):
    def forward(self, x):
        self.gain = nn.Parameter(self.gain + 1)
        self.up.bias.data = self.up.bias.data * 2
        self.norm.weight, self.norm.bias = self.norm.bias, self.norm.weight
        return super().forward(x)


class Strided(Block):
    def __init__(self):
        super().__init__()
        self.up.weight = nn.Parameter(torch.randn(WIDTH, 2 * WIDTH).t())
        self.down.weight = nn.Parameter(torch.randn(WIDTH, 4 * WIDTH)[:, 1::2])
        self.norm.weight = self.gain
        self.nothing = nn.Parameter(torch.empty(0))


class Recurrent(Block):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(WIDTH, WIDTH)

    def forward(self, x):
        return super().forward(self.lstm(x.float())[0])


class Normalised(Block):
    def __init__(self):
        super().__init__()
        self.statistics = nn.BatchNorm1d(5)
        parametrizations.weight_norm(self.down)

    def forward(self, x):
        return self.statistics(super().forward(x))


KINDS = [Block, Clamps, Assigns, Strided, Recurrent, Normalised, lambda: Block(hidden=300)]
CALLS = [
    lambda block, x: block(x),
    lambda block, x: block(x=x),
    lambda block, x: block.forward(x),
    lambda block, x: block(block.norm(x.float())),
]


def values_like(tensor, seed):
    return torch.rand(tensor.shape, generator=torch.Generator().manual_seed(seed))


def write_through_data(model, block, seed):
    block.up.weight.data.copy_(values_like(block.up.weight, seed))


def point_elsewhere(model, block, seed):
    for module in (block.up, model.last):
        module.bias.data = values_like(module.bias, seed).to(getattr(model, "home", "cpu"))


def replace_a_parameter(model, block, seed):
    block.gain = nn.Parameter(values_like(block.gain, seed).to(getattr(model, "home", "cpu")))


def add_a_parameter(model, block, seed):
    block.down.bias = nn.Parameter(values_like(block.gain, seed).to(block.shift.device))


def replace_a_module(model, block, seed):
    torch.manual_seed(seed)
    model.blocks[seed % len(model.blocks)] = Block().to(getattr(model, "home", "cpu"))


def load(model, block, seed):
    model.load_state_dict({k: values_like(v, seed) + 0.5 for k, v in model.state_dict().items()})


WRITES = [
    write_through_data,
    point_elsewhere,
    replace_a_parameter,
    add_a_parameter,
    replace_a_module,
    load,
]


def fail_at(stop, call):
    calls = itertools.count()

    def failing(block, x):
        if next(calls) != stop:
            return call(block, x)
        with block.up.register_forward_hook(lambda *_: 1 / 0):
            return call(block, x)

    return failing


@pytest.mark.filterwarnings("ignore:RNN module weights")
@pytest.mark.parametrize("seed", range(12))
def test_random_modules_orders_writes_and_failures(device, seed):
    rng = random.Random(seed)
    model = Stack(rng.randint(1, 12), lambda: rng.choice(KINDS)())
    count, total = len(model.blocks), bytes_of(model.state_dict().values())
    budget = rng.choice([None, None, total * 3 // 4 + 200_000])
    resident, offloading = twins(model, device, budget=budget, pin=seed % 3 == 0)
    resident.home = device
    streams = [torch.cuda.Stream() for _ in range(2)] if device == "cuda" else [None]
    for step in range(25):
        position, write = rng.randrange(count), rng.choice(WRITES)
        for each in (resident, model) if rng.random() < 0.5 else ():
            write(each, each.blocks[position], step)
        order = rng.choice([None, None, rng.choices(range(count), k=rng.randint(0, 15))])
        call, stop = rng.choice(CALLS), rng.choice([-1, -1, rng.randrange(count)])
        mode, stream = rng.choice([torch.no_grad, torch.inference_mode]), rng.choice(streams)
        if any(isinstance(block, Assigns) for block in model.blocks):
            mode = torch.no_grad
        results, x = [], batch(device)
        for each in (resident, model):
            if stream is not None:
                stream.wait_stream(torch.cuda.current_stream())
            with mode(), nullcontext() if stream is None else torch.cuda.stream(stream):
                try:
                    results.append(each(x, order, fail_at(stop, call)))
                except ZeroDivisionError:
                    results.append(None)
            if stream is not None:
                torch.cuda.current_stream().wait_stream(stream)
        torch.testing.assert_close(*results, rtol=0, atol=0, equal_nan=True)
    assert_same(model.state_dict(), resident.state_dict())
    offloading.remove()
    assert_same(model.state_dict(), resident.state_dict())


def test_the_order_is_learnt(device, uploads):
    model = Stack(12)
    resident, _ = twins(model, device)
    order = [0, 9, 2, 2, 7, 4, 11, 1, 9, 3]
    started_before = {}

    def call(block, x):
        started_before.setdefault(block, len(uploads))
        return block(x)

    assert_alike(model, resident, batch(device), order)
    uploads.clear()
    assert_alike(model, resident, batch(device), order, call)
    assert uploads == [f"blocks.{i}" for i in (9, 2, 7, 4, 11, 1, 9, 3)]
    assert started_before[model.blocks[7]] == 4


@pytest.mark.parametrize("pin", [False, True])
def test_a_write_during_or_just_after_a_call_takes_effect_then(device, pin):
    model = Stack()
    resident, _ = twins(model, device, pin=pin)
    x, results = batch(device), []
    for each in (model, resident):

        def call(block, x, each=each):
            x = block(x)
            for other in each.blocks:
                other.gain.add_(1)
            return x

        with torch.no_grad():
            results.append([each(x, call=call), each(batch(device) * 0 + x)])
        each.blocks[-1].gain.data.zero_()
    assert_same(*results)


def test_a_view_of_a_weight_may_outlive_its_block(device):
    def call(block, x):
        with block.register_forward_pre_hook(lambda *_: kept.append(block.state_dict())):
            return block(x)

    kept, model = [], Stack()
    resident, _ = twins(model, device)
    with torch.no_grad():
        model(batch(device), call=call)
        model(batch(device))
    assert_same(kept, [block.state_dict() for block in resident.blocks])


def test_a_block_may_call_another_and_be_called_alone(device):
    model = Stack(5)
    resident, _ = twins(model, device, budget=60_000)
    for each in (model, resident):
        each.blocks[2].up.register_forward_pre_hook(lambda _, x, other=each.blocks[4]: other(*x))
    assert_alike(model, resident, batch(device))
    assert_alike(model.blocks[3], resident.blocks[3], batch(device))
    assert_alike(model.blocks[3].up, resident.blocks[3].up, batch(device))


def test_hooks_and_attributes_see_the_device(device):
    model = Stack()
    resident, _ = twins(model, device)
    for each in (model, resident):
        each.blocks[3].up.weight.factor = 3
        each.blocks[3].register_forward_hook(lambda m, _, y: y * m.gain * m.up.weight.factor)
        prune.l1_unstructured(each.blocks[4], "gain", 5)
        prune.l1_unstructured(each.blocks[5].up, "weight", 5)
    assert_alike(model, resident, batch(device))
    assert_alike(model.blocks[5].up, resident.blocks[5].up, batch(device))


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_the_fast_path_of_transformer_encoder(device):
    layer = nn.TransformerEncoderLayer(WIDTH, 4, 64, batch_first=True)
    model = nn.TransformerEncoder(layer, 6).eval()
    resident, _ = twins(model, device)
    padding = torch.arange(5, device=device) >= torch.tensor([[5], [2], [3], [1]], device=device)
    assert_alike(model, resident, batch(device), src_key_padding_mask=padding)
    with torch.no_grad():
        assert not model(batch(device), src_key_padding_mask=padding)[padding].any()


def test_autocast_keeps_no_casts(device, overspending):
    model = Stack()
    resident, _ = twins(model, device)
    with torch.autocast(device):
        assert_alike(model, resident, batch(device))
        assert torch.is_autocast_cache_enabled()
    assert not overspending


@pytest.mark.parametrize("way", ["compile()", "torch.compile"])
@pytest.mark.parametrize("first", ["compiled", "offloaded"])
def test_compiled_blocks_compile_once(device, way, first, overspending):
    torch.compiler.reset()
    model, counter = Stack(), CompileCounter()

    def compile_blocks():
        for position, block in enumerate(model.blocks):
            if way == "compile()":
                block.compile(backend=counter, fullgraph=True)
            else:
                model.blocks[position] = torch.compile(block, backend=counter, fullgraph=True)

    resident = Stack().to(device)
    resident.load_state_dict(model.state_dict())
    steps = [compile_blocks, lambda: blit.offload(model, device)]
    for step in steps if first == "compiled" else steps[::-1]:
        step()
    for _ in range(2):
        assert_alike(model, resident, batch(device))
    assert (counter.frame_count, overspending) == (1, [])


def test_a_model_that_is_compiled_whole(device, uploads):
    torch.compiler.reset()
    model = Stack()
    resident, _ = twins(model, device)
    assert_alike(torch.compile(model, backend="eager"), resident, batch(device))
    assert len(uploads) == 7


def test_threads_share_models(device):
    models = [Stack(), Stack()]
    residents = [twins(model, device)[0] for model in models]

    def run(turn):
        with torch.cuda.stream(torch.cuda.Stream()) if device == "cuda" else nullcontext():
            assert_alike(models[turn % 2], residents[turn % 2], batch(device))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run, range(60)))


def test_ctrl_c_at_any_line_loses_nothing(device):
    model = Stack(5).requires_grad_(False)
    resident, _ = twins(model, device)
    weights, x = list(model.parameters()), batch(device).requires_grad_()
    for line in itertools.count(0, 29):
        failures = []
        try:
            with failing_at_line(line, KeyboardInterrupt, failures):
                model(x)
        except KeyboardInterrupt:
            pass
        assert list(map(id, model.parameters())) == list(map(id, weights))
        assert torch._C._autograd._top_saved_tensors_default_hooks(True) is None
        for each in (model, resident):
            each.blocks[2].gain.data += 1
        assert_alike(model, resident, x)
        if not failures:
            break
    assert line > 500


@needs_gpu
def test_a_capture_is_refused():
    model = Stack()
    resident, _ = twins(model, "cuda")
    x, graph = batch("cuda"), torch.cuda.CUDAGraph()
    assert_alike(model, resident, x)
    with torch.no_grad(), torch.cuda.graph(graph):
        y = x + 1
        with pytest.raises(RuntimeError, match="cannot be captured"):
            model.blocks[3](y)
    assert_alike(model, resident, x)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
@pytest.mark.parametrize("way", ["export", "trace"])
def test_export_and_tracing_are_refused(device, way):
    record = torch.export.export if way == "export" else getattr(torch.jit, "trace", None)
    if record is None:
        pytest.skip("this PyTorch has no torch.jit.trace")
    model = Stack()
    resident, _ = twins(model, device)
    x = batch(device)
    refusal = "cannot be traced or exported"
    if way == "export":  # PyTorch may refuse first.
        refusal += r"|not supported with torch\.export"
    with torch.no_grad(), pytest.raises(RuntimeError, match=refusal):
        record(model, (x,))
    assert_alike(model, resident, x)
