"""PyTorch's own samples of every operator, forwards and backwards, with serving on and off.

All of them take some minutes, so without TORCH_BLIT_SLOW_TESTS this runs a share.
"""

import multiprocessing
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import islice

import pytest
import torch
from support.serving import run, served, serving_all, summary
from torch.utils._pytree import tree_leaves, tree_map_only

pytest.importorskip("expecttest")
FULL = bool(os.environ.get("TORCH_BLIT_SLOW_TESTS"))
SHARDS = 16 if FULL else 1
DTYPES = [torch.float, torch.bfloat16, torch.long, torch.cfloat, torch.bool][: 5 if FULL else 1]
OURS = {"cat", "stack", "roll", "flip", "rot90", "to", "clone", "_foreach_copy", "constant_pad_nd"}
# Their results hold memory that nobody has written. lstsq's default driver reads such memory, for
# its pivots, and so does not repeat itself.
UNWRITTEN = ("empty", "resize_", "linalg.lstsq")


def chosen_operators(shard):
    from torch.testing._internal.common_methods_invocations import foreach_binary_op_db, op_db

    every = [*op_db, *(op for op in foreach_binary_op_db if op.name in OURS)]
    share = every if FULL else [op for i, op in enumerate(every) if op.name in OURS or i % 12 == 0]
    return share[shard::SHARDS]


def samples(op, device):
    torch.manual_seed(0)
    for dtype in filter(lambda dtype: op.supports_dtype(dtype, device), DTYPES):
        grad = op.supports_autograd and dtype in op.supported_backward_dtypes(device)
        yield from islice(op.sample_inputs(device, dtype, grad), None if FULL else 12)
    # On a GPU, some errors are assertions that end the CUDA context.
    if op.error_inputs_func is not None and (device == "cpu" or op.name in OURS):
        yield from (error.sample_input for error in op.error_inputs(device))


def call(op, sample):
    function = op.inplace_variant if op.name == "_foreach_copy" else op
    given = (sample.input, sample.args, sample.kwargs)
    if op.name == "_foreach_copy":
        given = tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), given)
    result = function(given[0], *given[1], **given[2])

    def differentiable(nest):
        return [t for t in tree_leaves(nest) if isinstance(t, torch.Tensor) and t.requires_grad]

    outputs, inputs = differentiable(result), differentiable(given)
    if not outputs or not inputs:
        return result, given[0]
    weights = [torch.ones_like(output) for output in outputs]
    return result, torch.autograd.grad(outputs, inputs, weights, allow_unused=True)


def outcomes(op, device):
    return [run(lambda sample=sample: call(op, sample)) for sample in samples(op, device)]


def compare(device, shard):
    warnings.simplefilter("ignore")
    compared, unrepeatable, calls, different = 0, 0, 0, []
    for op in chosen_operators(shard):
        with_bits = not any(name in op.name for name in UNWRITTEN)

        def summaries(results, with_bits=with_bits):
            return [summary(result, with_bits) for result in results]

        first, second = summaries(outcomes(op, device)), summaries(outcomes(op, device))
        with serving_all():
            results = outcomes(op, device)
        calls += served()
        assert served() > 0 or op.name not in OURS, op.name
        for number, (once, again, ours) in enumerate(
            zip(first, second, summaries(results), strict=True)
        ):
            compared += 1
            if ours == again:
                continue
            # Sums by atomic additions may agree many times by chance.
            repeats = once == again and all(
                summaries(outcomes(op, device))[number] == again for _ in range(50)
            )
            unrepeatable += not repeats
            different += [f"{op.full_name}, sample {number}"] * repeats
    return compared, unrepeatable, calls, different


@pytest.mark.parametrize("shard", range(SHARDS))
def test_every_opinfo(device, shard):
    # Importing PyTorch's test library changes settings of the whole process.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        compared, unrepeatable, calls, different = pool.submit(compare, device, shard).result()
    print(f"{compared} samples, {unrepeatable} that PyTorch does not repeat, {calls} calls served")
    assert different == []
    assert unrepeatable < compared / 20
    assert calls > compared / 2
