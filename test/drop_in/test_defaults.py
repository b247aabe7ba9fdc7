"""What is served and what is declined, at the default thresholds."""

import pytest
import torch
from support import needs_gpu
from support.serving import needs_vectors

import torch_blit as blit
from torch_blit._tuning import tuned

SMALL, AS_FAST = "too small", "PyTorch is as fast"
BF16 = torch.bfloat16


def cpu(*shape, **options):
    return torch.ones(shape, **options)


def gpu(*shape, **options):
    return torch.ones(shape, device="cuda", **options)


def pinned(*shape):
    return torch.ones(shape, pin_memory=True)


def lists(count, dst, src, length=100):
    return [dst(length) for _ in range(count)], [src(length) for _ in range(count)]


copy, copy_list = torch.Tensor.copy_, torch._foreach_copy_

# The route or the reason, the function, and what makes its arguments.
ON_THE_CPU = {
    "a transposition": ("cpu", copy, lambda: (cpu(256, 128), cpu(128, 256).t())),
    "a small transposition": (SMALL, copy, lambda: (cpu(64, 128), cpu(128, 64).t())),
    "a dense copy": (AS_FAST, copy, lambda: (cpu(2**18), cpu(2**18))),
    "a clone of 8 MiB": (AS_FAST, torch.clone, lambda: (cpu(2**21),)),
    "a cast to bfloat16": ("cpu", copy, lambda: (cpu(2**18, dtype=BF16), cpu(2**18))),
    "a cast to float64": (AS_FAST, copy, lambda: (cpu(2**18).double(), cpu(2**18))),
    "short rows": ("cpu", copy, lambda: (cpu(2**16, 4)[:, :3], cpu(2**16, 3))),
    "short gathered rows": (AS_FAST, copy, lambda: (cpu(2**12, 7), cpu(2**12, 22)[:, 1::3])),
    "a repeated transpose": (AS_FAST, copy, lambda: (cpu(64, 32, 32), cpu(32, 32).t())),
    "a cat of columns": ("cpu", torch.cat, lambda: ([cpu(2**16, 1)] * 3, 1)),
    "a cat of rows": (AS_FAST, torch.cat, lambda: ([cpu(1, 2**16)] * 3,)),
    "a roll of two axes": ("cpu", torch.roll, lambda: (cpu(256, 256), (1, 1), (0, 1))),
    "a flip of bfloat16": ("cpu", torch.flip, lambda: (cpu(256, 256, dtype=BF16), [1])),
    "a flip of float32": (AS_FAST, torch.flip, lambda: (cpu(256, 256), [1])),
    "a pad": (AS_FAST, torch.constant_pad_nd, lambda: (cpu(256, 256), (1, 1))),
    "a list": ("cpu", copy_list, lambda: lists(16, cpu, cpu)),
    "a list of columns": (AS_FAST, copy_list, lambda: (cpu(9, 16).unbind(1), [cpu(9)] * 16)),
    "a short list": (SMALL, copy_list, lambda: lists(15, cpu, cpu)),
}
WITH_A_GPU = {
    "a transposition": ("gpu", copy, lambda: (gpu(2048, 2048), gpu(2048, 2048).t())),
    "a small transposition": (SMALL, copy, lambda: (gpu(256, 256), gpu(256, 256).t())),
    "a dense copy": (AS_FAST, copy, lambda: (gpu(2**20), gpu(2**20))),
    "a widening cast": ("gpu", copy, lambda: (gpu(2**20), gpu(2**20, dtype=BF16))),
    "a narrowing cast": (AS_FAST, copy, lambda: (gpu(2**20, dtype=BF16), gpu(2**20))),
    "a cat": ("gpu", torch.cat, lambda: ([gpu(2**17)] * 2,)),
    "a cat of many parts": (SMALL, torch.cat, lambda: ([gpu(2**17)] * 5,)),
    "a roll": ("gpu", torch.roll, lambda: (gpu(2**17), 1)),
    "a flip": ("gpu", torch.flip, lambda: (gpu(2**17), [0])),
    "a pad": ("gpu", torch.constant_pad_nd, lambda: (gpu(512, 256), (1, 1))),
    "a pad of a transpose": (AS_FAST, torch.constant_pad_nd, lambda: (gpu(512, 256).t(), (1, 1))),
    "a long list": ("gpu", copy_list, lambda: lists(128, gpu, gpu, 2**17)),
    "a light list": (AS_FAST, copy_list, lambda: lists(128, gpu, gpu)),
    "a uniform list": (AS_FAST, copy_list, lambda: lists(127, gpu, gpu, 2**17)),
    "an upload": ("ring", copy, lambda: (gpu(2**18), cpu(2**18))),
    "a small upload": (SMALL, copy, lambda: (gpu(2**17), cpu(2**17))),
    "a download": ("ring", copy, lambda: (cpu(2**18), gpu(2**18))),
    "a pinned upload": (AS_FAST, copy, lambda: (gpu(2**20), pinned(2**20))),
    "a large upload with a cast": ("ring", copy, lambda: (gpu(2**23, dtype=BF16), cpu(2**23))),
    "an upload with a cast": (AS_FAST, copy, lambda: (gpu(2**22).half(), cpu(2**22))),
    "a list of uploads": ("ring", copy_list, lambda: lists(16, gpu, cpu)),
}


def check(outcome, function, make_arguments):
    arguments = make_arguments()
    with blit.enabled():
        function(*arguments)
    rows = [row for row in blit.report().rows if row.operator == function.__name__]
    assert {row.detail for row in rows or blit.report().rows} == {outcome}


@needs_vectors
@pytest.mark.parametrize("name", ON_THE_CPU)
def test_on_the_cpu(name):
    check(*ON_THE_CPU[name])


@needs_gpu
@pytest.mark.parametrize("name", WITH_A_GPU)
def test_with_a_gpu(name, set_threads):
    set_threads(4)
    torch.set_num_threads(2)
    check(*WITH_A_GPU[name])


# The first release of PyTorch's that it is left to, and the source of a contiguous copy.
BESIDE_NEWER_KERNELS = {
    "a middling transposition": (215, lambda: gpu(256, 512).t()),
    "a large transposition": (None, lambda: gpu(2049, 2049).t()),
    "a large one of bytes": (None, lambda: gpu(2048, 2048, dtype=torch.uint8).t()),
    "a ragged one of bytes": (215, lambda: gpu(2049, 2049, dtype=torch.uint8).t()),
    "a batch of transpositions": (None, lambda: gpu(4, 256, 512).mT),
    "short aligned rows": (None, lambda: gpu(2**14, 32)[:, :16]),
    "long ragged rows": (None, lambda: gpu(2**10, 300)[:, :257]),
    "short ragged rows": (216, lambda: gpu(2**14, 32)[:, :17]),
}


@needs_gpu
@pytest.mark.parametrize("release", [214, 215, 216])
@pytest.mark.parametrize("name", BESIDE_NEWER_KERNELS)
def test_newer_kernels_get_what_we_do_far_from_the_limit(name, release):
    since, make_source = BESIDE_NEWER_KERNELS[name]
    src = make_source()
    dst = src.new_empty(src.shape)
    with tuned(rival_release=release):
        check(AS_FAST if since and release >= since else "gpu", copy, lambda: (dst, src))
