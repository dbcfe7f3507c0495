"""Notes the Python line that records each kernel into a CUDA graph.

After a launch, the shim asks the driver whether the stream is being captured. During a capture it
asks this module instead, which passes the question on.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import sys
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from typing import Any

from .. import GRAPH_LOG, link, watch
from . import driver
from .callers import lines_from, users_line
from .wrapping import Arguments, Call, around

_IsCapturing = ctypes.CFUNCTYPE(c_int, c_void_p, POINTER(c_int))
_ACTIVE = 1
_MOST_PARAMETERS = 64


class _KernelNode(ctypes.Structure):
    _fields_ = (
        ("function", c_void_p),
        ("shape", c_uint * 6),
        ("shared", c_uint),
        ("values", POINTER(c_void_p)),
        ("unused", c_void_p * 3),
    )


class _Hook:
    def __init__(self) -> None:
        self._captures = 0
        self._slot: c_void_p | None = None
        self._real = 0
        self._callback = _IsCapturing(self._is_capturing)

    def change(self, captures: int) -> None:
        if not self._real and (address := link.ask("shim", name="real_cuStreamIsCapturing")):
            self._slot = c_void_p.from_address(address)
            self._real = self._slot.value or 0
        self._captures = max(self._captures + captures, 0)
        if self._slot is not None:
            own = ctypes.cast(self._callback, c_void_p).value
            self._slot.value = own if self._captures else self._real

    def _is_capturing(self, stream: int | None, status: Any) -> int:
        result: int = _IsCapturing(self._real)(stream, status)
        if not result and status[0] == _ACTIVE:
            with contextlib.suppress(Exception):
                _note_last_kernel(stream)
        return result


_hook = _Hook()


def torch_graphs(module: Any) -> None:
    for name, captures in (("capture_begin", 1), ("capture_end", -1)):

        def count(arguments: Arguments, call: Call, captures: int = captures) -> Any:
            _hook.change(captures)
            return call()

        around(module.CUDAGraph, name)(count)


def _note_last_kernel(stream: int | None) -> None:
    if (place := users_line(lines_from(sys._getframe()))) is None:
        return
    last, node, name = POINTER(c_void_p)(), _KernelNode(), c_char_p()
    wanted = byref(c_int()), None, None, byref(last), byref(c_size_t())
    driver.call("cuStreamGetCaptureInfo_v2", c_void_p(stream), *wanted)
    driver.call("cuGraphKernelNodeGetParams_v2", c_void_p(last[0]), byref(node))
    driver.call("cuFuncGetName", byref(name), c_void_p(node.function))
    entry = {
        "name": (name.value or b"").decode(),
        "shape": list(node.shape),
        "parameters": _parameters_of(node),
        "path": place[0],
        "line": place[1],
    }
    with open(os.path.join(watch.RUN_FOLDER, f"{GRAPH_LOG}{os.getpid()}"), "a") as log:
        log.write(json.dumps(entry) + "\n")


def _parameters_of(node: _KernelNode) -> list[tuple[int, str]]:
    """The offset and the bytes of each."""
    found, offset, size = [], c_size_t(), c_size_t()
    # The driver refuses the one after the last.
    with contextlib.suppress(RuntimeError):
        for index in range(_MOST_PARAMETERS if node.values else 0):
            place = c_size_t(index), byref(offset), byref(size)
            driver.call("cuFuncGetParamInfo", c_void_p(node.function), *place)
            found.append((offset.value, ctypes.string_at(node.values[index], size.value).hex()))
    return found
