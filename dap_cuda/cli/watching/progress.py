"""Tells a rank that has stalled from one that is slow."""

import contextlib
import time
from dataclasses import dataclass
from functools import partial

from dap_cuda.agent.watch_format import ASK, COUNT
from dap_cuda.cli.watching.agent_files import AgentFiles
from dap_cuda.cli.watching.following import Follower
from dap_cuda.cli.watching.launches import LaunchLog
from dap_cuda.cli.watching.looking import is_python
from dap_cuda.cli.watching.stops import python_stack
from dap_cuda.errors import UserError
from dap_cuda.inspection.python_values.objects import Heap, Unreadable
from dap_cuda.linux import system

SAMPLES = 8


@dataclass
class _Seen:
    state: object
    since: float
    samples: int = 0
    is_reported: bool = False


class Progress:
    """The driver's queue is finite, so launches stop soon after kernels have stopped finishing."""

    def __init__(self, files: AgentFiles, seconds: float, follower: Follower) -> None:
        self._files, self._seconds = files, seconds
        self._follower = follower
        self._seen: dict[int, _Seen] = {}

    async def has_stalled(self, pid: int) -> bool:
        """True once for each stall."""
        if (state := await self._state(pid)) is None:
            return False
        if pid not in self._seen or self._seen[pid].state != state:
            self._seen[pid] = _Seen(state, time.monotonic())
        seen = self._seen[pid]
        seen.samples += 1
        # With few samples, it was the watcher that was held up, and the program may wait for it.
        is_long = seen.samples > SAMPLES / 2 and time.monotonic() - seen.since >= self._seconds
        is_new = is_long and not seen.is_reported
        seen.is_reported |= is_long
        return is_new

    def mark_reported(self) -> None:
        """The ranks that wait for a stalled one stall a moment after it."""
        for each in self._seen.values():
            each.is_reported |= time.monotonic() - each.since > self._seconds / 2

    async def _state(self, pid: int) -> object:
        if launches := LaunchLog(self._files, pid).count:
            return launches
        # Before its first kernel, or with no GPU.
        self._files.send(ASK, pid, COUNT)
        with contextlib.suppress(UserError):
            if is_python(pid):
                return (
                    self._follower.counts.get(pid),
                    (await python_stack(pid))[1],
                    self._globals(pid),
                )
        return None

    def _globals(self, pid: int) -> object:
        """A loop at the top of a script has no locals."""
        if hello := self._follower.hellos.get(pid):
            heap = Heap(partial(system.read_memory, pid), hello.minor_version)
            with contextlib.suppress(Unreadable):
                # A new number often has the address of the last but one.
                return [
                    heap.integer(each) if heap.type_of(each).kind == "int" else each
                    for each in heap.entries(hello.globals).values()
                ]
        return None
