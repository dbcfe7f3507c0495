"""Gives debugpy room beyond the program's recursion limit.

A stop that meets the limit is never reported, nor left. And before Python 3.10, only the first call
over the limit raises. If debugpy makes that call, it swallows the error, and Python aborts.
"""

from __future__ import annotations

import ctypes
import functools
import sys
import threading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Enough for a stop, and what is evaluated at it.
_ROOM = 200
_PROBED_DEPTH = 11
# There, the int after the count of calls says whether the error has been raised.
_RAISES_ONCE = sys.version_info < (3, 10)

# A copy, so the program's own use of ctypes.pythonapi is as it was.
_state_address = ctypes.pythonapi["PyThreadState_Get"]
_state_address.restype = ctypes.c_void_p


class _Thread(threading.local):
    def __init__(self) -> None:
        self.state = (ctypes.c_int * 20).from_address(_state_address())


_thread = _Thread()


def make_room(pydevd: Any) -> None:
    """It changes the thread's count of calls, as all threads share the limit, and can see it."""
    changes = [deep - here for here, deep in zip(_state_at(0), _state_at(_PROBED_DEPTH))]
    counters = [at for at, change in enumerate(changes) if abs(change) == _PROBED_DEPTH]
    if len(counters) != 1:
        return
    methods = [(pydevd.PyDB, "set_suspend"), (pydevd.PyDB, "do_wait_suspend")]
    if _RAISES_ONCE:
        calls = sys.modules["_pydevd_bundle.pydevd_trace_dispatch_regular"].ThreadTracer
        frames = sys.modules["_pydevd_bundle.pydevd_frame"].PyDBFrame
        methods += [(calls, "__call__"), (frames, "trace_dispatch"), (frames, "trace_exception")]
    # Later versions count down.
    shift = _ROOM if changes[counters[0]] > 0 else -_ROOM
    for owner, name in methods:
        setattr(owner, name, _with_room(getattr(owner, name), counters[0], shift))


def _state_at(depth: int) -> list[int]:
    """Each version has the count in another place of `PyThreadState`."""
    return _state_at(depth - 1) if depth else list(_thread.state)


def _with_room(function: Any, counter: int, shift: int) -> Any:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        state = _thread.state
        has_raised = state[counter + 1]
        try:
            state[counter] -= shift
            return function(*arguments, **keywords)
        finally:
            state[counter] += shift
            if _RAISES_ONCE:
                state[counter + 1] = has_raised

    return call
