"""The process that runs the cells."""

import contextlib
import os
import signal
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class KernelProcess:
    pid: int
    cwd: str
    # The agent's.
    folder: Path

    def interrupt(self) -> None:
        """As Jupyter does it, so that a cell's child processes end too."""
        with contextlib.suppress(ProcessLookupError):
            is_leader = os.getpgid(self.pid) == self.pid
            (os.killpg if is_leader else os.kill)(self.pid, signal.SIGINT)

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)
