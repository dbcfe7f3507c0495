"""The few calls that the agent makes to the CUDA driver, in the program's current context."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from ctypes import byref, c_int, c_size_t, c_void_p
from typing import Any, Iterator

_MULTIPROCESSOR_COUNT = 16
_RELAXED_CAPTURE = 2
_NON_BLOCKING = 1
# The errors after which the driver refuses all work.
_FATAL = {
    700: "Illegal address",
    702: "Launch timed out",
    710: "Device assert failed",
    714: "Stack error",
    715: "Illegal instruction",
    716: "Misaligned address",
    717: "Invalid address space",
    718: "Invalid program counter",
    719: "Launch failed",
}


@functools.lru_cache(maxsize=None)
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise RuntimeError(f"{name} failed with CUDA error {status}")


def _result(kind: Any, name: str, *arguments: Any) -> int:
    call(name, byref(value := kind()), *arguments)
    return int(value.value or 0)


@contextlib.contextmanager
def outside_capture() -> Iterator[None]:
    """Meanwhile, no call spoils the capture of a graph."""
    call("cuThreadExchangeStreamCaptureMode", byref(mode := c_int(_RELAXED_CAPTURE)))
    try:
        yield
    finally:
        call("cuThreadExchangeStreamCaptureMode", byref(mode))


def most_resident(function: int, threads: int, shared: int) -> int:
    """How many blocks of a kernel fit on the GPU."""
    device = _result(c_int, "cuCtxGetDevice")
    shape = c_void_p(function), threads, c_size_t(shared)
    blocks = _result(c_int, "cuOccupancyMaxActiveBlocksPerMultiprocessor", *shape)
    return max(blocks, 1) * _result(c_int, "cuDeviceGetAttribute", _MULTIPROCESSOR_COUNT, device)


def allocate(size: int) -> int:
    return _result(c_void_p, "cuMemAlloc_v2", c_size_t(size))


def address_of(module: int, name: str) -> int:
    return _result(c_void_p, "cuModuleGetGlobal_v2", None, c_void_p(module), name.encode())


def write(pieces: dict[int, bytes]) -> None:
    """On a stream of its own, so that it waits for none of the program's."""
    stream = c_void_p(_result(c_void_p, "cuStreamCreate", _NON_BLOCKING))
    for address, data in pieces.items():
        call("cuMemcpyHtoDAsync_v2", c_void_p(address), data, c_size_t(len(data)), stream)
    call("cuStreamSynchronize", stream)
    call("cuStreamDestroy_v2", stream)


def fatal_error() -> str:
    """The name of the GPU fault that has ended the context, or ""."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return ""
    return _FATAL.get(driver.cuStreamQuery(None), "")
