"""A place for a thread to wait, on its way back from native code, until debugpy has caught up."""

from __future__ import annotations

import functools
import os
import select
import struct
import sys
import threading
from typing import Any

_LONGEST_WAIT_MS = 10_000
_TP_FINALIZE = 80
_AT_ENTRY = 9


def build(descriptor: int) -> dict[str, int]:
    """Returns a function and its argument, which wait until the descriptor can be read.

    The function is a finalizer, as Python keeps an exception that is being raised safe around
    those. It runs no Python code, in which a signal's handler could run and lose its exception.
    """
    try:
        import ctypes
    except ImportError:
        return {}
    library = ctypes.CDLL(None)
    watched = ctypes.create_string_buffer(struct.pack("ihh", descriptor, select.POLLIN, 0))
    wait = functools.partial(library.poll, watched, ctypes.c_ulong(1), _LONGEST_WAIT_MS)
    if sys.version_info >= (3, 14):
        # Here a ctypes call runs audit hooks, which are Python. This runs a handler only for a
        # signal that comes during the wait itself.
        wait = functools.partial(select.select, [descriptor], [], [], _LONGEST_WAIT_MS / 1000)
    gate = type("Gate", (), {"__del__": staticmethod(wait)})()
    # These are copies, so the program's own use of ctypes.pythonapi is as it was.
    get_slot, keep = ctypes.pythonapi["PyType_GetSlot"], ctypes.pythonapi["Py_IncRef"]
    get_slot.restype = ctypes.c_void_p
    library.getauxval.restype = ctypes.c_ulong
    keep(ctypes.py_object(gate))
    return {
        "function": get_slot(ctypes.py_object(type(gate)), _TP_FINALIZE),
        "argument": id(gate),
        # Inside `_start`, which never runs again, and where every backtrace ends.
        "landing": library.getauxval(ctypes.c_ulong(_AT_ENTRY)) + 8,
    }


def stop_on_next_line(system_id: int) -> None:
    """The adapter has debugpy call this, for a thread that stands at the gate."""
    from _pydevd_bundle.pydevd_comm_constants import CMD_STEP_OVER, CMD_STEP_OVER_MY_CODE

    pydevd: Any = sys.modules["pydevd"]
    debugger = pydevd.get_global_debugger()
    (thread,) = (each for each in threading.enumerate() if each.native_id == system_id)
    innermost = sys._current_frames()[thread.ident or 0]
    is_filtered = debugger.get_use_libraries_filter()
    frame: Any = innermost
    while frame and (
        debugger.get_file_type(frame) or (is_filtered and not debugger.in_project_scope(frame))
    ):
        frame = frame.f_back
    state = pydevd.set_additional_thread_info(thread)
    state.pydev_original_step_cmd = CMD_STEP_OVER_MY_CODE if is_filtered else CMD_STEP_OVER
    state.pydev_step_cmd, state.pydev_step_stop = state.pydev_original_step_cmd, frame or innermost
    state.pydev_state = pydevd.STATE_RUN
    state.update_stepping_info()
    debugger.set_trace_for_frame_and_parents(thread.ident, innermost)
    if pydevd.PYDEVD_USE_SYS_MONITORING:
        pydevd.pydevd_sys_monitoring.update_monitor_events(suspend_requested=True)
        pydevd.pydevd_sys_monitoring.restart_events()


def out_of_the_way(descriptor: int) -> int:
    """Moves a descriptor above those that a program uses, and may close wholesale."""
    import fcntl

    try:
        moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 900)
    except OSError:
        return descriptor
    os.close(descriptor)
    return moved
