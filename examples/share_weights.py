"""A trainer hands its weights to an inference process after each step, through shared memory."""

from typing import Any

import torch
import torch.multiprocessing as multiprocessing
from comparison import options
from torch import Tensor, nn

import torch_blit as blit

UPDATES = 3


def make_model(width: int, device: str) -> nn.Module:
    return nn.Sequential(*(nn.Linear(width, width) for _ in range(4))).to(device)


def serve(shared: dict[str, Tensor], trainer: Any, width: int, device: str) -> None:
    model = make_model(width, device)
    while trainer.recv():
        blit.foreach_copy_(model.state_dict(), shared)
        # The copy is complete, so this answer also lets the trainer write again.
        trainer.send(model(torch.ones(width, device=device)).tolist())


def train(width: int, device: str) -> None:
    model = make_model(width, device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    on_host = blit.to(model.state_dict(), "cpu", copy=True)
    shared = {name: tensor.share_memory_() for name, tensor in on_host.items()}
    context = multiprocessing.get_context("spawn")
    server, other_end = context.Pipe()
    process = context.Process(target=serve, args=(shared, other_end, width, device), daemon=True)
    process.start()
    other_end.close()  # So that recv() raises if the other process dies.
    prompt = torch.ones(width, device=device)
    for _ in range(UPDATES):
        optimizer.zero_grad()
        model(prompt).square().mean().backward()
        optimizer.step()
        blit.foreach_copy_(shared, model.state_dict())
        server.send(True)
        torch.testing.assert_close(torch.tensor(server.recv()), model(prompt).detach().cpu())
    server.send(False)
    process.join()
    print(f"After each of {UPDATES} updates, both processes gave the same results.")


if __name__ == "__main__":
    setup = options(__doc__)
    train(64 if setup.small else 4096, setup.device)
