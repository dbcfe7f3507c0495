"""Puts `shim/launches.c` between the program and the driver."""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import mmap
import os
import struct
import sys
from ctypes import c_size_t, c_void_p
from typing import Any

from .. import link
from ..watch_format import LAUNCH_FUNCTIONS, LAUNCHES, LAUNCHES_KEPT, SITES
from . import notes

# A real-time signal that nothing is known to use.
_STACK_SIGNAL = 61
_ENTRY_BYTES = 96
_ANY_ACCESS = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
# Up to Python 3.12, a thread's frame is behind one more pointer.
_C_FRAME_AT = 56
_FRAME_OBJECT_DATA_AT = 24


class _Log:
    def __init__(self) -> None:
        self.is_tried = False
        self._offsets: dict[str, int] = {}
        # By each place in the driver's table: its own function, and ours.
        self._slots: dict[int, tuple[int, int]] = {}

    @property
    def is_installed(self) -> bool:
        return bool(self._slots)

    def install(self, driver: Any) -> None:
        entries = {name: _address(getattr(driver, name)) for name in LAUNCH_FUNCTIONS}
        codes = {
            name: (at, ctypes.string_at(at, _ENTRY_BYTES).hex()) for name, at in entries.items()
        }
        if not (shim := link.ask("launch_shim", entries=codes)):
            return
        self._offsets = shim["offsets"]
        self._code = mmap.mmap(-1, shim["size"], mmap.MAP_PRIVATE, _ANY_ACCESS)
        self._code.write(bytes.fromhex(shim["code"]))
        base = self._keep(self._code)
        self._sites = notes.open_aside(notes.path_of(SITES))
        self._set(sites_file=self._sites, **_python_layout())
        self._open()
        os.register_at_fork(after_in_child=self._on_fork)
        faulthandler.register(_STACK_SIGNAL, self._sites, all_threads=False)
        for name in ("cuFuncGetName", "cuKernelGetName"):
            self._set(**{f"real_{name}": _address(getattr(driver, name, None))})
        for name, slot in shim["slots"].items():
            with open("/proc/self/mem", "rb", buffering=0) as memory:
                (real,) = struct.unpack("Q", os.pread(memory.fileno(), 8, slot))
            self._set(**{f"real_{name}": real})
            self._slots[slot] = real, base + self._offsets[f"dapcuda_{name}"]
        self.switch(is_on=True)

    def switch(self, is_on: bool) -> None:
        # This way, a table that cannot be written is an error, and no crash.
        with open("/proc/self/mem", "r+b", buffering=0) as memory:
            for slot, functions in self._slots.items():
                os.pwrite(memory.fileno(), struct.pack("Q", functions[is_on]), slot)

    def _open(self) -> None:
        with open(notes.path_of(LAUNCHES), "w+b") as file:
            # Written out, as a hole in a full disk would be a SIGBUS.
            file.write(bytes(8 + 4 * LAUNCHES_KEPT))
            file.flush()
            self._set(launches=self._keep(mmap.mmap(file.fileno(), 0)))

    def _on_fork(self) -> None:
        """Only a child of a process that has launched nothing can use the GPU."""
        self._set(launches=0)
        with contextlib.suppress(OSError):
            if not os.fstat(self._sites).st_size:
                notes.redirect(self._sites, notes.path_of(SITES))
                self._open()

    def _keep(self, mapping: mmap.mmap) -> int:
        """For good: the program may still launch while Python shuts down."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(mapping))
        return ctypes.addressof(ctypes.c_char.from_buffer(mapping))

    def _set(self, **values: int) -> None:
        for name, value in values.items():
            struct.pack_into("q", self._code, self._offsets[name], value)


_log = _Log()


def log_launches(module: Any) -> None:
    if _log.is_tried or os.uname().machine != "x86_64":
        return
    _log.is_tried = True
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return
    _log.install(driver)


def switch_log(is_on: bool) -> None:
    """A debugger would stop at its signal, and could not unwind its frames."""
    if _log.is_installed:
        _log.switch(is_on)


def _address(function: Any) -> int:
    return ctypes.cast(function, c_void_p).value or 0


def _python_layout() -> dict[str, int]:
    """Where a thread keeps its frames, found by looking for this one. Empty before Python 3.11."""
    if sys.version_info < (3, 11):
        return {}
    state_of = ctypes.PYFUNCTYPE(c_void_p)(("PyGILState_GetThisThreadState", ctypes.pythonapi))
    here, state = sys._getframe(), state_of()
    frame, caller = (
        c_size_t.from_address(id(each) + _FRAME_OBJECT_DATA_AT).value
        for each in (here, sys._getframe(1))
    )
    layout = {"c_frame_at": -1}
    holder = state
    if sys.version_info < (3, 13):
        layout["c_frame_at"] = _C_FRAME_AT
        holder = c_size_t.from_address(state + _C_FRAME_AT).value
    # No call of a Python function may come between, as that would be the current frame.
    holders = (c_size_t * 16).from_address(holder)[:]
    words = (c_size_t * 9).from_address(frame)[:]
    code = range(id(here.f_code) + 16, id(here.f_code) + here.f_code.__sizeof__())
    positions = [at for at, word in enumerate(words) if word in code]
    if frame not in holders or caller not in words or len(positions) != 1:
        return {}
    layout.update(frame_at=8 * holders.index(frame), previous_at=8 * words.index(caller))
    layout.update(position_at=8 * positions[0], stack_signal=_STACK_SIGNAL)
    return {**layout, "thread_state": _address(state_of)}
