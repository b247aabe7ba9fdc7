"""Wrapper subclasses in lists and nests are left to their own methods."""

import pytest
import torch
from torch.testing._internal.two_tensor import TwoTensor

import torch_blit as blit


def two(value):
    return TwoTensor(torch.full((2,), value), torch.full((2,), value + 1))


def test_foreach_copy_keeps_the_order_and_checks_first():
    x, y, wrapped = torch.zeros(2), torch.ones(2), two(0.0)
    with pytest.raises(RuntimeError, match=r"srcs\[2\] is a vector of 3"):
        blit.foreach_copy_([x, wrapped, x], [y, two(5.0), torch.ones(3)])
    assert (x.sum(), wrapped.a.sum()) == (0, 0)
    blit.foreach_copy_([x, wrapped], [y, x])
    assert (wrapped.a.tolist(), wrapped.b.tolist()) == ([1, 1], [1, 1])


def test_to():
    moved = blit.to({"wrapped": two(3.0), "plain": torch.ones(1)}, torch.half)
    assert type(moved["wrapped"]) is TwoTensor
    assert (moved["wrapped"].b.dtype, moved["wrapped"].b[0], moved["plain"].dtype) == (
        torch.half,
        4,
        torch.half,
    )


def test_explain_does_not_let_one_run():
    wrapped = two(0.0)
    with pytest.raises(RuntimeError, match="wrapper subclass"):
        blit.explain(blit.foreach_copy_, iter([wrapped]), [two(5.0)])
    assert wrapped.a.sum() == 0
