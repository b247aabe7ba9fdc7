"""Other libraries' models and loops run unchanged, on random weights of their own shapes."""

import copy

import pytest
import torch
from support.offloaded import assert_alike, assert_same, twins

import torch_blit as blit

SMALL = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 6, "vocab_size": 99}
SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 2, "attn_implementation": "eager"}
T5 = {"d_model": 32, "d_ff": 64, "d_kv": 8, "num_layers": 5, "num_heads": 4, "vocab_size": 99}
CONFIGS = {
    "llama": {**SMALL, "tie_word_embeddings": True},
    "mixtral": {**SMALL, "num_local_experts": 4},
    "t5": {**T5, "decoder_start_token_id": 0},
}


def language_model(kind):
    transformers = pytest.importorskip("transformers")
    auto = transformers.AutoModelForSeq2SeqLM if kind == "t5" else transformers.AutoModelForCausalLM
    return auto, auto.from_config(transformers.AutoConfig.for_model(kind, **CONFIGS[kind])).eval()


@pytest.mark.parametrize("kind", CONFIGS)
def test_generate_from_a_checkpoint(device, kind, tmp_path, uploads, overspending):
    auto, model = language_model(kind)
    model.save_pretrained(tmp_path)
    resident, model = auto.from_pretrained(tmp_path).to(device), auto.from_pretrained(tmp_path)
    blit.offload(model, device)
    prompts = torch.randint(3, 99, (2, 7), device=model.device)
    options = {"max_new_tokens": 4, "min_new_tokens": 4, "num_beams": 2, "output_logits": True}
    results = [
        each.to(device).generate(prompts, return_dict_in_generate=True, **options)
        for each in (model, resident)
    ]
    assert_same(*((result.sequences, result.logits) for result in results))
    assert len(uploads) >= 4 * 5
    assert not overspending
    model.save_pretrained(tmp_path / "again")
    assert_same(auto.from_pretrained(tmp_path / "again").state_dict(), resident.state_dict())


@pytest.mark.parametrize("reentrant", [None, False, True])
@pytest.mark.parametrize("first", ["adapted", "offloaded"])
def test_a_peft_adapter_trains_and_merges(device, reentrant, first, overspending):
    peft = pytest.importorskip("peft")
    base, results = language_model("llama")[1], []
    text = torch.randint(99, (2, 9), device=device)
    for offloads in (True, False):
        torch.manual_seed(1)
        model = copy.deepcopy(base)
        if reentrant is not None:
            model.gradient_checkpointing_enable({"use_reentrant": reentrant})
        if offloads and first == "offloaded":
            blit.offload(model, device)
        model = peft.get_peft_model(model, peft.LoraConfig(r=2, target_modules="all-linear"))
        if offloads and first == "adapted":
            blit.offload(model, device)
        optimizer = torch.optim.AdamW(model.to(device).train().parameters(), 0.01)
        for _ in range(2):
            model(text, labels=text, use_cache=False).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        with torch.no_grad():
            logits = [model.eval()(text).logits]
            for change in (model.merge_adapter, model.unmerge_adapter):
                change()
                logits.append(model(text).logits)
            model = model.merge_and_unload()
            results.append([*logits, model(text).logits, model.state_dict()])
    assert_same(*results)
    assert not overspending


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("config", ["Int8WeightOnlyConfig", "Float8WeightOnlyConfig"])
def test_torchaos_quantized_weights(device, config, uploads, overspending):
    quantization = pytest.importorskip("torchao.quantization")
    model = language_model("llama")[1].bfloat16()
    quantization.quantize_(model.model.layers, getattr(quantization, config)())
    resident, offloading = twins(model, device)
    text = torch.randint(99, (2, 9), device=device)
    with torch.inference_mode():
        assert_same(model(text).logits, resident(text).logits)
    assert (len(uploads), overspending) == (5, [])
    assert model.model.layers[3].mlp.up_proj.weight.device.type == "cpu"
    offloading.remove()
    with torch.no_grad():
        assert_same(model(text.cpu()).logits, resident.cpu()(text.cpu()).logits)


def test_a_unet_in_a_pipeline(device, uploads):
    diffusers = pytest.importorskip("diffusers")
    blocks = {
        "down_block_types": ["DownBlock2D", "AttnDownBlock2D"],
        "up_block_types": ["AttnUpBlock2D", "UpBlock2D"],
    }
    unet = diffusers.UNet2DModel(8, block_out_channels=[8, 16], norm_num_groups=4, **blocks).eval()
    resident, _ = twins(unet, device)
    images = []
    for each in (unet, resident):
        pipeline = diffusers.DDIMPipeline(each, diffusers.DDIMScheduler()).to(device)
        options = {"generator": torch.manual_seed(0), "output_type": "np"}
        images.append(pipeline(num_inference_steps=3, **options).images)
    assert_same(*images)
    assert len(uploads) >= 3 * 6


def test_a_diffusers_transformer(device, uploads):
    diffusers = pytest.importorskip("diffusers")
    sizes = {"attention_head_dim": 16, "num_attention_heads": 2, "axes_dims_rope": (4, 4, 8)}
    sizes |= {"joint_attention_dim": 32, "pooled_projection_dim": 32, "in_channels": 4}
    model = diffusers.FluxTransformer2DModel(num_layers=3, num_single_layers=4, **sizes)
    resident, _ = twins(model, device)
    shapes = {"hidden_states": (1, 16, 4), "encoder_hidden_states": (1, 5, 32), "timestep": (1,)}
    shapes |= {"pooled_projections": (1, 32), "img_ids": (16, 3), "txt_ids": (5, 3)}
    inputs = {name: torch.rand(shape, device=model.device) for name, shape in shapes.items()}
    assert_alike(model, resident, return_dict=False, **inputs)
    assert len(uploads) == 6


@pytest.mark.parametrize("name", ["test_vit", "test_convnext", "test_resnet"])
def test_timm(device, name, uploads):
    model = pytest.importorskip("timm").create_model(name).eval()
    resident, _ = twins(model.to(memory_format=torch.channels_last), device)
    assert_alike(model, resident, torch.randn(2, 3, 160, 160, device=device))
    assert len(uploads) >= 3
