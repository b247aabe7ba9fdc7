"""Real models train and run to the same bits with every call served."""

from contextlib import nullcontext

import pytest
import torch
from support import needs_gpu
from support.serving import assert_alike, served

transformers = pytest.importorskip("transformers")
torchvision = pytest.importorskip("torchvision")


@pytest.fixture(autouse=True)
def _repeatable(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        yield


def llama(device):
    config = transformers.LlamaConfig(
        vocab_size=99,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    tokens = torch.randperm(99)[:34].view(2, 17).to(device)
    model = transformers.LlamaForCausalLM(config).to(device)
    return model, lambda: model(tokens, labels=tokens).loss


def swin(device):
    model = torchvision.models.SwinTransformer([4, 4], 16, [2, 2], [2, 2], [4, 4], num_classes=5)
    for name, parameter in model.named_parameters():
        parameter.requires_grad_("bias_table" not in name)  # Its gradient is summed in any order.
    images = torch.randn(2, 32, 32, 3).permute(0, 3, 1, 2).to(device)
    return model.to(device), lambda: model(images).square().mean()


def shufflenet(device):
    model = torchvision.models.shufflenet_v2_x0_5(num_classes=5)
    model.to(device, memory_format=torch.channels_last)
    images = torch.randn(2, 3, 64, 64).to(device, memory_format=torch.channels_last)
    return model, lambda: model(images).square().mean()


def train(model, loss, context=nullcontext):
    optimizer, losses = torch.optim.AdamW(model.parameters()), []
    for _ in range(2):
        with context():
            losses.append(loss())
        losses[-1].backward()
        optimizer.step()
        optimizer.zero_grad()
    return losses, model.cpu().state_dict()


@pytest.mark.parametrize("make", [llama, swin, shufflenet])
def test_training_under_autocast(device, make):
    assert_alike(lambda: train(*make(device), lambda: torch.autocast(device, torch.bfloat16)))
    assert served("copy_") > 100
    assert served("cat") > 0
    assert make is not swin or served("roll") > 0


@pytest.mark.parametrize("saving", ["checkpoints", "on the cpu"])
def test_training_with_little_memory(device, saving):
    def call():
        model, loss = llama(device)
        if saving == "on the cpu":
            return train(model, loss, torch.autograd.graph.save_on_cpu)
        model.gradient_checkpointing_enable()
        return train(model, loss)

    assert_alike(call)
    assert served("cat") > 0


def test_generating_and_loading(device, tmp_path):
    def call():
        llama("cpu")[0].save_pretrained(tmp_path)
        model = transformers.LlamaForCausalLM.from_pretrained(tmp_path, dtype=torch.bfloat16)
        prompt = torch.tensor([[5, 6, 7]], device=device)
        return model.to(device).generate(prompt, min_new_tokens=8, max_new_tokens=8, do_sample=True)

    assert_alike(call)
    assert served("cat") > 8


def test_training_compiled(device):
    def call():
        model, loss = llama(device)
        backend = "inductor" if device == "cuda" else "aot_eager"
        model.model.layers[0].compile(backend=backend)
        return train(model, loss)

    assert_alike(call)
    assert served("cat") > 0


@needs_gpu
def test_a_model_in_a_cuda_graph():
    @torch.no_grad()
    def call():
        model, _ = swin("cuda")
        images, graph = torch.zeros(2, 3, 32, 32, device="cuda"), torch.cuda.CUDAGraph()
        model.eval()(images)
        with torch.cuda.graph(graph):
            scores = model(images)
        images.normal_()
        graph.replay()
        return scores

    assert_alike(call)
    assert served("roll") > 0


def augment(images):
    return torch.stack(images).permute(0, 3, 1, 2).flip(3).float().contiguous()


def test_the_workers_of_a_data_loader():
    def call():
        images = list(torch.randint(256, (8, 20, 24, 3), dtype=torch.uint8))
        loader = torch.utils.data.DataLoader(
            images, 2, num_workers=2, collate_fn=augment, multiprocessing_context="fork"
        )
        return list(loader)

    assert_alike(call)
    assert served("flip") == 4
