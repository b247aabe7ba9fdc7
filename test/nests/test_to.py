"""to, for tensors, nests and Modules."""

import copy
from collections import OrderedDict, UserDict, namedtuple
from dataclasses import dataclass
from types import MappingProxyType

import pytest
import torch
from support import needs_gpu
from torch import nn

import torch_blit as blit

Point = namedtuple("Point", "x y")


@dataclass(frozen=True)
class Batch:
    images: torch.Tensor
    labels: object


def tied_model():
    model = nn.Sequential(
        nn.Embedding(7, 4), nn.Linear(4, 7), nn.BatchNorm1d(7), nn.Conv2d(3, 5, 2)
    )
    model[1].weight = model[0].weight
    return model


def test_a_tensor(device):
    x = torch.arange(256, dtype=torch.uint8)
    assert blit.to(x) is blit.to(x, "cpu", torch.uint8) is x
    assert blit.to(x, copy=True).data_ptr() != x.data_ptr()
    assert blit.to(x, torch.half).dtype == torch.half
    moved = blit.to(x, device, torch.float32)
    assert (moved.device.type, moved.dtype, moved.tolist()) == (
        device,
        torch.float32,
        list(range(256)),
    )
    assert blit.to(moved, device) is moved


def test_a_nest_keeps_its_structure(device):
    x = torch.randn(3)
    nest = {
        "batch": Batch(x + 1, [torch.tensor([1, 2]), "cat", None]),
        "point": Point(x + 2, torch.Size([4])),
        "mappings": (
            UserDict(a=x + 3),
            MappingProxyType({"a": x + 4}),
            OrderedDict(b=x.to(torch.float8_e5m2)),
        ),
    }
    moved = blit.to(nest, device, torch.half)
    halves = [moved["batch"].images, moved["point"].x, *(m["a"] for m in moved["mappings"][:2])]
    assert all(torch.equal(half, (x + i).half().to(device)) for i, half in enumerate(halves, 1))
    assert [type(m) for m in moved["mappings"]] == [UserDict, MappingProxyType, OrderedDict]
    assert type(moved["point"].y) is torch.Size
    assert moved["batch"].labels[1:] == ["cat", None]
    for kept, dtype in [
        (moved["batch"].labels[0], torch.int64),
        (moved["mappings"][2]["b"], torch.float8_e5m2),
    ]:
        assert (kept.dtype, kept.device.type) == (dtype, device)
    assert nest["mappings"][0]["a"].dtype == nest["batch"].images.dtype == torch.float32


def test_a_state_dict_keeps_its_ties_and_metadata(device):
    state = tied_model().state_dict()
    moved = blit.to(state, device, torch.bfloat16, memory_format=torch.channels_last)
    assert moved["0.weight"].data_ptr() == moved["1.weight"].data_ptr()
    assert moved["3.weight"].stride(1) == 1
    assert moved._metadata == state._metadata


def test_a_packed_sequence_keeps_its_sizes_on_the_cpu(device):
    moved = blit.to(nn.utils.rnn.pack_sequence([torch.ones(2, 3)]), device)
    assert (moved.data.device.type, moved.batch_sizes.device.type) == (device, "cpu")


def test_a_module_moves_in_place_as_pytorchs_would(device):
    model = tied_model()
    expected = copy.deepcopy(model)
    for module in (model, expected):
        module[:3](torch.tensor([1, 2, 3])).square().sum().backward()
    parameters = list(model.parameters())
    assert blit.to(model, device, torch.bfloat16, memory_format=torch.channels_last) is model
    expected.to(device, torch.bfloat16, memory_format=torch.channels_last)
    assert all(now is before for now, before in zip(model.parameters(), parameters, strict=True))
    assert model[0].weight is model[1].weight
    exactly = {"rtol": 0, "atol": 0, "check_stride": True}
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), **exactly)
    torch.testing.assert_close(model[1].weight.grad, expected[1].weight.grad, **exactly)


def test_a_module_with_a_bad_tensor_is_left_as_it_was():
    model = tied_model()
    model[3].bias.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="reaches past its storage"):
        blit.to(model, torch.half)
    assert {p.dtype for p in model.parameters()} == {torch.float32}


def test_gradients_flow_through_a_nest(device):
    x = torch.ones(3, requires_grad=True)
    moved = blit.to([x, x.detach()], device, torch.double)
    (moved[0] * 2).sum().backward()
    assert (x.grad.tolist(), moved[1].requires_grad) == ([2, 2, 2], False)


