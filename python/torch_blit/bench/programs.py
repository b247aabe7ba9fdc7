"""Programs that never call torch-blit, with serving on and off. They need transformers,
accelerate, torchvision and diffusers. Their weights are random."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import torch_blit as blit
from torch_blit.bench.case import Call, Case, Table, Timer, Work, same_bits
from torch_blit.bench.timing import gpu_timer, wall_timer


@dataclass(frozen=True)
class Setup:
    device: str = "cuda"
    small: bool = False
    """For the tests."""

    def timer(self, on_device: bool = False) -> Timer:
        if self.device == "cuda" and on_device:
            return partial(gpu_timer, repeats=2)
        return wall_timer(gpu=self.device == "cuda")


def on_and_off(program: Callable[[], list[Tensor]], timer: Timer, reset: Call = list) -> Work:
    """`program` returns what it has computed. `reset` runs before it, and is not timed."""

    def served() -> list[Tensor]:
        with blit.enabled():
            return program()

    def results_of(call: Callable[[], list[Tensor]]) -> list[Tensor]:
        reset()
        with sdpa_kernel(SDPBackend.MATH):  # The others do not repeat their gradients.
            return [tensor.detach().clone() for tensor in call()]

    def check() -> bool:
        pairs = zip(results_of(served), results_of(program), strict=True)
        return all(same_bits(*pair) for pair in pairs)

    def timer_after_reset(call: Call) -> float:
        reset()
        with blit.enabled() if call is served else nullcontext():  # A program switches only once.
            return timer(program)

    return Work(served, check, program, timer_after_reset)


def llama(setup: Setup) -> Any:
    """Of 0.95 billion parameters."""
    transformers = import_module("transformers")
    width, inner, layers, words = (32, 48, 1, 99) if setup.small else (2048, 5632, 16, 32000)
    config = transformers.LlamaConfig(
        vocab_size=words,
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=16,
    )
    with torch.device(setup.device):
        return transformers.LlamaForCausalLM(config).bfloat16()


def move(up: bool, setup: Setup) -> Work:
    model = llama(setup)
    start, end = ("cpu", setup.device) if up else (setup.device, "cpu")
    return on_and_off(
        lambda: list(model.to(end).parameters()), setup.timer(), partial(model.to, start)
    )


def load(into_a_model: bool, setup: Setup) -> Work:
    model, resources = llama(setup), ExitStack()
    folder = resources.enter_context(tempfile.TemporaryDirectory())
    model.save_pretrained(folder)

    def load_state_dict() -> list[Tensor]:
        model.load_state_dict(
            import_module("safetensors.torch").load_file(f"{folder}/model.safetensors")
        )
        return list(model.parameters())

    def from_pretrained() -> list[Tensor]:
        return list(type(model).from_pretrained(folder, device_map=setup.device).parameters())

    @torch.no_grad()
    def forget() -> None:
        torch._foreach_zero_(list(model.parameters()))

    work = on_and_off(load_state_dict if into_a_model else from_pretrained, setup.timer(), forget)
    work.resources = resources
    return work


def offloaded_step(setup: Setup) -> Work:
    model = llama(setup)
    tokens = torch.randint(99, (2, 8) if setup.small else (2, 512), device=setup.device)

    def step() -> list[Tensor]:
        with torch.autograd.graph.save_on_cpu():
            loss = model(tokens, labels=tokens).loss
        loss.backward()
        return [loss, model.model.layers[0].mlp.up_proj.weight.grad]

    return on_and_off(step, setup.timer(), model.zero_grad)


def async_save(setup: Setup) -> Work:
    """Only the call is timed, which is how long training stalls. A thread then writes the file."""
    checkpoint = import_module("torch.distributed.checkpoint")
    state, resources = llama(setup).state_dict(), ExitStack()
    resources.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", "torch.distributed is|Detected an existing checkpoint")
    folder = resources.enter_context(tempfile.TemporaryDirectory())
    writes: list[Future[object]] = []

    def save() -> list[Tensor]:
        writes.append(checkpoint.async_save(state, checkpoint_id=folder))
        return []

    def finish() -> None:
        while writes:
            writes.pop().result()

    def check() -> bool:
        finish()
        work.blit()
        finish()
        loaded = {name: torch.zeros_like(tensor) for name, tensor in state.items()}
        checkpoint.load(loaded, checkpoint_id=folder)
        return all(same_bits(loaded[name], tensor) for name, tensor in state.items())

    resources.callback(finish)
    work = on_and_off(save, setup.timer(), finish)
    work.check, work.resources = check, resources
    work.needs_warm_up = False  # The check has done that, and two writes must not overlap.
    return work


def offloaded_by_accelerate(setup: Setup) -> Work:
    model = import_module("accelerate").cpu_offload(llama(setup).cpu(), torch.device(setup.device))
    tokens = torch.randint(99, (1, 16), device=setup.device)
    return on_and_off(torch.no_grad()(lambda: [model(tokens).logits]), setup.timer())


def images(setup: Setup) -> Work:
    batch = torch.randint(256, (2 if setup.small else 256, 224, 224, 3), dtype=torch.uint8)
    return on_and_off(
        lambda: [batch.permute(0, 3, 1, 2).to(setup.device, torch.float32).contiguous()],
        setup.timer(),
    )


def swin(setup: Setup) -> Work:
    with torch.device(setup.device):
        model = import_module("torchvision").models.swin_t().bfloat16().eval()
        batch = torch.randn((1, 3, 32, 32) if setup.small else (128, 3, 224, 224)).bfloat16()
    return on_and_off(torch.no_grad()(lambda: [model(batch)]), setup.timer(on_device=True))


def whisper(setup: Setup) -> Work:
    transformers = import_module("transformers")
    width, layers, frames = (24, 1, 20) if setup.small else (768, 12, 1500)
    sizes = {"layers": layers, "attention_heads": 12, "ffn_dim": 4 * width}
    config = transformers.WhisperConfig(
        d_model=width,
        max_source_positions=frames,
        **{f"{half}_{name}": n for half in ("encoder", "decoder") for name, n in sizes.items()},
    )
    with torch.device(setup.device):
        model = transformers.WhisperForConditionalGeneration(config).bfloat16().eval()
        sound, tokens = torch.randn(16, 80, 2 * frames).bfloat16(), torch.randint(99, (16, 32))
    return on_and_off(
        torch.no_grad()(lambda: [model(sound, decoder_input_ids=tokens).logits]),
        setup.timer(on_device=True),
    )


def vit_step(setup: Setup) -> Work:
    side, layers, width, batch_size = (32, 1, 24, 2) if setup.small else (224, 12, 768, 128)
    with torch.device(setup.device):
        model = import_module("torchvision").models.VisionTransformer(
            side, 16, layers, 12, width, 4 * width
        )
        batch = torch.randn(batch_size, 3, side, side)
    torch.nn.init.normal_(model.heads.head.weight)  # It starts at zero, and all gradients with it.

    def step() -> list[Tensor]:
        model.zero_grad()
        with torch.autocast(setup.device, torch.bfloat16):
            loss = model(batch).square().mean()
        loss.backward()
        return [loss, model.encoder.layers[0].mlp[0].weight.grad]

    return on_and_off(step, setup.timer(on_device=True))


def wan_decoder(setup: Setup) -> Work:
    options, latents = ({"base_dim": 4}, (2, 4, 4)) if setup.small else ({}, (4, 60, 104))
    with torch.device(setup.device):
        model = import_module("diffusers").AutoencoderKLWan(**options).bfloat16().eval()
        video = torch.randn(1, 16, *latents).bfloat16()
    program = torch.no_grad()(lambda: [model.decode(video).sample])
    return on_and_off(program, setup.timer(on_device=True))


def tiny_calls(setup: Setup) -> Work:
    x = torch.randn(4, 8, device=setup.device)

    def loop() -> list[Tensor]:
        for _ in range(5000):
            y = torch.cat([x, x.clone()])
        return [y]

    return on_and_off(loop, setup.timer())


def decoding(setup: Setup) -> Work:
    model, prompt = llama(setup).eval(), torch.randint(99, (1, 16), device=setup.device)
    length = {"min_new_tokens": 16, "max_new_tokens": 16}
    return on_and_off(lambda: [model.generate(prompt, do_sample=False, **length)], setup.timer())


PROGRAMS: list[tuple[str, float | None, Callable[[Setup], Work]]] = [
    ('Llama: to("cuda")', 4, partial(move, True)),
    ("Llama: cpu()", 4, partial(move, False)),
    ("Llama: from_pretrained", 3, partial(load, False)),
    ("Llama: load_state_dict(load_file())", 4, partial(load, True)),
    ("Llama: a step under save_on_cpu", 4, offloaded_step),
    ("Llama: the stall of async_save", None, async_save),
    ("Llama: a forward pass under accelerate's cpu_offload", None, offloaded_by_accelerate),
    ("256 images to float planes on the GPU", 10, images),
    ("Swin-T forward, GPU time", 1.22, swin),
    ("Whisper-small forward, GPU time", 1.27, whisper),
    ("ViT-B/16 training under autocast, GPU time", 1.10, vit_step),
    ("Wan's decoder, 13 frames of 480 x 832, GPU time", 1.15, wan_decoder),
    ("a loop of tiny clones and cats", 0.97, tiny_calls),
    ("Llama: decoding", 0.97, decoding),
]


def cases() -> Iterator[Case]:
    if all(map(find_spec, ["transformers", "accelerate", "torchvision", "diffusers"])):
        for name, target, prepare in PROGRAMS:
            yield Case(name, target, partial(prepare, Setup()))


TABLE = Table(
    "programs",
    "Unchanged programs: speed with serving on, as a multiple of that without.",
    needs_gpu=True,
    cases=cases,
)
