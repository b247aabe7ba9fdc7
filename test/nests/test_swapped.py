from contextlib import ExitStack

import pytest
import torch
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

import torch_blit as blit


def model_of(value, device="cpu", dtype=torch.float32):
    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3), nn.BatchNorm1d(3))
    model[1].weight = model[0].weight
    model.register_buffer("cache", torch.empty(2), persistent=False)
    blit.foreach_fill_([t.detach() for t in (*model.parameters(), *model.buffers())], value)
    return model.to(device, dtype)


def values(weights):
    state = weights.state_dict() if isinstance(weights, nn.Module) else weights
    return {value for tensor in state.values() for value in tensor.view(-1).tolist()}


def test_modules_swap_and_swap_back_on_an_exception_too(device):
    a, b = model_of(1, device), model_of(2)
    with pytest.raises(ZeroDivisionError), blit.swapped(a, b):  # noqa: PT012
        assert (values(a), values(b), a.cache[0]) == ({2}, {1}, 1)
        assert torch.is_grad_enabled()
        raise ZeroDivisionError
    assert (values(a), values(b)) == ({1}, {2})


def test_a_tied_tensor_takes_its_first_counterpart(device):
    a = model_of(1, device)
    b = {name: torch.full_like(t, 2 + (name == "1.weight")) for name, t in a.state_dict().items()}
    with blit.swapped(a, b):
        assert (values(a), b["1.weight"][0, 0]) == ({2}, 3)
    del b["1.weight"]
    with blit.swapped(a, b):
        assert values(a) == {2}
    assert values(a) == {1}


def test_a_shadow_of_another_dtype_that_the_body_leaves_alone_is_not_written(device):
    a, b = model_of(1, device, torch.bfloat16), model_of(2.001)
    versions = [p._version for p in b.parameters()]
    with blit.swapped(a, b):
        assert values(a) == {2}
    assert values(a) == {1}
    assert [p._version for p in b.parameters()] == versions


def test_lists_match_by_position(device):
    a, b = model_of(1, device), model_of(2)
    with blit.swapped(a.parameters(), list(b.parameters())):
        assert (a[2].weight[0], a[2].running_mean[0]) == (2, 1)


def test_names_and_shapes_must_match_unless_not_strict():
    a, bias = model_of(1), torch.full((3,), 2.0)
    with blit.swapped(a, {"0.bias": bias}, strict=False):
        assert (a[0].bias[0], a[1].bias[0], bias[0]) == (2, 1, 1)
    for b, strict, message in [
        ({"0.bias": bias}, True, r"b lacks \['0.weight'"),
        ({"module.0.bias": bias}, False, "which a lacks. .* pass b.module"),
        ([bias], False, "lists by position"),
        ({"0.bias": bias, "1.bias": bias.view(1, 3)}, False, r"a\['1.bias'\] has shape \(3,\)"),
    ]:
        with pytest.raises(RuntimeError, match=message), blit.swapped(a, b, strict=strict):
            pass
    assert values(a) == {1}


def test_a_failure_on_entry_undoes_what_was_swapped():
    a = [torch.zeros(2), torch.zeros(2)]
    freed = torch.ones(2, dtype=torch.double)
    freed.untyped_storage().resize_(0)
    with (
        pytest.raises(RuntimeError, match="past its storage"),
        blit.swapped(a, [torch.ones(2), freed]),
    ):
        pass
    assert torch.cat(a).tolist() == [0] * 4


@pytest.mark.parametrize("warm", [False, True])
def test_autocast_forgets_its_casts(device, warm):
    """X-GenGroup/Flow-Factory#186"""
    model = nn.Linear(1, 1, bias=False, device=device)
    blit.fill_(model.weight.detach(), 2)
    x = torch.ones(1, 1, device=device)
    with torch.autocast(device, torch.bfloat16):
        assert not warm or model(x).item() == 2
        with blit.swapped(model, {"weight": torch.tensor([[5.0]])}):
            assert model(x).item() == 5
        assert model(x).item() == 2