def test_out_is_written_again(device):
    def state(step):
        weight = torch.full((3,), float(step), device=device)
        return {"weights": [weight, weight], "step": step, "pair": (torch.tensor(step), step)}

    mirror = blit.to(state(1), "cpu", torch.half, copy=True)
    weight = mirror["weights"][0]
    assert blit.to(state(2), "cpu", torch.half, out=mirror) is mirror
    assert mirror["weights"][1] is weight
    assert (weight.tolist(), mirror["step"], mirror["pair"]) == ([2, 2, 2], 2, (2, 2))
    assert blit.to(torch.zeros(3), out=weight) is weight
    assert weight.tolist() == [0, 0, 0]


def test_an_out_that_does_not_match_is_not_written():
    x, one = torch.zeros(3), torch.ones(3)
    for out, obj, options, message in [
        ({"a": x}, {"b": one}, {}, r"out lacks \['b'\], and obj lacks \['a'\]"),
        ({}, dict.fromkeys("abcdefg", one), {}, r"out lacks \[.*'e'\] and 2 more\. "),
        ([x], {"a": one}, {}, "out is a list, but obj is a dict"),
        ([x, x[:2].clone()], [one, one], {}, r"out\[1\] has shape \(2,\), but its source has"),
        ([x], [one], {"dtype": torch.half}, r"out\[0\] is torch.float32, but .* torch.float16"),
        ([x, x.to("meta")], [one, one], {}, r"out\[1\] is on the meta device"),
        ({"a": nn.Parameter(x)}, {"a": one}, {}, r"blit\.to: out\['a'\]"),
        (nn.ReLU(), {}, {}, r"out is a ReLU\. Pass its state_dict"),
        ([x, x], [one, one + 1], {}, r"out\[1\] is tied"),
        (nn.ReLU(), nn.ReLU(), {}, "moves in place"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            blit.to(obj, out=out, **options)
    assert x.tolist() == [0, 0, 0]


@pytest.mark.parametrize("call", [blit.to, blit.pack])
def test_an_iterator_or_a_view_of_a_dict_is_refused(call):
    model = nn.Linear(1, 1)
    for obj in (model.parameters(), model.state_dict().values(), model.state_dict().items()):
        with pytest.raises(RuntimeError, match="Pass a list of its items"):
            call(obj)


@needs_gpu
def test_which_results_are_pinned():
    nest = [torch.ones(3, device="cuda"), torch.ones(3)]
    assert [t.is_pinned() for t in blit.to(nest, "cpu", non_blocking=True)] == [True, False]
    pinned = blit.to(nest, "cpu", pin_memory=True)
    assert [t.is_pinned() for t in pinned] == [True, True]
    assert blit.to(pinned[0], pin_memory=True) is pinned[0]


def test_a_container_that_hands_out_new_tensors():
    class Detaching(UserDict):
        def __getitem__(self, key):
            return self.data[key].detach()

    assert blit.to(Detaching(a=torch.ones(2)), torch.half)["a"].dtype == torch.half


def test_out_may_hold_tensors_that_needed_nothing():
    nest = [nn.Parameter(torch.ones(2)), torch.arange(2).expand(3, 2)]
    out = blit.to(nest, "cpu")
    assert blit.to(nest, "cpu", out=out) is out


def test_ties_reach_from_a_module_into_the_nest_and_between_buffers():
    model = tied_model()
    model[3].register_buffer("shared", model[2].running_mean)
    _, state = blit.to((model, model.state_dict()), torch.double)
    assert state["0.weight"].data_ptr() == model[0].weight.data_ptr()
    assert model[3].shared is model[2].running_mean


def test_tied_gradients_when_pytorch_swaps_parameters():
    model = tied_model()
    model[:2](torch.tensor([1])).sum().backward()
    expected = model[0].weight.grad.double()
    torch.__future__.set_swap_module_params_on_conversion(True)
    try:
        blit.to(model, torch.double)
    finally:
        torch.__future__.set_swap_module_params_on_conversion(False)
    assert torch.equal(model[1].weight.grad, expected)


def test_a_lazy_module():
    model = blit.to(nn.LazyLinear(2), torch.double)
    assert model(torch.ones(1, 3, dtype=torch.double)).dtype == torch.double


def test_inside_a_functional_transform():
    gradient = torch.func.grad(lambda x: blit.to([x], torch.double)[0].sum())(torch.ones(2))
    assert gradient.tolist() == [1, 1]
