"""Knows when a program is making a CUDA context, and must not be interrupted.

At that time the driver's debug agent asks the program questions. If the program is stopped in
between, the agent waits for it, and cuda-gdb for the agent, for good. It lasts from the start of
the context's own thread until cuda-gdb announces the context.

That thread gets its name only near the end, too late for an interrupt that is already on its way.
So from the driver's start to the first context, any thread that has not run for long may be it.
"""

import asyncio
import contextlib
import os
import time
from pathlib import Path
from typing import NamedTuple

from dap_cuda.cuda.driver import CONTEXT_THREAD, is_driver_name

_ANNOUNCEMENT = "[Context Create of context"
# In case that there is no announcement. On a GPU that others are debugging, it took 6 s.
_LONGEST_SECONDS = 15.0
# On an H100 the thread runs for a little over 0.1 s before it is named.
_UNNAMED_SECONDS = 0.5
# For a program that keeps starting threads, and makes no context.
_LONGEST_DOUBT_SECONDS = 2.0
_POLL_SECONDS = 0.05
# In /proc/PID/stat, after the name.
_START_TIME = 19


class _Thread(NamedTuple):
    name: str
    started_at: float


class NewContexts:
    def __init__(self) -> None:
        self._announced_at = 0.0
        self._resumed_at = 0.0
        self._has_news = asyncio.Event()

    def on_text(self, text: str) -> None:
        if _ANNOUNCEMENT in text:
            self.note_made()

    def note_made(self) -> None:
        """Also for an attach, as the contexts from before it are not announced."""
        self._announced_at = _now()
        self._has_news.set()

    def note_resumed(self) -> None:
        """A thread gets no further while the program stands still, however old it grows."""
        self._resumed_at = _now()

    def may_be_making_one(self, pid: int) -> bool:
        threads = _threads(pid)
        return self._has_named_thread(threads) or self._may_have_unnamed_thread(threads)

    async def until_made(self, pid: int) -> None:
        end_of_doubt = _now() + _LONGEST_DOUBT_SECONDS
        while self._has_named_thread(threads := _threads(pid)) or (
            _now() < end_of_doubt and self._may_have_unnamed_thread(threads)
        ):
            self._has_news.clear()
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._has_news.wait(), _POLL_SECONDS)

    def _has_named_thread(self, threads: list[_Thread]) -> bool:
        since = max(self._announced_at, _now() - _LONGEST_SECONDS)
        return any(each.name == CONTEXT_THREAD and each.started_at > since for each in threads)

    def _may_have_unnamed_thread(self, threads: list[_Thread]) -> bool:
        if self._announced_at or not any(is_driver_name(each.name) for each in threads):
            return False
        latest = max(self._resumed_at, *(each.started_at for each in threads))
        return _now() < latest + _UNNAMED_SECONDS


def _threads(pid: int) -> list[_Thread]:
    with contextlib.suppress(OSError):
        return list(filter(None, map(_read_thread, Path(f"/proc/{pid}/task").iterdir())))
    return []


def _read_thread(folder: Path) -> _Thread | None:
    try:
        head, _, rest = (folder / "stat").read_bytes().rpartition(b")")
        ticks = int(rest.split()[_START_TIME])
    except (OSError, IndexError):
        return None  # It has just ended.
    name = head.partition(b"(")[2].decode(errors="replace")
    return _Thread(name, ticks / os.sysconf("SC_CLK_TCK"))


def _now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)
