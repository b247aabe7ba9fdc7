"""Generates text from a model that is four times as large as the GPU's memory."""

from functools import partial

import torch
from comparison import Job, compare, options
from large_model import checkpoint, limit_the_gpu, load, prompt
from transformers import AutoTokenizer

import torch_blit as blit

setup = options(__doc__, takes_a_model=True)
texts: list[torch.Tensor] = []


def host_mib(model: torch.nn.Module) -> float:
    return sum(getattr(w, "packed_bytes", w.nbytes) for w in model.parameters()) / 2**20


def prepare(name: str, offloads: bool, packs: bool = False) -> Job:
    model = load(name)
    if packs:
        plain = host_mib(model)
        blit.pack(model)
        print(f"Packed, the weights take {host_mib(model):.0f} MiB of the host, not {plain:.0f}.")
    if offloads:
        limit_the_gpu(setup, model)
        print(blit.offload(model, setup.device))
    else:
        model.to(setup.device)
    start = prompt(setup, "A model that does not fit on the GPU can still")

    def generate() -> torch.Tensor:
        texts.append(model.generate(start, min_new_tokens=12, max_new_tokens=12, do_sample=False))
        return texts[-1]

    return generate


with checkpoint(setup) as name:
    resident, offloaded = partial(prepare, name, False), partial(prepare, name, True)
    title = "12 tokens, from the resident model and the offloaded one"
    compare(title, setup, resident, offloaded, rounds=2, packed=partial(offloaded, packs=True))
print(AutoTokenizer.from_pretrained(name).decode(texts[-1][0]) if setup.model else texts[-1][0])
