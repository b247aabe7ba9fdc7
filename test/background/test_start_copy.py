"""start_copy gives foreach_copy_'s result, in the background, and never loses or leaks."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import MIB, TINY_LIMITS, finish, keep_busy, needs_gpu, on_places, put
from support.model import Buffer, cast, random_dtypes, random_geometry, random_shape
from support.serving import python

import torch_blit as blit
from torch_blit._tuning import tuned

on_the_host = pytest.mark.parametrize("host", ["cpu", "pinned"])


@pytest.mark.filterwarnings("ignore:Casting complex")
@pytest.mark.parametrize(
    "anywhere",
    [
        on_places("cpu", "cpu"),
        on_places("cuda", "cuda", "cpu", "pinned"),
        pytest.param(("cuda:0", "cuda:1", "cpu", "pinned"), marks=pytest.mark.two_gpus),
    ],
)
def test_any_layouts_dtypes_and_places(anywhere, rng):
    for turn in range(8):
        pairs = []
        for _ in range(30):
            shape = random_shape(rng, 5000) if rng.random() < 0.5 else (rng.randint(1, 3000),)
            dtypes = random_dtypes(rng) if rng.random() < 0.5 else (torch.int16,) * 2
            geometries = [random_geometry(rng, shape, dtype) for dtype in dtypes]
            pairs.append([(Buffer(rng.choice(anywhere), each), each) for each in geometries])
        with tuned(**TINY_LIMITS if turn % 2 else {}):
            blit.start_copy(
                *([b.view(g) for b, g in side] for side in zip(*pairs, strict=True))
            ).wait()
        for (to, dst), (of, src) in pairs:
            to.expect(dst, cast(of.read(src), dst.dtype), any_nan=dst.dtype != src.dtype)


@pytest.mark.parametrize(
    "copy", [lambda *sides: blit.start_copy(*sides).wait(), blit.foreach_copy_]
)
def test_dicts_match_by_key_and_ties_are_copied_once(places, copy):
    def nest(place, first):
        tied = put(torch.full((3, 2), first), place).t()
        return {"a": tied, "b": [put(torch.tensor(first + 1), place), first], "c": tied}

    dst, src = nest(places[0], 1.0), dict(reversed(nest(places[1], 5.0).items()))
    version = dst["a"]._version
    copy(dst, src)
    assert (dst["a"].unique().item(), dst["b"][0].item(), dst["b"][1]) == (5, 6, 1)
    assert dst["a"]._version > version


BAD_CALLS = {
    r"dst\['x'\] lacks \['b'\], and src\['x'\] lacks \['a'\]": lambda x: (
        {"x": {"a": x}},
        {"x": {"b": x}},
    ),
    "dst has length 1, but src has length 2": lambda x: ([x], [x + 1, x + 1]),
    r"dst\[1\] is a Tensor, but src\[1\] is a NoneType": lambda x: ([x, x[:0]], [x + 1, None]),
    "Pass state_dicts": lambda x: (torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)),
    "does not broadcast": lambda x: ([x[:2], x[2:]], [x[:2] + 1, x[:3] + 1]),
    "writes memory that another uses": lambda x: ([x[:2], x[2:]], [x[:2] + 1, x[:2]]),
    "one entry writes": lambda x: ([x, x], [x + 1, x + 2]),
    r"src\['a'\] is a vector of 3, .* dst\['a'\]": lambda x: ({"a": x}, {"a": x[:3] + 1}),
    r"src would record a gradient": lambda x: (x, (x + 1).requires_grad_()),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_input_raises_at_the_call_and_writes_nothing(device, message):
    x = torch.zeros(4, device=device)
    with pytest.raises(RuntimeError, match=rf"blit\.start_copy: .*{message}"):
        blit.start_copy(*BAD_CALLS[message](x))
    torch.ops.blit._finish_copies()
    assert not x.any()


def test_one_direction_keeps_the_order_of_its_calls(places):
    dst = put(torch.zeros(2 * MIB), places[0])
    sizes = [2 * MIB, 10, MIB, 5000, 7]
    sources = [put(torch.full((size,), i + 1.0), places[1]) for i, size in enumerate(sizes)]
    works = [blit.start_copy(dst[: len(src)], src) for src in sources]
    works[-1].wait()
    assert all(work.is_completed() for work in works)
    assert dst[[0, 7, 5000, MIB]].tolist() == [5, 4, 3, 1]


def test_all_may_be_dropped_and_is_then_freed(places):
    array = np.full(4 * MIB, 3, np.float32)
    src = torch.from_numpy(array) if places[1] == "cpu" else put(torch.from_numpy(array), places[1])
    dst, is_alive = put(torch.zeros(4 * MIB), places[0]), weakref.ref(array)
    if "cuda" in places:
        keep_busy()
    blit.start_copy(dst, src)
    del array, src
    reused = put(torch.zeros(4 * MIB), places[1])
    blit.start_copy(dst[:0], reused[:0]).wait()
    torch.ops.blit._finish_copies()
    gc.collect()
    assert (dst.unique().item(), is_alive()) == (3, None)


@pytest.mark.parametrize(
    ("make", "give_up"),
    [
        ("torch.full((count,), 3.0)", "share_memory_()"),
        ("torch.full((count,), 3.0)", "resize_(2 * count)"),
        ("torch.full((count,), 3.0)", "untyped_storage().resize_(0)"),
        ("torch.from_numpy(numpy.full(count, 3, 'float32'))", "share_memory_()"),
    ],
)
def test_a_pageable_source_may_give_its_memory_up(device, make, give_up):
    code = f"""
