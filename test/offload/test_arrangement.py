"""What offload keeps where, what it refuses, and that it can be undone."""

import copy
import gc
import inspect
import itertools
import pickle
import re
import weakref
from contextlib import suppress

import pytest
import torch
from support import MIB, failing_at_line, needs_gpu, needs_two_gpus
from support.offloaded import (
    Block,
    Stack,
    assert_alike,
    assert_same,
    batch,
    streamed_blocks,
    twins,
)
from torch import nn

import torch_blit as blit
from torch_blit._offload.budget import share_out
from torch_blit._offload.leaves import bytes_of
from torch_blit._offload.survey import Block as Streamed


def facts(model):
    tensors = (*model.parameters(), *model.buffers())
    return [(id(t), t.device, t.data_ptr()) for t in tensors], [
        set(vars(m)) for m in model.modules()
    ]


def test_blocks_stay_where_they_are_and_all_else_moves(device, uploads, overspending):
    model = Stack()
    model.blocks[3].gain = model.blocks[5].gain
    model.blocks[6].norm.bias = model.first.bias
    before = {name: (weight, weight.data_ptr()) for name, weight in model.named_parameters()}
    resident, offloading = twins(model, device)
    assert_alike(model, resident, batch(device))
    assert uploads == [f"blocks.{i}" for i in range(1, 8)]
    assert not overspending
    for name, weight in model.named_parameters():
        assert weight is before[name][0]
        if re.match(r"blocks\.[1-7]", name) and name != "blocks.3.gain":
            assert (weight.device.type, weight.data_ptr()) == ("cpu", before[name][1])
        else:
            assert weight.device.type == device
    assert {buffer.device.type for buffer in model.buffers()} == {device}
    assert "1 of 8 blocks (blocks.0)" in repr(offloading)
    assert "in 7 blocks" in repr(offloading)
    assert "order" in inspect.signature(model.forward).parameters


def test_blocks_are_the_outermost_listed_modules_with_a_forward(device, uploads):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.pairs = nn.ModuleList(nn.ModuleList([Block(), Block()]) for _ in range(2))
            stage = nn.Sequential(nn.Sequential(Block(), Block()), nn.ReLU())
            self.named = nn.ModuleDict({"stage": stage, "alone": Block()})

        def forward(self, x):
            for a, b in self.pairs:
                x = b(a(x))
            return self.named.alone(self.named.stage(x))

    model = Model()
    resident, offloading = twins(model, device)
    assert_alike(model, resident, batch(device))
    assert uploads == ["pairs.0.1", "pairs.1.0", "pairs.1.1", "named.stage.0"]
    offloading.remove()
    uploads.clear()
    blit.offload(model, device, blocks=[*model.named.stage[0], model.named.alone])
    assert_alike(model, resident, batch(device))
    assert uploads == ["named.stage.0.1", "named.alone"]


@pytest.mark.parametrize(
    ("blocks", "streamed"),
    [
        (1, range(10)),
        (2, range(10)),
        (3, range(1, 10)),
        (4, range(1, 10)),
        (7, [1, 3, 4, 6, 7, 9]),
        (10, []),
    ],
)
def test_a_budget_keeps_blocks_resident_at_even_distances(device, blocks, streamed, overspending):
    model = Stack(10)
    each = bytes_of(model.blocks[0].parameters())
    fixed = bytes_of(model.state_dict().values()) - 10 * each
    resident, _ = twins(model, device, budget=fixed + blocks * each)
    assert streamed_blocks(model, batch(device)) == list(streamed)
    assert_alike(model, resident, batch(device))
    assert not overspending


def test_no_budget_is_exceeded(rng):
    for _ in range(2000):
        sizes = [rng.choice([1, 5, 5, 5, 9, 60]) for _ in range(rng.randint(1, 30))]
        share = rng.choice([0, 1])  # Of each block that is packed.
        blocks = [
            Streamed("", None, [], 10 * n - 3 * share * n, 10 * n, 10 * share * n) for n in sizes
        ]
        least = min(max(block.bytes + block.unpacked_bytes for block in blocks), 10 * sum(sizes))
        budget = rng.randint(least, 10 * sum(sizes) + 50)
        resident, buffer, unpacking = share_out(blocks, 7, 7 + budget)
        assert sum(blocks[i].resident_bytes for i in resident) + buffer + unpacking <= budget
        for block in (block for i, block in enumerate(blocks) if i not in resident):
            assert block.bytes <= buffer
            assert block.unpacked_bytes <= unpacking


