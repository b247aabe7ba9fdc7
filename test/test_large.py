"""More than 2^32 elements, and strides of more than 2^32 bytes."""

import os

import pytest
import torch
from support import needs_gpu

import torch_blit as blit

COUNT = 2**32 + 2**20
MARKS = [0, 2**31 - 1, 2**31, 2**32 - 1, 2**32, COUNT - 1]
pytestmark = pytest.mark.large


@pytest.fixture(autouse=True)
def _release_gpu_memory():
    yield
    torch.cuda.empty_cache()


def require(device, gibibytes):
    if device == "cuda":
        free = torch.cuda.mem_get_info()[0]
    else:
        free = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    if free < gibibytes * 2**30:
        pytest.skip(f"needs {gibibytes} GiB on {device}")


def marked(device):
    src = blit.fill_(torch.empty(COUNT, dtype=torch.uint8, device=device), 0)
    return blit.set_sparse_(src, MARKS, range(1, 7))


def assert_marked(tensor, background=0):
    assert [tensor[i].item() - background for i in MARKS] == [1, 2, 3, 4, 5, 6]
    assert sum(int((part != background).count_nonzero()) for part in tensor.split(2**27)) == 6


def test_fill_copy_add_and_swap(device):
    require(device, 10)
    src = marked(device)
    dst = blit.add_(blit.to_copy(src, dtype=torch.int8), 10)
    blit.swap_(dst.view(torch.uint8), src)
    assert_marked(src, 10)
    assert_marked(dst)


@needs_gpu
def test_transposition_and_reshape():
    require("cuda", 24)
    src = marked("cuda")
    turned = blit.to_copy(
        src.view(4097, -1).t(), dtype=torch.half, memory_format=torch.contiguous_format
    )
    assert [turned[i % 2**20, i // 2**20].item() for i in MARKS] == [1, 2, 3, 4, 5, 6]
    padded = torch.empty(2**20, 4099, dtype=torch.uint8, device="cuda")[:, :4097]
    assert blit.explain(blit.copy_flat_, padded, turned.t()).kernel == "reshape"
    blit.copy_flat_(padded, turned.t())
    assert_marked(blit.copy_flat_(src.fill_(9), padded))


@needs_gpu
def test_sequence():
    require("cuda", 36)
    x = blit.sequence_(torch.empty(COUNT, dtype=torch.int64, device="cuda"))
    assert [x[i].item() for i in MARKS] == [*MARKS[:-1], 4296015871]


@needs_gpu
def test_over_the_link():
    require("cuda", 14)
    require("cpu", 5)
    assert_marked(blit.to_copy(blit.to_copy(marked("cuda"), "cpu"), "cuda", torch.half))


def test_huge_strides(device):
    require(device, 9)
    base = torch.empty(2**31 + 200, device=device)
    rows = base.as_strided((3, 40), (2**30 + 11, 1))
    blit.sequence_(rows)
    assert base[2**31 + 22].item() == 80
    turned = blit.to_copy(rows.t(), "cpu", memory_format=torch.contiguous_format)
    assert torch.equal(turned, torch.arange(120.0).view(3, 40).t())


@needs_gpu
def test_a_list_entry():
    require("cuda", 14)
    dst = torch.empty(COUNT, dtype=torch.half, device="cuda")
    blit.foreach_copy_([dst], [marked("cuda")])
    assert_marked(dst)


@needs_gpu
def test_blocks():
    require("cuda", 10)
    src = marked("cuda").view(4097, -1)
    order = torch.arange(4096, -1, -1)
    dst = torch.empty(COUNT + 1, dtype=torch.uint8, device="cuda")[1:].view_as(src)
    blit.copy_blocks_(dst, src, order, order, dim=0)
    assert_marked(dst.view(-1))
