"""Notes the exception that ends the process, also one that it logs before it exits."""

from __future__ import annotations

import _thread
import os
import sys

from ..watch_format import NOTES
from . import notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType, ModuleType
    from typing import Any, Callable

_HALF_OF_TEXT = 2000
_MOST_FRAMES = 100
# Click and Typer raise these in place of SystemExit.
_OF_EXITING = ("Exit", "Abort")

after_exception: Callable[[], object] = bool
has_failed = False


class Replacement:
    """For a built-in function. A Python function would become a method in a class's body."""

    def __init__(self, module: ModuleType, name: str, call: Callable[..., Any]) -> None:
        self.__wrapped__, self._call = getattr(module, name), call
        self.__module__, self.__doc__ = module.__name__, self.__wrapped__.__doc__
        self.__name__ = self.__qualname__ = name

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._call(*arguments, **options)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


class _Leaving:
    """Lives in a SystemExit's traceback, and so is freed by whoever has caught that."""

    def __del__(self) -> None:
        try:
            catcher = sys._getframe().f_back
            # multiprocessing makes a status of it, as the interpreter does.
            if catcher and catcher.f_code.co_name != "_bootstrap":
                notes.write("leaving", status=0)
        except Exception:  # Python is shutting down.
            return


def start() -> None:
    # `sys.excepthook` itself is the program's to replace.
    sys.addaudithook(_on_event)
    sys.exit = Replacement(sys, "exit", _noting_exit(sys.exit))
    if quitter := getattr(sys.modules.get("_sitebuiltins"), "Quitter", None):
        quitter.__call__ = _noting_exit(quitter.__call__)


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


def _noting_exit(function: Any) -> Any:
    def exit(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except SystemExit as raised:
            # In another thread, it ends only that.
            if _thread.get_native_id() == os.getpid() and os.path.exists(notes.path_of(NOTES)):
                note_leaving(raised.code, raised.__context__)
                _leaving = _Leaving()
            raise

    return exit


def note_leaving(code: object, handled: BaseException | None) -> None:
    status = code & 255 if isinstance(code, int) else int(code is not None)
    while handled is not None and type(handled).__name__ in _OF_EXITING:
        handled = handled.__context__
    try:
        if status and isinstance(handled, Exception) and not _is_in_signal_handler():
            notes.write("leaving", status=status, cause=_described(handled))
            after_exception()
        else:
            notes.write("leaving", status=status)
    except Exception:  # One that left here would take the place of the program's own.
        return


def _is_in_signal_handler() -> bool:
    """A signal may come in any `except` block. Its handler is given its caller's frame."""
    signal = __import__("_signal")
    # For a handler that has deleted its arguments.
    codes = [getattr(signal.getsignal(each), "__code__", None) for each in signal.valid_signals()]
    return any(
        frame.f_code in codes or any(each is frame.f_back for each in _arguments_of(frame))
        for frame in _stack_from(sys._getframe())
        # To read our own locals would tie the SystemExit into a cycle.
        if frame.f_back and frame.f_globals is not globals()
    )


def _arguments_of(frame: FrameType) -> Iterator[object]:
    code = frame.f_code
    for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + 1]:
        value = frame.f_locals.get(name)
        yield from value if type(value) is tuple else [value]


def _stack_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "sys.excepthook" or sys._getframe().f_back:
        return
    # C code prints an exception this way too and goes on, as CuPy does for one in a destructor.
    if (error := getattr(sys, "last_value", None)) is not None and error is arguments[2]:
        _note(error)


def _note(error: BaseException) -> None:
    global has_failed
    has_failed = True
    try:
        notes.write("exception", **_described(error))
        after_exception()
    except Exception:  # One that left here would take the place of the program's own.
        return


def _described(error: BaseException) -> dict[str, object]:
    """Imports nothing: an `eval` in a module would make Python forget that Ctrl-C has ended it."""
    entry = error.__traceback__
    # A traceback ends at the frame that has caught it, which may be a library's.
    places = [(e, e.f_lineno) for e in _stack_from(entry.tb_frame.f_back if entry else None)]
    while entry:
        places.insert(0, (entry.tb_frame, entry.tb_lineno))
        entry = entry.tb_next
    frames = [(e.f_code.co_name, e.f_code.co_filename, at or 0) for e, at in places[:_MOST_FRAMES]]
    # A DataLoader's KeyError gives a subclass, whose `repr` has no quotes.
    text = str.__str__(str(error))
    if len(text) > 2 * _HALF_OF_TEXT:
        # One that quotes a traceback has the cause at its end.
        text = f"{text[:_HALF_OF_TEXT]}\n...\n{text[-_HALF_OF_TEXT:]}"
    return {"name": type(error).__name__, "text": text, "frames": frames, "cwd": os.getcwd()}