def test_too_little_raises_with_the_figure_that_would_do(device):
    model = Stack()
    with pytest.raises(RuntimeError, match=r"too small.*need (\d+)") as error:
        blit.offload(model, device, budget=100)
    least = int(str(error.value).split()[-2])
    with pytest.raises(RuntimeError, match="too small"):
        blit.offload(model, device, budget=least - 1)
    resident, _ = twins(model, device, budget=least)
    assert_alike(model, resident, batch(device))


BAD_CALLS = {
    "model is a list": lambda model, device: blit.offload([model], device),
    "must be a CUDA device or the CPU": lambda model, _: blit.offload(model, "meta"),
    "must be a number of bytes": lambda model, device: blit.offload(model, device, budget="1GB"),
    "found no blocks": lambda model, device: blit.offload(model.first, device),
    "not one of the model's": lambda model, device: blit.offload(model, device, blocks=[Block()]),
    "has no forward": lambda model, device: blit.offload(model, device, blocks=[model.blocks]),
    "inside another": lambda model, device: blit.offload(model, device, blocks=[model, model.last]),
    "1.weight is on the meta device": lambda model, device: blit.offload(
        nn.Sequential(model, nn.Linear(3, 3, device="meta")), device
    ),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_input_changes_nothing(device, message):
    model = Stack(3)
    before = facts(model)
    with pytest.raises(RuntimeError, match=rf"blit\.offload: .*{message}"):
        BAD_CALLS[message](model, device)
    assert facts(model) == before


def test_a_failure_at_any_line_leaves_the_model_as_it_was(device):
    def fails(model, line):
        failures = []
        with suppress(MemoryError), failing_at_line(line, MemoryError, failures):
            blit.offload(model, device, pin=True)
        return bool(failures)

    model = Stack(2)
    model.first.weight.grad = torch.ones(32, 32)
    before = facts(model)
    for line in itertools.count(0, 23 if device == "cpu" else 89):
        if not fails(Stack(2), line + 9):  # In its last lines it has succeeded.
            break
        assert fails(model, line)
        assert facts(model) == before
        assert model.first.weight.grad.is_cpu
        assert not model.blocks[1].gain.is_pinned()
    assert line > 200


def test_it_refuses_moves_and_a_second_offloading(device):
    model = Stack().half()
    resident, _ = twins(model, device)
    outer = nn.Sequential(model)
    before = facts(model)
    assert model.to(device) is model
    assert outer.to(device, torch.half) is outer
    assert blit.to(outer, device) is outer
    moves = [model.float, outer.double, model.blocks.float, lambda: model.to("meta")]
    moves += [lambda: blit.to(model, torch.float), lambda: model.to_empty(device=device)]
    for move in moves + [model.cpu] * (device == "cuda"):
        with pytest.raises(RuntimeError, match="cannot be moved or cast"):
            move()
    for relative in (outer, nn.Sequential(*model.blocks[:2]), model.blocks[3]):
        with pytest.raises(RuntimeError, match="offloaded already"):
            blit.offload(relative, device)
    assert facts(model) == before
    assert_alike(model, resident, batch(device).half())


@pytest.mark.parametrize("pin", [False, True])
def test_remove_gives_an_ordinary_model(device, pin):
    model = Stack()
    attributes = facts(model)[1]
    resident, offloading = twins(model, device, pin=pin)
    assert model.blocks[4].gain.is_pinned() == (pin and device == "cuda")
    assert_alike(model, resident, batch(device))
    for _ in range(2):
        offloading.remove()
    assert facts(model)[1] == attributes
    assert all(t.is_cpu and not t.is_pinned() for t in model.state_dict().values())
    assert_alike(model, resident.cpu(), batch("cpu"))


def test_another_library_may_wrap_forward_before_and_after(device):
    def wrap(module):
        inner = module.forward
        module.forward = lambda *arguments: inner(*arguments) * 2

    model = Stack()
    resident = copy.deepcopy(model).to(device)
    for each in (model, resident):
        wrap(each.blocks[2])
    offloading = blit.offload(model, device)
    for each in (model, resident):
        wrap(each)
        wrap(each.blocks[3])
    assert_alike(model, resident, batch(device))
    offloading.remove()
    assert_alike(model, resident.cpu(), batch("cpu"))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_is_an_ordinary_model_of_its_own(device, clone):
    model = Stack()
    resident, _ = twins(model, device)
    other = clone(model).to(device)
    model.blocks[4].gain.data.zero_()
    assert_alike(other, resident, batch(device))


def test_a_shallow_copy_runs_its_own_modules(device):
    model = Stack()
    resident, _ = twins(model, device)
    copies = copy.copy(model), copy.copy(resident)
    for each in copies:
        each._modules = each._modules | {"blocks": each.blocks[:3]}
    assert_alike(*copies, batch(device))


def test_weights_that_are_replaced_are_freed_at_once(device):
    model = Stack()
    resident, _ = twins(model, device)
    assert_alike(model, resident, batch(device))
    old = [weakref.ref(weight) for weight in model.parameters()]
    model.load_state_dict(copy.deepcopy(resident).cpu().state_dict(), assign=True)
    assert not any(weight() is not None for weight in old)
    assert_alike(model, resident, batch(device))


def test_the_tensors_of_a_functional_call_are_outside_the_budget(device):
    model = Stack()
    resident, _ = twins(model, device, budget=60_000)
    x = batch(device)
    assert_same(torch.func.functional_call(model, resident.state_dict(), x), resident(x))
    assert_alike(model, resident, x)


@pytest.mark.parametrize("pin", [False, True])
def test_from_a_mapped_file(device, pin, tmp_path):
    model = Stack()
    resident = copy.deepcopy(model).to(device)
    torch.save(model.state_dict(), tmp_path / "weights")
    model.load_state_dict(torch.load(tmp_path / "weights", mmap=True), assign=True)
    address = model.blocks[4].gain.data_ptr()
    blit.offload(model, device, pin=pin)
    assert_alike(model, resident, batch(device))
    was_read = pin and device == "cuda"
    gain = model.blocks[4].gain
    assert (gain.is_pinned(), gain.data_ptr() != address) == (was_read, was_read)


def test_a_model_that_was_made_in_inference_mode_or_on_the_device(device):
    with torch.inference_mode():
        model = Stack().to(device)
        resident, offloading = twins(model, device)
        assert model.blocks[4].gain.is_cpu
        assert_alike(model, resident, batch(device))
    offloading.remove()
    assert_same(model.state_dict(), resident.state_dict())


@needs_gpu
def test_the_gpu_keeps_to_the_budget_and_gets_all_back():
    def settled():
        gc.collect()
        torch.cuda.empty_cache()
        return torch.cuda.memory_allocated()

    model = Stack(40, lambda: Block(1024, 1024), 1024)
    with torch.no_grad():
        copy.deepcopy(model).cuda()(batch("cuda", 1024))  # cuBLAS takes its workspace.
    before, reserved = settled(), torch.cuda.memory_reserved()
    torch.cuda.reset_peak_memory_stats()
    offloading = blit.offload(model, "cuda", budget=64 * MIB)
    with torch.no_grad(), torch.autocast("cuda"):
        for _ in range(3):
            model(batch("cuda", 1024))
    assert torch.cuda.max_memory_allocated() - before < 70 * MIB
    assert torch.cuda.max_memory_reserved() - reserved < 110 * MIB
    offloading.remove()
    assert settled() - before < 2 * MIB


@needs_two_gpus
def test_on_a_gpu_that_is_not_the_current_one():
    model = nn.Sequential(*(nn.LayerNorm(32) for _ in range(8)))
    for weight in model.parameters():
        nn.init.normal_(weight)
    resident, _ = twins(model, "cuda:1")
    assert_alike(model, resident, batch("cuda:1"))
    assert torch.cuda.current_device() == 0
