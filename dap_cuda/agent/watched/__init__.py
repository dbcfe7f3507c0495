"""The agent under `dap-cuda watch`. No debugger listens, and the program must not notice us."""

from __future__ import annotations

import os
import sys

from .. import watch
from ..libraries import RUNNERS
from ..watch_format import LAUNCHER_PREFIXES, WATCHER_FILE
from . import endings, notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

# These get line tables. Triton has them anyway, and keeps its own cache.
_COMPILERS = (
    *("cupy.cuda.compiler", "numba.cuda.dispatcher", "pycuda.compiler"),
    *("torch.utils.cpp_extension", "cuda.core.utils._program_cache._file_stream"),
)
GPU_LIBRARIES = (
    *("torch.cuda", "cupy", "numba.cuda", "pycuda.driver", "warp", "jax"),
    *("cuda.bindings.driver", "cuda.bindings.runtime"),
)
# The file in the agent, and its function, that each module is given to.
_LISTENERS = {
    "cuda.bindings.nvrtc": "libraries.nvrtc.bindings",
    "cuda.core._program": "libraries.nvrtc.cuda_core",
    "torch.distributed.distributed_c10d": "watched.collectives.follow",
    "mpi4py.MPI": "watched.mpi.follow",
    "multiprocessing.process": "watched.exceptions.follow_processes",
    "torch.multiprocessing.spawn": "watched.exceptions.follow_spawned",
    **dict.fromkeys(GPU_LIBRARIES, "watched.launches.log_launches"),
}


def start(**facts: object) -> None:
    try:
        _start(facts)
    except OSError:  # The disk is full, or the watcher has gone.
        return


def _start(facts: dict[str, object]) -> None:
    with open(os.path.join(watch.RUN_FOLDER, WATCHER_FILE)) as file:
        watcher, namespace = map(int, file.read().split())
    # In a container of its own, its id would name another process.
    if os.stat("/proc/self/ns/pid").st_ino != namespace:
        return
    watch.start({name: RUNNERS[name] for name in _COMPILERS})
    watch.listeners.update(dict.fromkeys(_LISTENERS, _patch))
    for name in (*_COMPILERS, *_LISTENERS):
        if module := sys.modules.get(name):
            RUNNERS[name](module, _HasRun) if name in _COMPILERS else _patch(module)
    _allow_reading(watcher)
    os.register_at_fork(after_in_child=lambda: _allow_reading(watcher))
    endings.start()
    variables = {key: text for key, text in os.environ.items() if key.startswith(LAUNCHER_PREFIXES)}
    with open("/proc/self/cmdline", "rb") as file:
        words = [os.fsdecode(each) for each in file.read().split(b"\0")[:3]]
    facts.update(minor_version=sys.version_info[1], globals=id(vars(sys.modules["__main__"])))
    notes.write("hello", variables=variables, words=words, parent=os.getppid(), **facts)


class _HasRun:
    @staticmethod
    def exec_module(module: ModuleType) -> None:
        """A loader for a module that was imported before the agent came."""


def _patch(module: ModuleType) -> None:
    from importlib import import_module

    from ..libraries.versions import tolerating

    file, _, function = _LISTENERS[module.__name__].rpartition(".")
    if module.__name__ in GPU_LIBRARIES:
        endings.wait_before_unloads()
    with tolerating(module.__name__):
        getattr(import_module(f"..{file}", __name__), function)(module)


def _allow_reading(watcher: int) -> None:
    if os.path.exists("/proc/sys/kernel/yama"):
        from ..handover import allow_tracing

        allow_tracing(watcher)
