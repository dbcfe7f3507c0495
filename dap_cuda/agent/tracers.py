"""Lets the program trace itself, as coverage.py does, without putting debugpy out.

Before Python 3.12 a thread has one trace function, so one of ours calls both. From 3.12 debugpy is
a tool of `sys.monitoring`, and takes the id that others are least likely to want.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

# Python gives 0, 1, 2 and 5 a purpose, and Hypothesis takes 3.
_TOOL_ID = 4
_set_trace, _get_trace = sys.settrace, sys.gettrace


@contextlib.contextmanager
def choosing_the_tool_id() -> Iterator[None]:
    """Import debugpy's debugger inside this. It keeps the `sys.monitoring` that it finds."""
    real = vars(sys).get("monitoring")
    if real:
        vars(sys)["monitoring"] = types.SimpleNamespace(**{**vars(real), "DEBUGGER_ID": _TOOL_ID})
    try:
        yield
    finally:
        if real:
            vars(sys)["monitoring"] = real


def share(pydevd: Any, give_up: Callable[[str], None]) -> None:
    """`give_up` is told why debugpy can stop the program no more."""
    if pydevd.PYDEVD_USE_SYS_MONITORING:
        _watch_the_tool_id(pydevd, give_up)
    else:
        _Sharing(pydevd, give_up).install()


def _watch_the_tool_id(pydevd: Any, give_up: Callable[[str], None]) -> None:
    monitoring = vars(sys)["monitoring"]

    def watched(function: Any) -> Any:
        def call(tool: Any, *arguments: Any) -> Any:
            if tool == _TOOL_ID and monitoring.get_tool(tool) == "pydevd":
                pydevd.pydevd_sys_monitoring.stop_monitoring(all_threads=True)
                give_up(f"the program has taken debugpy's sys.monitoring tool id, {_TOOL_ID}")
            return function(tool, *arguments)

        return call

    names = {"use_tool_id", "free_tool_id", "clear_tool_id", "set_events", "register_callback"}
    for name in names & vars(monitoring).keys():
        setattr(monitoring, name, watched(getattr(monitoring, name)))


class _Thread(threading.local):
    """A thread's two trace functions: debugpy's, and the program's."""

    ours: Any = None
    theirs: Any = None
    # While this is set, calls are not the program's, and a new real trace function is no news.
    is_busy = False


_thread = _Thread()


def _is_ours(function: Any) -> bool:
    if isinstance(function, functools.partial):
        function = function.func
    owner = getattr(function, "__self__", function)
    module = getattr(function, "__module__", None) or type(owner).__module__
    return str(module).startswith(("pydevd", "_pydev", __package__ or __name__))


class _Frame:
    """A frame's two trace functions."""

    __slots__ = ("ours", "sharing", "theirs")

    def __init__(self, sharing: _Sharing, ours: Any, theirs: Any) -> None:
        self.sharing, self.ours, self.theirs = sharing, ours, theirs

    def __call__(self, frame: Any, event: str, argument: Any) -> Any:
        # Each may set `f_trace`, and what it returns counts only if that is not None.
        if self.theirs and _thread.theirs:
            frame.f_trace = self.theirs
            self.theirs = self.sharing.call_theirs(self.theirs, frame, event, argument)
        if self.ours:
            frame.f_trace = self.ours
            self.ours = self.ours(frame, event, argument) or frame.f_trace
        if isinstance(self.ours, _Frame):
            self.ours = self.ours.ours
        frame.f_trace = self
        return self


