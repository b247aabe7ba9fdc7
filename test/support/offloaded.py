"""Models to offload, each beside a resident twin."""

import copy

import torch
from torch import nn

import torch_blit as blit
from support import keep_busy

WIDTH = 32


class Block(nn.Module):
    def __init__(self, width=WIDTH, hidden=2 * WIDTH):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up, self.down = nn.Linear(width, hidden), nn.Linear(hidden, width, bias=False)
        self.gain = nn.Parameter(torch.rand(width))
        self.register_buffer("shift", torch.rand(width))

    def forward(self, x):
        return x + self.branch(x)

    def branch(self, x):
        return self.down(self.up(self.norm(x)).tanh()) * self.gain + self.shift


class Stack(nn.Module):
    """It calls its blocks in any order, and by any function."""

    def __init__(self, count=8, block=Block, width=WIDTH):
        super().__init__()
        self.first = nn.Linear(width, width)
        self.blocks = nn.ModuleList(block() for _ in range(count))
        self.last = nn.Linear(width, 3)

    def forward(self, x, order=None, call=lambda block, x: block(x)):
        x = self.first(x)
        for position in range(len(self.blocks)) if order is None else order:
            x = call(self.blocks[position], x)
        return self.last(x)


def twins(model, device, **options):
    """The resident model, and what offloading the given one returned."""
    resident = copy.deepcopy(model).to(device)
    return resident, blit.offload(model, device, **options)


def batch(device, width=WIDTH):
    """On a GPU the host is then far ahead, so that a missing wait shows."""
    x = torch.randn(4, 5, width, device=device)
    if x.is_cuda:
        keep_busy(5)
    return x


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_device=False)


@torch.no_grad()
def assert_alike(model, resident, *arguments, **options):
    assert_same(model(*arguments, **options), resident(*arguments, **options))


def streamed_blocks(model, x):
    """The positions of the blocks that compute with other memory than they have between calls."""
    homes = [block.up.weight.data_ptr() for block in model.blocks]
    seen = []
    hooks = [
        block.register_forward_pre_hook(lambda block, _: seen.append(block.up.weight.data_ptr()))
        for block in model.blocks
    ]
    with torch.no_grad():
        model(x)
    for hook in hooks:
        hook.remove()
    return [i for i, (home, used) in enumerate(zip(homes, seen, strict=True)) if home != used]
