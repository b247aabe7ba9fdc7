"""pack loses no bit, on any way out of a packed tensor."""

import copy
import io
import pickle

import pytest
import torch
from support import TINY_LIMITS, finish, keep_busy, needs_gpu, put
from torch import nn

import torch_blit as blit
from torch_blit._tuning import tuned

BF16, LEAST = torch.bfloat16, 2**17
GUARD = 0x5A5A


def bits(tensor):
    return tensor.detach().cpu().view(torch.int16)


def assert_plain_copy(actual, expected):
    assert type(actual) in (torch.Tensor, nn.Parameter)
    assert not hasattr(actual, "_bytes")
    assert torch.equal(bits(actual), bits(expected))


def weights(*shape):
    return (torch.randn(shape) * 0.02).to(BF16)


def noise(count):
    return torch.randint(-(2**15), 2**15, [count], dtype=torch.int16).view(BF16)


def outliers(count):
    return torch.where(
        torch.rand(count) < torch.linspace(0, 1, count), noise(count), weights(count)
    )


KINDS = {
    "weights": weights,
    "noise": noise,
    "every pattern": lambda count: torch.arange(count).to(torch.int16).view(BF16),
    "zeros": lambda count: torch.zeros(count, dtype=BF16),
    "NaNs": lambda count: (noise(count).view(torch.int16) | 0x7F81).view(BF16),
    "pruned": lambda count: weights(count) * (torch.rand(count) < 0.5),
    "ever more outliers": outliers,
}


def host_for(device, rng):
    return {"pin_memory": device == "cuda" and rng.random() < 0.5}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("limits", [{}, TINY_LIMITS], ids=["usual", "tiny"])
def test_every_bit_comes_back_and_no_other_is_written(device, kind, limits, rng):
    for extra in (0, 1, 7, 1023, 1025, 2**16 - 1, rng.randrange(2**19)):
        values = KINDS[kind](LEAST + extra)
        packed = blit.pack(put(values, rng.choice(["cpu", device])), **host_for(device, rng))
        assert packed.packed_bytes <= 1.001 * values.nbytes
        memory = torch.full([len(values) + 32], GUARD, dtype=torch.int16, device=device)
        start = rng.choice([8, 8, 3])
        dst = memory[start : start + len(values)]
        with tuned(**limits):
            blit.copy_(dst.view(BF16), packed, rng.random() < 0.5)
        assert torch.equal(dst.cpu(), bits(values))
        dst.fill_(GUARD)
        assert memory.eq(GUARD).all()


def test_weights_take_about_seven_tenths():
    values = weights(1000, 1000)
    packed = blit.pack(values)
    assert (packed.shape, packed.dtype, packed.device.type) == (values.shape, BF16, "cpu")
    assert 0.68 < packed.packed_bytes / values.nbytes < 0.71
    assert str(packed.packed_bytes) in repr(packed)


def random_view(rng, shape, dtype, place):
    order = rng.sample(range(len(shape)), len(shape))
    step = rng.choice([1, 1, 2])
    whole = torch.zeros([shape[i] * (step if i == order[-1] else 1) for i in order], dtype=dtype)
    return put(whole, place)[..., ::step].permute([order.index(i) for i in range(len(shape))])


def by_start_copy(dst, src):
    blit.start_copy(dst, src).wait()


WAYS_IN = [
    blit.copy_,
    torch.Tensor.copy_,
    torch.ops.blit.copy_,
    by_start_copy,
    lambda dst, src: blit.foreach_copy_([dst], [src]),
    lambda dst, src: torch._foreach_copy_([dst], [src]),
    lambda dst, src: blit.to(src, out=dst),
]


