"""Snapshots ResNet-50 and its Adam state into a pinned mirror that is used again and again."""

from typing import Any

import torch
import torch.utils._pytree as pytree
import torchvision
from comparison import Job, compare, options

import torch_blit as blit

setup = options(__doc__)
model = (torchvision.models.resnet18() if setup.small else torchvision.models.resnet50()).to(
    setup.device
)
optimizer = torch.optim.Adam(model.parameters())
model(torch.randn(2, 3, 32, 32, device=setup.device)).sum().backward()
optimizer.step()
optimizer.zero_grad()


def state() -> dict[str, Any]:
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict()["state"]}


def with_pytorch() -> Job:
    mirror = pytree.tree_map(
        lambda t: torch.empty_like(t, device="cpu", pin_memory=setup.on_gpu), state()
    )

    def snapshot() -> Any:
        for dst, src in zip(pytree.tree_leaves(mirror), pytree.tree_leaves(state()), strict=True):
            dst.copy_(src, non_blocking=True)
        return mirror

    return snapshot


def with_blit() -> Job:
    mirror = blit.to(state(), "cpu", copy=True, pin_memory=setup.on_gpu)
    return lambda: blit.to(state(), "cpu", non_blocking=True, out=mirror)


compare("A snapshot of a ResNet and its Adam state", setup, with_pytorch, with_blit)
