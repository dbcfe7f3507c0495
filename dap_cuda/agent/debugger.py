"""Starts the adapter's copy of debugpy in the program, connected straight to the adapter."""

from __future__ import annotations

import contextlib
import os
import sys

from . import DEBUGPY_FILE, DEBUGPY_SOCKET, FAILED, FIRST_THREAD_ID, GATE_SOCKET, HELLO, STEP, watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from collections.abc import Iterator
    from typing import Any

_GATE_SECONDS = 10
_TP_FINALIZE = 80


def start() -> None:
    try:
        with open(os.path.join(watch.RUN_FOLDER, DEBUGPY_FILE), "rb") as file:
            folder = os.fsdecode(file.read())
    except OSError:
        return
    with _leaving_no_mark():
        link = _connect(DEBUGPY_SOCKET)
        try:
            _attach(folder, link)
        except Exception as error:
            version = ".".join(map(str, sys.version_info[:2]))
            _send(link, FAILED, {"error": f"{error!r}, under Python {version}"})
            link.close()


def _attach(folder: str, link: socket.socket) -> None:
    import importlib.util
    import threading

    # By path, since the rest of the adapter's environment is not for the program to see.
    spec = importlib.util.spec_from_file_location("debugpy", os.path.join(folder, "__init__.py"))
    assert spec
    assert spec.loader
    sys.modules["debugpy"] = importlib.util.module_from_spec(spec)
    watch.ignored += (folder + os.sep,)
    watch.is_ours = lambda: hasattr(threading.current_thread(), "is_pydev_daemon_thread")
    spec.loader.exec_module(sys.modules["debugpy"])
    __import__("debugpy.server")
    pydevd: Any = sys.modules["pydevd"]
    _number_threads_as_the_system_does()
    _send(link, HELLO, _gate_addresses())
    # A socket in the run's private folder, in place of a TCP port that any user could reach.
    pydevd.start_client = lambda host, port: link
    hidden = (folder, os.path.dirname(os.path.dirname(__file__)))
    _hang_up_if_the_writer_ends(pydevd, link)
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
    if sys.gettrace():
        _trace_from_main(pydevd.get_global_debugger().trace_dispatch)


def _hang_up_if_the_writer_ends(pydevd: Any, link: socket.socket) -> None:
    """Without that thread, debugpy would go on stopping the program and tell nobody."""
    import socket

    run = pydevd.WriterThread.run

    def run_and_hang_up(thread: Any) -> None:
        run(thread)
        with contextlib.suppress(OSError):
            link.shutdown(socket.SHUT_RDWR)

    pydevd.WriterThread.run = run_and_hang_up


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


class _Gate:
    """The adapter sends a thread through here on its way back from native code.

    It is a finalizer, since Python keeps an exception that is being raised safe around those.
    """

    def __del__(self) -> None:
        with contextlib.suppress(Exception), _connect(GATE_SOCKET) as gate:
            gate.settimeout(_GATE_SECONDS)
            # The answer comes once debugpy has caught up with what changed while it was frozen.
            if gate.recv(len(STEP)) == STEP:
                _stop_on_next_line(sys._getframe(1))


def _stop_on_next_line(innermost: Any) -> None:
    pydevd: Any = sys.modules["pydevd"]
    debugger = pydevd.get_global_debugger()
    frame = innermost
    while frame and (
        debugger.get_file_type(frame)
        or (debugger.get_use_libraries_filter() and not debugger.in_project_scope(frame))
    ):
        frame = frame.f_back
    pydevd.settrace(trace_only_current_thread=True, stop_at_frame=frame or innermost)
    # Or the stop would be reported as a breakpoint.
    state = sys.modules["threading"].current_thread().additional_info
    state.pydev_original_step_cmd = state.pydev_step_cmd


def _gate_addresses() -> dict[str, int]:
    try:
        import ctypes
    except ImportError:
        return {}
    # These are copies, so the program's own use of ctypes.pythonapi is as it was.
    get_slot, keep = ctypes.pythonapi["PyType_GetSlot"], ctypes.pythonapi["Py_IncRef"]
    get_slot.restype = ctypes.c_void_p
    gate = _Gate()
    keep(ctypes.py_object(gate))
    # A function that no program calls, for a breakpoint that the finalizer returns to.
    landing = ctypes.cast(ctypes.CDLL(None).strfry, ctypes.c_void_p).value
    function = get_slot(ctypes.py_object(_Gate), _TP_FINALIZE)
    return {"function": function, "argument": id(gate), "landing": landing or 0}


def _connect(name: str) -> socket.socket:
    import socket

    link = socket.socket(socket.AF_UNIX)
    with short_path(os.path.join(watch.RUN_FOLDER, name)) as path:
        link.connect(path)
    return link


@contextlib.contextmanager
def short_path(path: str) -> Iterator[str]:
    """A name for a file that fits in a socket's address."""
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        is_short = len(os.fsencode(path)) < 100
        yield path if is_short else f"/proc/self/fd/{folder}/{os.path.basename(path)}"
    finally:
        os.close(folder)


def _send(link: socket.socket, event: str, body: dict[str, Any]) -> None:
    import json

    data = json.dumps({"type": "event", "event": event, "body": body}).encode()
    link.sendall(b"Content-Length: %d\r\n\r\n%b" % (len(data), data))


@contextlib.contextmanager
def _leaving_no_mark() -> Iterator[None]:
    modules, path, environment = set(sys.modules), sys.path[:], dict(os.environ)
    import warnings

    # It would warn that it cannot stop in the standard library's frozen modules.
    os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        sys.path[:] = path
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        _forget_namesakes(sys.modules.keys() - modules)


def _forget_namesakes(imported: set[str]) -> None:
    """The program's own `queue.py` must not lose to the one that debugpy has imported."""
    script = sys.argv[0]
    folder = os.getcwd() if script == "-m" else os.path.dirname(os.path.realpath(script))
    for name in imported:
        place = os.path.join(folder, name.partition(".")[0])
        if os.path.isfile(place + ".py") or os.path.isfile(os.path.join(place, "__init__.py")):
            del sys.modules[name]
