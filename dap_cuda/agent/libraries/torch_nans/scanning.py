"""Looks for NaNs in GPU tensors with one launch, and no copy.

Under cuda-gdb each launch and copy is slow, and PyTorch's own reduction needs up to three.
"""

from __future__ import annotations

import ctypes
import functools
import struct
from pathlib import Path
from typing import Any

import torch

from .. import driver

_SPAN = struct.Struct("<4Q")
_MOST_SPANS = 96
_THREADS, _MOST_BLOCKS = 512, 1024
_PORTABLE_AND_MAPPED = 3
# The bytes of one number, and those of its exponent at the top of 64 bits.
_FORMATS = {
    dtype: (size, (1 << 64) - (1 << 64 - exponent_bits))
    for size, exponent_bits, dtypes in (
        (2, 5, [torch.half]),
        (2, 8, [torch.bfloat16]),
        (4, 8, [torch.float, torch.cfloat]),
        (8, 11, [torch.double, torch.cdouble]),
    )
    for dtype in dtypes
}
# Each scan takes one, as several threads may be waiting for theirs.
_idle_flags: list[int] = []


def scan(tensors: list[Any]) -> list[bool] | None:
    """Whether each has a NaN. None unless all are on the current GPU, and have no gaps."""
    if not all(each.is_cuda for each in tensors):
        return None
    device, context = torch._C._cuda_getDevice(), ctypes.c_void_p()
    spans = [span_of(each) if each.get_device() == device else b"" for each in tensors]
    driver.call("cuCtxGetCurrent", ctypes.byref(context))
    if not (all(spans) and context and (kernel := _kernel_in(context.value))):
        return None
    stream = ctypes.c_void_p(torch._C._cuda_getCurrentRawStream(device))
    blocks = min(max(each.numel() for each in tensors) // (8 * _THREADS) + 1, _MOST_BLOCKS)
    batches = (spans[at : at + _MOST_SPANS] for at in range(0, len(spans), _MOST_SPANS))
    return [bool(flag) for each in batches for flag in _run(kernel, each, blocks, stream)]


def span_of(tensor: Any) -> bytes:
    """As scan.ptx reads it. Empty if the elements have gaps between them, or no memory."""
    count = tensor.numel()
    if not tensor.is_contiguous():
        count = 1
        for stride, size in sorted(zip(tensor.stride(), tensor.shape)):
            if stride and size > 1:
                if stride != count:
                    return b""
                count *= size
    if not (start := tensor.data_ptr()):
        return b""
    return _SPAN.pack(start, start + count * tensor.element_size(), *_FORMATS[tensor.dtype])


@functools.lru_cache(maxsize=None)
def _kernel_in(context: int) -> ctypes.c_void_p | None:
    module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    text = Path(__file__).with_name("scan.ptx").read_bytes()
    try:
        driver.call("cuModuleLoadData", ctypes.byref(module), text)
        driver.call("cuModuleGetFunction", ctypes.byref(kernel), module, b"dapcuda_scan")
    # The driver may be set to compile no PTX.
    except RuntimeError:
        return None
    return kernel


def _run(kernel: Any, spans: list[bytes], blocks: int, stream: Any) -> bytes:
    flags = ctypes.c_void_p()
    try:
        flags.value = _idle_flags.pop()
    except IndexError:
        size = ctypes.c_size_t(_MOST_SPANS)
        driver.call("cuMemHostAlloc", ctypes.byref(flags), size, _PORTABLE_AND_MAPPED)
    ctypes.memset(flags, 0, len(spans))
    table = ctypes.create_string_buffer(b"".join(spans), _MOST_SPANS * _SPAN.size)
    values = (ctypes.c_void_p * 2)(ctypes.addressof(flags), ctypes.addressof(table))
    shape = blocks, len(spans), 1, _THREADS, 1, 1
    driver.call("cuLaunchKernel", kernel, *shape, 0, stream, values, None)
    driver.call("cuStreamSynchronize", stream)
    found = ctypes.string_at(flags, len(spans))
    _idle_flags.append(flags.value or 0)
    return found
