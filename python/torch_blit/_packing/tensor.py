"""A bfloat16 tensor that is kept in fewer bytes, and can only be copied from."""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.nn import Parameter

import torch_blit._library  # noqa: F401
from torch_blit._pinning import pin_new

_aten, _ops = torch.ops.aten, torch.ops.blit
_OWN_ATTRIBUTES = ("_bytes", "_is_param")


def refuse(what: object) -> NoReturn:
    raise RuntimeError(
        f"blit.pack: a packed tensor is read-only and can only be copied from, so {what} cannot "
        "take it. Unpack it with blit.to(tensor) or blit.to(model). If the model is offloaded, "
        "call remove() on what blit.offload returned before that. A packed model runs only under "
        "blit.offload"
    )


class PackedTensor(Tensor):
    """Its strides are those that it unpacks to, and give the order of the packed values."""

    _bytes: Tensor

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def __new__(cls, data: Tensor, shape: Sequence[int], strides: Sequence[int]) -> "PackedTensor":
        tensor = Tensor._make_wrapper_subclass(
            cls, shape, strides, dtype=torch.bfloat16, device=data.device
        )
        tensor._bytes = data
        return tensor

    @property
    def packed_bytes(self) -> int:
        """The host memory that it takes."""
        return self._bytes.nbytes

    def __repr__(self) -> str:  # type: ignore[override]
        return f"PackedTensor({tuple(self.shape)}, {self.dtype}, packed_bytes={self.packed_bytes})"

    def __tensor_flatten__(self) -> tuple[list[str], None]:
        return ["_bytes"], None

    @staticmethod
    def __tensor_unflatten__(
        parts: dict[str, Tensor], _context: None, shape: Sequence[int], strides: Sequence[int]
    ) -> "PackedTensor":
        return PackedTensor(parts["_bytes"], shape, strides)

    def _like_this(self, values: Tensor) -> Tensor:
        """`values`, with what else this one has of a Parameter."""
        if isinstance(self, Parameter):
            values = Parameter(values, self.requires_grad)
        vars(values).update({k: v for k, v in vars(self).items() if k not in _OWN_ATTRIBUTES})
        return values.requires_grad_(self.requires_grad)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._like_this(self.detach().clone()).__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self._like_this(self.detach())  # Nothing writes the bytes, so they can be shared.

    def data_ptr(self) -> NoReturn:
        """PyTorch would give 0, and a library that then reads there would crash."""
        refuse("data_ptr()")

    def storage(self) -> NoReturn:
        """safetensors ends up here."""
        refuse("a library that reads its storage")

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, values: Tensor) -> None:
        """This is how `Module.to` moves a Parameter. The object itself becomes a plain one."""
        gradient, shape = self.grad, self.shape
        with torch._C._InferenceMode(values.is_inference()):
            is_packed = isinstance(values, PackedTensor)
            zeros = torch.zeros((), dtype=self.dtype, device="cpu").expand(shape).detach()
            torch.utils.swap_tensors(self, self._like_this(values.detach() if is_packed else zeros))
            self.grad = gradient
            if not is_packed:
                self.data = values

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, op: Any, _types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if rule := _RULES.get(op.overloadpacket):
            return rule(op, *args, **(kwargs or {}))
        result = op.decompose(*args, **(kwargs or {}))  # Inference mode leaves that to us.
        return refuse(op) if result is NotImplemented else result


def is_packed(tensor: object) -> bool:
    return type(tensor) is PackedTensor


def bytes_in(tensor: Any) -> Tensor:
    return tensor._bytes  # type: ignore[no-any-return]


def in_packed_order(dst: Tensor, src: Tensor) -> Tensor:
    if src.is_contiguous():
        return dst.detach()
    return dst.detach().permute(sorted(range(src.dim()), key=src.stride, reverse=True))