def test_what_the_body_writes_goes_to_b(device):
    a, b = model_of(1, device), model_of(2)
    with blit.swapped(a, b):
        a[2].running_mean += 1
        a[2].running_var = a[2].running_var + 2
    assert (values(a), b[2].running_mean[0], b[2].running_var[0]) == ({1}, 3, 4)


@pytest.mark.parametrize("place", ["cpu", "beside"])
def test_what_the_body_writes_reaches_another_dtype(device, place):
    a = nn.BatchNorm1d(3).to(device, torch.bfloat16)
    b = nn.BatchNorm1d(3).to("cpu" if place == "cpu" else device)
    blit.foreach_fill_([b.weight.detach(), b.bias.detach(), b.running_mean], 1.001)
    precise = b.bias[0].item()
    with blit.swapped(a, b):
        a(torch.full((4, 3), 11.0, device=device, dtype=torch.bfloat16))
        a.bias.data[1] = 5
    assert (b.running_mean.tolist(), b.num_batches_tracked) == ([2] * 3, 1)
    assert (b.weight.tolist(), b.bias.tolist()) == ([precise] * 3, [precise, 5, precise])
    assert (a.running_mean.tolist(), a.bias.tolist()) == ([0] * 3, [0] * 3)


@pytest.mark.parametrize(
    ("dtype", "of_b"), [(torch.half, torch.double), (torch.cfloat, torch.cdouble)], ids=str
)
def test_only_the_elements_that_changed_go_back(device, dtype, of_b, monkeypatch):
    monkeypatch.setattr("torch_blit._nests.pairs.COMPARED_ELEMENTS", 7)
    a = torch.zeros(5, 9, device=device, dtype=dtype)
    b = torch.randn(9, 10, dtype=of_b)[:, ::2].t()
    b[0, 0] = torch.nan
    expected = b.clone()
    with blit.swapped([a], [b]):
        a[1::2, 3] = expected[1::2, 3] = 3
    torch.testing.assert_close(b, expected, rtol=0, atol=0, equal_nan=True)


def test_writes_reach_views_of_one_buffer():
    a, flat = nn.BatchNorm1d(2), torch.zeros(4, dtype=torch.double)
    with blit.swapped(a, {"running_mean": flat[:2], "running_var": flat[2:]}, strict=False):
        a(torch.tensor([[1.0, 2], [5, 8]]))
    assert flat.tolist() == pytest.approx([0.3, 0.5, 0.8, 1.8])


def test_a_part_of_another_model_that_the_body_puts_in_is_left_alone():
    a, b, teacher = model_of(1), model_of(2), model_of(3)
    with blit.swapped(a, b):
        own, a[2] = a[2], teacher[2]
    assert (values(own), values(b), values(teacher)) == ({1}, {2}, {3})


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no torch.jit.script")
def test_a_script_module():
    a, b = torch.jit.script(model_of(1)), torch.jit.script(model_of(2))
    with blit.swapped(a, b):
        assert values(a.double()) == {2}
    assert (values(a), values(b), {p.dtype for p in a.parameters()}) == ({1}, {2}, {torch.double})


def test_a_shadow_that_the_body_updates_itself_keeps_that():
    a, b = torch.zeros(2, dtype=torch.half), torch.ones(2)
    with blit.swapped([a], [b]):
        b += 1
    assert (a.tolist(), b.tolist()) == ([0, 0], [2, 2])


def by_data(model, third):
    for name, tensor in model.state_dict(keep_vars=True).items():
        tensor.data = third[name]


