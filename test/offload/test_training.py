"""Adapters train on an offloaded model, with the resident model's gradients, within the budget."""

import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

import pytest
import torch
from support.offloaded import WIDTH, Block, Stack, assert_alike, assert_same, batch, twins
from torch import nn
from torch.utils.checkpoint import checkpoint


class Adapted(Block):
    inner_checkpoint = None

    def __init__(self, width=WIDTH, hidden=2 * WIDTH):
        super().__init__(width, hidden)
        self.requires_grad_(False)
        self.adapter = nn.Sequential(nn.Linear(width, 2), nn.Linear(2, width))

    def forward(self, x):
        if self.inner_checkpoint is None:
            return super().forward(x) + self.adapter(x)
        branch = checkpoint(self.branch, x, use_reentrant=self.inner_checkpoint)
        return x + branch + self.adapter(x)


def plainly(block, x):
    return block(x)


def inside(reentrant, block, x):
    block.inner_checkpoint = reentrant
    return block(x)


WAYS = {
    "none": plainly,
    "reentrant": partial(checkpoint, use_reentrant=True),
    "non-reentrant": partial(checkpoint, use_reentrant=False),
    "reentrant, inside": partial(inside, True),
    "non-reentrant, inside": partial(inside, False),
}


def gradients(model):
    return {name: weight.grad for name, weight in model.named_parameters()}


@pytest.mark.parametrize("way", WAYS)
def test_training_gives_the_same_bits(device, way, uploads, overspending):
    model = Stack(8, Adapted)
    optimizers = [torch.optim.Adam(model.parameters())]
    resident, _ = twins(model, device)
    optimizers.append(torch.optim.Adam(resident.parameters()))
    for _ in range(3):
        x = batch(device)
        uploads.clear()
        for each, optimizer in zip((model, resident), optimizers, strict=True):
            each(x, call=WAYS[way]).square().sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    assert_same(model.state_dict(), resident.state_dict())
    assert uploads == [f"blocks.{i}" for i in (*range(1, 8), *range(7, 0, -1))]
    assert not overspending


def test_a_checkpoint_of_several_blocks_or_of_a_part(device):
    model = Stack(9, Adapted)
    resident, _ = twins(model, device)
    x = batch(device).requires_grad_()
    for each in (model, resident):
        y = checkpoint(each, x, range(6), use_reentrant=False).sum()
        y = y + checkpoint(each.blocks[6].forward, x, use_reentrant=False).sum()
        (y + checkpoint(each.blocks[7].up, x, use_reentrant=False).sum()).backward()
    assert_same(gradients(model), gradients(resident))


def test_all_but_weights_go_to_the_hooks_outside(device):
    model = Stack(4, Adapted)
    resident, _ = twins(model, device)
    x, saved = batch(device), {model: [], resident: []}
    for each, shapes in saved.items():
        pack = partial(lambda shapes, t: (shapes.append(t.shape), t.detach())[1], shapes)
        with torch.autograd.graph.saved_tensors_hooks(pack, lambda t: t):
            each(x).sum().backward()
    assert len(saved[resident]) - len(saved[model]) == 3 * 5
    assert_same(gradients(model), gradients(resident))


