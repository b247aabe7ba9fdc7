"""A tour of torch-blit. Each job is checked against plain PyTorch, and timed beside it."""

import runpy
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

import torch
from comparison import Job, compare, options
from torch import Tensor

import torch_blit as blit
from torch_blit.bench.transformer import SHAPES, Transformer

setup = options(__doc__)
WIDTH, HIDDEN = (128, 1024) if setup.small else SHAPES["236 MiB" if setup.on_gpu else "29 MiB"]
BLOCKS = 8 if setup.on_gpu else 5


def new_model() -> Transformer:
    with torch.device(setup.device):
        return Transformer(WIDTH, HIDDEN, BLOCKS)


def new_batch() -> Tensor:
    return torch.randn(1, 16, WIDTH, dtype=torch.bfloat16, device=setup.device)


def unchanged_program(switch: Callable[[], AbstractContextManager[None]]) -> Job:
    pixels = torch.randint(256, (2 if setup.small else 128, 224, 224, 3), dtype=torch.uint8)

    def job() -> Tensor:
        with switch():
            return pixels.permute(0, 3, 1, 2).to(setup.device, torch.float32).contiguous()

    return job


def uploaded_block_by_block() -> Job:
    model, batch = new_model().cpu(), new_batch()

    def job() -> Tensor:
        x = batch
        for block in (*model.blocks, model.norm):
            weights = {name: w.to(setup.device, copy=True) for name, w in block.named_parameters()}
            x = torch.func.functional_call(block, weights, x)
        return x

    return job


def offloaded(packs: bool = False) -> Job:
    model, batch = new_model().cpu(), new_batch()
    blit.offload(blit.pack(model) if packs else model, setup.device)
    return lambda: model(batch)


def snapshot_beside_a_call(in_the_background: bool) -> Job:
    model, batch = new_model(), new_batch()
    weights: list[Tensor] = list(model.blocks.parameters())
    snapshot = [torch.empty_like(weight, device="cpu") for weight in weights]

    def in_turn() -> tuple[Tensor, Tensor]:
        torch._foreach_copy_(snapshot, weights)
        return model(batch), snapshot[-1]

    def at_once() -> tuple[Tensor, Tensor]:
        download = blit.start_copy(snapshot, weights)
        output = model(batch)
        download.wait()
        return output, snapshot[-1]

    return at_once if in_the_background else in_turn


def off_the_gpu_and_back(sleeps: bool) -> Job:
    model, batch = new_model(), new_batch()
    sleeper = blit.Sleeper(model)

    def job() -> Tensor:
        if sleeps:
            sleeper.sleep()
            sleeper.wake()
        else:
            model.cpu()
            torch.cuda.empty_cache()
            model.to(setup.device)
        output: Tensor = model(batch)
        return output

    return job


where = torch.cuda.get_device_name() if setup.on_gpu else "the CPU"
print(f"torch-blit {blit.__version__} on {where}\n\n# The switch, in a program that is unchanged")
sides = partial(unchanged_program, nullcontext), partial(unchanged_program, blit.enabled)
compare("Images to float32 planes, by PyTorch's own calls", setup, *sides)

print("\n# Whole models")
if not setup.on_gpu:
    print("These save time on the link to a GPU. Without one, they show only that they are right.")
with torch.no_grad():
    title = "A model that is run from the host, by offload"
    compare(title, setup, uploaded_block_by_block, offloaded, 3, packed=partial(offloaded, True))
    for title, prepare in [
        ("A snapshot beside a forward pass, by start_copy", snapshot_beside_a_call),
        ("A model that frees the GPU and returns, by a Sleeper", off_the_gpu_and_back),
    ]:
        compare(title, setup, partial(prepare, False), partial(prepare, True), 3)

for title, example in [
    ("Quantized checkpoints", "fp8_checkpoint"),
    ("Single calls", "copies_and_casts"),
]:
    print(f"\n# {title}")
    runpy.run_path(str(Path(__file__).with_name(f"{example}.py")))
