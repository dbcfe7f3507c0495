"""A launch with "noDebug". Nothing traces the program, so signals and faults act as ever."""

import asyncio
import json
import os
import signal
import subprocess
from contextlib import suppress

from dap_cuda.errors import UserError
from dap_cuda.gdb.apart import script_command, start_apart
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.records import Stop
from dap_cuda.targets import exec_wrapper
from dap_cuda.targets.launch import LaunchTarget

_PID_SECONDS = 3.0


class PlainTarget(LaunchTarget):
    why_no_interrupt = "The program was started without debugging, so it cannot be paused."
    _starting: asyncio.Task[bool] | None = None
    _waiting: asyncio.Task[None] | None = None
    _parent: subprocess.Popen[bytes] | None = None

    async def open(self) -> None:
        await super().open()
        # The session is for the program's parent, which cuda-gdb is not.
        self.enter_session = None

    async def start(self, gdb: Gdb) -> Stop | None:
        parent = self._parent = self._start_parent()
        self._watchdog.amend(starter=parent.pid)
        lines = asyncio.StreamReader()
        self._starting = asyncio.create_task(self._read_pid(parent, lines))
        if not await asyncio.shield(self._starting):
            raise UserError(f"{self.executable} did not start.")
        self._waiting = asyncio.create_task(self._wait(lines))
        return None

    async def _read_pid(self, parent: subprocess.Popen[bytes], lines: asyncio.StreamReader) -> bool:
        await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(lines), parent.stdout
        )
        if line := await lines.readline():
            self.on_started(int(line))
        return bool(line)

    def _start_parent(self) -> subprocess.Popen[bytes]:
        command = script_command(exec_wrapper.__file__, self._plan_path, exec_wrapper.AS_PARENT)
        return self._spawn(command, {})

    def _spawn(self, command: list[str], env: dict[str, str]) -> subprocess.Popen[bytes]:
        return start_apart(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            env=env,
            preexec_fn=self._streams.enter_session,
        )

    async def _before_exit(self) -> None:
        """The program has ended, and the editor is yet to hear of it."""

    async def end(self, gdb: Gdb) -> None:
        if self._parent and self._starting and not self._starting.done():
            # A program that has already left its parent's group is about to give its id.
            with suppress(ProcessLookupError):
                os.killpg(self._parent.pid, signal.SIGKILL)
            await asyncio.wait([self._starting], timeout=_PID_SECONDS)
        await super().end(gdb)
        if self._waiting:
            self._waiting.cancel()

    async def _wait(self, lines: asyncio.StreamReader) -> None:
        if line := await lines.readline():
            await self._before_exit()
            self.on_stop(Stop.parse(json.loads(line)))
        else:
            self._context.end("The process that waits for the program's exit was killed.")
