"""Notes where the process was as it ended, and keeps a GPU fault from ending it with status 0."""

from __future__ import annotations

import atexit
import faulthandler
import os
import sys
import time

from ..watch_format import DUMP, FAULT, STACK, TRIGGER
from . import notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# With dumps on, the driver notices a fault at a kernel's end only after the wait for that kernel.
_LATE_FAULT_SECONDS = 0.5
_DUMP_SECONDS = 60
_MOST_CHARACTERS = 2000
_MOST_FRAMES = 100

after_exception: Callable[[], object] = bool
_stack = -1
_has_failed = False


def start() -> None:
    global _stack
    signal = __import__("_signal")
    _stack = notes.open_aside(notes.path_of(STACK))
    with open("/proc/self/status") as status:
        caught = next(int(line.split()[1], 16) for line in status if line.startswith("SigCgt"))
    # A Java machine takes SIGSEGV all the time.
    if not caught >> (signal.SIGSEGV - 1) & 1:
        faulthandler.enable(_stack)
    if signal.getsignal(signal.SIGTERM) != signal.SIG_IGN:
        faulthandler.register(signal.SIGTERM, _stack, chain=True)
    os.register_at_fork(after_in_child=lambda: write_stacks_to(os.devnull))
    # `sys.excepthook` itself is the program's to replace.
    sys.addaudithook(_on_event)
    atexit.register(_on_exit)


def write_stacks_to(path: str) -> None:
    try:
        notes.redirect(_stack, path)
    except OSError:
        return


def follow_spawned(module: Any) -> None:
    """`torch.multiprocessing.spawn` catches a worker's exception, to pass it on."""
    import functools

    wrap = module._wrap

    @functools.wraps(wrap)
    def wrap_and_note(function: Any, *others: Any) -> Any:
        def call(*arguments: Any) -> Any:
            try:
                return function(*arguments)
            except Exception as error:
                _note(error)
                raise

        return wrap(call, *others)

    module._wrap = wrap_and_note


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "sys.excepthook":
        _note(arguments[2])


def _note(error: BaseException) -> None:
    global _has_failed
    _has_failed = True
    try:
        import traceback

        frames = [
            (frame.f_code.co_name, frame.f_code.co_filename, line or 0)
            for frame, line in traceback.walk_tb(error.__traceback__)
        ]
        facts = {"name": type(error).__name__, "text": str(error)[:_MOST_CHARACTERS]}
        notes.write("exception", frames=frames[::-1][:_MOST_FRAMES], cwd=os.getcwd(), **facts)
        after_exception()
    except Exception:  # One that left here would take the place of the program's own.
        return


def _on_exit() -> None:
    notes.write("exit")
    dump, fault = notes.path_of(DUMP), notes.path_of(FAULT)
    if os.path.exists(notes.path_of(TRIGGER)):
        time.sleep(_LATE_FAULT_SECONDS)
    deadline = time.monotonic() + _DUMP_SECONDS
    while os.path.exists(dump) and not os.path.exists(fault) and time.monotonic() < deadline:
        time.sleep(0.05)
    if (os.path.exists(fault) or os.path.exists(dump)) and not _has_failed:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(1)
