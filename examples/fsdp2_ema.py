"""Keeps averaged (EMA) weights of a model that FSDP2 has sharded, and evaluates with them.

    torchrun --standalone --nproc-per-node 2 examples/fsdp2_ema.py

Every rank copies and swaps only its own shards, so neither step communicates.
"""

import argparse
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import torch_blit as blit


def make_model() -> nn.Sequential:
    torch.manual_seed(0)
    # The last layer has one row, so every rank but the first has an empty shard of it.
    return nn.Sequential(nn.Linear(16, 65), nn.GELU(), nn.Linear(65, 1))


def train(device: str) -> None:
    mesh = init_device_mesh(device, (dist.get_world_size(),))
    model = make_model()
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh)
    weights = dict(model.named_parameters())
    average = {name: torch.empty_like(weight) for name, weight in weights.items()}
    with torch.no_grad():
        blit.foreach_copy_(average.values(), weights.values())

    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    torch.manual_seed(1 + dist.get_rank())
    for _ in range(20):
        inputs = torch.randn(32, 16, device=device)
        nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True)).backward()
        optimizer.step()
        optimizer.zero_grad()
        with torch.no_grad():
            for name, weight in weights.items():
                average[name].lerp_(weight, 0.2)

    inputs = torch.randn(256, 16, device=device)
    torch.set_grad_enabled(False)
    trained = model(inputs)
    with blit.swapped(model, average):
        averaged = model(inputs)

    unsharded = make_model().to(device)
    unsharded.load_state_dict({name: w.full_tensor() for name, w in average.items()})  # type: ignore[attr-defined]
    torch.testing.assert_close(averaged, unsharded(inputs))
    torch.testing.assert_close(model(inputs), trained, rtol=0, atol=0)
    if dist.get_rank() == 0:
        for name, outputs in (("trained", trained), ("averaged", averaged)):
            loss = nn.functional.mse_loss(outputs, inputs.sum(1, keepdim=True))
            print(f"loss with the {name} weights: {loss:.4f}")
        print("The average matches an unsharded model, and the trained weights are back.")


def main() -> None:
    has_gpus = torch.cuda.device_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    parser = argparse.ArgumentParser(description="Start this with torchrun.")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if has_gpus else "cpu")
    device = parser.parse_args().device
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if device == "cuda" else "gloo")
    train(device)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
