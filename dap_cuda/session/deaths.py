"""Ends the debug session of a program that has died, if cuda-gdb does not say so.

It does not notice that a stopped program is killed. And if the program dies while its threads are
being resumed, cuda-gdb can fail halfway, and report neither a stop nor an exit.
"""

from dataclasses import dataclass
from typing import Protocol

from dap_cuda.control.execution import Execution
from dap_cuda.control.run_state import RunState
from dap_cuda.editor.editor import Editor
from dap_cuda.linux import system
from dap_cuda.targets import processes
from dap_cuda.targets.base import Target

# The status that a shell gives a program ended by SIGKILL.
KILLED = 137
_CHECK_SECONDS = 0.5
# How long cuda-gdb is given to report the exit. Its word is all there is for an unknown status.
_KNOWN_SECONDS, _UNKNOWN_SECONDS = 3, 30


class End(Protocol):
    def __call__(self, exit_code: int | None = None, problem: str | None = None) -> None: ...


@dataclass
class DeathWatch:
    target: Target
    execution: Execution
    editor: Editor
    end: End
    # What cuda-gdb has said of the process, which is all that is known of a remote one.
    is_reported: bool = False
    exit_code: int | None = None

    def on_started(self) -> None:
        self.is_reported, self.exit_code = False, None

    def on_ended(self, exit_code: int | None) -> None:
        self.is_reported, self.exit_code = True, exit_code

    async def run(self) -> None:
        dead_for = 0.0
        while self.execution.state is not RunState.EXITED:
            is_dead = self.is_reported or self.target.is_dead
            # At least twice in a row, so that cuda-gdb has had its turn.
            if is_dead and dead_for:
                self._end_if_due(dead_for)
            dead_for = (dead_for + _CHECK_SECONDS) * is_dead
            await system.sleep(_CHECK_SECONDS)

    def _end_if_due(self, dead_for: float) -> None:
        code, pid = self.exit_code, self.target.local_pid
        code = processes.zombies_status(pid) if code is None and pid else code
        is_stopped = self.execution.state is RunState.STOPPED
        if is_stopped and code in (None, 0, KILLED):
            self.editor.say("The program was killed while it was stopped.")
            self.end(exit_code=KILLED)
        elif code is not None and (is_stopped or dead_for >= _KNOWN_SECONDS):
            self.editor.say(f"The program ended with status {code}, and cuda-gdb missed that.")
            self.end(exit_code=code)
        elif dead_for >= _UNKNOWN_SECONDS:
            self.end(problem="The program has ended, but cuda-gdb has not said with what status.")