import numpy, torch, torch_blit as blit
count = 2**24  # So large that freeing it unmaps it.
src, dst = {make}, torch.zeros(count, device="{device}")
delay = torch.ones(2**12, 2**12).t()
for _ in range(40):
    blit.start_copy(dst.view(2**12, -1), delay)
work = blit.start_copy(dst, src)
src.{give_up}
work.wait()
print(dst.min().item(), dst.max().item())
"""
    assert python("-c", code).stdout.split() == ["3.0", "3.0"]


def test_many_callers_and_many_waiters(places):
    def trip(value):
        dst, src = (
            put(torch.full((300_000,), v), p) for v, p in zip((0, value), places, strict=True)
        )
        work = blit.start_copy(dst.chunk(7), src.chunk(7))
        list(waiters.map(lambda _: work.wait(), range(3)))
        return dst.unique().item()

    with ThreadPoolExecutor(6) as callers, ThreadPoolExecutor(3) as waiters:
        assert list(callers.map(trip, range(40))) == list(range(40))


def test_ctrl_c_a_fork_and_exit_with_work_in_flight(device, tmp_path):
    code = f"""
import os, signal, torch, torch_blit as blit
count, path = 2**24, "{tmp_path}/written"
dst = torch.from_file(path, shared=True, size=count)
sources = [torch.full((2**12, 2**12), value, device="{device}").t() for value in (1.0, 2.0)]
def start(src):
    return [blit.start_copy(dst.view(2**12, -1), src) for _ in range(40)][-1]
work = start(sources[0])
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.001)
    work.wait()
except KeyboardInterrupt:
    print("interrupted", work.is_completed())
work.wait()
work = start(sources[1])
if os.fork() == 0:
    try:
        work.wait()
    except RuntimeError as error:
        own = torch.zeros(3)
        blit.start_copy(own, torch.ones(3)).wait()
        os._exit(int(own.sum()) * ("forked" in str(error)))
    os._exit(0)
print(os.waitstatus_to_exitcode(os.wait()[1]))
start(sources[0])
start(sources[1] + 1)
"""
    assert python("-c", code).stdout.split() == ["interrupted", "False", "3"]
    assert np.unique(np.fromfile(tmp_path / "written", np.float32)).tolist() == [3]


@needs_gpu
@on_the_host
@pytest.mark.parametrize("up", [True, False])
def test_it_follows_the_stream_and_holds_up_nothing(host, up):
    on_host, on_gpu = put(torch.ones(4 * MIB), host), torch.empty(4 * MIB, device="cuda")
    dst, src = (on_gpu, on_host) if up else (on_host, on_gpu)
    blit.start_copy(dst, src).wait()
    on_host.fill_(1)
    on_gpu.fill_(0).clone()
    delay = keep_busy(200)
    on_gpu.fill_(2)
    work = blit.start_copy(dst, src)
    assert (delay.query(), work.is_completed()) == (False, False)
    work.wait(non_blocking=True)
    assert host == "cpu" or not delay.query()
    after = on_gpu.clone()
    on_gpu.fill_(3)
    work.wait()
    assert (after if up else on_host).unique().item() == (1 if up else 2)


@needs_gpu
@on_the_host
@pytest.mark.parametrize("up", [True, False])
@pytest.mark.parametrize("size", [100, 100_000])
def test_a_flat_list_needs_no_kernel(host, up, size):
    on_host = [put(torch.ones(size), host) for _ in range(50)]
    on_gpu = [torch.ones(size, device="cuda") for _ in range(50)]
    sides = (on_gpu, on_host) if up else (on_host, on_gpu)
    finish()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        blit.start_copy(*sides).wait()
    names = [event.name for event in profile.events()]
    assert any("memcpy" in name.lower() for name in names)
    assert not [name for name in names if "blit::" in name]
    assert (blit.explain(blit.foreach_copy_, *sides).launches == 0) == (size > 100)


@needs_gpu
@on_the_host
def test_a_later_failure_raises_in_every_wait_and_spares_the_next_copy(host):
    dst, src = torch.zeros(4 * MIB, device="cuda"), put(torch.ones(4 * MIB), host)
    with tuned(steps_until_failure=1):
        work = blit.start_copy(dst, src)
    for _ in range(2):
        with pytest.raises(RuntimeError, match="injected failure"):
            work.wait()
    blit.start_copy(dst, src).wait()
    assert dst.all()


@needs_gpu
def test_a_failure_that_nobody_waits_for_warns():
    code = """
import torch, torch_blit as blit, torch_blit._tuning as tuning
with tuning.tuned(steps_until_failure=1):
    blit.start_copy(torch.zeros(9, device="cuda"), torch.ones(9))
"""
    assert "nobody waited for has failed" in python("-c", code).stderr


@needs_gpu
def test_a_capture_refuses_it_and_is_not_harmed_by_one_in_flight():
    src, dst = torch.ones(2**13, 2**13), torch.zeros(2**13, 2**13, device="cuda", dtype=torch.half)
    x, graph = torch.zeros(1, device="cuda").add_(0), torch.cuda.CUDAGraph()
    works = [blit.start_copy(dst, src.t()) for _ in range(10)]
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        x += 1
        with pytest.raises(RuntimeError, match="cannot be captured"):
            blit.start_copy(x, torch.ones(1))
        works[-1].wait()
        graph.capture_end()
    graph.replay()
    assert (x.item(), dst.min().item()) == (1, 1)
