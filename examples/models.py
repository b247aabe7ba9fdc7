"""GPT-2 from its config, with random weights, so that nothing is downloaded."""

from typing import Any

import torch
from comparison import Options
from transformers import GPT2Config, GPT2LMHeadModel


def gpt2_config(setup: Options) -> Any:
    small = {"n_layer": 3, "n_embd": 32, "n_head": 2, "vocab_size": 99} if setup.small else {}
    # No dropout and plain attention, so that two runs agree to the bit.
    plain = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "attn_implementation": "eager"}
    settings: dict[str, Any] = {"bos_token_id": 0, "eos_token_id": 0, **small, **plain}
    return GPT2Config(**settings)


def gpt2(setup: Options) -> Any:
    with torch.device(setup.device):
        return GPT2LMHeadModel(gpt2_config(setup))


def tokens(setup: Options, batch: int, length: int) -> torch.Tensor:
    return torch.randint(gpt2_config(setup).vocab_size, (batch, length), device=setup.device)
