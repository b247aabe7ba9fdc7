"""Trains a LoRA adapter on a model that is four times as large as the GPU's memory."""

from functools import partial

import torch
from comparison import Job, compare, options
from large_model import checkpoint, limit_the_gpu, load, prompt
from peft import LoraConfig, get_peft_model

import torch_blit as blit

setup = options(__doc__, takes_a_model=True)


def prepare(name: str, offloads: bool) -> Job:
    model = get_peft_model(load(name), LoraConfig(r=4, target_modules=["q_proj", "v_proj"]))
    model.gradient_checkpointing_enable({"use_reentrant": False})
    if offloads:
        limit_the_gpu(setup, model)
        print(blit.offload(model, setup.device))
    model.to(setup.device).train()  # As a trainer would. It does nothing to an offloaded model.
    adapter = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(adapter, 1e-3)
    text = prompt(setup, "The adapter lives on the GPU, and the frozen weights pass through it.")

    def step() -> list[torch.Tensor]:
        loss = model(text, labels=text, use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return [tensor.detach() for tensor in (loss, *adapter)]

    return step


with checkpoint(setup) as name:
    sides = partial(prepare, name, False), partial(prepare, name, True)
    compare("A step of training, on the resident model and the offloaded one", setup, *sides, 3)
