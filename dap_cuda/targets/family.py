"""The processes that a launched program has started, and what becomes of them when it ends."""

import asyncio
import contextlib
import os
import signal
from pathlib import Path

from dap_cuda.targets import processes
from dap_cuda.targets.debug_agents import is_debug_agent
from dap_cuda.targets.signals import ending_signal
from dap_cuda.targets.watchdog import family_of, kill_all

# While this file is in the run folder, a worker's debug session ends its worker with the job.
ENDS_WITH_JOB = "ends-with-job"
_POLL_SECONDS = 0.05


class Family:
    def __init__(self, run_folder: Path) -> None:
        self._folder = run_folder
        self._program = self._starter = 0
        self._known: set[int] = set()

    def begin(self, program: int, starter: int) -> None:
        """`starter` is the program's parent."""
        self._program, self._starter = program, starter
        (self._folder / ENDS_WITH_JOB).touch()

    def look(self) -> set[int]:
        """Call before a parent is ended, too, as an orphan may bear no other sign."""
        if self._program:
            self._known = family_of(self._program, self._starter, str(self._folder), self._known)
        return self._known

    def leave_alone(self) -> None:
        self._program, self._known = 0, set()
        (self._folder / ENDS_WITH_JOB).unlink(missing_ok=True)

    async def ask_to_end(self) -> None:
        """Returns once they have all ended, or been killed."""
        for pid in self._members():
            status = processes.read_proc(pid, "status")
            is_python = processes.is_python(processes.link_of(pid, "exe"), b"")
            # A worker's own debug session would stop at SIGINT.
            number = ending_signal(status, is_python and not processes.tracer_in(status))
            with contextlib.suppress(OSError):
                os.kill(pid, number)
                os.kill(pid, signal.SIGCONT)
        while self._members():
            await asyncio.sleep(_POLL_SECONDS)

    def _members(self) -> set[int]:
        return {pid for pid in self.look() if not is_debug_agent(pid)}

    def kill(self) -> None:
        kill_all(self.look())
        self._program, self._known = 0, set()
