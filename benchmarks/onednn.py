"""oneDNN's reorder as a peer, where its version 2 is installed (Debian 12's libdnnl-dev)."""

import ctypes
import os
import weakref
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from typing import Any

import torch
from torch import Tensor

from torch_blit.bench.case import Call

# From dnnl_types.h.
_DTYPES = {
    torch.float16: 1,
    torch.bfloat16: 2,
    torch.float32: 3,
    torch.int32: 4,
    torch.int8: 5,
    torch.uint8: 6,
}
_CPU, _IN_ORDER, _FROM, _TO = 1, 1, 1, 17
_Dims = c_int64 * 12
_Descriptor = c_int64 * 128  # Room for a dnnl_memory_desc_t.


class _Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


def _check(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"oneDNN failed with status {status}")


def _create(function: Any, *arguments: Any) -> c_void_p:
    handle = c_void_p()
    _check(function(byref(handle), *arguments))
    return handle


@cache
def _open() -> tuple[ctypes.CDLL, c_void_p, c_void_p] | None:
    try:
        # PyTorch has a oneDNN of its own, whose symbols must not stand in for this one's.
        library = ctypes.CDLL("libdnnl.so.2", mode=os.RTLD_DEEPBIND)
    except OSError:
        return None
    engine = _create(library.dnnl_engine_create, _CPU, c_size_t(0))
    return library, engine, _create(library.dnnl_stream_create, engine, _IN_ORDER)


def reorder(dst: Tensor, src: Tensor) -> Call | None:
    """A call that copies, if oneDNN is there and can. The tensors must outlive it."""
    opened = _open()
    if opened is None or dst.dtype not in _DTYPES or src.dtype not in _DTYPES:
        return None
    library, engine, stream = opened
    of, to, choice = _Descriptor(), _Descriptor(), c_void_p()
    describe = library.dnnl_memory_desc_init_by_strides
    for descriptor, tensor in ((of, src), (to, dst)):
        shape, strides = _Dims(*tensor.shape), _Dims(*tensor.stride())
        if describe(descriptor, tensor.dim(), shape, _DTYPES[tensor.dtype], strides):
            return None
    if library.dnnl_reorder_primitive_desc_create(byref(choice), of, engine, to, engine, None):
        return None
    primitive = _create(library.dnnl_primitive_create, choice)
    library.dnnl_primitive_desc_destroy(choice)
    source = _create(library.dnnl_memory_create, of, engine, c_void_p(src.data_ptr()))
    target = _create(library.dnnl_memory_create, to, engine, c_void_p(dst.data_ptr()))
    arguments = (_Argument * 2)(_Argument(_FROM, source), _Argument(_TO, target))

    def call() -> None:
        _check(library.dnnl_primitive_execute(primitive, stream, 2, arguments))
        _check(library.dnnl_stream_wait(stream))

    weakref.finalize(call, library.dnnl_primitive_destroy, primitive)
    for memory in (source, target):
        weakref.finalize(call, library.dnnl_memory_destroy, memory)
    return call
