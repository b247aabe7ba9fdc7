"""TorchScript gives the eager result, and its optimiser drops no write."""

import io

import numpy as np
import pytest
import torch
from support import FIXTURES
from support.calls import (
    CALLS,
    Recorder,
    assert_acts_as,
    assert_same,
    every_call,
    on_copies,
    operands,
)
from torch import Tensor

from torch_blit._ops.overloads import OVERLOADS

RUNS = 4  # The optimiser steps in after the second.

pytestmark = [
    pytest.mark.skipif(
        not hasattr(torch.jit, "script"), reason="this PyTorch has no torch.jit.script"
    ),
    pytest.mark.filterwarnings("ignore:.*torch.jit.* is deprecated"),
]


def reloaded(module):
    saved = io.BytesIO()
    torch.jit.save(module, saved)
    return torch.jit.load(io.BytesIO(saved.getvalue()))


class Around(torch.nn.Module):
    """Writes to its own state and to a temporary, each read in the same way before and after."""

    def __init__(self, call, device):
        super().__init__()
        self.call = call
        self.register_buffer("state", operands(device)[1])

    def forward(self, x: Tensor) -> Tensor:
        x = x * 2
        before = x + self.state
        self.call(x, self.state)
        return torch.stack([before, x + self.state, self.state * 3])


def test_the_calls_cover_every_overload():
    with Recorder() as recorder:
        for call in CALLS:
            call(*operands())
    assert {op for op, _, _ in recorder.calls} == set(OVERLOADS)


@every_call
def test_a_function_that_only_writes_its_arguments(device, call):
    scripted = torch.jit.script(call)
    for _ in range(RUNS):
        assert_acts_as(scripted, call, lambda: operands(device))


@every_call
@pytest.mark.parametrize("how", ["script", "trace", "freeze"])
def test_a_module_saved_and_loaded(device, call, how):
    eager, module = Around(call, device), Around(call, device).eval()
    x = operands(device)[0]
    if how == "trace":
        module = torch.jit.trace(module, x + 1, check_trace=False)
        module.state.copy_(eager.state)
    else:
        module = torch.jit.script(module)
    module = reloaded(torch.jit.freeze(module) if how == "freeze" else module)
    for _ in range(RUNS):
        assert_same(module(x), eager(x))


@every_call
def test_gradients(call):
    def loss(x, y):
        x, y = on_copies(call)(x, y)
        return (x * y).sum()

    traced = torch.jit.trace(loss, operands())
    inputs = operands(requires_grad=True)
    expected = torch.autograd.grad(loss(*inputs), inputs)
    for _ in range(RUNS):
        assert_same(torch.autograd.grad(traced(*inputs), inputs), expected)


def with_bools(x: Tensor, y: Tensor):
    torch.ops.blit.fill_(x, True)
    torch.ops.blit.add_(x, True)
    torch.ops.blit.sequence_(x[0], True, True)
    torch.ops.blit.sequence_(x[1], y[1, 1], False)
    torch.ops.blit.foreach_fill_([y[0]], True)
    return x + y


def test_a_bool_is_a_scalar():
    for function in (torch.jit.script(with_bools), torch.jit.trace(with_bools, operands())):
        function = reloaded(function)
        for _ in range(RUNS):
            assert_acts_as(function, with_bools)


@pytest.mark.parametrize("value", [None, "1", [1], np.float32(2.5)], ids=repr)
def test_nothing_else_passes_for_a_bool(value):
    x = torch.full([2], 7.0)
    with pytest.raises(RuntimeError):
        torch.ops.blit.fill_(x, value)
    assert x.tolist() == [7, 7]


@pytest.mark.parametrize(
    "name", ["every_operator.pt", "every_operator_2.pt", "every_operator_3.pt"]
)
def test_a_model_saved_by_a_release(device, name):
    model = torch.jit.load(FIXTURES / name, map_location=device)
    for _ in range(RUNS):
        assert_same(model(model.x, model.y), model.expected)