class _Sharing:
    def __init__(self, pydevd: Any, give_up: Callable[[str], None]) -> None:
        self._pydevd = pydevd
        self._give_up = give_up
        self._tracing: Any = sys.modules["pydevd_tracing"]

    def install(self) -> None:
        tracing = self._tracing
        # debugpy would put a function in the place of `sys.settrace` that only warns.
        tracing.TracingFunctionHolder._original_tracing = _set_trace
        tracing.restore_sys_set_trace_func = lambda: None
        tracing.SetTrace = self._set_ours
        self._pydevd.PyDB.set_trace_for_frame_and_parents = self._trace_frames
        self._keep_outer_frames(sys.modules["_pydevd_bundle.pydevd_trace_dispatch"])
        if (earlier := _get_trace()) and not _is_ours(earlier):
            _thread.theirs = earlier
        sys.settrace, sys.gettrace = self._set_theirs, lambda: _thread.theirs or _get_trace()
        sys.addaudithook(self._on_audit)

    def call_theirs(self, function: Any, frame: Any, event: str, argument: Any) -> Any:
        """Returns the frame's next function. A tracer in C may install or remove itself here."""
        before, _thread.is_busy = _thread.theirs, True
        try:
            result = function(frame, event, argument) or frame.f_trace
        finally:
            _thread.is_busy = False
        if (now := _get_trace()) is None or not _is_ours(now):
            _thread.theirs = now
            self._apply()
        if _thread.theirs is not before:
            self._join_frames(frame.f_back)
        return result.theirs if isinstance(result, _Frame) else result

    def _on_call(self, frame: Any, event: str, argument: Any) -> Any:
        if _thread.is_busy or frame.f_globals is globals():
            return None
        # A generator comes back with the functions that it had.
        kept = frame.f_trace if isinstance(frame.f_trace, _Frame) else _Frame(self, None, None)
        frame.f_trace = kept.theirs
        theirs = _thread.theirs and self.call_theirs(_thread.theirs, frame, event, argument)
        return self._enter(frame, theirs)

    def _enter(self, frame: Any, theirs: Any) -> Any:
        frame.f_trace = None
        ours = _thread.ours and (_thread.ours(frame, "call", None) or frame.f_trace)
        frame.f_trace = _Frame(self, ours, theirs) if theirs else ours
        return frame.f_trace

    def _set_ours(self, function: Any) -> None:
        _thread.ours = function
        # A tracer that raised in one of debugpy's own threads would end it.
        if function is None and hasattr(threading.current_thread(), "is_pydev_daemon_thread"):
            _thread.theirs = None
        self._apply()

    def _set_theirs(self, function: Any) -> None:
        is_ours = function is not None and _is_ours(function)
        _thread.theirs = None if is_ours else function
        if is_ours and not _thread.ours:
            _thread.ours = function
        was_busy, _thread.is_busy = _thread.is_busy, True
        try:
            self._apply()
            self._join_frames(sys._getframe(1))
        finally:
            _thread.is_busy = was_busy

    def _apply(self) -> None:
        """Set in debugpy's own way, a function would lose a RecursionError to the audit hooks."""
        was_busy, _thread.is_busy = _thread.is_busy, True
        try:
            _set_trace(self._on_call if _thread.theirs else _thread.ours)
        finally:
            _thread.is_busy = was_busy

    def _on_audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """C code is about to set the trace function. Only a profile function runs after that."""
        if event != "sys.settrace" or _thread.is_busy or not _thread.ours:
            return
        if sys.getprofile() is None:
            sys.setprofile(self._take_back)
        elif sys.getprofile() != self._take_back:
            self._give_up("the program has set a trace function while it is being profiled")

    def _take_back(self, frame: Any, event: str, argument: Any) -> None:
        sys.setprofile(None)
        now = _get_trace()
        if now is not None and _is_ours(now):
            return
        _thread.theirs = now
        self._apply()
        if event == "call":
            self._enter(frame, frame.f_trace)
        self._join_frames(frame)

    def _join_frames(self, frame: Any) -> None:
        """Gives debugpy its part in the running frames, whose functions may have been replaced."""
        debugger = self._pydevd.get_global_debugger()
        while frame and debugger and _thread.ours:
            held = frame.f_trace
            if not (held and _is_ours(held)) and debugger.get_file_type(frame) is None:
                frame.f_trace = _Frame(self, debugger.trace_dispatch, held)
            frame = frame.f_back

    def _trace_frames(self, thread: object, frame: Any, disable: bool = False) -> None:
        debugger = self._pydevd.get_global_debugger()
        while frame and debugger:
            if isinstance(frame, types.FrameType) and debugger.get_file_type(frame) is None:
                self._give(frame, frame.f_trace, None if disable else debugger.trace_dispatch)
            frame = frame.f_back

    def _give(self, frame: Any, held: Any, ours: Any) -> None:
        """Sets debugpy's function for a frame, and keeps the program's."""
        if isinstance(held, _Frame):
            held.ours, frame.f_trace = ours, held
        else:
            frame.f_trace = _Frame(self, ours, held) if held and not _is_ours(held) else ours

    def _keep_outer_frames(self, dispatching: Any) -> None:
        """As debugpy first sees a thread, it sets the function of an outer frame."""
        original = dispatching.fix_top_level_trace_and_get_trace_func

        def fix(debugger: Any, frame: Any) -> Any:
            shared, outer = [], frame.f_back
            while outer and _thread.theirs:
                shared.append((outer, outer.f_trace))
                outer = outer.f_back
            result = original(debugger, frame)
            for outer, held in shared:
                if outer.f_trace is not held:
                    self._give(outer, held, outer.f_trace)
            return result

        self._pydevd.fix_top_level_trace_and_get_trace_func = fix
