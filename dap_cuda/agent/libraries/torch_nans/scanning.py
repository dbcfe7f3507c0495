"""Looks for NaNs in GPU tensors with one launch.

Under cuda-gdb each launch is slow, and PyTorch's own reductions need more of them.
"""

from __future__ import annotations

import ctypes
import functools
import struct
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch

from .. import driver

_SPAN = struct.Struct("<4Q")
_MOST_SPANS = 96
_THREADS, _MOST_BLOCKS, _ELEMENTS_A_THREAD = 512, 1024, 16
_PORTABLE_AND_MAPPED = 3


def _masks(bits: int, fraction_bits: int) -> tuple[int, int]:
    """For all the numbers in 64 bits: their signs, and what carries a NaN into its sign."""
    ones = sum(1 << at for at in range(0, 64, bits))
    return ones << bits - 1, ones * ((1 << fraction_bits) - 1)


_MASKS = {
    torch.half: _masks(16, 10),
    torch.bfloat16: _masks(16, 7),
    **dict.fromkeys([torch.float, torch.cfloat], _masks(32, 23)),
    **dict.fromkeys([torch.double, torch.cdouble], _masks(64, 52)),
}


class _Scanner:
    """The kernel's arguments, and the flags that it sets."""

    def __init__(self, kernel: ctypes.c_void_p) -> None:
        self._kernel, self._address = kernel, ctypes.c_void_p()
        size = ctypes.c_size_t(_MOST_SPANS)
        driver.call("cuMemHostAlloc", ctypes.byref(self._address), size, _PORTABLE_AND_MAPPED)
        self._flags = (ctypes.c_char * _MOST_SPANS).from_address(self._address.value or 0)
        self._spans = ctypes.create_string_buffer(_MOST_SPANS * _SPAN.size)
        self._values = (ctypes.c_void_p * 2)(*map(ctypes.addressof, (self._address, self._spans)))

    def run(self, spans: list[bytes], blocks: int, stream: ctypes.c_void_p) -> bytes:
        self._spans.raw, self._flags.raw = b"".join(spans), bytes(len(spans))
        shape = blocks, len(spans), 1, _THREADS, 1, 1
        driver.call("cuLaunchKernel", self._kernel, *shape, 0, stream, self._values, None)
        driver.call("cuStreamSynchronize", stream)
        return self._flags.raw[: len(spans)]


# By context. Each scan takes one, as several threads may be waiting for theirs.
_idle: dict[int, list[_Scanner]] = defaultdict(list)


def scan(tensors: list[Any]) -> list[bool] | None:
    """Whether each has a NaN. None unless all are on the current GPU, and have no gaps."""
    if not tensors[0].is_cuda:
        return None
    device, context = torch._C._cuda_getDevice(), ctypes.c_void_p()
    spans = [_span_of(each) if each.get_device() == device else b"" for each in tensors]
    driver.call("cuCtxGetCurrent", ctypes.byref(context))
    if not (all(spans) and context.value and (kernel := _kernel_in(context.value))):
        return None
    try:
        scanner = _idle[context.value].pop()
    except IndexError:
        scanner = _Scanner(kernel)
    stream = ctypes.c_void_p(torch._C._cuda_getCurrentRawStream(device))
    longest = max(map(torch.numel, tensors))
    blocks = min(longest // (_THREADS * _ELEMENTS_A_THREAD) + 1, _MOST_BLOCKS)
    flags = b""
    for at in range(0, len(spans), _MOST_SPANS):
        flags += scanner.run(spans[at : at + _MOST_SPANS], blocks, stream)
    _idle[context.value].append(scanner)
    return list(map(bool, flags))


def _span_of(tensor: Any) -> bytes:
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
    return _SPAN.pack(start, start + count * tensor.element_size(), *_MASKS[tensor.dtype])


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
