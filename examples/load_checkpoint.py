"""Loads GPT-2's safetensors file into a model: whole, and as one rank's columns in bfloat16.

It takes openai-community/gpt2 from the Hugging Face Hub. With --small, or with no network, it saves
random weights of the same shapes.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from comparison import Job, compare, options
from huggingface_hub import hf_hub_download
from models import gpt2
from safetensors.torch import load_file, save_file
from torch import Tensor

import torch_blit as blit

setup = options(__doc__)
RANK, RANKS = 1, 4
Weights = dict[str, Tensor]
Cut = Callable[[Tensor], Tensor]


def checkpoint(folder: Path) -> Path:
    if not setup.small:
        try:
            return Path(hf_hub_download("openai-community/gpt2", "model.safetensors"))
        except OSError:
            print("The Hub is out of reach, so the weights are random.")
    save_file(blit.to(gpt2(setup).transformer.state_dict(), "cpu"), folder / "model.safetensors")
    return folder / "model.safetensors"


def whole(tensor: Tensor) -> Tensor:
    return tensor


def columns(tensor: Tensor) -> Tensor:
    return tensor.chunk(RANKS, dim=1)[RANK] if tensor.dim() == 2 else tensor


def with_blit(path: Path, weights: Weights, cut: Cut) -> None:
    saved = load_file(path)
    blit.foreach_copy_(weights.values(), [cut(saved[name]) for name in weights])


def with_pytorch(path: Path, weights: Weights, cut: Cut) -> None:
    saved = load_file(path)
    for name, weight in weights.items():
        weight.copy_(cut(saved[name]))


def prepare(
    load: Callable[[Path, Weights, Cut], None], path: Path, cut: Cut, dtype: torch.dtype
) -> Job:
    weights = gpt2(setup).transformer.state_dict()
    if cut is not whole:
        weights = {name: cut(w).to(dtype).contiguous() for name, w in weights.items()}

    def job() -> Weights:
        load(path, weights, cut)
        return dict(weights)

    return job


with tempfile.TemporaryDirectory() as temporary:
    file = checkpoint(Path(temporary))
    for title, how, to in [("whole", whole, torch.float32), ("a shard", columns, torch.bfloat16)]:
        job_of = partial(prepare, path=file, cut=how, dtype=to)
        compare(
            f"GPT-2 from its file, {title}, in {to}",
            setup,
            partial(job_of, with_pytorch),
            partial(job_of, with_blit),
        )
