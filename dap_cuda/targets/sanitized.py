"""A launch under compute-sanitizer, which cannot share a process with cuda-gdb.

The sanitizer starts the exec wrapper, and follows it to its child. So the program has its usual
streams, signals and exit status, none of which the sanitizer would pass on whole.
"""

import asyncio
import os
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from dap_cuda.agent import OWN_ALLOCATIONS_FILE
from dap_cuda.errors import UserError
from dap_cuda.gdb.apart import has_ended, script_command
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.locate import find_sanitizer
from dap_cuda.gdb.records import Stop
from dap_cuda.protocol.config import Check, LaunchConfig
from dap_cuda.targets import exec_wrapper
from dap_cuda.targets.context import Context
from dap_cuda.targets.plain import PlainTarget
from dap_cuda.targets.processes import descendants
from dap_cuda.targets.sanitizer_tools import OPTIONS, TOOLS

# It outlasts the program only to wait for children, which may be daemons.
_LAST_SECONDS = 5.0


class SanitizedTarget(PlainTarget):
    why_no_interrupt = "Under compute-sanitizer, the program cannot be paused."

    def __init__(self, config: LaunchConfig, context: Context, check: Check) -> None:
        # The sanitizer itself follows workers, and needs only lines.
        changes: dict[str, Any] = {
            "debug_info": "lines",
            "debug_python": False,
            "sub_process": False,
        }
        super().__init__(msgspec.structs.replace(config, **changes), context)
        self.check = check
        self._sanitizer = find_sanitizer(config.debugger_path or config.mi_debugger_path)
        self.log = self._folder / "sanitizer.log"
        self.cublas_log = self._folder / "cublas.log"
        # Set once the log is whole. The exit is then held back until the findings have been seen.
        self.has_ended, self.may_exit = asyncio.Event(), asyncio.Event()
        self.on_asked_to_end: Callable[[], None] = lambda: None
        self._held: list[int] = []

    @property
    def has_agent_in_children(self) -> bool:
        return True

    @property
    def processes(self) -> list[int]:
        """Parents first."""
        return [self.pid, *descendants(self.pid)] if self.pid else []

    async def prepare(self, gdb: Gdb) -> None:
        self.log.touch()
        if self.check == "init":
            (self._folder / OWN_ALLOCATIONS_FILE).touch()
            self._env |= {"CUBLASLT_LOG_LEVEL": "2", "CUBLASLT_LOG_FILE": f"{self.cublas_log}.%i"}
        await super().prepare(gdb)

    def _start_parent(self) -> subprocess.Popen[bytes]:
        wrapper = script_command(exec_wrapper.__file__, self._plan_path, exec_wrapper.UNDER_TOOL)
        log = f"--log-file={str(self.log).replace('%', '%%')}"
        command = [self._sanitizer, *TOOLS[self.check], *OPTIONS, log, *wrapper]
        # If it is killed, it leaves its pipes there.
        return self._spawn(command, self._whole_environment | {"TMPDIR": str(self._folder)})

    async def start(self, gdb: Gdb) -> Stop | None:
        try:
            return await super().start(gdb)
        except UserError:
            said = " ".join(self.log.read_text(errors="replace").replace("=========", "").split())
            why = f"It said: {said}" if self.may_have_gpu else "There is no NVIDIA GPU here."
            raise UserError(
                f"The check {self.check} needs {self._sanitizer}, which did not start the "
                f"program. {why}"
            ) from None

    def hold(self) -> None:
        """No parent may see its child stopped: the sanitizer would take that for its end."""
        self._held = self.processes
        _signal_each(self._held, signal.SIGSTOP)

    def release(self) -> None:
        _signal_each(self._held[::-1], signal.SIGCONT)
        self._held = []

    async def ask_to_end(self, gdb: Gdb, number: int | None) -> None:
        self.never_stops = True
        await super().ask_to_end(gdb, number)
        self.on_asked_to_end()

    async def _before_exit(self) -> None:
        assert self._parent
        if not await has_ended(self._parent, _LAST_SECONDS):
            # Without the sanitizer, they would hang at their next fork or exit.
            self._console.say(
                "The processes that the program has left running are killed, as they cannot "
                "outlive compute-sanitizer. They were not checked to the end."
            )
            self._family.kill()
        self.has_ended.set()
        await self.may_exit.wait()


def _signal_each(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)
