"""Run by test_distributed.py under torchrun: DTensors get the result of the whole tensor."""

import sys
from itertools import product

import pytest
import torch
import torch.distributed as dist
from support.calls import assert_same

import torch_blit as blit

# After torch_blit, which must notice the import.
from torch.distributed.device_mesh import init_device_mesh  # isort: skip
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor  # isort: skip


def coarse(x):
    return torch.empty_like(x, dtype=torch.int8)


def by_draws(x, y):
    codes = [coarse(x), coarse(y)]
    blit.foreach_convert_(codes, [y, y], scale=0.37, seed=5)
    blit.foreach_copy_([x, y], codes)


def quantized(x, y, block):
    scale = torch.zeros_like(x[:: block[0], :1])
    codes, _ = blit.quantize_(coarse(x), scale, y, block=block)
    blit.copy_(x, codes)
    blit.convert_(y, codes, scale=scale, block=block)


CALLS = {
    "copy_": lambda x, y: blit.copy_(x, y),
    "copy_ broadcast": lambda x, y: blit.copy_(x, y.sum(0)),
    "copy_ a number": lambda x, y: blit.copy_(x, torch.tensor(3)),
    "copy_flat_": lambda x, y: blit.copy_flat_(x, y),
    "copy_flat_ a part": lambda x, y: blit.copy_flat_(x, y.t(), count=x.numel() - 2),
    "copy_tile_": lambda x, y: blit.copy_tile_(x, y, max(1, x.size(0) - 1), 2),
    "peer_copy_": lambda x, y: blit.peer_copy_(x, y),
    "to_copy": lambda x, y: blit.copy_(x, blit.to_copy(y * 40, dtype=torch.int8)),
    "fill_": lambda x, y: blit.fill_(x, 2),
    "fill_.Tensor": lambda x, y: blit.fill_(x, y.sum()),
    "add_": lambda x, y: blit.add_(x, 2),
    "add_.Tensor": lambda x, y: blit.add_(x, y.sum()),
    "sequence_": lambda x, y: blit.sequence_(x, 0.1, 1 / 3),
    "sequence_.Tensor": lambda x, y: blit.sequence_(x, y.sum(), -2),
    "set_sparse_": lambda x, y: blit.set_sparse_(x, [x.numel() - 1, 0, 2, 0], [1, 2, 3, 4]),
    "set_sparse_ skipping": lambda x, y: blit.set_sparse_(
        x, [-1, 1, 99], [1, 2, 3], skip_invalid=True
    ),
    "foreach_copy_": lambda x, y: blit.foreach_copy_([x, y], [y * 2, x]),
    "foreach_fill_": lambda x, y: blit.foreach_fill_([x, y], 5),
}
SCALED = {
    "convert_": lambda x, y: blit.convert_(x, y, scale=0.3, shift=y.sum()),
    "convert_ by blocks": lambda x, y: blit.convert_(x, y, scale=y[::2, :1] + 1, block=(2, -1)),
    "convert_ by draws": lambda x, y: x.copy_(blit.convert_(coarse(x), y, scale=0.37, seed=5)),
    "foreach_convert_": lambda x, y: blit.foreach_convert_([x, y], [y, x], scale=3),
    "foreach_convert_ by draws": lambda x, y: by_draws(x, y),
    "quantize_ rows": lambda x, y: quantized(x, y, (1, -1)),
    "quantize_ blocks": lambda x, y: quantized(x, y, (2, -1)),
}
SWAPS = {
    "swap_": lambda x, y: blit.swap_(x, y),
    "foreach_swap_": lambda x, y: blit.foreach_swap_([x, y], [y, x]),
}
PLACEMENTS = [Shard(0), Shard(1), Replicate()]
SHAPES = [(4, 6), (5, 3), (1, 3)]  # Even shards, uneven ones, and an empty one.


def pair(mesh, shape, dtype=torch.float64):
    count = 2 * shape[0] * shape[1]
    both = torch.arange(count, dtype=dtype, device=mesh.device_type).view(2, *shape)
    return [tensor.clone() for tensor in both]


def spread(mesh, tensors, placements):
    return [distribute_tensor(t.clone(), mesh, p) for t, p in zip(tensors, placements, strict=True)]


def compare(mesh, name, call, shape, placements, dtype=torch.float64, eager=None):
    wholes = pair(mesh, shape, dtype)
    parts = spread(mesh, wholes, placements)
    (eager or call)(*wholes)
    call(*parts)
    actual = [part.full_tensor() for part in parts]
    assert all(map(torch.equal, actual, wholes)), (name, placements, actual, wholes)


def check_values(mesh):
    for shape, first, second in product(SHAPES, PLACEMENTS, PLACEMENTS):
        for name, call in (CALLS | SWAPS if first == second else CALLS).items():
            compare(mesh, name, call, shape, [[first], [second]])
    for first, second in product([Shard(0), Replicate()], PLACEMENTS):

        def blocks(x, y):
            blit.copy_blocks_([x], [y], [2, 0], [0, 1], dim=1)

        compare(mesh, "copy_blocks_", blocks, (5, 3), [[first], [second]])


