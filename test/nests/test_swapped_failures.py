"""However `swapped` ends, both sides have their own values."""

import itertools
import os
import signal
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import pytest
import torch
from support import MIB, failing_at_line, needs_gpu, put
from torch import nn

import torch_blit as blit
from torch_blit._nests import frugal, swapped
from torch_blit._tuning import tuned


def lines_for(error):
    """The two errors share the lines between them, unless there is time for all."""
    is_slow = os.environ.get("TORCH_BLIT_SLOW_TESTS")
    return itertools.count() if is_slow else itertools.count(int(error is MemoryError), 2)


def sides(places):
    """A pair that is swapped, one that is strided, one that is cast, and one tied in `b` alone."""
    a = [put(torch.arange(6.0).view(2, 3) + 10 * i, places[0]) for i in range(4)]
    b = [put(torch.arange(12.0).view(2, 6) + 100 * i, places[1])[:, :3] for i in range(1, 4)]
    a[1] = put(torch.arange(12.0).view(3, 4), places[0])[:, :2].t()
    return a, [b[0], b[1], b[2].double(), b[0]]


def values(*lists):
    return [[tensor.tolist() for tensor in tensors] for tensors in lists]


def refuse_after(monkeypatch, name, calls):
    real, count = getattr(swapped, name), itertools.count()

    def refuse(*args):
        if next(count) >= calls:
            raise torch.OutOfMemoryError
        real(*args)

    monkeypatch.setattr(swapped, name, refuse)


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize("starved", [False, True], ids=["", "with no memory on exit"])
def test_a_failure_at_every_line(places, error, starved, monkeypatch):
    monkeypatch.setattr(frugal, "PIECE_ELEMENTS", 4)
    a, b = sides(places)
    before = values(a, b)
    for number in lines_for(error):
        failures = []
        with pytest.MonkeyPatch.context() as patch:
            if starved:
                refuse_after(patch, "foreach_swap_", 1)
                refuse_after(patch, "foreach_copy_", 2)
            with suppress(error), failing_at_line(number, error, failures), blit.swapped(a, b):
                assert values(a) == before[1:]
        assert values(a, b) == before, (number, failures)
        if not failures:
            break
    assert number > 200


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_a_failure_at_every_line_after_a_body_that_wrote_and_rebound(error):
    for number in lines_for(error):
        a, b, third = normalisation(1, "cpu"), normalisation(2, "cpu"), torch.full((2,), 3.0).half()
        b[1].double()
        failures = []
        with suppress(error), ExitStack() as tracing, blit.swapped(a, b):
            a[0].running_mean, a[1].bias.data[0] = third, 4
            tracing.enter_context(failing_at_line(number, error, failures))
        assert {v for t in a.state_dict().values() for v in t.view(-1).tolist()} == {1}, failures
        assert values([third, b[0].running_mean, b[1].bias]) == [[[3, 3], [3, 3], [4, 2]]], failures
        if not failures:
            break
    assert number > 200


@contextmanager
def alarms_that_raise(error):
    def handle(*_):
        raise error

    was = signal.signal(signal.SIGALRM, handle)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, was)


@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
def test_a_signal_in_the_last_statement(device, error):
    """An operator does not look for signals, so Python finds this one on its way out."""

    class Last:
        __neg__ = staticmethod(partial(os.system, f"kill -ALRM {os.getpid()}"))

    a, b, last, seen = [torch.zeros(3, device=device)], [torch.ones(3)], Last(), None
    with alarms_that_raise(error):
        try:
            with blit.swapped(a, b):
                _ = -last
        except error:
            seen = values(a, b)
    assert seen == [[[0] * 3], [[1] * 3]]


def test_a_signal_at_any_time(device, rng):
    a, b = sides((device, "cpu"))
    before, x, interrupted = values(a, b), torch.ones(200, 200), 0
    with alarms_that_raise(KeyboardInterrupt):
        for _ in range(300):
            try:
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-6, 2e-3))
                with blit.swapped(a, b):
                    _ = x @ x
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                interrupted += 1
                assert (values(a, b), torch.is_grad_enabled()) == (before, True)
    assert interrupted > 0


def test_interrupts_that_keep_coming_are_held_back(monkeypatch):
    a, b = sides(("cpu", "cpu"))
    before, interrupts = values(a, b), iter(range(5))
    real = swapped.foreach_swap_

    def interrupted(*args):
        if next(interrupts, None) == 4:
            real(*args)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), blit.swapped(a, b):
        monkeypatch.setattr(swapped, "foreach_swap_", interrupted)
    assert values(a, b) == before


@needs_gpu
@pytest.mark.parametrize("place", ["cpu", "pinned"])
def test_scratch_that_is_refused_at_every_step(place):
    a = [torch.full((1000, 700), float(i), device="cuda") for i in range(3)]
    b = [
        put(torch.full((700, 1000), 7.0), place).t(),
        put(a[1] + 7, place),
        put(a[2].half() + 7, place),
    ]
    refusals = 0
    for step in range(1, 12):
        try:
            with tuned(allocations_until_failure=step), blit.swapped(a, b):
                pass
        except torch.OutOfMemoryError:
            refusals += 1
        assert [t.unique().tolist() for t in a + b] == [[0], [1], [2], [7], [8], [9]], step
    assert refusals >= 2


@needs_gpu
def test_a_body_that_leaves_the_gpu_no_memory():
    a = [torch.full((8 * MIB,), float(i), device="cuda") for i in range(2)]
    b = [torch.full((8 * MIB,), 7.0), torch.full((8 * MIB,), 8.0, dtype=torch.half)]
    try:
        with pytest.raises(torch.OutOfMemoryError), blit.swapped(a, b):  # noqa: PT012
            torch.cuda.set_per_process_memory_fraction(1e-9)
            torch.cuda.empty_cache()
            hoard = []
            while True:
                hoard.append(torch.empty(MIB, dtype=torch.uint8, device="cuda"))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert [t.unique().tolist() for t in a + b] == [[0], [1], [7], [8]]


def normalisation(value, device):
    model = nn.Sequential(nn.BatchNorm1d(2), nn.BatchNorm1d(2)).to(device)
    model[1].running_var = model[0].running_var
    blit.foreach_fill_(model.state_dict().values(), value)
    return model


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("back", [False, True], ids=["away", "away and back"])
def test_a_body_that_moves_the_modules(device, dtype, back):
    a, b = normalisation(1, device), normalisation(2, "cpu").to(dtype)
    with blit.swapped(a, b):
        a.to("cpu", torch.half)
        b.to(device, torch.bfloat16)
        if back:
            a.to(device, torch.float32)
            b.to("cpu", dtype)
    for model, value in ((a, 1), (b, 2)):
        assert {v for t in model.state_dict().values() for v in t.view(-1).tolist()} == {value}
