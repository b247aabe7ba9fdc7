"""A trainer and a generator take turns on one GPU, as in RLHF. Whichever is not at work sleeps."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from comparison import Job, compare, options
from models import gpt2, tokens

import torch_blit as blit

setup = options(__doc__)


def prepare(sleep: Callable[..., AbstractContextManager[Any]]) -> Job:
    trainer, generator = gpt2(setup), gpt2(setup).to(torch.bfloat16).eval()
    optimizer = torch.optim.AdamW(trainer.parameters(), 1e-4)
    prompts = tokens(setup, 4, 8)
    trainer_sleeps, generator_sleeps = sleep(trainer, optimizer), sleep(generator)

    def one_round() -> torch.Tensor:
        with trainer_sleeps, torch.no_grad():
            # A model that sleeps has ordinary CPU tensors.
            blit.foreach_copy_(generator.state_dict(), trainer.state_dict())
            text = prompts
            for _ in range(8):
                text = torch.cat([text, generator(text).logits[:, -1:].argmax(-1)], 1)
        with generator_sleeps:
            trainer(text, labels=text).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        return text

    return lambda: (one_round(), trainer.transformer.ln_f.weight.detach())


compare(
    "A round of generating and training, with both resident and with one asleep",
    setup,
    partial(prepare, lambda *_: nullcontext()),
    partial(prepare, blit.Sleeper),
)
