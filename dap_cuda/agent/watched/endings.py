"""Notes how the process ended, and keeps a GPU fault from ending it with status 0."""

from __future__ import annotations

import atexit
import faulthandler
import os
import sys
import time

from ..watch import RUN_FOLDER
from ..watch_format import DUMP, ENDINGS, FAULT, NOTES, STACK, STATUS
from . import notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, NoReturn

# With dumps on, the driver notices a fault at a kernel's end only after the wait for that kernel.
_LATE_FAULT_SECONDS = 0.5
_DUMP_SECONDS = 60
_CONTEXT_THREAD = b"cuda-EvtHandlr\n"
_HALF_OF_TEXT = 2000
_MOST_FRAMES = 100

after_exception: Callable[[], object] = bool
_stack = -1
_has_failed = False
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
    # `sys.excepthook` itself is the program's to replace.
    sys.addaudithook(_on_event)
    atexit.register(_on_exit)
    # A worker that multiprocessing has forked ends so.
    os._exit = _note_and_exit
    sys.exit = _noting_handled(sys.exit)
    if quitter := getattr(sys.modules.get("_sitebuiltins"), "Quitter", None):
        quitter.__call__ = _noting_handled(quitter.__call__)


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


def follow_spawned(module: Any) -> None:
    """`torch.multiprocessing.spawn` catches a worker's exception, to pass it on."""
    import functools

    wrap = module._wrap
    module._wrap = functools.wraps(wrap)(lambda call, *others: wrap(_noting(call), *others))


def follow_processes(module: Any) -> None:
    """And multiprocessing catches it, to print it."""
    bootstrap = module.BaseProcess._bootstrap

    def bootstrap_and_note(process: Any, *arguments: Any, **options: Any) -> Any:
        process.run = _noting(process.run)
        return bootstrap(process, *arguments, **options)

    module.BaseProcess._bootstrap = bootstrap_and_note


def _noting(function: Any) -> Any:
    def call(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            _note(error)
            if error.__traceback__:
                error.__traceback__ = error.__traceback__.tb_next
            raise

    return call


def _noting_handled(function: Any) -> Any:
    """For a program that logs its exception, and exits."""

    def exit(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except SystemExit as leaving:
            _note_handled(leaving.code, leaving.__context__)
            raise

    # So that pickle finds it as `sys.exit`.
    exit.__module__, exit.__qualname__ = function.__module__, function.__qualname__
    return exit


def _note_handled(status: object, error: BaseException | None) -> None:
    is_success = status is None or (isinstance(status, int) and not status)
    if isinstance(error, Exception) and not (is_success or _is_in_sigterm_handler()):
        _write("handled", error)


def _is_in_sigterm_handler() -> bool:
    """The signal may have come in any `except` block."""
    signal = __import__("_signal")
    code = getattr(signal.getsignal(signal.SIGTERM), "__code__", None)
    frame: Any = sys._getframe()
    while frame and frame.f_code is not code:
        frame = frame.f_back
    return bool(frame)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "sys.excepthook" or sys._getframe().f_back:
        return
    # C code prints an exception this way too and goes on, as CuPy does for one in a destructor.
    if (error := getattr(sys, "last_value", None)) is not None and error is arguments[2]:
        _note(error)


def _note(error: BaseException) -> None:
    global _has_failed
    _has_failed = True
    _write("exception", error)


def _write(kind: str, error: BaseException) -> None:
    """Imports nothing: an `eval` in a module would make Python forget that Ctrl-C has ended it."""
    try:
        frames, entry = [], error.__traceback__
        while entry:
            code = entry.tb_frame.f_code
            frames.append((code.co_name, code.co_filename, entry.tb_lineno or 0))
            entry = entry.tb_next
        if len(text := str(error)) > 2 * _HALF_OF_TEXT:
            # One that quotes a traceback has the cause at its end.
            text = f"{text[:_HALF_OF_TEXT]}\n...\n{text[-_HALF_OF_TEXT:]}"
        facts = {"name": type(error).__name__, "text": text}
        notes.write(kind, frames=frames[::-1][:_MOST_FRAMES], cwd=os.getcwd(), **facts)
        after_exception()
    except Exception:  # One that left here would take the place of the program's own.
        return


def _note_and_exit(status: int) -> NoReturn:
    if isinstance(status, int) and (os.path.exists(notes.path_of(NOTES)) or _has_context()):
        _note_handled(status, sys.exc_info()[1])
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
    if not _has_failed:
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
