"""Notes how the process ended, and keeps a GPU fault from ending it with status 0."""

from __future__ import annotations

import atexit
import faulthandler
import os
import sys
import time

from ..watch import RUN_FOLDER
from ..watch_format import DUMP, ENDINGS, FAULT, NOTES, STACK, STATUS
from . import exceptions, notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

# With dumps on, the driver notices a fault at a kernel's end only after the wait for that kernel.
_LATE_FAULT_SECONDS = 0.5
_DUMP_SECONDS = 60
_CONTEXT_THREAD = b"cuda-EvtHandlr\n"

_stack = -1
_exit_now = os._exit


def start() -> None:
    global _stack
    signal = __import__("_signal")
    _stack = notes.open_aside(notes.path_of(STACK))
    with open("/proc/self/status") as status:
        caught = next(int(line.split()[1], 16) for line in status if line.startswith("SigCgt"))
    # A Java machine takes SIGSEGV all the time, and the user's own faulthandler is to be heard.
    if not caught >> (signal.SIGSEGV - 1) & 1:
        faulthandler.enable(_stack)
    if signal.getsignal(signal.SIGTERM) != signal.SIG_IGN:
        faulthandler.register(signal.SIGTERM, _stack, chain=True)
    os.register_at_fork(after_in_child=lambda: write_stacks_to(os.devnull))
    atexit.register(_on_exit)
    # A worker that multiprocessing has forked ends so.
    os._exit = exceptions.Replacement(os, "_exit", _note_and_exit)
    exceptions.start()


def write_stacks_to(path: str) -> None:
    try:
        notes.redirect(_stack, path)
    except OSError:
        return


def wait_before_unloads() -> None:
    """Call when a GPU library has been imported, which may unload its kernels at exit.

    The dump of a late fault would then lack the kernel, and so its line.
    """
    atexit.unregister(_await_late_fault)
    atexit.register(_await_late_fault)


def _await_late_fault() -> None:
    if _has_faulted():
        notes.write("exit")


def _note_and_exit(status: int) -> NoReturn:
    if isinstance(status, int) and (os.path.exists(notes.path_of(NOTES)) or _has_context()):
        # multiprocessing calls this with the status of a SystemExit, whose cause is noted.
        if (handled := sys.exc_info()[1]) is not None:
            exceptions.note_leaving(status, handled)
        notes.write("exit", status=status & 255)
        status = status or int(_must_fail())
    _exit_now(status)


def _on_exit() -> None:
    notes.write("exit")
    if _must_fail():
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            _exit_now(1)
    if not exceptions.has_failed:
        _have_status_written()


def _must_fail() -> bool:
    return _has_faulted() or _tell_of_fault_with_no_dump()


def _has_context() -> bool:
    """By the driver's thread, which a forked child does not have."""
    try:
        return _CONTEXT_THREAD in map(_name_of, os.listdir("/proc/self/task"))
    except OSError:
        return False


def _name_of(thread: str) -> bytes:
    try:
        with open(f"/proc/self/task/{thread}/comm", "rb") as file:
            return file.read()
    except (FileNotFoundError, ProcessLookupError):
        return b""


def _has_faulted() -> bool:
    dump, fault = notes.path_of(DUMP), notes.path_of(FAULT)
    if _has_context() and not _await_gpus():
        time.sleep(_LATE_FAULT_SECONDS)
    deadline = time.monotonic() + _DUMP_SECONDS
    while os.path.exists(dump) and not os.path.exists(fault) and time.monotonic() < deadline:
        time.sleep(0.05)
    return os.path.exists(fault) or os.path.exists(dump)


def _await_gpus() -> bool:
    """Returns whether it could."""
    try:
        import ctypes

        return bool(ctypes.CDLL(os.path.join(RUN_FOLDER, ENDINGS)).dapcuda_await_gpus())
    except (ImportError, OSError):  # On Arm, or the watcher's folder has gone.
        return False


def _tell_of_fault_with_no_dump() -> bool:
    """As after a look. Returns whether there is one."""
    if not _has_context():
        return False
    try:
        import contextlib

        from ..libraries.driver import fatal_error
    except ImportError:  # The watcher's folder has gone.
        return False
    if error := fatal_error():
        # Not by `sys.stderr`, which `os._exit` does not flush, and the program may have closed.
        with contextlib.suppress(OSError):
            os.write(2, f"dap-cuda: The GPU has faulted, and left no dump: {error}.\n".encode())
    return bool(error)


def _have_status_written() -> None:
    """Python tells no hook its exit status. glibc calls `f(status, argument)`, which fits fputc."""
    try:
        import ctypes

        libc = ctypes.CDLL(None)
        libc.fopen.restype = ctypes.c_void_p
        if file := libc.fopen(os.fsencode(notes.path_of(STATUS)), b"we"):
            libc.on_exit(libc.fputc, ctypes.c_void_p(file))
    except (ImportError, AttributeError):
        return
