"""Knows when a program is making a CUDA context, and must not be interrupted.

At that time the driver's debug agent asks the program questions. If the program is stopped in
between, the agent waits for it, and cuda-gdb for the agent, for good. It lasts from the start of
the context's own thread until cuda-gdb announces the context.

That thread gets its name only near the end, too late for an interrupt that is already on its way.
So from the driver's start to the first context, any thread that has not run for long may be it.
"""

import os
from typing import NamedTuple

from dap_cuda.cuda.driver import CONTEXT_THREAD, is_driver_name
from dap_cuda.linux import system

_ANNOUNCEMENT = "[Context Create of context"
# In case that there is no announcement. On a GPU that others are debugging, it took 6 s.
_LONGEST_SECONDS = 15.0
# On an H100 the thread runs for a little over 0.1 s before it is named.
_UNNAMED_SECONDS = 0.5
# For a program that keeps starting threads, and makes no context.
_LONGEST_DOUBT_SECONDS = 2.0
_POLL_SECONDS = 0.02
# In /proc/PID/stat, after the name.
_START_TIME = 19


class _Thread(NamedTuple):
    name: str
    started_at: float


class NewContexts:
    def __init__(self) -> None:
        self._announced_at = 0.0
        self._resumed_at = 0.0

    def on_text(self, text: str) -> None:
        if _ANNOUNCEMENT in text:
            self.note_made()

    def note_made(self) -> None:
        """Also for an attach, as the contexts from before it are not announced."""
        self._announced_at = system.now()

    def note_resumed(self) -> None:
        """A thread gets no further while the program stands still, however old it grows."""
        self._resumed_at = system.now()

    def may_be_making_one(self, pid: int) -> bool:
        threads = _threads(pid)
        return self._has_named_thread(threads) or self._may_have_unnamed_thread(threads)

    async def until_made(self, pid: int) -> None:
        end_of_doubt = system.now() + _LONGEST_DOUBT_SECONDS
        while self._has_named_thread(threads := _threads(pid)) or (
            system.now() < end_of_doubt and self._may_have_unnamed_thread(threads)
        ):
            await system.sleep(_POLL_SECONDS)

    def _has_named_thread(self, threads: list[_Thread]) -> bool:
        since = max(self._announced_at, system.now() - _LONGEST_SECONDS)
        return any(each.name == CONTEXT_THREAD and each.started_at > since for each in threads)

    def _may_have_unnamed_thread(self, threads: list[_Thread]) -> bool:
        if self._announced_at or not any(is_driver_name(each.name) for each in threads):
            return False
        latest = max(self._resumed_at, *(each.started_at for each in threads))
        return system.now() < latest + _UNNAMED_SECONDS


def _threads(pid: int) -> list[_Thread]:
    folder = f"/proc/{pid}/task"
    listings = (system.read_file(f"{folder}/{each}/stat") for each in system.list_folder(folder))
    return [_parse_thread(each) for each in listings if each]


def _parse_thread(listing: bytes) -> _Thread:
    head, _, rest = listing.rpartition(b")")
    name = head.partition(b"(")[2].decode(errors="replace")
    return _Thread(name, int(rest.split()[_START_TIME]) / os.sysconf("SC_CLK_TCK"))
