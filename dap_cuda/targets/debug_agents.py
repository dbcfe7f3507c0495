"""Keeps signals that are meant for a job from the CUDA driver's debug agents.

The driver forks one from each debugged process, and cuda-gdb reaches the GPU through it. It stays
in the program's process group, and guards itself only against a terminal's signals.
"""

import asyncio
import contextlib
import os
import signal

from dap_cuda.targets.processes import descendants, parent_of, read_proc, threads_of
from dap_cuda.targets.watchdog import has_signal

_NAME = b"NvDebugAgent\n"
_BLOCKED = (signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
_LOOK_SECONDS = 0.25
_DETACH, _SEIZE, _INTERRUPT, _GETSIGMASK, _SETSIGMASK = 17, 0x4206, 0x4207, 0x420A, 0x420B
_WAIT_FOR_THREADS = 0x40000000


def is_debug_agent(pid: int) -> bool:
    return read_proc(pid, "comm") == _NAME


class DebugAgents:
    def __init__(self, program: int) -> None:
        # Each one's parent.
        self._parents: dict[int, int] = {}
        self._task = asyncio.create_task(self._watch(program))

    def close(self) -> None:
        """Ends those whose process has gone, in case that a blocked signal was to do that."""
        self._task.cancel()
        for pid, parent in self._parents.items():
            if is_debug_agent(pid) and parent_of(pid) != parent:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)

    async def _watch(self, program: int) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            for pid in filter(is_debug_agent, descendants(program)):
                self._parents[pid] = parent_of(pid)
                for thread in map(int, threads_of(pid)):
                    status = read_proc(thread, "status")
                    if not all(has_signal(status, b"SigBlk", each) for each in _BLOCKED):
                        await asyncio.to_thread(_block_signals, thread)


def _block_signals(thread: int) -> None:
    import ctypes

    def ptrace(request: int, address: int = 0, data: int = 0) -> bool:
        return not ctypes.CDLL(None).ptrace(*map(ctypes.c_long, (request, thread, address, data)))

    if not ptrace(_SEIZE):
        return
    ptrace(_INTERRUPT)
    _, status = os.waitpid(thread, _WAIT_FOR_THREADS)
    mask = ctypes.c_uint64()
    if ptrace(_GETSIGMASK, ctypes.sizeof(mask), ctypes.addressof(mask)):
        mask.value |= sum(1 << (each - 1) for each in _BLOCKED)
        ptrace(_SETSIGMASK, ctypes.sizeof(mask), ctypes.addressof(mask))
    # A signal may have stopped it first, and is handed back.
    is_signal = os.WIFSTOPPED(status) and not status >> 16
    ptrace(_DETACH, 0, os.WSTOPSIG(status) if is_signal else 0)