@pytest.mark.parametrize("way", range(len(WAYS_IN)))
def test_any_layout_and_dtype_on_both_sides(device, way, rng):
    for _ in range(6):
        shape = rng.choice([(700, 301), (3, 1, 211, 257), (1, LEAST), (64, 64, 3, 16)])
        src = random_view(rng, shape, BF16, "cpu").copy_(weights(*shape))
        dst = random_view(rng, shape, rng.choice([BF16, torch.float, torch.half]), device)
        version = dst._version
        WAYS_IN[way](dst, blit.pack(src, **host_for(device, rng)))
        assert torch.equal(dst.cpu(), src.to(dst.dtype))
        assert dst._version > version


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_new_tensors_are_as_from_the_plain_one(device, mode):
    values = weights(64, 48, 8, 8).contiguous(memory_format=torch.channels_last)
    packed = blit.pack(values)
    for make in (
        lambda x: blit.to(x, device),
        lambda x: blit.to(x),
        lambda x: blit.to({"a": [x]}, device)["a"][0],
        lambda x: blit.to_copy(x, device, torch.float),
        lambda x: blit.to(x, device, memory_format=torch.contiguous_format),
        lambda x: x.to(device, torch.float),
        lambda x: x.to(device, copy=True),
        torch.clone,
        lambda x: torch.empty(2, *x.shape, device=device).copy_(x),
    ):
        with mode():
            actual, expected = make(packed), make(values)
        assert type(actual) is torch.Tensor
        torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_stride=True)


def test_a_nest_keeps_its_ties_and_its_other_tensors(device):
    large, others = weights(512, 256), [weights(511, 256), torch.randn(512, 256), torch.arange(3)]
    large, *others = (tensor.to(device) for tensor in (large, *others))
    packed = blit.pack({"a": large, "tied": large.detach(), "others": others, "step": 3})
    assert packed["a"] is packed["tied"]
    assert packed["step"] == 3
    assert all(type(each) is torch.Tensor and each.is_cpu for each in packed["others"])
    assert blit.pack(packed)["a"] is packed["a"]
    back = blit.to(packed | {"tied": packed["a"].detach()}, device)
    assert back["a"].data_ptr() == back["tied"].data_ptr()
    assert_plain_copy(back["a"], large)


@pytest.mark.parametrize("background", [False, True])
def test_a_list_of_packed_and_plain_sources(device, background, rng):
    srcs = [weights(rng.choice([5, LEAST, 3 * LEAST + 11])) for _ in range(12)]
    dsts = [torch.zeros_like(src, device=rng.choice(["cpu", device])) for src in srcs]
    packed = [blit.pack(src, **host_for(device, rng)) for src in srcs]
    if device == "cuda":
        keep_busy(5)
    if background:
        work = blit.start_copy(dsts, packed)
        del packed
        work.wait()
    else:
        blit.foreach_copy_(dsts, packed, non_blocking=True)
    finish()
    for dst, src in zip(dsts, srcs, strict=True):
        assert_plain_copy(dst, src)


def test_a_list_acts_in_order_and_checks_first(device):
    values = weights(LEAST)
    first, second = torch.ones(2, LEAST, dtype=BF16, device=device)
    packed = blit.pack(values)
    message = r"srcs\[1\] is a vector of 131072, which does not broadcast"
    with pytest.raises(RuntimeError, match=message):
        blit.foreach_copy_([first, second[1:]], [packed, packed])
    with pytest.raises(RuntimeError, match="writes memory that another uses"):
        blit.start_copy([second, first], [first, packed])
    blit.foreach_copy_([second, first], [first, packed])
    assert second.eq(1).all()
    assert torch.equal(first.cpu(), values)


REFUSED = [
    lambda p: p.add_(1),
    lambda p: p.data.zero_(),
    lambda p: p.copy_(weights(512, 256)),
    lambda p: p + 1,
    lambda p: p.t(),
    lambda p: p[0],
    lambda p: p.view(-1),
    lambda p: p.data_ptr(),
    lambda p: p.storage(),
    lambda p: blit.fill_(p, 0),
    lambda p: blit.copy_(p, p),
    lambda p: blit.foreach_copy_([p], [weights(1)]),
    lambda p: blit.start_copy(p, weights(512, 256)),
    lambda p: blit.convert_(weights(512, 256), p),
]


@pytest.mark.parametrize("use", range(len(REFUSED)))
def test_anything_else_says_how_to_unpack(use):
    packed = blit.pack(values := weights(512, 256))
    with pytest.raises(RuntimeError, match=r"read-only.*blit\.to\("):
        REFUSED[use](packed)
    assert_plain_copy(blit.to(packed), values)


