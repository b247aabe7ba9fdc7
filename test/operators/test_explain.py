import pytest
import torch
from support import needs_gpu

import torch_blit as blit


def test_it_shows_the_merged_shape_and_does_nothing(device):
    dst = torch.zeros(8, 64, 20, 30, device=device)
    src = torch.ones(8, 20, 30, 64, dtype=torch.half, device=device).permute(0, 3, 1, 2)
    plan = blit.explain(blit.copy_, dst, src)
    assert (plan.route, plan.kernel) == ("gpu" if device == "cuda" else "cpu", "tile")
    assert (plan.shape, plan.launches, plan.scratch_bytes) == ((8, 64, 600), device == "cuda", 0)
    assert "tile cast of float16 > float32" in str(plan)
    assert (dst.count_nonzero(), dst._version) == (0, 0)
    assert blit.explain(torch.ops.blit.copy_, dst, src) == plan
    assert blit.explain(torch.ops.blit.copy_.default, dst, src=src) == plan


def test_it_names_the_cpus_own_kernel():
    def kernel(src):
        return blit.explain(blit.copy_, torch.empty(src.shape), src).kernel

    assert kernel(torch.empty(900)) == "dense"
    assert kernel(torch.empty(900, 3).t()) == "channels"
    assert kernel(torch.empty(900, 8, 8).mT) == "matrices"
    assert kernel(torch.empty(900, 3, 3).mT) == "listed"
    assert kernel(torch.empty(900)[::3]) == "cells"
    assert kernel(torch.empty(900, 70)[:, :60:3]) == "lines"
    assert kernel(torch.empty(72, 2500).t()) == "lines"
    assert kernel(torch.empty(72, 2048).t()) == "tile"  # Its rows would share one set of the cache.


def test_a_copy_moves_the_widest_words_that_it_can():
    x, y = torch.zeros(2, 64, dtype=torch.uint8)
    assert blit.explain(blit.copy_, x, y).shape == (4,)
    assert blit.explain(blit.copy_, x[2:34], y[:32]).shape == (16,)


def test_shapes_with_no_common_refinement():
    dst, src = torch.zeros(2, 5)[:, :3], torch.zeros(3, 5)[:, :2]
    assert blit.explain(blit.copy_flat_, dst, src).kernel == "reshape"


def test_bad_arguments_raise_and_later_calls_run():
    x = torch.zeros(3)
    with pytest.raises(RuntimeError, match="does not broadcast"):
        blit.explain(blit.copy_, x, torch.ones(2))
    assert blit.fill_(x, 1).tolist() == [1, 1, 1]


def test_other_functions_are_not_run():
    x = torch.zeros(3)
    with pytest.raises(RuntimeError, match="one of blit's operators"):
        blit.explain(torch.Tensor.fill_, x, 1)
    assert x.tolist() == [0, 0, 0]


@needs_gpu
def test_keys_from_the_host_do_not_change_a_scatters_route():
    plan = blit.explain(blit.set_sparse_, torch.zeros(9, device="cuda"), [1, 2], [3.0, 4.0])
    assert plan.route == "gpu"
