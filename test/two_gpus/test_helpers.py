"""The helpers, and the switch, on a GPU that is not the current one and between two."""

import copy
import subprocess
import sys

import pytest
import torch
from support import MIB, finish, keep_busy, on_places, put
from support.serving import assert_alike, served
from torch import nn

import torch_blit as blit

pytestmark = pytest.mark.two_gpus

PAIRS = [("cuda:1", "cuda:0"), ("cuda:0", "cuda:1"), ("cuda:1", "cpu"), ("cpu", "cuda:1")]


@pytest.fixture(autouse=True)
def _the_first_stays_current():
    yield
    assert torch.cuda.current_device() == 0


def model_on(device):
    model = nn.Sequential(nn.Embedding(3000, 700), nn.BatchNorm1d(700), nn.Linear(700, 3000))
    model[2].weight = model[0].weight
    return model.to(device)


def described(model):
    return [(t.device, t.dtype, t.cpu().double().sum().item()) for t in model.state_dict().values()]


@pytest.mark.parametrize("dtype", [None, torch.half])
@pytest.mark.parametrize(("to", "of"), PAIRS)
def test_to(to, of, dtype):
    model = model_on(of)
    expected = described(copy.deepcopy(model).to(to, dtype))
    state = blit.to(model.state_dict(), to, dtype)
    assert described(blit.to(model, to, dtype)) == expected
    assert all(map(torch.equal, state.values(), model.state_dict().values()))


@pytest.mark.parametrize("dtype", [torch.float, torch.double])
@pytest.mark.parametrize(("of_a", "of_b"), PAIRS)
def test_swapped(of_a, of_b, dtype):
    a, b = model_on(of_a), model_on(of_b).to(dtype)
    before, weight = described(a), b[0].weight.detach().cpu().float().clone()
    with blit.swapped(a, b):
        assert torch.equal(a[0].weight.cpu(), weight)
        a[1].running_mean += 3
    assert (described(a), b[1].running_mean[0].item()) == (before, 3)
    assert torch.equal(b[0].weight.cpu().float(), weight)


@pytest.mark.parametrize("place", [on_places("cpu"), on_places("pinned"), "empty_pinned", "pin_"])
def test_host_memory_outlives_work_on_the_second(place):
    dst = torch.zeros(1024, 2048, device="cuda:1", dtype=torch.half)
    makers = {
        "empty_pinned": lambda value: blit.empty_pinned(2048, 1024).fill_(value),
        "pin_": lambda value: blit.pin_(torch.full((2048, 1024), value)),
    }
    make = makers.get(place, lambda value: put(torch.full((2048, 1024), value), place))
    for value in (1.0, 2.0):
        with torch.cuda.device(1):
            keep_busy()
        blit.copy_(dst, make(value).t(), non_blocking=True)
        make(-1.0)
        finish()
        assert dst.eq(value).all()


@pytest.mark.parametrize(("to", "of"), PAIRS[:2])
def test_a_wait_that_does_not_block_orders_both_gpus(to, of):
    dst, src = torch.zeros(MIB, device=to), torch.zeros(MIB, device=of)
    for value, late in enumerate([to, to, of], 1):  # The first tests the link.
        src.fill_(value)
        with torch.cuda.device(late):
            keep_busy()
        blit.start_copy(dst, src).wait(non_blocking=True)
        arrived = dst.clone()
        src.fill_(-1)
        assert arrived.eq(value).all()


def test_a_model_that_lies_on_both_sleeps():
    model = nn.Sequential(model_on("cuda:1"), model_on("cuda:0"))
    before = described(model)
    with blit.Sleeper(model):
        assert all(weight.is_cpu for weight in model.parameters())
    assert described(model) == before


def test_the_switch_serves_the_second():
    def call():
        x = torch.randn(MIB).to("cuda:1").view(1024, -1)
        rows = [torch.empty_like(row, dtype=torch.half) for row in x[:20]]
        torch._foreach_copy_(rows, list(x[:20]))
        return torch.cat([x.flip(0), x.roll(3, 1)], 1).t().contiguous().cpu(), rows

    assert_alike(call)
    assert all(map(served, ["copy_", "_foreach_copy_", "cat", "roll", "flip"]))


def test_the_benchmark_checks_every_route():
    command = [sys.executable, "-m", "torch_blit", "bench", "-t", "peers", "--rounds", "1"]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    direct = ["peer dma", "peer kernel"] * torch.cuda.can_device_access_peer(0, 1)
    assert all(route in table for route in [*direct, "host relay"])
