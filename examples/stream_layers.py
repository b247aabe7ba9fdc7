"""Runs GPT-2 with its layers in host memory, the next one uploading while this one computes."""

from collections.abc import Callable
from functools import partial

import torch
from comparison import Job, compare, options
from models import gpt2, tokens
from torch import Tensor

import torch_blit as blit

setup = options(__doc__)
Upload = Callable[..., object]


def streamed(upload: Upload) -> Job:
    model = gpt2(setup).transformer.eval().requires_grad_(False)
    # The float32 checkpoint stays on the host. Two bfloat16 layers on the device take turns.
    on_host = [
        blit.to(list(layer.parameters()), "cpu", copy=True, pin_memory=setup.on_gpu)
        for layer in model.h
    ]
    model.h = model.h[:2]
    blit.to(model, torch.bfloat16)
    slots = [list(layer.parameters()) for layer in model.h]
    batch = tokens(setup, *((2, 8) if setup.small else (8, 512)))
    streams = torch.cuda if setup.on_gpu else torch.cpu
    side = streams.Stream()

    def start_upload(index: int) -> None:
        side.wait_stream(streams.current_stream())  # For the slot's last layer to finish.
        with streams.stream(side):
            upload(slots[index % 2], on_host[index], non_blocking=True)

    def forward() -> Tensor:
        start_upload(0)
        hidden: Tensor = model.wte(batch) + model.wpe.weight[: batch.shape[1]]
        for index in range(len(on_host)):
            streams.current_stream().wait_stream(side)
            if index + 1 < len(on_host):
                start_upload(index + 1)
            output = model.h[index % 2](hidden)
            hidden = output[0] if isinstance(output, tuple) else output
        return hidden

    return forward


compare(
    "GPT-2's layers streamed from float32 on the host",
    setup,
    partial(streamed, torch._foreach_copy_),
    partial(streamed, blit.foreach_copy_),
)
