"""Notices when a process of the job is about to use the GPU, and gets it a debug session first.

An import is no such sign: every data loader imports PyTorch.
"""

from __future__ import annotations

import os
import sys
from _thread import RLock

from . import HUB_SOCKET, RECALL_FILE, RECALL_SIGNAL, debugger, handover, is_installed, watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Using one of these counts. So does a compile, by way of `link.ask`.
_LIBRARIES = (
    *("cupy", "cuda.core", "cuda.core.experimental", "numba.cuda", "pycuda.driver", "warp", "jax"),
    *("cuda.bindings.driver", "cuda.bindings.runtime", "cuda.bindings.nvrtc"),
)
_ENTRY_POINTS = ("cuInit", "nvrtcCreateProgram", "cudaMalloc", "cudaSetDevice")
_HUB = os.path.join(watch.RUN_FOLDER, HUB_SOCKET)
_SERVICES = (b"multiprocessing.forkserver", b"multiprocessing.resource_tracker")


class _State:
    def __init__(self) -> None:
        # Whether this process has yet to ask for a debug session.
        self.is_armed = False
        self.is_recalled = False
        # Whether the user's code has used a GPU library, here or before a fork.
        self.has_used = False
        self.files: set[str] = set()
        self.number: int | None = None
        self.turn = RLock()
        self.watched: list[tuple[Any, type]] = []


_state = _State()


def start() -> bool:
    """Returns whether workers are debugged, and so need the agent too."""
    if not os.path.exists(_HUB):
        watch.listeners["multiprocessing.popen_fork"] = _mention_workers
        return False
    watch.listeners.update(dict.fromkeys(_LIBRARIES, _watch_library))
    watch.listeners["torch.cuda"] = _watch_torch
    watch.listeners["multiprocessing.process"] = _watch_processes
    for name in watch.listeners.keys() & sys.modules.keys():
        watch.listeners[name](sys.modules[name])
    sys.addaudithook(_on_event)
    os.register_at_fork(after_in_child=_on_fork)
    _state.is_armed = not _is_traced() and not any(each in _proc("cmdline") for each in _SERVICES)
    return True


def start_debugging() -> None:
    if not os.path.exists(_HUB) or _is_traced():
        debugger.start(watch.RUN_FOLDER)


def on_gpu_use() -> None:
    _state.has_used = True
    _stop_watching()
    _ask_for_session()


def _ask_for_session(files: list[str] | None = None, is_late: bool = True) -> None:
    """With `files`, it may never use the GPU, and gets one only for Python breakpoints in them."""
    with _state.turn:
        if not _state.is_armed or files == []:
            return
        _state.is_armed = _state.is_recalled = False
        facts = {"number": _number(), "is_listening": _listen(files is not None)}
        answer = handover.hand_over(_HUB, files=files and list(map(_whole, files)), **facts)
        _state.is_armed = answer is None and files is not None
        if answer:
            _listen(False)
            debugger.start(answer["folder"], is_late)
        elif _state.is_recalled:
            _ask_for_session(list(_state.files), is_late)


def _listen(is_wanted: bool) -> bool:
    """For the signal that a breakpoint has been set. A thread would make each fork unsafe."""
    import _signal  # type: ignore[import-not-found]

    number = getattr(_signal, RECALL_SIGNAL)
    handler = _signal.getsignal(number)
    is_wanted = is_wanted and os.path.exists(os.path.join(watch.RUN_FOLDER, RECALL_FILE))
    if handler in (_signal.SIG_DFL, _on_recall) and is_wanted != (handler is _on_recall):
        try:
            _signal.signal(number, _on_recall if is_wanted else _signal.SIG_DFL)
        except ValueError:  # This is not the main thread.
            return handler is _on_recall
    return _signal.getsignal(number) is _on_recall


def _on_recall(number: int, frame: object) -> None:
    _state.is_recalled = True
    _ask_for_session(list(_state.files))


def _whole(path: str) -> str:
    try:
        return os.path.realpath(path)
    except OSError:  # The working folder has been removed.
        return path