def test_it_is_saved_and_pickled_as_a_plain_tensor():
    linear = nn.Linear(512, 512).to(BF16)
    values = linear.weight.detach().clone()
    torch.save(blit.pack(linear).state_dict(), file := io.BytesIO())
    assert b"blit" not in file.getvalue()
    assert_plain_copy(torch.load(io.BytesIO(file.getvalue()))["weight"], values)
    loaded = pickle.loads(pickle.dumps(linear))
    assert type(loaded.weight) is nn.Parameter
    assert loaded.weight.requires_grad
    assert_plain_copy(loaded.weight, values)
    assert copy.deepcopy(linear).weight.packed_bytes == linear.weight.packed_bytes


def tied_model():
    model = nn.Sequential(nn.Embedding(600, 256), nn.LayerNorm(256), nn.Linear(256, 600)).to(BF16)
    model[2].weight = model[0].weight
    model[0].weight.label = "kept"
    model.register_buffer("table", weights(LEAST))
    return model


@pytest.mark.parametrize("by_pytorch", [False, True])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_module_is_packed_and_unpacked_in_place(device, by_pytorch, mode):
    model = tied_model()
    expected, weight = copy.deepcopy(model).to(device, torch.float), model[0].weight
    with mode():
        assert blit.pack(model) is model
        assert weight.packed_bytes < weight.nbytes
        assert type(model.table) is torch.Tensor
        assert isinstance(weight, nn.Parameter)
        assert weight.requires_grad
        assert weight.label == "kept"
        model.to(device, torch.float) if by_pytorch else blit.to(model, device, torch.float)
        assert model[0].weight is weight is model[2].weight
        assert weight.label == "kept"
        assert type(weight) is nn.Parameter
        assert weight.requires_grad
        tokens = torch.arange(9, device=device)
        assert torch.equal(model(tokens), expected(tokens))


def test_to_unpacks_a_module_that_stays_where_it_is():
    model = tied_model()
    model(torch.arange(3)).sum().backward()
    values, gradient = model[0].weight.detach().clone(), model[0].weight.grad.clone()
    blit.to(blit.pack(model), "cpu")
    assert_plain_copy(model[2].weight, values)
    assert_plain_copy(model[2].weight.grad, gradient)


def test_a_packed_state_dict_loads(device):
    model = tied_model()
    other = tied_model().to(device)
    other.load_state_dict(blit.pack(model.state_dict()))
    assert_plain_copy(other[2].weight, model[0].weight)


def test_the_old_weights_go_one_at_a_time(monkeypatch):
    model = nn.Sequential(*(nn.Linear(512, 512) for _ in range(4))).to(BF16)
    storages = [layer.weight.untyped_storage()._weak_ref() for layer in model]
    alive, pack = [], torch.ops.blit._pack
    count = lambda: sum(not torch.UntypedStorage._expired(each) for each in storages)  # noqa: E731
    monkeypatch.setattr(torch.ops.blit, "_pack", lambda *a: (alive.append(count()), pack(*a))[1])
    blit.pack(model)
    assert [*alive, count()] == [4, 3, 2, 1, 0]


def test_a_meta_model_is_refused_whole():
    model = nn.Sequential(nn.Linear(512, 512), nn.Linear(512, 512, device="meta")).to(BF16)
    with pytest.raises(RuntimeError, match="meta device"):
        blit.pack(model)
    assert type(model[0].weight) is nn.Parameter


@needs_gpu
def test_pinned_bytes_unpack_in_a_graph_and_in_bounded_scratch():
    values = weights(2**13, 2**14)
    packed = blit.pack(values, pin_memory=True)
    assert packed.is_pinned()
    assert blit.to(packed, pin_memory=True).is_pinned()
    dst = torch.empty_like(values, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    blit.copy_(dst, packed)
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() <= 64 * 2**20
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        blit.copy_(dst, packed, True)
    dst.zero_()
    graph.replay()
    assert_plain_copy(dst, values)