def check_scaled_casts(mesh):
    for shape, first, second in product(SHAPES, PLACEMENTS, PLACEMENTS):
        for name, call in SCALED.items():
            compare(mesh, name, call, shape, [[first], [second]], torch.float)
    for name in ("convert_ by draws", "foreach_convert_ by draws"):
        graph = torch.compile(SCALED[name], fullgraph=True, backend="aot_eager")
        compare(mesh, name, graph, (5, 3), [[Shard(1)]] * 2, torch.float, SCALED[name])

    halves = distribute_tensor(torch.full((20, 20), 0.5), mesh, [Shard(0)])
    torch.manual_seed(3)
    assert 150 < blit.convert_(coarse(halves), halves, stochastic=True).full_tensor().sum() < 250

    def gradients(x, y):
        result = blit.convert_(x.detach().clone(), x.requires_grad_(), scale=y.requires_grad_())
        return torch.autograd.grad(blit.convert_(result, result, scale=3).sum(), (x, y))

    actual = gradients(*spread(mesh, pair(mesh, (5, 3), torch.float), [[Shard(0)]] * 2))
    expected = gradients(*pair(mesh, (5, 3), torch.float))
    assert_same([grad.full_tensor() for grad in actual], list(expected))


def check_sequences(mesh):
    def wrapping(x, _):
        blit.sequence_(x, 2**63 + 5, 2**64 - 3)

    compare(mesh, "wrapping", wrapping, (5, 3), [[Shard(1)]] * 2, torch.int64)
    compare(mesh, "in pieces", CALLS["sequence_"], (1501, 2999), [[Shard(1)]] * 2)


def check_two_mesh_axes(mesh):
    grid = init_device_mesh(mesh.device_type, (1, mesh.size()))
    for placements in ([Shard(0), Shard(0)], [Shard(1), Shard(0)], [Replicate(), Shard(1)]):
        for name, call in (CALLS | SWAPS).items():
            compare(grid, name, call, (5, 3), [placements] * 2)


def check_partial_sums(mesh):
    halves = DTensor.from_local(torch.full([3], 1.5, device=mesh.device_type), mesh, [Partial()])
    total = [int(1.5 * mesh.size())] * 3
    dst = distribute_tensor(torch.zeros(3, dtype=torch.int32), mesh, [Shard(0)])
    assert blit.copy_(dst, halves).full_tensor().tolist() == total
    assert blit.to_copy(halves, dtype=torch.int32).full_tensor().tolist() == total
    with pytest.raises(RuntimeError, match=r"blit.add_: dst has placements"):
        blit.add_(halves, 1)


def check_refusals(mesh):
    wholes = pair(mesh, (5, 3))
    x, y = spread(mesh, wholes, [[Shard(0)], [Shard(1)]])
    for error, message, call in [
        (RuntimeError, "equal shapes, placements", lambda: blit.swap_(x, y)),
        (RuntimeError, "but src is not", lambda: blit.copy_(x, wholes[1])),
        (RuntimeError, "dst is a plain tensor", lambda: blit.copy_(wholes[0], y)),
        (RuntimeError, "is 3 x 5, which does not", lambda: blit.foreach_copy_([x, x], [y, y.t()])),
        (RuntimeError, "sharded along dim", lambda: blit.copy_blocks_([x], [x], [0], [4], dim=0)),
        (IndexError, r"keys\[1\] is 15", lambda: blit.set_sparse_(x, [0, 15], [1, 2])),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert_same([x.full_tensor(), y.full_tensor()], pair(mesh, (5, 3)))


def check_autograd(mesh):
    def gradients(x, y):
        first, second = x.requires_grad_() * 2, y.requires_grad_() * 3
        blit.swap_(first, second)
        blit.copy_(second, blit.to_copy(first + second, dtype=torch.float32))
        return torch.autograd.grad((first * second).sum(), (x, y))

    actual = gradients(*spread(mesh, pair(mesh, (5, 3)), [[Shard(0)]] * 2))
    assert_same([grad.full_tensor() for grad in actual], list(gradients(*pair(mesh, (5, 3)))))

    x, y = spread(mesh, pair(mesh, (5, 3)), [[Shard(0)], [Shard(1)]])
    (grad,) = torch.autograd.grad(blit.copy_(x, y.requires_grad_()).sum(), y)
    assert grad.full_tensor().eq(1).all()


def check_replicas_round_alike(mesh):
    """OneTrainer#804"""
    halves = distribute_tensor(torch.full((20, 20), 0.5), mesh, [Replicate()])
    shard = distribute_tensor(torch.full((20, 20), 0.5), mesh, [Shard(0)])

    def call(codes, listed):
        blit.convert_(codes, halves, stochastic=True)
        blit.foreach_convert_([coarse(shard), listed], [shard, halves], stochastic=True)

    torch.manual_seed(dist.get_rank())
    for function in (call, torch.compile(call, fullgraph=True, backend="aot_eager")):
        function(*(results := [coarse(halves), coarse(halves)]))
        for codes in results:
            own = codes.to_local()
            every = DTensor.from_local(own[None], mesh, [Shard(0)]).full_tensor()
            assert every.eq(own).all()
            assert 150 < own.sum() < 250


def check_compiled(mesh):
    def call(x, y):
        blit.add_(blit.copy_(x, y), 1)
        blit.sequence_(y, 3)

    graph = torch.compile(call, fullgraph=True, backend="aot_eager")
    compare(mesh, "compiled", graph, (5, 3), [[Shard(0)], [Replicate()]], eager=call)


def main(device):
    dist.init_process_group("nccl" if device == "cuda" else "gloo")
    mesh = init_device_mesh(device, (dist.get_world_size(),))
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            check(mesh)
    dist.barrier()
    dist.destroy_process_group()
    print("all checks passed")


if __name__ == "__main__":
    main(sys.argv[1])