def _number() -> int | None:
    """multiprocessing counts from 1. While it imports the main module, only the name is set."""
    processes = sys.modules.get("multiprocessing.process")
    if _state.number is not None or processes is None:
        return _state.number
    tail = processes.current_process().name.rpartition("-")[2]
    return int(tail) - 1 if tail.isdecimal() and int(tail) else None


def _on_fork() -> None:
    _state.is_armed, _state.number, _state.turn = True, None, RLock()
    # debugpy names threads by it, and Python leaves it as it was in the parent.
    if threading := sys.modules.get("threading"):
        getattr(threading.current_thread(), "_set_native_id", bool)()


def _watch_processes(module: Any) -> None:
    bootstrap = module.BaseProcess._bootstrap

    def ask_and_bootstrap(process: Any, *args: Any, **keywords: Any) -> Any:
        target = getattr(process, "_target", None)
        if getattr(target, "__module__", "") == "torch.multiprocessing.spawn":
            _state.number = process._args[1]
        elif process._identity:
            _state.number = process._identity[-1] - 1
        # Names that were imported before the fork can be used unseen. But a child of a process
        # that has started CUDA cannot use it.
        is_sure = _state.has_used and not _has_started_cuda()
        _ask_for_session(None if is_sure else list(_state.files))
        return bootstrap(process, *args, **keywords)

    module.BaseProcess._bootstrap = ask_and_bootstrap


def _watch_library(module: Any) -> None:
    plain: Any = type(module)

    def get(self: Any, name: str) -> Any:
        if not name.startswith("_") and _is_users(sys._getframe(1).f_code.co_filename):
            on_gpu_use()
        return plain.__getattribute__(self, name)

    if not _state.has_used:
        _state.watched.append((module, plain))
        # cloudpickle knows a module by its exact type.
        methods = {"__getattribute__": get, "__reduce_ex__": _reduce_module}
        module.__class__ = type(plain.__name__, (plain,), methods)


def _reduce_module(module: Any, protocol: int) -> tuple[Any, ...]:
    return __import__("importlib").import_module, (module.__name__,)


def _stop_watching() -> None:
    while _state.watched:
        module, plain = _state.watched.pop()
        module.__class__ = plain


def _watch_torch(module: Any) -> None:
    lazy_init = module._lazy_init

    def ask_and_init() -> Any:
        module._lazy_init = lazy_init
        on_gpu_use()
        return lazy_init()

    module._lazy_init = ask_and_init


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "exec":
        _on_exec(getattr(arguments[0], "co_filename", ""))
        return
    if event == "ctypes.dlsym":
        is_use = arguments[1] in _ENTRY_POINTS and _is_users(_ctypes_caller())
    elif event in ("ctypes.dlopen", "import") and (_state.is_armed or not _state.has_used):
        path = str(arguments[event == "import"] or "")
        is_use = "/" in path and _is_users(path) and handover.has_gpu_code(path)
    else:
        return
    if is_use:
        on_gpu_use()


def _on_exec(name: str) -> None:
    if name.startswith("<") or not _is_users(name) or name in _state.files:
        return
    _state.files.add(name)
    # Nothing but the hook is on the stack when the main script is about to run.
    _ask_for_session([name], is_late=sys._getframe(1).f_back is not None)


def _ctypes_caller() -> str:
    frame = sys._getframe(2)
    while frame.f_back and "/ctypes/" in frame.f_code.co_filename:
        frame = frame.f_back
    return frame.f_code.co_filename


def _is_users(path: str) -> bool:
    is_aside = path.startswith(("<frozen", *watch.ignored)) or is_installed(path)
    return not (is_aside or watch.is_ours())


def _mention_workers(module: Any) -> None:
    from . import link

    link.ask("workers")


def _is_traced() -> bool:
    return b"\nTracerPid:\t0\n" not in _proc("status")


def _has_started_cuda() -> bool:
    names = (f"/proc/self/fd/{each}" for each in os.listdir("/proc/self/fd"))
    return any(os.path.realpath(name) in ("/dev/nvidia-uvm", "/dev/dxg") for name in names)


def _proc(name: str) -> bytes:
    with open(f"/proc/self/{name}", "rb") as file:
        return file.read()
