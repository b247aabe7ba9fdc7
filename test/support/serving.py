"""Runs a function with PyTorch's own kernels and then with ours, and compares all that shows."""

import os
import subprocess
import sys
import warnings
from contextlib import contextmanager

import pytest
import torch
from torch.utils._pytree import tree_flatten

import torch_blit as blit
from torch_blit._tuning import tuned

needs_vectors = pytest.mark.skipif(
    torch.ops.blit._cpu_level() == "portable", reason="the portable CPU loops are never served"
)


def python(*arguments, cwd=None, **variables):
    """A process of its own, with the switch off unless `variables` say otherwise."""
    inherited = {name: value for name, value in os.environ.items() if name != "TORCH_BLIT"}
    done = subprocess.run(
        [sys.executable, *arguments],
        env=inherited | variables,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done


@contextmanager
def serving_all(**limits):
    """Serves whatever it can, however small."""
    with tuned(serve_without_gain=1, **limits), blit.enabled():
        yield


def served(operator=None):
    return sum(r.calls for r in blit.report().rows if r.served and operator in (None, r.operator))


def reasons():
    return {row.detail for row in blit.report().rows if not row.served}


def bits(tensor):
    """But for a NaN's sign and payload, and the bytes of a bool. It must not be served itself."""
    if tensor.is_nested:
        return [bits(part) for part in tensor.unbind()]
    tensor = tensor.detach().dequantize() if tensor.is_quantized else tensor.detach().to_dense()
    tensor = tensor.resolve_conj().resolve_neg().cpu()
    tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    raw = tensor.flatten().clone(memory_format=torch.contiguous_format)
    rows = raw.view(torch.uint8).view(-1, tensor.itemsize)
    if tensor.is_floating_point() and tensor.dtype != torch.float4_e2m1fn_x2:
        rows[raw.float().isnan()] = 0xFF
    return (rows != 0 if tensor.dtype == torch.bool else rows).numpy().tobytes()


def described(value, with_bits=True):
    if not isinstance(value, torch.Tensor):
        return repr(value)
    strided = value.layout == torch.strided and not value.is_nested
    return (
        type(value),
        value.dtype,
        value.device,
        (value.shape, value.stride(), value.storage_offset()) if strided else value.layout,
        (value.is_conj(), value.is_neg(), value.requires_grad, value._is_view()),
        None if value.is_inference() else value._version,
        bits(value) if with_bits and not value.is_meta else None,
    )


def run(function):
    """Its result or its error, and its warnings."""
    torch.manual_seed(0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function()
        except Exception as error:
            result = f"{type(error).__name__}: {error}"
    return result, [str(warning.message) for warning in caught]


def summary(outcome, with_bits=True):
    return [described(leaf, with_bits) for leaf in tree_flatten(outcome)[0]]


def assert_alike(function, *, may_raise=False, **limits):
    """`function` makes its own operands, and returns all that it has touched."""
    run(function)  # Some warnings come only once.
    expected = run(function)
    assert may_raise or not isinstance(expected[0], str), expected[0]
    with serving_all(**limits):
        actual = run(function)
    assert summary(actual) == summary(expected)
    return expected[0]
