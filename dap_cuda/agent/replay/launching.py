"""Launches the kernel as it was launched, and waits for it."""

from __future__ import annotations

import contextlib
import ctypes
import struct
from ctypes import addressof, byref, c_uint64, create_string_buffer
from typing import Any

from .calls import CannotReplay, DriverError, call, driver

_MOST_DYNAMIC_SHARED, _NON_PORTABLE_CLUSTERS = 8, 14
_COOPERATIVE, _CLUSTER = 2, 4
# A `CUlaunchAttribute`, and a `CUlaunchConfig` for the default stream.
_ATTRIBUTE = struct.Struct("<I4x3I52x")
_CONFIG = struct.Struct("<7I12xQI4x")


def launch(capture: dict[str, Any], function: int, values: list[bytes]) -> None:
    if hasattr(driver(), "cuFuncGetParamInfo") and _sizes_of(function) != [*map(len, values)]:
        raise CannotReplay("The kernel's parameters are not those that it was captured with.")
    shape = (*capture["grid"], *capture["block"], capture["sharedBytes"])
    # If the GPU lacks one that is needed, the launch says so.
    for name, value in ((_MOST_DYNAMIC_SHARED, shape[-1]), (_NON_PORTABLE_CLUSTERS, 1)):
        with contextlib.suppress(DriverError):
            call("cuFuncSetAttribute", function, name, value)
    buffers = [create_string_buffer(each) for each in values]
    pointers = (ctypes.c_void_p * len(values))(*map(addressof, buffers))
    attributes = [_ATTRIBUTE.pack(_COOPERATIVE, 1, 0, 0)] * capture["isCooperative"]
    attributes += [_ATTRIBUTE.pack(_CLUSTER, *capture["cluster"])] if capture["cluster"] else []
    if attributes:
        listed = create_string_buffer(b"".join(attributes))
        config = _CONFIG.pack(*shape, addressof(listed), len(attributes))
        call("cuLaunchKernelEx", config, function, pointers, None)
    else:
        call("cuLaunchKernel", function, *shape, None, pointers, None)
    call("cuCtxSynchronize")


def _sizes_of(function: int) -> list[int]:
    sizes: list[int] = []
    offset, size = c_uint64(), c_uint64()
    # The driver refuses the one after the last.
    with contextlib.suppress(DriverError):
        while True:
            call("cuFuncGetParamInfo", function, len(sizes), byref(offset), byref(size))
            sizes.append(size.value)
    return sizes
