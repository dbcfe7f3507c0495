"""Learns what the adapter wants in a kernel, and gives the shim a new build for a rerun."""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
from typing import Any, Callable, Iterator, Tuple

from ... import link, workers
from ...watch import RUN_FOLDER
from .parts import Edits, read_edits

# A function's file, the line of its `def`, and its name.
Function = Tuple[str, int, str]
FOLDER = os.path.join(os.path.realpath(RUN_FOLDER), "rebuilds")

# The adapter adds 1 to the first whenever the breakpoints or the edits change, which spares a
# question at each launch. The second numbers the description of the latest launch's kernel.
_shared = (ctypes.c_uint32 * 2)(1, 0)
lock = threading.RLock()
edits: Edits = {}


class _Current(threading.local):
    # Is given the launch's shape, to change. Returns the handle of the build to run, or 0.
    rebuild: Callable[[Any], int] | None = None


_current = _Current()


def count() -> int:
    return int(_shared[0])


def ask(kind: str, functions: list[Function]) -> list[dict[str, Any]] | None:
    """The breakpoints in them, or None if nothing is to stop there. It updates `edits`."""
    workers.on_gpu_use()
    addresses = ctypes.addressof(_shared), ctypes.cast(_callback, ctypes.c_void_p).value
    answer = link.ask(kind, functions=functions, agent=[*addresses, FOLDER, os.getpid()]) or {}
    known = read_edits(answer.get("edits", {}))
    edits.clear()
    edits.update(known)
    return answer.get("breakpoints")


@contextlib.contextmanager
def launching(description: int, rebuild: Callable[[Any], int]) -> Iterator[None]:
    _shared[1], _current.rebuild = description, rebuild
    try:
        yield
    finally:
        _current.rebuild = None


def reason_of(error: BaseException) -> str:
    return (str(error).strip() or repr(error)).splitlines()[-1]


def _rebuild(kernel: int, shape: Any) -> int:
    try:
        return _current.rebuild(shape) if _current.rebuild else 0
    # With one that left here, the shim would get a handle that is not set.
    except BaseException as error:
        link.ask("not_rerun", reason=reason_of(error))
        return 0


_callback = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_uint64, ctypes.POINTER(ctypes.c_uint32))(
    _rebuild
)
