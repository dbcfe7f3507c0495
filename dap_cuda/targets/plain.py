"""A launch with "noDebug". Nothing traces the program, so signals and faults act as ever."""

import asyncio
import json
import subprocess

from dap_cuda.errors import UserError
from dap_cuda.gdb.apart import script_command, start_apart
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.records import Stop
from dap_cuda.targets import exec_wrapper
from dap_cuda.targets.launch import LaunchTarget


class PlainTarget(LaunchTarget):
    why_no_interrupt = "The program was started without debugging, so it cannot be paused."
    _waiting: asyncio.Task[None] | None = None
    _parent: subprocess.Popen[bytes] | None = None

    async def open(self) -> None:
        await super().open()
        # The session is for the program's parent, which cuda-gdb is not.
        self.enter_session = None

    async def start(self, gdb: Gdb) -> Stop | None:
        parent = self._parent = self._start_parent()
        self._note_starter(parent.pid)
        lines = asyncio.StreamReader()
        await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(lines), parent.stdout
        )
        if not (line := await lines.readline()):
            raise UserError(f"{self.executable} did not start.")
        self.on_started(int(line))
        self._waiting = asyncio.create_task(self._wait(lines))
        return None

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
        await super().end(gdb)
        if self._waiting:
            self._waiting.cancel()

    async def _wait(self, lines: asyncio.StreamReader) -> None:
        if line := await lines.readline():
            await self._before_exit()
            self.on_stop(Stop.parse(json.loads(line)))
        else:
            self._context.end("The process that waits for the program's exit was killed.")
