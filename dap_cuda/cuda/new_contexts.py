"""Knows when a program is making a CUDA context, and must not be interrupted.

At that time the driver's debug agent asks the program questions. If the program is stopped in
between, the agent waits for it, and cuda-gdb for the agent, for good. It lasts from the start of
the context's own thread until cuda-gdb announces the context.
"""

import asyncio
import contextlib
import os
import time
from pathlib import Path

_THREAD_NAME = b"(cuda-EvtHandlr"
_ANNOUNCEMENT = "[Context Create of context"
# In case that there is no announcement. On a GPU that others are debugging, it took 6 s.
_LONGEST_SECONDS = 15.0
_POLL_SECONDS = 0.05
# In /proc/PID/stat, after the name.
_START_TIME = 19


class NewContexts:
    def __init__(self) -> None:
        self._announced_at = 0.0
        self._has_news = asyncio.Event()

    def on_text(self, text: str) -> None:
        if _ANNOUNCEMENT in text:
            self.note_made()

    def note_made(self) -> None:
        """Also for an attach, as the contexts from before it are not announced."""
        self._announced_at = _now()
        self._has_news.set()

    def is_making_one(self, pid: int) -> bool:
        since = max(self._announced_at, _now() - _LONGEST_SECONDS)
        with contextlib.suppress(OSError):
            threads = Path(f"/proc/{pid}/task").iterdir()
            return any(_start_of_context_thread(each) > since for each in threads)
        return False

    async def until_made(self, pid: int) -> None:
        while self.is_making_one(pid):
            self._has_news.clear()
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._has_news.wait(), _POLL_SECONDS)


def _start_of_context_thread(folder: Path) -> float:
    """0 for any other thread."""
    try:
        head, _, rest = (folder / "stat").read_bytes().rpartition(b")")
    except OSError:
        return 0
    is_one = head.endswith(_THREAD_NAME)
    return int(rest.split()[_START_TIME]) / os.sysconf("SC_CLK_TCK") if is_one else 0


def _now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)
