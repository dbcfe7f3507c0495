"""Starts the adapter's copy of debugpy in the program, connected straight to the adapter."""

from __future__ import annotations

import contextlib
import os
import sys

from . import DEBUGPY_FILE, DEBUGPY_SOCKET, FAILED, FIRST_THREAD_ID, GATE_PIPE, HELLO, watch
from .ending import SPARE_INTERRUPT, catch_spare_interrupt, unwind_past_evaluations
from .handover import short_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from collections.abc import Iterator
    from typing import Any

# debugpy's threads leave these to the program's. cuda-gdb may send others to any thread.
_PROGRAMS_SIGNALS = ("ALRM", "CHLD", "HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "WINCH")
_run_folders: dict[socket.socket, str] = {}
_gate_pipes: list[int] = []


def start(run_folder: str, is_late: bool = False) -> None:
    """It is late in a worker, which has been running the program's code for a while."""
    if not is_late:
        catch_spare_interrupt()
    try:
        with open(os.path.join(run_folder, DEBUGPY_FILE), "rb") as file:
            folder = os.fsdecode(file.read())
        # Whatever this process starts or becomes must not take the same link.
        os.remove(file.name)
    except OSError:
        return
    with _leaving_no_mark(is_late):
        link = _connect(run_folder)
        try:
            _attach(folder, run_folder, link, is_late)
        except Exception as error:
            version = ".".join(map(str, sys.version_info[:2]))
            _send(link, FAILED, {"error": f"{error!r}, under Python {version}"})
            link.close()


def close_gate() -> None:
    """For a process that goes on without the debugger."""
    while _gate_pipes:
        os.close(_gate_pipes.pop())


def _load(folder: str) -> Any:
    import importlib.util
    import threading

    from . import tracers

    # A forked worker has it from its parent.
    if folder + os.sep not in watch.ignored:
        # By path, since the rest of the adapter's environment is not for the program to see.
        origin = os.path.join(folder, "__init__.py")
        spec = importlib.util.spec_from_file_location("debugpy", origin)
        assert spec
        assert spec.loader
        sys.modules["debugpy"] = importlib.util.module_from_spec(spec)
        watch.ignored += (folder + os.sep,)
        watch.is_ours = lambda: hasattr(threading.current_thread(), "is_pydev_daemon_thread")
        spec.loader.exec_module(sys.modules["debugpy"])
        with tracers.choosing_the_tool_id():
            __import__("debugpy.server")
        tracers.share(sys.modules["pydevd"], _give_up)
        with contextlib.suppress(ImportError):  # Python can be built without ctypes.
            from .recursion import make_room

            make_room(sys.modules["pydevd"])
        _number_threads_as_the_system_does()
        _hang_up_if_the_writer_ends(sys.modules["pydevd"])
        _take_over_conditions(sys.modules["pydevd"])
        _compile_once_for_all_breakpoints()
        _retrace_once_for_all_breakpoints()
        _show_uncaught_where_raised()
        unwind_past_evaluations(sys.modules["pydevd"])
    return sys.modules["pydevd"]


def _attach(folder: str, run_folder: str, link: socket.socket, is_late: bool) -> None:
    from . import entry, gate

    pydevd = _load(folder)
    if not is_late:
        entry.take_over(pydevd)
    _run_folders[link] = run_folder
    pipe = os.open(os.path.join(run_folder, GATE_PIPE), os.O_RDONLY | os.O_NONBLOCK)
    _gate_pipes.append(gate.out_of_the_way(pipe))
    _send(link, HELLO, gate.build(_gate_pipes[-1]))
    # A socket in the run's private folder, in place of a TCP port that any user could reach.
    pydevd.start_client = lambda host, port: link
    hidden = (folder, os.path.dirname(os.path.dirname(__file__)))
    # Tracing the threads that exist would reach into debugpy's own, which can kill them.
    pydevd.settrace(
        "adapter",
        suspend=False,
        trace_only_current_thread=True,
        notify_stdin=False,
        dont_trace_start_patterns=hidden,
    )
    pydevd.get_global_debugger().patch_threads()
    os.register_at_fork(after_in_child=lambda: _let_go(pydevd, link))
    if pydevd.PYDEVD_USE_SYS_MONITORING:
        return
    if is_late:
        _trace_running_threads(pydevd.get_global_debugger().trace_dispatch)
    else:
        _trace_from_main(pydevd.get_global_debugger().trace_dispatch)


def _give_up(reason: str) -> None:
    """With nobody to resume it, the debugger must stop the program no more."""
    debugger = sys.modules["pydevd"].get_global_debugger()
    if debugger and not debugger.pydb_disposed:
        debugger.pydb_disposed = True
        with contextlib.suppress(OSError), _connect(_run_folders[debugger.writer.sock]) as another:
            _send(another, FAILED, {"error": reason})


def _hang_up_if_the_writer_ends(pydevd: Any) -> None:
    """Without that thread, debugpy would go on stopping the program and tell nobody."""
    import socket

    run = pydevd.WriterThread.run

    def run_and_hang_up(thread: Any) -> None:
        link = thread.sock
        run(thread)
        try:
            link.shutdown(socket.SHUT_RDWR)
        except OSError:
            with contextlib.suppress(OSError), _connect(_run_folders[link]) as another:
                _send(another, FAILED, {"error": "the program has closed its file descriptor"})

    pydevd.WriterThread.run = run_and_hang_up


def _take_over_conditions(pydevd: Any) -> None:
    """Hits count, and messages are evaluated, only where the condition holds, as in cuda-gdb."""
    from .expressions import truth_of

    evaluate_message = pydevd.PyDB.handle_breakpoint_expression

    def condition_holds(debugger: Any, point: Any, frame: Any) -> bool:
        holds, problem = truth_of(point.condition, frame)
        if problem and not hasattr(point, "was_explained"):
            point.was_explained = True
            place = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
            text = (
                f"Breakpoint {place} is passed whenever its condition `{point.condition}` "
                f"cannot be evaluated: {problem}"
            )
            debugger.writer.add_command(debugger.cmd_factory.make_warning_message(text))
        return holds

    def fires(debugger: Any, info: Any, point: Any, frame: Any) -> bool:
        if point.condition and not condition_holds(debugger, point, frame):
            return False
        if getattr(point, "hit_condition", None) and not point.handle_hit_condition(frame):
            return False
        if point.expression is not None:
            evaluate_message(debugger, point, info, frame)
        return True

    def before_condition(debugger: Any, point: Any, info: Any, frame: Any) -> None:
        if not point.has_condition:
            evaluate_message(debugger, point, info, frame)

    pydevd.PyDB.handle_breakpoint_condition = fires
    pydevd.PyDB.handle_breakpoint_expression = before_condition


def _compile_once_for_all_breakpoints() -> None:
    """debugpy compiles a file for each of its breakpoints, to find the lines that have code."""
    import functools

    api = vars(sys.modules["_pydevd_bundle.pydevd_api"])
    find = api["_get_code_lines"]

    @functools.lru_cache(maxsize=8)
    def lines_of(path: str, content: bytes) -> list[int]:
        try:
            return sorted(set(find(path)))
        except (SyntaxError, ValueError):
            return []

    def code_lines(code: Any) -> Any:
        if not isinstance(code, str):
            return find(code)
        with open(code, "rb") as file:
            return lines_of(code, file.read())

    api["_get_code_lines"] = code_lines


def _retrace_once_for_all_breakpoints() -> None:
    """After each breakpoint of a request, debugpy reads the code of every running frame again."""
    processor = sys.modules["_pydevd_bundle.pydevd_process_net_command_json"]
    set_breakpoints = processor.PyDevJsonCommandProcessor.on_setbreakpoints_request

    def set_all(self: Any, debugger: Any, request: Any) -> Any:
        removals: list[bool] = []
        debugger.on_breakpoints_changed = lambda removed=False: removals.append(removed)
        try:
            return set_breakpoints(self, debugger, request)
        finally:
            del debugger.on_breakpoints_changed
            if removals:
                debugger.on_breakpoints_changed(removed=all(removals))

    processor.PyDevJsonCommandProcessor.on_setbreakpoints_request = set_all


def _show_uncaught_where_raised() -> None:
    """At an uncaught exception, debugpy would say that it is paused in the outermost frame."""
    utilities = vars(sys.modules["_pydevd_bundle.pydevd_frame_utils"])
    create = utilities["create_frames_list_from_traceback"]

    def unmarked(*arguments: Any, exception_type: str | None = None) -> Any:
        frames = create(*arguments, exception_type=exception_type)
        if exception_type == utilities["EXCEPTION_TYPE_UNHANDLED"]:
            frames.current_frame = None
        return frames

    utilities["create_frames_list_from_traceback"] = unmarked


def _trace_running_threads(dispatch: Any) -> None:
    import threading

    others = [
        each.ident
        for each in threading.enumerate()
        if each is not threading.current_thread() and not hasattr(each, "is_pydev_daemon_thread")
    ]
    if others:
        sys.modules["pydevd_tracing"].set_trace_to_threads(dispatch, others, False)
        sys.modules["pydevd"].get_global_debugger().set_tracing_for_untraced_contexts()


def _trace_from_main(dispatch: Any) -> None:
    """Before Python 3.12, debugpy takes the outermost frame that it first sees for the program's.

    That would be of `site`, and then no exception would ever count as uncaught.
    """
    set_trace = sys.modules["pydevd_tracing"].SetTrace

    def wait(frame: Any, event: str, argument: Any) -> Any:
        if frame.f_back or frame.f_globals.get("__name__") not in ("__main__", "runpy"):
            return None
        set_trace(dispatch)
        return dispatch(frame, event, argument)

    frame: Any = sys._getframe()
    while frame:
        frame.f_trace, frame = None, frame.f_back
    set_trace(wait)


def _let_go(pydevd: Any, link: socket.socket) -> None:
    """A forked child has none of debugpy's threads, so it would hang at its first breakpoint."""
    if debugger := pydevd.get_global_debugger():
        debugger.pydb_disposed = True
        pydevd.settrace_forked(setup_tracing=False)
        link.close()


def _number_threads_as_the_system_does() -> None:
    """So that the adapter can tell which of cuda-gdb's threads each one is."""
    import threading

    schema = sys.modules["_pydevd_bundle._debug_adapter.pydevd_base_schema"].BaseSchema
    translate = schema._translate_id_to_dap

    def to_number(name: object) -> Any:
        # A thread that is only just starting has no id from the system yet.
        if isinstance(name, str) and schema._obj_id_to_dap_id.get(name, 0) < FIRST_THREAD_ID:
            for thread in threading.enumerate():
                if getattr(thread, "__pydevd_id__", None) == name and thread.native_id:
                    number = schema._obj_id_to_dap_id[name] = FIRST_THREAD_ID + thread.native_id
                    schema._dap_id_to_obj_id[number] = name
        return translate(name)

    schema._translate_id_to_dap = staticmethod(to_number)


def _connect(run_folder: str) -> socket.socket:
    import socket

    from .gate import out_of_the_way

    link = socket.socket(fileno=out_of_the_way(socket.socket(socket.AF_UNIX).detach()))
    with short_path(os.path.join(run_folder, DEBUGPY_SOCKET)) as path:
        link.connect(path)
    return link


def _send(link: socket.socket, event: str, body: dict[str, Any]) -> None:
    import json

    data = json.dumps({"type": "event", "event": event, "body": body}).encode()
    link.sendall(b"Content-Length: %d\r\n\r\n%b" % (len(data), data))


@contextlib.contextmanager
def _leaving_no_mark(is_late: bool) -> Iterator[None]:
    modules, path, environment = set(sys.modules), sys.path[:], dict(os.environ)
    import itertools
    import signal
    import threading
    import warnings

    # The program's first thread is still Thread-1.
    thread_numbers = vars(threading)["_counter"]
    vars(threading)["_counter"] = itertools.count(1).__next__
    numbers = [getattr(signal, f"SIG{name}") for name in _PROGRAMS_SIGNALS]
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [*numbers, SPARE_INTERRUPT])
    # It would warn that it cannot stop in the standard library's frozen modules.
    os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        vars(threading)["_counter"] = thread_numbers
        sys.path[:] = path
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        if not is_late:
            _forget_namesakes(sys.modules.keys() - modules)


def _forget_namesakes(imported: set[str]) -> None:
    """The program's own `queue.py` must not lose to the one that debugpy has imported."""
    script = sys.argv[0]
    folder = os.getcwd() if script == "-m" else os.path.dirname(os.path.realpath(script))
    for name in imported:
        place = os.path.join(folder, name.partition(".")[0])
        if os.path.isfile(place + ".py") or os.path.isfile(os.path.join(place, "__init__.py")):
            del sys.modules[name]
