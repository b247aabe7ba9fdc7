"""An optimizer's state ends as if it had been loaded for parameters that had moved."""

import copy

import pytest
import torch
from support import needs_gpu
from torch import nn, optim

import torch_blit as blit

OPTIMIZERS = {
    "SGD": lambda parameters: optim.SGD(parameters, 0.1, momentum=0.9),
    "Adam": lambda parameters: optim.Adam(parameters, amsgrad=True),
    "fused AdamW": lambda parameters: optim.AdamW(parameters, fused=True),
    "Adagrad": optim.Adagrad,
    "LBFGS": lambda parameters: optim.LBFGS(parameters, max_iter=3),
}


def step(model, optimizer):
    def loss():
        optimizer.zero_grad()
        value = model(torch.ones_like(model.weight)).sin().sum()
        value.backward()
        return value

    optimizer.step(loss)


def described(optimizer):
    leaves = torch.utils._pytree.tree_leaves(optimizer.state_dict()["state"])
    return [(t.device, t.dtype, t.tolist()) if torch.is_tensor(t) else t for t in leaves]


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_the_state_moves_in_place(device, name):
    model = nn.Linear(3, 2)
    optimizer = OPTIMIZERS[name](model.parameters())
    step(model, optimizer)
    reference = copy.deepcopy(model).to(device, torch.double)
    loaded = OPTIMIZERS[name](reference.parameters())
    loaded.load_state_dict(copy.deepcopy(optimizer.state_dict()))

    state = optimizer.state[model.weight]
    assert blit.to((model, optimizer), device, torch.double) == (model, optimizer)
    assert optimizer.state[model.weight] is state
    assert described(optimizer) == described(loaded)
    step(model, optimizer)
    step(reference, loaded)
    assert torch.equal(model.weight, reference.weight)


@needs_gpu
@pytest.mark.parametrize("capturable", [False, True])
def test_it_can_leave_the_gpu_without_its_parameters(capturable):
    model = nn.Linear(3, 2, device="cuda")
    optimizer = optim.Adam(model.parameters(), capturable=capturable)
    step(model, optimizer)
    before = described(optimizer)
    assert {device.type for device, *_ in described(blit.to(optimizer, "cpu"))} == {"cpu"}
    assert model.weight.is_cuda
    assert described(blit.to(optimizer, "cuda")) == before


def test_it_takes_no_out():
    optimizer = optim.SGD(nn.Linear(1, 1).parameters())
    with pytest.raises(RuntimeError, match="SGD, which moves in place"):
        blit.to(optimizer, "cpu", out=optimizer)
