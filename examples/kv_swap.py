"""Swaps a request's blocks of GPT-2's paged KV cache out to the host, and in at other places."""

from collections.abc import Callable
from functools import partial

import torch
from comparison import Job, compare, options
from models import gpt2_config
from torch import Tensor

import torch_blit as blit

setup = options(__doc__)
config = gpt2_config(setup)
BLOCKS, TOKENS_PER_BLOCK = 16 if setup.small else 1024, 16
SHAPE = (2, BLOCKS, TOKENS_PER_BLOCK, config.n_head, config.n_embd // config.n_head)


def by_indexing(dsts: list[Tensor], srcs: list[Tensor], to: Tensor, of: Tensor) -> None:
    to, of = to.to(dsts[0].device), of.to(srcs[0].device)
    for dst, src in zip(dsts, srcs, strict=True):
        dst.index_copy_(1, to, src.index_select(1, of).to(dst.device))


def out_and_in(copy_blocks: Callable[[list[Tensor], list[Tensor], Tensor, Tensor], None]) -> Job:
    layers = range(config.n_layer)
    cache = [torch.randn(SHAPE, dtype=torch.bfloat16, device=setup.device) for _ in layers]
    host = [torch.zeros(SHAPE, dtype=torch.bfloat16, pin_memory=setup.on_gpu) for _ in layers]
    old, parked, new = (torch.randperm(BLOCKS)[: BLOCKS // 4] for _ in range(3))

    def job() -> list[Tensor]:
        copy_blocks(host, cache, parked, old)
        copy_blocks(cache, host, new, parked)
        return cache

    return job


compare(
    f"{BLOCKS // 4} KV blocks of {config.n_layer} layers, out and in",
    setup,
    partial(out_and_in, by_indexing),
    partial(out_and_in, partial(blit.copy_blocks_, dim=1, non_blocking=True)),
)