def test_the_casts_of_autocast_are_not_kept(device):
    class Watch(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            if function is torch.ops.aten._to_copy.default and result.numel() == 256 * 256:
                casts.append(weakref.ref(result.untyped_storage()))
            return result

    casts, model = [], Stack(5, lambda: Adapted(256, 256), 256)
    model.first.requires_grad_(False)
    resident, _ = twins(model, device)
    x, losses = batch(device, 256).requires_grad_(), []
    for each in (model, resident):
        with torch.autocast(device), Watch() if each is model else nullcontext():
            losses.append(each(x).float().sum())
    assert sum(cast() is not None for cast in casts) == 3  # Those of `first` and the first block.
    sum(losses).backward()
    assert_same(gradients(model), gradients(resident))


def test_second_derivatives_two_passes_and_torch_func(device):
    model = Stack(6, Adapted)
    resident, _ = twins(model, device)
    x, results = batch(device).requires_grad_(), []
    for each in (model, resident):
        y = each(x).sum() + each(2 * x, [5, 3, 1]).sum()
        (slope,) = torch.autograd.grad(y, x, create_graph=True)
        slope.square().sum().backward()
        results.append([gradients(each), torch.func.grad(lambda x, m=each: m(x).sum())(x)])
    assert_same(*results)


def test_a_streamed_weight_that_needs_a_gradient_raises_until_it_is_frozen(device):
    model = Stack()
    resident, _ = twins(model, device)
    x = batch(device)
    with pytest.raises(RuntimeError, match=r"'blocks.1' are streamed.*no_grad.*requires_grad_"):
        model(x)
    for each in (model, resident):
        each.requires_grad_(False).blocks[5].gain.requires_grad_()
        each(x).sum().backward()
    assert model.blocks[5].gain.device.type == device
    assert_same(gradients(model), gradients(resident))


@pytest.mark.parametrize("way", WAYS)
def test_an_adapter_may_be_frozen_between_forward_and_backward(device, way):
    model = Stack(6, Adapted)
    resident, _ = twins(model, device)
    x = batch(device)
    for each in (model, resident):
        loss, adapters = (
            each(x, call=WAYS[way]).sum(),
            nn.ModuleList(b.adapter for b in each.blocks),
        )
        adapters.requires_grad_(False)
        each(x)
        adapters.requires_grad_(True)
        loss.backward()
    assert_same(gradients(model), gradients(resident))


@pytest.mark.parametrize("when", ["later", "at once"])
def test_a_block_that_enables_gradients_itself_loses_none_in_silence(device, when):
    class Eager(Block):
        @torch.enable_grad()
        def forward(self, x):
            y = super().forward(x.detach())
            return y if when == "later" else (y.sum().backward(), y.detach())[1]

    model = nn.Sequential(Eager(), Eager())
    twins(model, device)
    with pytest.raises(RuntimeError, match="cannot get gradients"):
        torch.no_grad()(model)(batch(device)).sum().backward()


def test_a_change_between_forward_and_backward(device):
    model = Stack(6, Adapted)
    resident, offloading = twins(model, device)
    x = batch(device)
    for each in (model, resident):
        loss = each(x).sum()
        each.blocks[3].gain = nn.Parameter(each.blocks[3].gain + 1, requires_grad=False)
        loss.backward()
    assert_same(gradients(model), gradients(resident))
    loss = model(x).sum()
    model.blocks[3].gain.mul_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        model(x, call=lambda block, x: (block(x), x.mul_(2))[0]).sum().backward()
    loss = model.blocks[3](x.requires_grad_()).sum()
    offloading.remove()
    with pytest.raises(RuntimeError, match=r"remove\(\) has been called"):
        torch.autograd.grad(loss, x)


@pytest.mark.parametrize("way", ["none", "reentrant", "non-reentrant"])
def test_backward_leaves_the_modules_their_own_weights(device, way):
    """Or those of a pass that fails would come back only after it has raised."""
    model = Stack(6, Adapted)
    twins(model, device)
    weights, seen = list(map(id, model.parameters())), []
    for block in model.blocks:
        block.adapter[0].weight.register_hook(
            lambda _: seen.append(list(map(id, model.parameters())))
        )
    model(batch(device), call=WAYS[way]).sum().backward()
    assert seen == [weights] * 6


def test_remove_waits_for_a_failed_backward_to_end(device):
    """On a GPU, autograd's own thread ends the pass, after `backward` has raised."""
    model, is_failing = Stack(6, Adapted), threading.Event()
    _, offloading = twins(model, device)

    def fail_slowly(_):
        is_failing.set()
        time.sleep(0.05)
        raise ZeroDivisionError

    model.blocks[3].adapter[0].weight.register_hook(fail_slowly)
    with ThreadPoolExecutor(1) as pool:
        backward = pool.submit(model(batch(device)).sum().backward)
        is_failing.wait()
        offloading.remove()
    assert isinstance(backward.exception(), ZeroDivisionError)
    assert all(weight.is_cpu for weight in model.parameters())


def test_a_backward_that_fails_gives_the_weights_back(device):
    model = Stack(6, Adapted)
    resident, _ = twins(model, device)
    weights, x = list(model.parameters()), batch(device)
    model.blocks[3].adapter[0].weight.register_hook(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model(x).sum().backward()
    assert list(map(id, model.parameters())) == list(map(id, weights))
    for each in (model, resident):
        each.blocks[2].gain.data += 1
    assert_alike(model, resident, x)
