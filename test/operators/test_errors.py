"""Bad input gets a clear error, and nothing is written."""

import re

import pytest
import torch
from support import needs_gpu

import torch_blit as blit


def freed(like):
    tensor = torch.ones_like(like)
    tensor.untyped_storage().resize_(0)
    return tensor


def shrunk(like, offset=0):
    tensor = like.new_ones(offset + like.numel())[offset:].view_as(like)
    tensor.untyped_storage().resize_(tensor.untyped_storage().nbytes() - 1)
    return tensor


BAD_CALLS = {
    "copy_: src is 2 x 5, which does not broadcast to dst, which is 3 x 5": lambda x: blit.copy_(
        x, x.new_ones(2, 5)
    ),
    "copy_: src is 1 x 3 x 5, which does not broadcast": lambda x: blit.copy_(
        x, x.new_ones(1, 3, 5)
    ),
    "copy_: src is a vector of 2, which does not broadcast": lambda x: blit.copy_(
        x[:0], x.new_ones(2)
    ),
    "copy_: src has layout Sparse": lambda x: blit.copy_(x, torch.ones_like(x).to_sparse()),
    "copy_: dst has layout SparseCsr": lambda x: blit.copy_(x.to_sparse_csr(), x),
    "copy_: src is a nested tensor": lambda x: blit.copy_(
        x, torch.nested.nested_tensor([x[0], x[0, :2]])
    ),
    "copy_: src is quantized": lambda x: blit.copy_(
        x, torch.quantize_per_tensor(x, 1, 0, torch.qint8)
    ),
    "copy_: src is a meta tensor": lambda x: blit.copy_(x, x.to("meta")),
    "copy_: src reaches past its storage of 0 bytes": lambda x: blit.copy_(x, freed(x)),
    "copy_: dst reaches past its storage of 59 bytes": lambda x: blit.copy_(shrunk(x), x),
    "copy_: elements of dst overlap each other": lambda x: blit.copy_(x[0].expand(3, 5), x + 1),
    "copy_: staging has 3 bytes, but one element takes 4": lambda x: blit.copy_(
        x, x + 1, staging=torch.empty(3, dtype=torch.uint8)
    ),
    "copy_: staging must be contiguous": lambda x: blit.copy_(
        x, x + 1, staging=torch.empty(8)[::2]
    ),
    "copy_flat_: count is -1": lambda x: blit.copy_flat_(x, x + 1, count=-1),
    "copy_flat_: count is 6, but src has 5 elements": lambda x: blit.copy_flat_(
        x, x.new_ones(5), count=6
    ),
    "copy_flat_: count is 16, but dst has 15 elements": lambda x: blit.copy_flat_(
        x, x.new_ones(16)
    ),
    "copy_tile_: the tile is 4 x 3, but dst is 3 x 5": lambda x: blit.copy_tile_(
        x, x.new_ones(9, 9), 4, 3
    ),
    "copy_tile_: the tile is 2 x 3, but src has 5 elements": lambda x: blit.copy_tile_(
        x, x.new_ones(5), 2, 3
    ),
    "copy_tile_: the tile is 4294967296 x 4294967296, but dst has 5": lambda x: blit.copy_tile_(
        x[0], x[1], 2**32, 2**32
    ),
    "copy_tile_: the tile is -1 x -1, but a size cannot": lambda x: blit.copy_tile_(
        x, x + 1, -1, -1
    ),
    "copy_tile_: src must be 1-D or 2-D, but is 1 x 3 x 5": lambda x: blit.copy_tile_(
        x, x[None] + 1, 1, 1
    ),
    "to_copy: src reaches past its storage": lambda x: blit.to_copy(freed(x)),
    "to_copy: device is a dtype": lambda x: blit.to_copy(x, torch.half),
    "to: device is a Tensor": lambda x: blit.to([x], x),
    "foreach_copy_: srcs[1] is None, not a tensor": lambda x: blit.foreach_copy_(
        [x, x], [x + 1, None]
    ),
    "foreach_copy_: srcs[0] reaches past its storage of 67 bytes": lambda x: blit.foreach_copy_(
        [x], [shrunk(x, offset=2)]
    ),
    "foreach_copy_: srcs['w'] is 5 x 3, which does not broadcast to dsts['w']": lambda x: (
        blit.foreach_copy_({"w": x}, {"w": x.t()})
    ),
    "foreach_fill_: dsts is a ReLU. For a model's": lambda x: blit.foreach_fill_(
        torch.nn.ReLU(), 0
    ),
    "foreach_fill_: dsts[0] is a tuple, not a tensor": lambda x: blit.foreach_fill_([(x, x)], 0),
    "foreach_swap_: a[0] is 'w', not a tensor": lambda x: blit.foreach_swap_({"w": x}, [x + 1]),
    "foreach_fill_: dsts[1] is None": lambda x: blit.foreach_fill_([x, None], 1),
    "copy_blocks_: srcs[0] is 1": lambda x: blit.copy_blocks_(x, [1], [0], [0], dim=0),
    "swap_: a is float32, but b is int32": lambda x: blit.swap_(x, x.int() + 1),
    "swap_: a has 15 elements, but b has 14": lambda x: blit.swap_(x, x.new_ones(14)),
    "swap_: b reaches past its storage": lambda x: blit.swap_(x, freed(x)),
    "fill_: value 300 does not fit in dst, which is uint8": lambda x: blit.fill_(
        x.view(torch.uint8), 300
    ),
    "fill_: value 100000 does not fit in dst, which is float16": lambda x: blit.fill_(
        x.view(torch.half), 1e5
    ),
    "fill_: value must have one element, but is a vector of 2": lambda x: blit.fill_(
        x, x.new_ones(2)
    ),
    "fill_: value reaches past its storage": lambda x: blit.fill_(x, freed(x[0, 0])),
    "add_: dst is bool": lambda x: blit.add_(x.view(torch.bool), 1),
    "add_: value is complex, but dst is float32": lambda x: blit.add_(x, 1j),
    "add_: dst is int32, so value must be an integer, but it is float64": lambda x: blit.add_(
        x.view(torch.int32), 1.5
    ),
    "add_: dst is int32, so value must be an integer, but it is float32": lambda x: blit.add_(
        x.view(torch.int32), x.new_ones(1)
    ),
    "sequence_: dst is bool": lambda x: blit.sequence_(x.view(torch.bool)),
    "sequence_: dst is complex32, but must be real": lambda x: blit.sequence_(x.view(torch.chalf)),
    "sequence_: dst is int32, so step must be an integer": lambda x: blit.sequence_(
        x.view(torch.int32), 1, 0.5
    ),
    "set_sparse_: keys must be int32 or int64, but is float32": lambda x: blit.set_sparse_(
        x, x[0], [1] * 5
    ),
    "set_sparse_: keys must be a sequence of integers": lambda x: blit.set_sparse_(x, [1.5], [1]),
    "set_sparse_: keys must be 1-D": lambda x: blit.set_sparse_(x, x.long(), [1] * 15),
    "set_sparse_: values must be 1-D": lambda x: blit.set_sparse_(x, [0], x.new_ones(1, 1)),
    "set_sparse_: values[1] is 'a', not a number": lambda x: blit.set_sparse_(x, [0, 1], [1, "a"]),
    "set_sparse_: a list of values would lose their gradient": lambda x: blit.set_sparse_(
        x, [0], [torch.ones((), requires_grad=True)]
    ),
    "set_sparse_: there are 2 keys, but 1 values": lambda x: blit.set_sparse_(x, [0, 1], [1]),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_calls(device, message):
    x = torch.zeros(3, 5, device=device)
    with pytest.raises(RuntimeError, match=re.escape(f"blit.{message}")):
        BAD_CALLS[message](x)
    assert x.view(torch.int32).count_nonzero() == 0


def test_staging_stays_apart_and_is_left_alone_if_unused():
    x, staging = torch.zeros(8), torch.full((2,), 7.0)
    with pytest.raises(RuntimeError, match="staging overlaps src"):
        blit.copy_(x[:4], x[4:], staging=x[7:])
    assert blit.copy_(x, torch.ones(8).double(), staging=staging).tolist() == [1] * 8
    assert staging.tolist() == [7, 7]


@needs_gpu
def test_arguments_on_the_wrong_device():
    host, gpu = torch.zeros(4), torch.ones(4, device="cuda")
    with pytest.raises(RuntimeError, match="staging must be pinned"):
        blit.copy_(host, gpu, staging=torch.empty(4))
    with pytest.raises(RuntimeError, match="staging is on cuda:0"):
        blit.copy_(host, gpu, staging=gpu.clone())
    with pytest.raises(RuntimeError, match="value is on cuda:0"):
        blit.fill_(host, gpu[0])
    with pytest.raises(RuntimeError, match="keys is on cuda:0, which takes no part"):
        blit.set_sparse_(host, gpu.long(), host + 1)
    assert host.tolist() == [0] * 4


@pytest.mark.skipif(bool(blit.build_info.cuda), reason="needs a build without CUDA")
def test_a_build_without_cuda_says_how_to_rebuild():
    with pytest.raises(RuntimeError, match=r"built without CUDA\. .*pip install"):
        blit.to_copy(torch.ones(1), "cuda")