def can_unpack_into(dst: Tensor, src: Tensor) -> bool:
    """Whether that needs no temporary."""
    is_plain = type(dst) in (Tensor, Parameter) and dst.layout == torch.strided
    return is_plain and (dst.is_cpu or dst.is_cuda) and dst.shape == src.shape


def unpack_into(dsts: list[Tensor], srcs: list[Tensor], non_blocking: bool) -> None:
    """Autograd hears nothing of it."""
    packed = list(map(bytes_in, srcs))
    _ops._unpack_(list(map(in_packed_order, dsts, srcs)), packed, packed, non_blocking)


def _outline(src: Tensor) -> Tensor:
    return torch.empty_strided(src.shape, src.stride(), dtype=src.dtype, device="meta")


def _alias(_op: Any, src: PackedTensor) -> Tensor:
    with torch._C._InferenceMode(src.is_inference()):
        return PackedTensor(src._bytes, src.shape, src.stride())


def _factory(op: Any, src: Tensor, *args: Any, device: Any = None, **options: Any) -> Any:
    return op(_outline(src), *args, device=device or "cpu", **options)


def _copy(
    op: Any, dst: Tensor, src: Tensor, non_blocking: bool = False, _staging: Any = None
) -> Tensor | None:
    if is_packed(dst):
        refuse(f"{op}, as its destination,")
    if not is_packed(src):
        refuse(op)
    if can_unpack_into(dst, src):
        unpack_into([dst], [src], non_blocking)
    elif dst.is_meta:
        op(dst, _outline(src))
    else:
        op(dst, _moved(op, src, device=dst.device if dst.is_cuda else None), non_blocking)
    return dst if op.namespace == "aten" else None


def _copy_list(
    _op: Any, dsts: list[Tensor], srcs: list[Tensor], non_blocking: bool = False
) -> None:
    if any(map(is_packed, dsts)):
        refuse("a list's copy, as a destination,")
    _ops.foreach_copy_(list(map(_outline, dsts)), list(map(_outline, srcs)))  # For its checks.
    torch.autograd.graph.increment_version(dsts)
    for dst, src in zip(dsts, srcs, strict=True):
        _ops.copy_(dst, src, non_blocking)


def _moved(_op: Any, src: Tensor, non_blocking: bool = False, **options: Any) -> Tensor:
    result = _factory(_aten.empty_like, src, **options)
    _copy(_aten.copy_.default, result, src, non_blocking)
    return result  # type: ignore[no-any-return]


def _to_copy(
    _op: Any,
    src: Tensor,
    device: Any = None,
    dtype: Any = None,
    *,
    pin_memory: bool = False,
    **rest: Any,
) -> Tensor:
    if pin_memory and device is not None and device.type == "cuda":
        raise RuntimeError(f"blit.to_copy: pin_memory needs a CPU result, but it is on {device}")
    non_blocking = rest.pop("non_blocking", False)
    result: Tensor = _factory(_aten.empty_like, src, device=device, dtype=dtype, **rest)
    _ops.copy_(pin_new("to_copy", result) if pin_memory else result, src, non_blocking)
    return result


def _pinned(_op: Any, src: PackedTensor, _device: Any = None) -> Tensor:
    return PackedTensor(_ops.to_copy(src._bytes, pin_memory=True), src.shape, src.stride())


_RULES: dict[Any, Any] = {
    _aten.detach: _alias,
    _aten.copy_: _copy,
    _ops.copy_: _copy,
    _aten._foreach_copy_: _copy_list,
    _ops.foreach_copy_: _copy_list,
    _aten._to_copy: _moved,
    _aten.clone: _moved,
    _ops.to_copy: _to_copy,
    _aten.is_pinned: lambda _op, src, _device=None: src._bytes.is_pinned(),
    _aten._pin_memory: _pinned,
    **dict.fromkeys(
        [_aten.empty_like, _aten.zeros_like, _aten.new_empty, _aten.new_zeros], _factory
    ),
}
