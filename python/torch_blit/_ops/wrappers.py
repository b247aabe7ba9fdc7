"""Tells the tensor subclasses that the operators cannot see through."""

from torch import Tensor

# By name, because importing DTensor takes half a second.
_UNDERSTOOD = ("DTensor", "FakeTensor", "FunctionalTensor")


def is_dtensor(tensor: Tensor) -> bool:
    return type(tensor).__name__ == "DTensor"


def is_foreign_wrapper(tensor: object) -> bool:
    """Whether `tensor` runs operators in its own way, as torchao's quantized tensors do."""
    kind = type(tensor)
    return (
        issubclass(kind, Tensor)
        and kind.__torch_dispatch__ is not Tensor.__torch_dispatch__
        and kind.__name__ not in _UNDERSTOOD
    )
