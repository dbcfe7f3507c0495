"""Calls into the CUDA driver."""

from __future__ import annotations

import ctypes
import functools
from ctypes import byref, c_char_p, c_int, c_uint64
from typing import Any

_MAJOR, _MINOR = 75, 76


class CannotReplay(Exception):
    pass


class DriverError(CannotReplay):
    def __init__(self, function: str, status: int) -> None:
        driver().cuGetErrorName(status, byref(name := c_char_p()))
        self.name = name.value.decode() if name.value else f"error {status}"
        super().__init__(f"{function} failed with {self.name}.")


@functools.lru_cache(maxsize=None)
def driver() -> Any:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise CannotReplay("A replay needs an NVIDIA GPU, and no driver was found.") from None


def call(name: str, *arguments: Any) -> None:
    """Each number goes as 64 bits, which a narrower parameter takes just as well."""
    words = (c_uint64(each) if isinstance(each, int) else each for each in arguments)
    if status := getattr(driver(), name)(*words):
        raise DriverError(name, status)


def result_of(name: str, *arguments: Any) -> int:
    call(name, byref(value := c_uint64()), *arguments)
    return value.value


def start_cuda() -> int:
    """On the first GPU. Gives its architecture, such as 90."""
    try:
        call("cuInit", 0)
    except DriverError as error:
        raise CannotReplay(f"A replay needs an NVIDIA GPU, but {error}") from None
    call("cuDeviceGet", byref(device := c_int()), 0)
    call("cuCtxSetCurrent", result_of("cuDevicePrimaryCtxRetain", device))
    major, minor = (result_of("cuDeviceGetAttribute", each, device) for each in (_MAJOR, _MINOR))
    return 10 * major + minor
