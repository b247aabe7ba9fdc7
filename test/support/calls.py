"""One call to every overload, on two 5 x 6 tensors, in a form that TorchScript accepts.

The tests of each mode of PyTorch run all of these, and compare with eager mode.
"""

import pytest
import torch
from torch import Tensor


def copy_(x: Tensor, y: Tensor):
    torch.ops.blit.copy_(x, y[1])


def copy_flat_(x: Tensor, y: Tensor):
    torch.ops.blit.copy_flat_(x.t(), y, count=17)


def copy_tile_(x: Tensor, y: Tensor):
    torch.ops.blit.copy_tile_(x, y[2], 3, 2)


def peer_copy_(x: Tensor, y: Tensor):
    torch.ops.blit.peer_copy_(x[1:3], y[3:].view(-1))


def to_copy(x: Tensor, y: Tensor):
    x.mul_(torch.ops.blit.to_copy(y, x.device, x.dtype))


def swap_(x: Tensor, y: Tensor):
    torch.ops.blit.swap_(x[:, 1:3], y[1:3, 1:])


def fill_(x: Tensor, y: Tensor):
    torch.ops.blit.fill_(x[1:, ::2], 2.5)


def fill_tensor(x: Tensor, y: Tensor):
    torch.ops.blit.fill_(x[1:3], x[2, 2])


def add_(x: Tensor, y: Tensor):
    torch.ops.blit.add_(x, 3)


def add_tensor(x: Tensor, y: Tensor):
    torch.ops.blit.add_(x[:, 1], y[0, 1:2])


def sequence_(x: Tensor, y: Tensor):
    torch.ops.blit.sequence_(x[:2].t(), 7, 0.5)


def sequence_tensor(x: Tensor, y: Tensor):
    torch.ops.blit.sequence_(x[3], y[4, 4], 2)


def set_sparse_(x: Tensor, y: Tensor):
    keys = torch.arange(6, device=x.device) % 4 * 7 - 1  # Two are repeated, and -1 is skipped.
    torch.ops.blit.set_sparse_(x.t(), keys, y[0], skip_invalid=True)


def foreach_copy_(x: Tensor, y: Tensor):
    torch.ops.blit.foreach_copy_([x[0], y[1:3], x[4]], [y[0], x[:2], y[1]])


def foreach_swap_(x: Tensor, y: Tensor):
    torch.ops.blit.foreach_swap_([x[0], x[1:3], y[4]], [y[4], y[:2], x[0]])


def foreach_fill_(x: Tensor, y: Tensor):
    torch.ops.blit.foreach_fill_([x[1], y[:, 2]], 4)


def copy_blocks_(x: Tensor, y: Tensor):
    index = torch.arange(4, device=x.device)
    torch.ops.blit.copy_blocks_([x, y], [y, y], index + 1, 2 - index, dim=1, skip_invalid=True)


def convert_(x: Tensor, y: Tensor):
    # Rows are 5 and their blocks 2, 2 and 1. Every value is exact.
    torch.ops.blit.convert_(x, y, x[:3, :2], y[0, ::3], block=[2, 3])


def foreach_convert_(x: Tensor, y: Tensor):
    seed = torch.full([1], 7, dtype=torch.int64, device=x.device)
    coarse = [torch.empty_like(x[0], dtype=torch.bfloat16) for _ in range(2)]
    torch.ops.blit.foreach_convert_([x[0], coarse[0], coarse[1]], [y[0], x[0], y[2]], y[1, 2], seed)
    x[3:].copy_(torch.stack(coarse))


def quantize_(x: Tensor, y: Tensor):
    codes, twin = torch.empty_like(x, dtype=torch.int8), torch.empty_like(x.t(), dtype=torch.int8)
    scale = torch.empty_like(x[:, :2], dtype=torch.float32)
    torch.ops.blit.quantize_(codes, scale, y.detach().float(), twin.t(), block=[4])
    x.add_(codes).add_(twin.t())
    y[:, :2].add_(scale)


def convert_by_two_scales(x: Tensor, y: Tensor):
    scale = y.detach()[:, :2].to(torch.float8_e4m3fn)
    torch.ops.blit.convert_(x, y, scale, block=[4], global_scale=y[0, 1].float() / 16)


def quantize_by_two_scales(x: Tensor, y: Tensor):
    codes, values = torch.empty_like(x, dtype=torch.int8), y.detach().float()
    scale = torch.empty_like(x[:, :2], dtype=torch.float8_e4m3fn)
    torch.ops.blit.quantize_(codes, scale, values, block=[4], global_scale=values[0, 0] / 4096)
    x.add_(codes)
    y[:, :2].add_(scale.float())


def four_bits(x: Tensor, y: Tensor):
    codes = torch.empty([x.size(0), 3], dtype=torch.float4_e2m1fn_x2, device=x.device)
    scale, overall = torch.empty_like(x[:, :2], dtype=torch.float8_e4m3fn), y[0, 0] / 128
    torch.ops.blit.quantize_(codes, scale, y, block=[4], global_scale=overall)
    torch.ops.blit.convert_(x, codes, scale, block=[4], global_scale=overall)
    torch.ops.blit.convert_(codes[1:], x[1:], global_scale=overall / 2)
    torch.ops.blit.convert_(y, codes)


# These take every dtype, and have derivatives that gradcheck can check.
LINEAR_CALLS = [
    copy_,
    copy_flat_,
    copy_tile_,
    peer_copy_,
    to_copy,
    swap_,
    fill_,
    fill_tensor,
    add_,
    add_tensor,
    sequence_,
    sequence_tensor,
    set_sparse_,
    foreach_copy_,
    foreach_swap_,
    foreach_fill_,
    copy_blocks_,
]
CALLS = [*LINEAR_CALLS, convert_, foreach_convert_, quantize_]
CALLS += [convert_by_two_scales, quantize_by_two_scales]
SCRIPTED_CALLS = [*CALLS, four_bits]  # PyTorch cannot save an exported program that has float4.
every_linear_call = pytest.mark.parametrize("call", LINEAR_CALLS, ids=lambda call: call.__name__)
every_call = pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__name__)


def operands(device="cpu", dtype=torch.float32, requires_grad=False):
    """Whole numbers, all different, so that any order of summation gives one result."""
    x, y = torch.arange(1, 61, device=device).to(dtype).view(2, 5, 6).unbind()
    return x.clone().requires_grad_(requires_grad), y.clone().requires_grad_(requires_grad)


def on_copies(call):
    """The call as a function with no side effects."""

    def function(x, y):
        x, y = x.clone(), y.clone()
        call(x, y)
        return x, y

    return function


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


def assert_acts_as(function, eager, make_operands=operands):
    """That both return the same, and leave the same in their arguments."""
    actual, expected = make_operands(), make_operands()
    assert_same(function(*actual), eager(*expected))
    assert_same(actual, expected)


class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
    """Collects the calls to blit's operators, with their arguments."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "blit":
            self.calls.append((op, args, kwargs or {}))
        return op(*args, **(kwargs or {}))
