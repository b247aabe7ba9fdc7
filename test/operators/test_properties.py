"""Random calls against the model of the contract. TORCH_BLIT_CASES says how many on the GPU."""

import os
import random
import re
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from support import TINY_LIMITS, finish, needs_gpu, put, thresholds
from support.contract import Contract, RefusedError, View, rows_of
from support.model import assert_same, one_in
from support.random_calls import MOST_ELEMENTS, CallMaker
from torch.utils._pytree import tree_map_only

import torch_blit as blit
from torch_blit._tuning import tuned

pytestmark = pytest.mark.filterwarnings("ignore:Casting complex")
GPU_CASES = int(os.environ.get("TORCH_BLIT_CASES", "2000"))
SHARDS = max(GPU_CASES // 6000, 1)

WALKS = ["dense", "rows", "tile", "strided", "reshape"]
STRATEGIES = {
    *(f"{walk} {action}" for walk in WALKS for action in ("copy", "cast")),
    *(f"{walk} swap" for walk in WALKS),
    *(f"{w} {a}" for w in ("dense", "rows", "strided") for a in ("fill", "add", "sequence")),
    *(f"{walk} convert" for walk in ("dense", "rows", "tile", "strided")),
    *("batch", "scatter", "reduce"),
}
ON_THE_CPU = {"cpu", "temporary", "refusal", *(f"cpu: {each}" for each in STRATEGIES)}
WITH_A_GPU = {
    *("gpu", "temporary", "refusal", "dma", "pinned pipeline", "mapped kernel", "host packing"),
    *("ring", "staging ring"),
    *(f"cuda: {each}" for each in (*STRATEGIES, "indexed", "check keys", "write bytes")),
    *("cuda: parts", "cuda: quantize"),
}


def tensor_of(view, arena):
    tensor = view.within(arena)
    tensor = tensor.conj() if view.conj else tensor
    return torch._neg_view(tensor) if view.neg else tensor


def reached_by(plan):
    steps = (re.match(r"(cpu|cuda)\S*: (\w+( \w+)?)", step) for step in plan.steps)
    return {*plan.route.split(" + "), *(f"{step[1]}: {step[2]}" for step in steps if step)}


def check_call(call, bytes_seed):
    """Returns the routes and strategies that it took."""
    generator = np.random.default_rng(bytes_seed)
    before = [generator.integers(256, size=size, dtype=np.uint8) for size in call.sizes]
    for view, values in call.contents:
        view.over(before[view.arena])[...] = rows_of(values).reshape(
            *view.shape, view.dtype.itemsize
        )
    arenas = [put(torch.from_numpy(a), place) for a, place in zip(before, call.places, strict=True)]
    options = call.options | ({"staging": call.staging} if call.staging else {})
    args, options = tree_map_only(
        View, lambda v: tensor_of(v, arenas[v.arena]), (call.args, options)
    )

    operator, contract = getattr(blit, call.operator), Contract(before)
    try:
        expected = getattr(contract, call.operator)(*call.args, **call.options)
    except RefusedError as refusal:
        contract, reached = Contract(before), {"refusal"}
        with pytest.raises(refusal.kind, match=rf"^blit\.{call.operator}: "):
            operator(*args, **options)
    else:
        reached = reached_by(blit.explain(operator, *args, **options))
        result = operator(*args, **options)
        finish()
        if expected is not None:
            assert_same(result, expected, any_nan=result.dtype != args[0].dtype)
        if call.staging:
            call.staging.over(contract.known[call.staging.arena])[...] = False
    contract.check([arena.cpu().numpy() for arena in arenas])
    return reached


def check_random_call(rng, places, defaults, operator=None):
    limits = TINY_LIMITS if one_in(rng, 2) else {}
    sizes = sorted({n for n in (defaults | limits).values() if n <= 4 * MOST_ELEMENTS})
    call = CallMaker(rng, places, sizes, operator).call
    try:
        with tuned(**limits):
            return check_call(call, rng.randrange(1000))
    except Exception as error:
        raise AssertionError(f"{call} with {limits}") from error


def check_random_calls(places, cases, wanted, shard=0):
    reached, defaults = Counter(), thresholds()

    @seed(shard)
    @settings(
        max_examples=cases, database=None, deadline=None, suppress_health_check=[*HealthCheck]
    )
    @given(st.randoms(use_true_random=False))
    def check(rng):
        reached.update({"cases", *check_random_call(rng, places, defaults)})

    check()
    assert reached["cases"] >= cases
    # Which cases Hypothesis draws depends on its version, so a rare strategy may take some more.
    rng = random.Random(shard)
    while not wanted <= set(reached) and reached["cases"] < cases + 10_000:
        reached.update({"cases", *check_random_call(rng, places, defaults)})
    print(dict(reached))
    assert wanted - set(reached) == set()


@pytest.mark.parametrize("operator", ["copy_", "copy_flat_", "swap_", "set_sparse_"])
def test_more_calls_of_one_operator(places, operator, rng):
    defaults = thresholds()
    for _ in range(150):
        check_random_call(rng, places, defaults, operator)


def test_on_the_cpu():
    check_random_calls(["cpu"], 1000, ON_THE_CPU)


@needs_gpu
@pytest.mark.parametrize("shard", range(SHARDS))
def test_with_a_gpu(shard):
    places = ["cuda", "cuda", "pinned", "cpu"]
    check_random_calls(places, -(-GPU_CASES // SHARDS), WITH_A_GPU, shard)


@pytest.mark.two_gpus
def test_on_a_gpu_that_is_not_current():
    check_random_calls(["cuda:1", "cuda:1", "pinned", "cpu"], min(GPU_CASES, 6000), WITH_A_GPU)


@pytest.mark.two_gpus
@pytest.mark.parametrize("host", [[], ["pinned", "cpu"]], ids=["alone", "with the host"])
def test_between_two_gpus(host):
    direct = torch.cuda.can_device_access_peer(0, 1)
    routes = {"peer dma", "peer kernel" if direct else "host relay"}
    check_random_calls(["cuda:0", "cuda:1"] * 2 + host, min(GPU_CASES, 6000), routes)
