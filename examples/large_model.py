"""A language model in a file, and a GPU that is too small for it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import torch
from comparison import Options
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

import torch_blit as blit


@contextmanager
def checkpoint(setup: Options) -> Iterator[str]:
    """The model that was asked for, or a Llama of 6 GB with random weights."""
    if setup.model:
        yield setup.model
        return
    width, hidden, layers, words = (64, 96, 6, 99) if setup.small else (3072, 8192, 28, 32000)
    settings: dict[str, Any] = {"num_attention_heads": 16, "num_key_value_heads": 4}
    settings |= {"hidden_size": width, "intermediate_size": hidden, "num_hidden_layers": layers}
    config = LlamaConfig(vocab_size=words, tie_word_embeddings=True, **settings)
    with TemporaryDirectory() as folder:
        with torch.device(setup.device):
            model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        blit.to(model, "cpu").save_pretrained(folder)
        del model
        yield folder


def load(name: str) -> Any:
    """On the CPU, mapped from its file. Plain attention, so that two runs agree to the bit."""
    return AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager")


def prompt(setup: Options, text: str) -> torch.Tensor:
    words = AutoTokenizer.from_pretrained(setup.model).encode(text) if setup.model else range(3, 35)
    return torch.tensor([list(words)], device=setup.device)


def limit_the_gpu(setup: Options, model: torch.nn.Module) -> None:
    """To a quarter of the model, if that is large."""
    size = sum(weight.nbytes for weight in model.parameters())
    if setup.on_gpu and size > 2.9e9:
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.set_per_process_memory_fraction(size / 4 / torch.cuda.mem_get_info()[1])
        print(f"The model has {size / 2**20:.0f} MiB, and the GPU is limited to a quarter of that.")
