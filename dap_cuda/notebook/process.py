"""The process that runs the cells."""

import contextlib
import os
import signal
from dataclasses import dataclass
from pathlib import Path

from dap_cuda.targets.processes import descendants, read_proc


@dataclass(frozen=True)
class KernelProcess:
    pid: int
    cwd: str
    # The agent's.
    folder: Path

    @property
    def is_frozen(self) -> bool:
        """It is at a stop of cuda-gdb's, and not at one of debugpy's."""
        return b"\nState:\tt" in read_proc(self.pid, "status")

    def interrupt(self) -> None:
        """As Jupyter does it, so that a cell's child processes end too."""
        with contextlib.suppress(ProcessLookupError):
            is_leader = os.getpgid(self.pid) == self.pid
            (os.killpg if is_leader else os.kill)(self.pid, signal.SIGINT)

    def is_ancestor_of(self, pid: int) -> bool:
        return pid in descendants(self.pid)

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)
