"""A packed model under offload."""

import copy
import re
from functools import partial

import pytest
import torch
from support.offloaded import Block, Stack, assert_same, batch
from torch import nn
from torch.utils.checkpoint import checkpoint

import torch_blit as blit

WIDTH = 256


def packed_twins(device, block=Block, **options):
    model = Stack(6, partial(block, WIDTH, 2 * WIDTH), WIDTH).bfloat16().requires_grad_(False)
    resident = copy.deepcopy(model).to(device)
    return resident, model, blit.offload(blit.pack(model), device, **options)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("options", [{}, {"pin": True}, {"budget": 1_100_000}], ids=str)
def test_it_gives_the_resident_models_bits(device, mode, options, overspending):
    resident, model, offloading = packed_twins(device, **options)
    assert "packed" in repr(offloading)
    for order in (None, None, [3, 3, 1, 5]):
        with mode():
            x = batch(device, WIDTH).bfloat16()
            assert_same(model(x, order), resident(x, order))
    assert not overspending
    assert_same(blit.to(model.state_dict()), resident.state_dict())
    offloading.remove()
    assert all(weight.is_cpu for weight in model.parameters())
    assert hasattr(model.blocks[3].up.weight, "packed_bytes")
    assert_same(blit.to(model, device)(x), resident(x))


def test_the_least_budget_counts_the_unpacked_block(device):
    with pytest.raises(RuntimeError, match="too small") as error:
        packed_twins(device, budget=1)
    least = int(re.search(r"need (\d+)", str(error.value))[1])
    resident, model, _ = packed_twins(device, budget=least)
    block = sum(weight.nbytes for weight in resident.blocks[0].parameters())
    assert 1.65 * block < least - resident.first.weight.nbytes < 1.8 * block
    x = batch(device, WIDTH).bfloat16()
    assert_same(model(x), resident(x))


@pytest.mark.parametrize("call", [lambda b, x: b(x), partial(checkpoint, use_reentrant=False)])
def test_backward_fetches_and_unpacks_again(device, call, overspending):
    resident, model, _ = packed_twins(device)
    x = batch(device, WIDTH).bfloat16().requires_grad_()
    assert_same(*(torch.autograd.grad(m(x, call=call).sum(), x) for m in (model, resident)))
    assert not overspending


class Writing(Block):
    write = None

    def forward(self, x):
        if self.write:
            self.write(self.up.weight)
        return super().forward(x)


@pytest.mark.parametrize("write", [torch.Tensor.zero_, lambda w: setattr(w, "data", w * 0)])
def test_a_forward_that_writes_its_weight_raises(device, write):
    resident, model, _ = packed_twins(device, Writing)
    x = batch(device, WIDTH).bfloat16()
    model.blocks[3].write = write
    with pytest.raises(RuntimeError, match=r"read-only.*blocks\.3"):
        model(x)
    model.blocks[3].write = None
    assert_same(model(x), resident(x))


def test_a_weight_that_is_replaced_is_seen(device):
    resident, model, _ = packed_twins(device)
    x, new = batch(device, WIDTH).bfloat16(), torch.randn(2 * WIDTH, WIDTH).bfloat16() / 16
    model(x)
    with pytest.raises(RuntimeError, match="read-only"):
        model.load_state_dict({"blocks.2.up.weight": new}, strict=False)
    model.blocks[2].up.weight.data = new
    model.blocks[4].up.weight = nn.Parameter(blit.pack(new), requires_grad=False)
    for position in (2, 4):
        resident.blocks[position].up.weight.copy_(new)
    assert_same(model(x), resident(x))
    with pytest.raises(RuntimeError, match="pack before offload"):
        blit.pack(model)


def test_an_adapter_trains_and_is_not_merged(device):
    peft = pytest.importorskip("peft")
    model = Stack(4, partial(Block, WIDTH, 2 * WIDTH), WIDTH).bfloat16()
    model = peft.inject_adapter_in_model(
        peft.LoraConfig(target_modules=["up"], init_lora_weights=False), model
    )
    resident = copy.deepcopy(model).to(device)
    blit.offload(blit.pack(model), device)
    with pytest.raises(RuntimeError, match=r"read-only.*merging an adapter into 'blocks\.2'"):
        model.blocks[2].up.merge()
    x = batch(device, WIDTH).bfloat16()
    adapters = ([w for w in m.parameters() if w.requires_grad] for m in (model, resident))
    assert_same(*map(torch.autograd.grad, (model(x).sum(), resident(x).sum()), adapters))
