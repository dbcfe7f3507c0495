"""The process that runs the cells."""

import asyncio
import contextlib
import os
import signal
from dataclasses import dataclass
from pathlib import Path

from dap_cuda.linux import system
from dap_cuda.targets.processes import descendants, parent_of, read_proc

_LOOK_SECONDS = 1.0


@dataclass(frozen=True)
class KernelProcess:
    pid: int
    parent: int
    cwd: str
    # The agent's.
    folder: Path

    @property
    def is_frozen(self) -> bool:
        """It is at a stop of cuda-gdb's, and not at one of debugpy's."""
        return b"\nState:\tt" in read_proc(self.pid, "status")

    def interrupt(self) -> None:
        """As Jupyter does it, so that a cell's child processes end too."""
        children = descendants(self.pid)
        # For the main thread. After a stop, any other could take it, and too late.
        system.send_signal(self.pid, signal.SIGINT, self.pid)
        for pid in children:
            with contextlib.suppress(OSError):
                if os.getpgid(pid) == self.pid:
                    os.kill(pid, signal.SIGINT)

    def is_ancestor_of(self, pid: int) -> bool:
        return pid in descendants(self.pid)

    async def end_with_jupyter(self) -> None:
        """As ipykernel does itself, unless it is frozen. It would keep the GPU for ever."""
        # A kernel that is meant to outlive its parent does not have this.
        while os.environ.get("JPY_PARENT_PID", "1") != "1":
            await asyncio.sleep(_LOOK_SECONDS)
            if self.is_frozen and parent_of(self.pid) != self.parent:
                self.kill()

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)
