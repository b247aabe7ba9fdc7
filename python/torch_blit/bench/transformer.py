"""A plain bfloat16 transformer, and each library's way to offload it."""

import copy
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

SHAPES = {"236 MiB": (3072, 9344), "29 MiB": (1024, 3584)}
"""The width and hidden width of a block of that size."""
HEAD = 128


class Block(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        linear = partial(nn.Linear, bias=False, dtype=torch.bfloat16)
        self.norms = nn.ModuleList(nn.RMSNorm(width, dtype=torch.bfloat16) for _ in range(2))
        self.q, self.k, self.v, self.o = (linear(width, width) for _ in range(4))
        self.gate, self.up = linear(width, hidden), linear(width, hidden)
        self.down = linear(hidden, width)
        self.adapter: nn.Module | None = None

    def forward(self, x: Tensor) -> Any:
        y = self.norms[0](x)
        q, k, v = (f(y).unflatten(-1, (-1, HEAD)).transpose(1, 2) for f in (self.q, self.k, self.v))
        x = x + self.o(functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        y = self.norms[1](x)
        x = x + self.down(functional.silu(self.gate(y)) * self.up(y))
        return x if self.adapter is None else x + self.adapter(y)


class Transformer(nn.Module):
    def __init__(self, width: int, hidden: int, count: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(width, hidden) for _ in range(count))
        # diffusers neither prefetches nor waits for its uploads if a model has only blocks.
        self.norm = nn.RMSNorm(width, dtype=torch.bfloat16)
        self.requires_grad_(False)

    def forward(self, x: Tensor) -> Any:
        for block in self.blocks:
            x = block(x)
        return self.norm(x)


def sharing_weights(model: Transformer) -> Transformer:
    """Another model on the same memory, so that each library gets the same."""
    aliases = {id(w): nn.Parameter(w.detach(), w.requires_grad) for w in model.parameters()}
    return copy.deepcopy(model, aliases)


def _by_accelerate(model: nn.Module) -> None:
    import accelerate

    accelerate.cpu_offload(model, torch.device("cuda", 0))


def _by_diffusers(model: nn.Module, low_cpu_mem_usage: bool) -> None:
    from diffusers.hooks import apply_group_offloading

    options = {"use_stream": True, "record_stream": True, "low_cpu_mem_usage": low_cpu_mem_usage}
    apply_group_offloading(model, torch.device("cuda", 0), num_blocks_per_group=1, **options)


def installed_peers() -> dict[str, Callable[[nn.Module], None]]:
    peers: dict[str, Callable[[nn.Module], None]] = {
        "accelerate": _by_accelerate,
        "diffusers": partial(_by_diffusers, low_cpu_mem_usage=True),
        "diffusers, pinned": partial(_by_diffusers, low_cpu_mem_usage=False),
    }
    return {name: peer for name, peer in peers.items() if find_spec(name.partition(",")[0])}
