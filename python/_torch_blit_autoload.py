"""`import torch` calls `start`. It lies outside the package, so as to load nothing unless asked."""

import atexit
import functools
import os
import sys
import warnings
from collections.abc import Callable


def _warn(message: str) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("always")  # Under -W error, it would fail the import of PyTorch.
        warnings.warn(message, RuntimeWarning, stacklevel=1)


def _print_at_exit(report: Callable[[], object]) -> None:
    from multiprocessing import util

    rank = f"[rank {os.environ['RANK']}] " if "RANK" in os.environ else ""
    importer = os.getpid()

    @functools.cache
    def print_once(_process: int) -> None:
        sys.stderr.write(f"{rank}{report()}\n")  # One write, so that processes do not mix theirs.

    def at_exit() -> None:
        print_once(os.getpid())

    def at_exit_of_worker(_: object) -> None:
        if os.getpid() == importer:  # Those that it forks are in its report.
            util.Finalize(None, at_exit, exitpriority=-1)  # After its own workers have ended.

    atexit.register(at_exit)
    # A worker of multiprocessing skips atexit, and forgets the finalizers from before its start.
    at_exit_of_worker(None)
    util.register_after_fork(start, at_exit_of_worker)


@functools.cache  # A checkout and an installation of it both name this entry point.
def start() -> None:
    setting = os.environ.get("TORCH_BLIT", "")
    if setting in ("", "0"):
        return
    if setting not in ("1", "report"):
        return _warn(f"torch-blit stays off: TORCH_BLIT is {setting!r}, and not 0, 1 or report")
    try:
        # Not from the package, which is still empty if it is what is importing PyTorch.
        from torch_blit._drop_in import enable, report

        enable()
    except Exception as error:
        return _warn(f"torch-blit stays off, because it could not be loaded: {error}")
    if setting == "report":
        _print_at_exit(report)
