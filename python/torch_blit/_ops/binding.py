"""The short way into the dispatcher, of python/binding.cpp."""

import importlib
from types import ModuleType

import torch

from torch_blit._library import BINDING_MODULE


def _load() -> ModuleType | None:
    try:
        return importlib.import_module(BINDING_MODULE)
    except ModuleNotFoundError:  # It is built only where Python's headers are.
        return None


_module = _load()


def called_directly(function: str, *arguments: object) -> bool:
    """False if torch.ops must make the call."""
    if torch.compiler.is_compiling() or _module is None:
        return False
    return bool(getattr(_module, function)(*arguments))
