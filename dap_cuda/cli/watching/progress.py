"""Tells a rank that has stalled from one that is slow."""

import contextlib
import time

from dap_cuda.agent.watch_format import ASK, COUNT
from dap_cuda.cli.watching.agent_files import AgentFiles
from dap_cuda.cli.watching.launches import LaunchLog
from dap_cuda.cli.watching.looking import is_python
from dap_cuda.cli.watching.stops import python_stack
from dap_cuda.errors import UserError

SAMPLES = 8


class Progress:
    """The driver's queue is finite, so launches stop soon after kernels have stopped finishing."""

    def __init__(self, files: AgentFiles, seconds: float, collectives: dict[int, int]) -> None:
        self._files, self._seconds = files, seconds
        self._collectives = collectives
        # By process: what it was last seen doing, and since when. None once that has been reported.
        self._seen: dict[int, tuple[object, float | None]] = {}

    async def has_stalled(self, pid: int) -> bool:
        """True once for each stall."""
        if (now := await self._state(pid)) is None:
            return False
        before, since = self._seen.get(pid, (None, None))
        if now != before:
            self._seen[pid] = now, time.monotonic()
        elif since is not None and time.monotonic() - since >= self._seconds:
            self._seen[pid] = now, None
            return True
        return False

    def mark_reported(self) -> None:
        """The ranks that wait for a stalled one stall a moment after it."""
        late = time.monotonic() - self._seconds / 2
        self._seen = {
            pid: (state, None if since is None or since < late else since)
            for pid, (state, since) in self._seen.items()
        }

    async def _state(self, pid: int) -> object:
        if launches := LaunchLog(self._files, pid).count:
            return launches
        # Before its first kernel, or with no GPU.
        self._files.send(ASK, pid, COUNT)
        with contextlib.suppress(UserError):
            if is_python(pid):
                return self._collectives.get(pid), (await python_stack(pid))[1]
        return None
