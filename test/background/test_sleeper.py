"""Training goes on bit for bit after a sleep, whatever happens on the way."""

import gc
import itertools
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from support import MIB, failing_at_line, needs_gpu, on_places, torchrun
from torch import nn, optim
from torch.nn.utils import prune

import torch_blit as blit
from torch_blit._background import relocation
from torch_blit._tuning import tuned


def llama():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
    config = transformers.LlamaConfig(
        vocab_size=99,
        num_hidden_layers=2,
        tie_word_embeddings=True,
        attn_implementation="eager",
        **sizes,
    )
    return transformers.LlamaForCausalLM(
        config
    ), lambda m: m(torch.arange(9)[None].to(m.device)).logits


def resnet():
    model = pytest.importorskip("torchvision").models.resnet18(num_classes=5)
    images = torch.randn(2, 3, 32, 32)
    return model.to(memory_format=torch.channels_last), lambda m: m(images.to(m.fc.bias.device))


def lstm():
    inputs = torch.randn(4, 2, 8)
    return nn.LSTM(8, 8, 2), lambda m: m(inputs.to(m.bias_ih_l0.device))[0]


@pytest.mark.filterwarnings("error:RNN module weights")
@pytest.mark.parametrize("kind", ["fused", "foreach", "capturable"])
@pytest.mark.parametrize("make", [llama, resnet, lstm])
def test_training_goes_on_bit_for_bit(home, make, kind, monkeypatch):
    if (home, kind) == ("cpu", "capturable"):
        pytest.skip("needs a GPU")
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    monkeypatch.setattr("torch_blit._background.relocation.BATCH_BYTES", MIB)

    def train(sleeps):
        torch.manual_seed(0)
        model, forward = make()
        optimizer = optim.AdamW(model.to(home).parameters(), **{kind: True})
        sleeper = blit.Sleeper(model, optimizer)
        for _ in range(3):
            forward(model).square().mean().backward()
            if sleeps:
                with sleeper:
                    leaves = torch.utils._pytree.tree_leaves(optimizer.state_dict()["state"])
                    assert all(t.is_cpu for t in (*model.parameters(), *model.buffers(), *leaves))
            optimizer.step()
            optimizer.zero_grad()
        return model.state_dict(), optimizer.state_dict()["state"]

    torch.testing.assert_close(train(True), train(False), rtol=0, atol=0)


def odd_model(device):
    """Views of one storage, a view with signs, a sparse gradient, and a buffer on the CPU."""
    model, shared = nn.Linear(40, 40, device=device), torch.arange(2000.0, device=device)
    model.first, model.second = (
        nn.Parameter(shared[:600].view(20, 30).t()),
        nn.Parameter(shared[599:]),
    )
    model.register_buffer("bits", shared.view(torch.int16)[3::5], persistent=False)
    model.register_buffer("signed", torch.randn(9, dtype=torch.cfloat, device=device).conj()[2:])
    model.register_buffer("empty", torch.empty(0, 3, device=device))
    model.register_buffer("stays", torch.ones(2))
    model.table = nn.Embedding(5, 2, sparse=True, device=device)
    (model.table(torch.tensor([1, 3], device=device)).sum() + model.weight.sum()).backward()
    return model


def tensors_of(model):
    gradients = [p.grad for p in model.parameters() if p.grad is not None]
    return [*model.parameters(), *model.buffers(), *gradients]


def values(model):
    return [(id(t), t.detach().to_dense().tolist()) for t in tensors_of(model)]


def described(model):
    strided = [t for t in tensors_of(model) if not t.is_sparse and t.numel()]
    storages = [t.untyped_storage().data_ptr() for t in strided]
    layouts = [(t.device, t.stride(), t.storage_offset(), t.is_inference()) for t in strided]
    return values(model), layouts, list(map(storages.index, storages))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_objects_strides_and_shared_storages_stay(home, mode):
    model = odd_model(home)
    sleeper, before, address = blit.Sleeper(model), described(model), model.first.data_ptr()
    for call in (sleeper.wake, sleeper.sleep, sleeper.sleep):
        with mode():
            call()
    assert (sleeper.asleep, values(model), described(model)[2]) == (True, before[0], before[2])
    assert model.first.data_ptr() != address
    with mode():
        sleeper.wake()
    assert (sleeper.asleep, described(model)) == (False, before)


def test_what_is_written_or_replaced_while_asleep_is_kept(home):
    model = nn.Linear(4, 4, device=home)
    optimizer = optim.Adam(model.parameters())
    with blit.Sleeper(model, optimizer):
        model(torch.ones(4)).sum().backward()
        optimizer.step()
        optimizer.load_state_dict(optimizer.state_dict())
        model.load_state_dict({"bias": torch.full((4,), 7.0)}, strict=False, assign=True)
        weight = model.weight.tolist()
    state = optimizer.state[model.weight]
    assert (model.weight.tolist(), model.bias.tolist()) == (weight, [7] * 4)
    assert {t.device.type for t in (model.bias, model.weight.grad, state["exp_avg"])} == {home}
    assert state["step"].is_cpu


