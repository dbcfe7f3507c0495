"""The adapter's end of the agent's gate: a pipe that threads wait to see a byte in."""

import contextlib
import os
from pathlib import Path

from dap_cuda.agent import GATE_PIPE
from dap_cuda.python.detour import Call


class Gate:
    def __init__(self) -> None:
        # What sends a thread through it, once the agent has said.
        self.call: Call | None = None
        self.pipe: int | None = None

    def create(self, run_folder: Path) -> None:
        os.mkfifo(run_folder / GATE_PIPE, 0o600)
        self.pipe = os.open(run_folder / GATE_PIPE, os.O_RDWR | os.O_NONBLOCK)

    def shut(self) -> None:
        if self.pipe is not None:
            with contextlib.suppress(BlockingIOError):
                os.read(self.pipe, 4096)

    def open(self) -> None:
        self.shut()
        if self.pipe is not None:
            os.write(self.pipe, b".")

    def remove(self) -> None:
        pipe, self.pipe = self.pipe, None
        if pipe is not None:
            os.close(pipe)
