"""Run by test_sleeper.py under torchrun. The ranks have different data, and may share one GPU."""

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import torch_blit as blit
from torch_blit._background import sleeper

device = sys.argv[1]
sleeper._sleeps = lambda place: place.type == device
dist.init_process_group("gloo")
if device == "cuda":
    torch.cuda.set_device(0)
    torch.cuda.init()
mesh = init_device_mesh(device, (2,))


def sharded(model):
    for part in (model[0], model):
        fully_shard(part, mesh=mesh)
    return model


WRAPPERS = {
    "DDP": nn.parallel.DistributedDataParallel,
    "DDP with views": lambda m: nn.parallel.DistributedDataParallel(
        m, gradient_as_bucket_view=True
    ),
    "FSDP2": sharded,
}


def train(wrap, sleeps):
    torch.manual_seed(0)
    model = wrap(nn.Sequential(nn.Linear(8, 33), nn.Tanh(), nn.Linear(33, 3)).to(device))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    resting = blit.Sleeper(model, optimizer)
    torch.manual_seed(dist.get_rank())
    for step in range(5):
        model(torch.randn(4, 8).to(device)).square().sum().backward()
        if sleeps:
            with resting:
                assert all(p.is_cpu and p.grad.is_cpu for p in model.parameters())
        optimizer.step()
        optimizer.zero_grad(set_to_none=step == 3)
    return [getattr(p, "_local_tensor", p).detach().cpu() for p in model.parameters()]


for name, wrap in WRAPPERS.items():
    assert all(map(torch.equal, train(wrap, True), train(wrap, False))), name
dist.barrier()
dist.destroy_process_group()
print("right")