def test_parts_that_are_added_or_renamed_while_asleep_wake_too(home):
    model = nn.Sequential(nn.Linear(4, 4, device=home))
    with blit.Sleeper(model):
        prune.identity(model[0], "weight")
        model.append(nn.Linear(4, 4))
        address = model[0].weight_orig.data_ptr()
    assert {tensor.device.type for tensor in tensors_of(model)} == {home}
    assert model[0].weight_orig.data_ptr() != address


def test_sleeps_that_fail_pile_up_no_host_memory(home, monkeypatch):
    model = nn.Sequential(*(nn.Linear(40, 40, device=home) for _ in range(4)))
    sleeper, real, made = blit.Sleeper(model), relocation.start_copy, []

    def refuse(dsts, _):
        made.append({dst.data_ptr(): dst for dst in dsts})
        raise MemoryError

    monkeypatch.setattr(relocation, "start_copy", refuse)
    for _ in range(3):
        with pytest.raises(MemoryError):
            sleeper.sleep()
    assert made[0].keys() == made[1].keys() == made[2].keys()
    monkeypatch.setattr(relocation, "start_copy", real)
    sleeper.sleep()
    assert model[0].weight.data_ptr() in made[0]


def test_the_hosts_memory_is_used_again_unless_someone_has_a_view_of_it(home):
    model = nn.Linear(40, 30, device=home)
    sleeper = blit.Sleeper(model)
    with sleeper:
        snapshot, address = model.bias.detach(), model.weight.data_ptr()
    then = snapshot.tolist()
    blit.fill_(model.bias.detach(), 1)
    with sleeper:
        assert (model.weight.data_ptr(), model.weight.is_pinned()) == (address, False)
        assert (snapshot.tolist(), model.bias.tolist()) == (then, [1] * 30)


@pytest.mark.parametrize("move", ["sleep", "wake"])
@pytest.mark.parametrize("then", ["sleep", "wake"])
def test_an_interrupt_at_any_line_loses_nothing(home, move, then):
    model = odd_model(home)
    sleeper, before = blit.Sleeper(model), described(model)
    for number in itertools.count(0, 3):
        failures = []
        if move == "wake":
            sleeper.sleep()
        with suppress(KeyboardInterrupt), failing_at_line(number, KeyboardInterrupt, failures):
            getattr(sleeper, move)()
        assert values(model) == before[0], failures
        getattr(sleeper, then)()
        sleeper.wake()
        assert described(model) == before, failures
        if not failures:
            break
    assert number > 200


@needs_gpu
@pytest.mark.parametrize("move", ["sleep", "wake"])
def test_a_failure_at_any_step_loses_nothing(move):
    model = nn.Sequential(odd_model("cuda"), nn.Linear(1500, 1500, device="cuda"))
    sleeper, before, failures = blit.Sleeper(model), model[1].weight.detach().clone(), 0
    for step in range(1, 12):
        if move == "wake":
            sleeper.sleep()
        try:
            with tuned(steps_until_failure=step):
                getattr(sleeper, move)()
        except RuntimeError:
            failures += 1
        sleeper.wake()
        assert torch.equal(model[1].weight, before)
    assert failures > 2


@needs_gpu
def test_the_memory_goes_back_to_the_driver_and_a_full_gpu_loses_nothing():
    gc.collect()
    torch.cuda.empty_cache()
    idle, reserved = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    model = odd_model("cuda")
    model.register_buffer("large", torch.ones(2, 2**27, device="cuda")[1])
    sleeper = blit.Sleeper(model)
    sleeper.sleep()
    assert torch.cuda.memory_allocated() == idle
    assert torch.cuda.memory_reserved() <= reserved
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        with pytest.raises(torch.OutOfMemoryError):
            sleeper.wake()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    sleeper.wake()
    assert (model.large.is_cuda, model.large.min().item()) == (True, 1)


def test_quantized_weights(home):
    quantization = pytest.importorskip("torchao.quantization")
    model, x = nn.Sequential(nn.Linear(64, 64, device=home)), torch.randn(2, 64, device=home)
    quantization.quantize_(model, quantization.Int8WeightOnlyConfig(version=2))
    weight, expected, address = model[0].weight, model(x), model[0].weight.qdata.data_ptr()
    with blit.Sleeper(model):
        assert (weight.is_cpu, weight.qdata.is_cpu, weight.qdata.data_ptr() != address) == (
            True,
        ) * 3
        torch.testing.assert_close(model(x.cpu()), expected.cpu())
    assert model[0].weight is weight
    assert torch.equal(model(x), expected)


def test_only_modules_and_optimizers_sleep():
    with pytest.raises(RuntimeError, match="argument 1 is a dict, not a Module"):
        blit.Sleeper(nn.ReLU(), {})


@pytest.mark.parametrize("kind", [on_places("cpu"), on_places("cuda")])
def test_two_ranks_go_on_reducing_their_gradients(kind):
    assert (
        torchrun(2, Path(__file__).with_name("sleep_on_each_rank.py"), kind).stdout.count("right")
        == 2
    )
