"""Scaled casts: on a GPU against its limit, and on the CPU against eager PyTorch."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

import torch_blit as blit
from torch_blit.bench import link, lists
from torch_blit.bench.case import Call, Case, Table, Work, same_bits
from torch_blit.bench.gpu import against_memcpy
from torch_blit.bench.timing import compiled, wall_timer

E4M3, E8M0, BF16 = torch.float8_e4m3fn, torch.float8_e8m0fnu, torch.bfloat16
FLOAT4, FOUR_BIT_VALUES = torch.float4_e2m1fn_x2, [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0]
Block = tuple[int, int]


@dataclass
class Job:
    ours: Call
    eager: Call
    """Writes the same tensors."""
    written: list[Tensor]
    traffic: int
    is_right: Callable[[], bool] | None = None
    """For draws, which eager makes in another way."""
    peers: dict[str, Call] = field(default_factory=dict)

    def check(self) -> bool:
        self.ours()
        if self.is_right is not None:
            return self.is_right()
        results = [tensor.clone() for tensor in self.written]
        self.eager()
        return all(map(same_bits, results, self.written))


def matrix(device: str, dtype: torch.dtype = BF16) -> Tensor:
    return torch.randn(16384 if device == "cuda" else 4096, 8192, device=device).to(dtype)


def extents_of(x: Tensor, block: Block) -> Block:
    return (x.size(0) if block[0] < 0 else block[0], x.size(1) if block[1] < 0 else block[1])


def in_blocks(x: Tensor, block: Block) -> Tensor:
    rows, cols = extents_of(x, block)
    return torch.unflatten(torch.unflatten(x, 0, (-1, rows)), 2, (-1, cols))


def scales_for(x: Tensor, block: Block) -> Tensor:
    return torch.rand(in_blocks(x, block).shape[::2], device=x.device) + 0.5


def given_scale(block: Block, transposed: bool, widen: bool, device: str) -> Job:
    src = matrix(device, E4M3 if widen else BF16)
    dst = torch.empty_like(
        src.t().contiguous().t() if transposed else src, dtype=BF16 if widen else E4M3
    )
    scale = scales_for(src, block)

    def eager() -> None:
        values = in_blocks(src, block).float() * scale[:, None, :, None]
        in_blocks(dst, block).copy_(values if widen else values.clamp(-448, 448))

    ours = partial(blit.convert_, dst, src, scale=scale, block=block)
    return Job(ours, eager, [dst], src.nbytes + dst.nbytes + scale.nbytes)


def images(device: str, place: str | None = None, side: int = 224, planes: bool = True) -> Job:
    src = torch.randint(256, (900 if device == "cuda" else 220, side, side, 3), dtype=torch.uint8)
    src = (src.pin_memory() if place == "pinned" else src.to(place or device)).permute(0, 3, 1, 2)
    order = torch.contiguous_format if planes else torch.channels_last
    dst = torch.empty(src.shape, dtype=BF16, device=device, memory_format=order)
    scale, shift = torch.rand(2, 3, 1, 1, device=device)

    def eager() -> None:
        dst.copy_(src.to(device).float() * scale + shift)

    ours = partial(blit.convert_, dst, src, scale=scale, shift=shift)
    return Job(ours, eager, [dst], src.nbytes + (0 if place else dst.nbytes))


def pixels_of_four_channels(device: str) -> Job:
    src = torch.randint(256, (900 if device == "cuda" else 220, 224, 224, 3), dtype=torch.uint8).to(
        device
    )
    whole = torch.zeros(*src.shape[:3], 4, dtype=torch.float16, device=device)
    dst = whole[..., :3]
    return Job(
        partial(blit.copy_, dst, src), partial(dst.copy_, src), [whole], src.nbytes + whole.nbytes
    )


def blocks_on_odd_rows(device: str) -> Job:
    whole, block = matrix(device), (128, 128)
    src, scale = whole[:, :-1].contiguous(), scales_for(whole, block)
    dst = torch.empty_like(src, dtype=E4M3)

    def eager() -> None:
        factors = scale.repeat_interleave(128, 0).repeat_interleave(128, 1)[:, :-1]
        dst.copy_((src.float() * factors).clamp(-448, 448))

    ours = partial(blit.convert_, dst, src, scale=scale, block=block)
    return Job(ours, eager, [dst], src.nbytes + dst.nbytes + scale.nbytes)


def stochastic_e4m3(device: str) -> Job:
    src, seed = matrix(device), torch.tensor(1, device=device)
    dst = torch.empty_like(src, dtype=E4M3)

    def eager() -> None:
        dst.copy_(src.float() * (1 + (torch.rand_like(src) - 0.5) / 8))

    def is_right() -> bool:
        """Each value is within a step, and the errors cancel."""
        errors = dst.float() - src
        steps = (src.abs() / 8).clamp(min=2.0**-9)
        return bool((errors.abs() <= steps).all() and (errors * src.sign()).mean().abs() < 1e-4)

    ours = partial(blit.convert_, dst, src, seed=seed)
    return Job(ours, eager, [dst], src.nbytes + dst.nbytes, is_right)


def stochastic(as_list: bool, device: str, equal_entries: bool = False) -> Job:
    shapes = [(300_000,)] * 300 if equal_entries else lists.gpt2()
    srcs = (
        [torch.randn(shape, device=device) for shape in shapes[0 if device == "cuda" else 100 :]]
        if as_list
        else [matrix(device, torch.float)]
    )
    dsts = [torch.empty_like(src, dtype=BF16) for src in srcs]
    seed = torch.tensor(1, device=device)

    def eager() -> None:
        for dst, src in zip(dsts, srcs, strict=True):
            bits = src.view(torch.int32)
            dst.copy_((bits + torch.randint_like(bits, 2**16) & -(2**16)).view(torch.float))

    def is_right() -> bool:
        """Each value is one of its two neighbours, and about half are the outer one."""
        inner = (srcs[0].view(torch.int32) >> 16).short()
        steps = (dsts[0].view(torch.int16) - inner).float()
        return steps.unique().tolist() == [0, 1] and abs(steps.mean().item() - 0.5) < 0.01

    ours: Call = partial(blit.foreach_convert_, dsts, srcs, seed=seed)
    if not as_list:
        ours = partial(blit.convert_, dsts[0], srcs[0], seed=seed)
    return Job(ours, eager, dsts, sum(t.nbytes for t in dsts + srcs), is_right)


def bucket(device: str) -> Job:
    shapes = lists.gpt2()[0 if device == "cuda" else 100 :]
    sizes = [math.prod(shape) for shape in shapes]
    srcs = [torch.randn(size, device=device) for size in sizes]
    buffer = torch.empty(sum(sizes), dtype=BF16, device=device)
    dsts = list(buffer.split(sizes))

    def eager() -> None:
        torch._foreach_copy_(dsts, torch._foreach_mul(srcs, 0.125))

    ours = partial(blit.foreach_convert_, dsts, srcs, scale=torch.tensor(0.125))
    return Job(ours, eager, [buffer], 3 * buffer.nbytes)


def quantize(block: Block, scale_dtype: torch.dtype, device: str) -> Job:
    src = matrix(device)
    dst, scale = torch.empty_like(src, dtype=E4M3), scales_for(src, block).to(scale_dtype)
    twin = dst.t().contiguous().t() if block == (128, 128) else None
    top = torch.tensor(448.0, device=device)  # A GPU would multiply by a number's reciprocal.

    def eager() -> None:
        values = in_blocks(src, block).float()
        factors = values.abs().amax((1, 3), keepdim=True).div(top).clamp(min=2.0**-126)
        if scale_dtype == E8M0:
            factors = (factors.view(torch.int32) + (2**23 - 1) & -(2**23)).view(torch.float)
        scale.copy_(factors[:, 0, :, 0])
        in_blocks(dst, block).copy_((values / factors).clamp(-448, 448))
        if twin is not None:
            twin.copy_(dst)

    written = [dst, scale] if twin is None else [dst, scale, twin]
    reads = 2 if block[0] == -1 else 1
    ours = partial(blit.quantize_, dst, scale, src, twin=twin, block=block)
    job = Job(ours, eager, written, reads * src.nbytes + sum(t.nbytes for t in written))
    if device == "cuda" and block == (1, 128) and find_spec("torchao"):
        kernels = import_module("torchao.prototype.blockwise_fp8_training.kernels")
        job.peers["torchao"] = partial(kernels.triton_fp8_blockwise_act_quant_lhs, src)
    return job


def four_bit_operands(src: Tensor, extent: int) -> tuple[Tensor, Tensor, dict[str, Any]]:
    """Those of MXFP4 for blocks of 32, and of NVFP4 for blocks of 16."""
    codes = src.new_empty(src.size(0), src.size(1) // 2, dtype=torch.uint8)
    scale = scales_for(src, (1, extent)).to(E8M0 if extent == 32 else E4M3)
    overall = None if extent == 32 else src.abs().max().float() / (6 * 448)
    return codes, scale, {"block": [extent], "global_scale": overall}


def from_four_bits(extent: int, device: str, transposed: bool = False) -> Job:
    src = matrix(device)
    codes, scale, options = four_bit_operands(src, extent)
    blit.quantize_(codes.view(FLOAT4), scale, src, **options)
    dst = src.t().contiguous().t() if transposed else src
    table = torch.tensor(FOUR_BIT_VALUES + [-value for value in FOUR_BIT_VALUES], device=device)

    def eager() -> None:
        values = table[torch.stack([codes & 15, codes >> 4], -1).flatten(1).int()]
        factors = scale.float() * (1 if extent == 32 else options["global_scale"])
        dst.copy_((values.unflatten(1, (-1, extent)) * factors[..., None]).flatten(1))

    ours = partial(blit.convert_, dst, codes.view(FLOAT4), scale=scale, **options)
    return Job(ours, eager, [dst], codes.nbytes + scale.nbytes + dst.nbytes)


def to_four_bits(extent: int, device: str) -> Job:
    src = matrix(device)
    codes, scale, options = four_bit_operands(src, extent)
    top = torch.tensor(6.0, device=device)

    def eager() -> None:
        values = torch.unflatten(src, 1, (-1, extent)).float()
        wanted = values.abs().amax(2) / top
        if extent == 32:
            scale.copy_((wanted.view(torch.int32) + (2**23 - 1) & -(2**23)).view(torch.float))
        else:
            scale.copy_((wanted / options["global_scale"]).clamp(2.0**-6, 448))
        values = (
            values / (scale.float() * (1 if extent == 32 else options["global_scale"]))[..., None]
        )
        size = values.abs().clamp(max=6)
        steps = [(2 * size).round(), size.round() + 2, (size / 2).round() + 4]
        digits = torch.where(size < 2, steps[0], torch.where(size < 4, steps[1], steps[2]))
        digits = (digits.byte() + 8 * values.signbit().byte()).flatten(1)
        codes.copy_(digits[:, ::2] + 16 * digits[:, 1::2])

    ours = partial(blit.quantize_, codes.view(FLOAT4), scale, src, **options)
    return Job(ours, eager, [codes, scale], codes.nbytes + scale.nbytes + src.nbytes)


SCALES = {"one scale": (-1, -1), "a row's": (1, -1), "a block's": (128, 128)}
JOBS: list[tuple[str, float, Callable[[str], Job]]] = [
    *((f"bf16>e4m3, {n}", 0.95, partial(given_scale, b, False, False)) for n, b in SCALES.items()),
    *(
        (f"bf16>e4m3, {n}, transposed", 0.92, partial(given_scale, b, True, False))
        for n, b in SCALES.items()
    ),
    ("e4m3>bf16, 128 x 128 scales", 0.94, partial(given_scale, (128, 128), False, True)),
    ("images, u8 HWC to normalised bf16 CHW", 0.92, images),
    ("images of 299 x 299, likewise", 0.85, partial(images, side=299)),
    ("images, normalised and left interleaved", 0.65, partial(images, planes=False)),
    ("stochastic f32>bf16", 0.90, partial(stochastic, False)),
    ("stochastic f32>bf16, a model's list", 0.90, partial(stochastic, True)),
    ("stochastic f32>bf16, 300 x 300,000", 0.90, partial(stochastic, True, equal_entries=True)),
    ("stochastic bf16>e4m3", 0.75, stochastic_e4m3),
    ("bf16>e4m3, a block's, on rows of an odd length", 0.75, blocks_on_odd_rows),
    ("RGB bytes into f16 pixels of four channels", 0.75, pixels_of_four_channels),
    ("a gradient bucket", 0.88, bucket),
    ("quantize_ by 1 x 128", 0.90, partial(quantize, (1, 128), torch.float)),
    ("quantize_ by 1 x 32, with e8m0", 0.90, partial(quantize, (1, 32), E8M0)),
    ("quantize_ by row", 0.90, partial(quantize, (1, -1), torch.float)),
    ("quantize_ by 128 x 128, with a twin", 0.92, partial(quantize, (128, 128), torch.float)),
    ("quantize_ by 128 x 1", 0.75, partial(quantize, (128, 1), torch.float)),
    ("quantize_ by column, in two reads", 0.75, partial(quantize, (-1, 1), torch.float)),
    ("quantize_ the whole, in two reads", 0.90, partial(quantize, (-1, -1), torch.float)),
    ("MXFP4>bf16", 0.88, partial(from_four_bits, 32)),
    ("NVFP4>bf16", 0.88, partial(from_four_bits, 16)),
    ("MXFP4>bf16, transposed", 0.40, partial(from_four_bits, 32, transposed=True)),
    ("quantize_ to MXFP4", 0.80, partial(to_four_bits, 32)),
    ("quantize_ to NVFP4", 0.80, partial(to_four_bits, 16)),
]


def on_a_gpu(make: Callable[[str], Job]) -> Work:
    job = make("cuda")
    work = against_memcpy(job.ours, job.check, job.eager, job.traffic)
    work.peers |= job.peers
    # Inductor cannot write an e8m0 argument.
    if all(tensor.dtype != E8M0 for tensor in job.written):
        work.compile_peer = partial(compiled, job.eager)
    return work


def over_the_link(place: str) -> Work:
    job = images("cuda", place)
    work = Work(job.ours, job.check, link.flat_dma(True), wall_timer(), {"eager": job.eager})
    work.limit_scale, work.bytes = job.traffic / link.FLAT_BYTES, job.traffic
    return work


def on_the_cpu(make: Callable[[str], Job]) -> Work:
    job = make("cpu")
    return Work(job.ours, job.check, job.eager, wall_timer(gpu=False), bytes=job.traffic)


def gpu_cases() -> Iterator[Case]:
    for name, target, make in JOBS:
        yield Case(name, target, partial(on_a_gpu, make))
    yield Case("those images from pinned memory", 0.90, partial(over_the_link, "pinned"))
    yield Case("those images from pageable memory", 0.70, partial(over_the_link, "cpu"))


TABLES = [
    Table(
        "scaled",
        "Scaled casts on a GPU: bytes that must move a second, as a share of cudaMemcpyAsync.",
        needs_gpu=True,
        cases=gpu_cases,
    ),
    Table(
        "cpu-scaled",
        "Scaled casts on the CPU: speed as a multiple of eager PyTorch's.",
        needs_gpu=False,
        cases=lambda: (Case(name, 3, partial(on_the_cpu, make)) for name, _, make in JOBS),
    ),
]