@pytest.mark.parametrize(
    "rebind", [lambda m, third: m.load_state_dict(third, assign=True), by_data]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("side", ["a", "b"])
def test_memory_that_the_body_binds_is_not_written(device, rebind, dtype, side):
    a, b = model_of(1, device), model_of(2)
    rebound, third = {"a": a, "b": b}[side], model_of(3, device, dtype).state_dict()
    weight, earlier = a[0].weight, a.state_dict()
    with blit.swapped(a, b):
        rebind(rebound, third)
    assert (values(a), values(earlier), values(third)) == ({1}, {1}, {3})
    assert values(b) == {3 if side == "a" else 2}
    assert (rebound[0].weight.dtype, rebound[0].weight.device.type) == (dtype, device)
    assert rebound[0].weight is rebound[1].weight
    assert a[0].weight is weight or dtype != torch.float32, "an optimizer would lose it"


def test_a_cast_in_the_body_loses_no_digits(device):
    a, b = model_of(1.001, device), model_of(2.001)
    before = values(b)
    with blit.swapped(a, b):
        a.half()
    assert (values(b), values(a)) == (before, values(model_of(1.001, dtype=torch.half)))


@pytest.mark.parametrize("wreck", ["meta", "shape"])
def test_an_entry_that_can_no_longer_hold_its_values_is_put_back(wreck):
    a, b = model_of(1), model_of(2)
    with blit.swapped(a, b):
        a.to("meta") if wreck == "meta" else setattr(a[0], "bias", nn.Parameter(torch.zeros(7)))
    assert (values(a), values(b), a[0].bias.shape) == ({1}, {2}, (3,))


def test_entries_of_a_dict_or_list_that_change_places():
    a, b = [torch.tensor(1.0), torch.tensor(2.0)], {0: torch.tensor(3.0), 1: torch.tensor(4.0)}
    with blit.swapped(a, b):
        a.reverse()
        b[0] = b[0].double()
    assert (a, b, b[0].dtype) == ([1, 2], {0: 4, 1: 3}, torch.double)


def test_it_works_in_an_exit_stack_and_as_a_decorator_but_is_entered_once():
    a, b = model_of(1), model_of(2)
    with ExitStack() as stack:
        stack.enter_context(block := blit.swapped(a, b))
        assert values(a) == {2}
    evaluate = blit.swapped(a, b)(lambda: values(a))
    assert (evaluate(), evaluate(), values(a)) == ({2}, {2}, {1})
    with pytest.raises(RuntimeError, match="entered before"), block:
        pass


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_packed_weights_are_refused():
    a, b = (torch.ao.quantization.quantize_dynamic(model_of(v), {nn.Linear}) for v in (1, 2))
    with pytest.raises(RuntimeError, match="packed weights"), blit.swapped(a, b):
        pass
    assert a[2].weight[0] == 1


@pytest.mark.parametrize("whole", [False, True])
def test_a_checkpointed_model_matches_by_its_state_dict(whole):
    def wrapped(model):
        model[2] = checkpoint_wrapper(model[2])
        return checkpoint_wrapper(model) if whole else model

    a = wrapped(model_of(1))
    for b in (wrapped(model_of(2)).state_dict(), wrapped(model_of(2)), model_of(2)):
        with blit.swapped(a, b):
            assert (values(a), values(b)) == ({2}, {1})
        with blit.swapped(b, a):
            assert (values(a), values(b)) == ({2}, {1})
    assert values(a) == {1}


@pytest.mark.parametrize("whole", [False, True])
def test_a_compiled_model_matches_one_that_is_not(whole):
    def compiled(model):
        model[2] = torch.compile(model[2], backend="eager")
        return torch.compile(model, backend="eager") if whole else model

    pairs = [
        (compiled(model_of(1)), model_of(2)),
        (compiled(model_of(1)), model_of(2).state_dict()),
        (model_of(1), compiled(model_of(2))),
        (model_of(1), compiled(model_of(2)).state_dict()),
    ]
    for a, b in pairs:
        with blit.swapped(a, b):
            assert (values(a), values(b)) == ({2}, {1})
        assert (values(a), values(b)) == ({1}, {2})


def test_extra_state_is_left_alone():
    class Stateful(nn.Linear):
        def get_extra_state(self):
            return {"step": 3}

    a, b = Stateful(1, 1), Stateful(1, 1)
    expected = b.bias.item()
    with blit.swapped(a, b.state_dict()):
        assert a.bias.item() == expected
