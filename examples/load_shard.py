"""Loads one rank's columns of a memory-mapped checkpoint straight into bfloat16."""

import tempfile
from pathlib import Path

import torch
from comparison import compare, options

import torch_blit as blit

setup = options(__doc__)
ROWS, COLUMNS = (64, 256) if setup.small else (8192, 28672)
RANK, RANKS = 1, 4

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "checkpoint.pt"
    torch.save({"down_proj": torch.randn(ROWS, COLUMNS, device=setup.device).cpu()}, path)
    shard = torch.load(path, mmap=True)["down_proj"].chunk(RANKS, dim=1)[RANK]
    compare(
        f"A {ROWS} x {COLUMNS // RANKS} column shard, float32 on disk to bfloat16",
        setup,
        lambda: lambda: shard.to(setup.device, torch.bfloat16),
        lambda: lambda: blit.to(shard, setup.device, torch.bfloat16),
    )
