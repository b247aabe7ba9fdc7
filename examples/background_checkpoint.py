"""Saves checkpoints while training goes on, and resumes from one bit for bit.

The download runs beside the next forward and backward pass, so only the optimizer's step can
have to wait for it. A thread then writes the file.
"""

import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as distributed_checkpoint
from comparison import options
from models import gpt2, tokens
from torch.utils._pytree import tree_map_only

import torch_blit as blit

setup = options(__doc__)
warnings.filterwarnings("ignore", "torch.distributed is|Detected an existing checkpoint")
SAVES, STEPS_BETWEEN = 3, 2
State = dict[str, Any]


class Saver:
    def save(self, state: State, path: Path) -> None:
        torch.save(state, path)

    def before_step(self) -> None:
        """The state is about to change."""

    def finish(self) -> None:
        """The file is complete after this."""


class NoSaver(Saver):
    def save(self, state: State, path: Path) -> None:
        pass


class AsyncSave(Saver):
    def save(self, state: State, path: Path) -> None:
        self.writing: Any = distributed_checkpoint.async_save(state, checkpoint_id=f"{path}.d")  # type: ignore[attr-defined]

    def finish(self) -> None:
        self.writing.result()


class BackgroundSaver(Saver):
    def __init__(self) -> None:
        self.snapshot: State = {}
        self.download: blit.Work | None = None
        self.writer = ThreadPoolExecutor(1)

    def save(self, state: State, path: Path) -> None:
        # New containers, since the copy passes by the leaves that are not tensors.
        kept = iter(t for t in torch.utils._pytree.tree_leaves(self.snapshot) if torch.is_tensor(t))
        self.snapshot = tree_map_only(torch.Tensor, lambda t: _or_new(next(kept, None), t), state)
        self.download = download = blit.start_copy(self.snapshot, state)

        def write() -> None:
            download.wait()
            # Not over the last one: a crash would lose both, and truncating holds Python's lock.
            torch.save(self.snapshot, unfinished := path.with_suffix(".unfinished"))
            unfinished.replace(path)

        self.writing: Future[None] = self.writer.submit(write)

    def before_step(self) -> None:
        if self.download is not None:
            self.download.wait()

    def finish(self) -> None:
        self.writing.result()


def _or_new(kept: torch.Tensor | None, like: torch.Tensor) -> torch.Tensor:
    return torch.empty_like(like, device="cpu") if kept is None else kept


def start() -> tuple[Any, torch.optim.Optimizer, Callable[[int, Saver], None]]:
    torch.manual_seed(0)
    model = gpt2(setup)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)

    def step(number: int, saver: Saver) -> None:
        torch.manual_seed(number)
        batch = tokens(setup, *((2, 16) if setup.small else (8, 256)))
        model(batch, labels=batch).loss.backward()
        saver.before_step()
        optimizer.step()
        optimizer.zero_grad()

    return model, optimizer, step


def now() -> float:
    if setup.on_gpu:
        torch.cuda.synchronize()
    return time.perf_counter()


def train(saver: Saver, path: Path) -> tuple[float, State]:
    """The time of a save and the steps until the next, and the last weights."""
    model, optimizer, step = start()
    step(0, saver)
    seconds = []
    for first in range(1, SAVES * STEPS_BETWEEN, STEPS_BETWEEN):
        begin = now()
        weights = model.state_dict()
        # The next forward pass may write these, as batch norm's does.
        weights |= {name: b.clone() for name, b in model.named_buffers() if name in weights}
        saver.save({"model": weights, "optimizer": optimizer.state_dict()}, path)
        for number in range(first, first + STEPS_BETWEEN):
            step(number, saver)
        seconds.append(now() - begin)
        saver.finish()  # As if there were many more steps between saves.
    return statistics.median(seconds), model.state_dict()


def resume(path: Path) -> State:
    model, optimizer, step = start()
    saved = torch.load(path)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    for number in range((SAVES - 1) * STEPS_BETWEEN + 1, SAVES * STEPS_BETWEEN + 1):
        step(number, NoSaver())
    return dict(model.state_dict())


with tempfile.TemporaryDirectory() as folder:
    file = Path(folder) / "checkpoint.pt"
    savers = {"no saving": NoSaver(), "torch.save": Saver(), "async_save": AsyncSave()}
    for name, saver in (savers | {"torch-blit": BackgroundSaver()}).items():
        seconds, weights = train(saver, file)
        print(f"  {name:<12}{seconds * 1e3:9.1f} ms for a save and {STEPS_BETWEEN} steps")
    torch.testing.assert_close(resume(file), dict(weights), rtol=0, atol=0)
    print("Resumed from the last checkpoint: same results")
