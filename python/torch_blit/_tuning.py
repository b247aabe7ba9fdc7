"""Changes the thresholds for a while. For tests and tuning runs: it affects every thread."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch


@contextmanager
def tuned(**settings: int) -> Iterator[None]:
    exchange = torch.ops.blit._exchange_setting
    with ExitStack() as restore:
        for name, value in settings.items():
            restore.callback(exchange, name, exchange(name, value))
        yield
