"""A worker of a launched program, which waits until its own debug session is ready."""

import asyncio
import contextlib
import json
import os
import socket
from pathlib import Path
from typing import Any

from dap_cuda.agent.handover import short_path
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.records import Stop
from dap_cuda.protocol.config import AttachConfig
from dap_cuda.targets import processes
from dap_cuda.targets.attach import AttachTarget
from dap_cuda.targets.context import Context
from dap_cuda.targets.family import ENDS_WITH_JOB

_ANSWER_SECONDS = 20
_EXIT_SECONDS = 3
RESTART = {"restart": True}
_NOT_WAITING = (
    "That worker is not waiting for a debugger any more. To debug it again, restart the program "
    "that started it."
)


class WorkerTarget(AttachTarget):
    is_worker = is_one_of_many = True

    def __init__(self, config: AttachConfig, context: Context) -> None:
        super().__init__(config, context)
        self._hub = config.parent
        self.agent_folder = Path(config.parent).parent
        self.shows_first_stop, self.users_caches = False, ()
        self._writer: asyncio.StreamWriter | None = None
        self._watching: asyncio.Task[None] | None = None
        self._facts: dict[str, Any] = {}
        self._wants_debugpy = config.debug_python

    async def open(self) -> None:
        await super().open()
        link = socket.socket(socket.AF_UNIX)
        try:
            with short_path(self._hub) as address:
                link.connect(address)
            reader, self._writer = await asyncio.open_unix_connection(sock=link, limit=1 << 24)
            self._tell({"claim": self._wanted, "tracer": os.getpid()})
            self._facts = json.loads(await asyncio.wait_for(reader.readline(), _ANSWER_SECONDS))
        except (OSError, ValueError, asyncio.TimeoutError):
            if not self._writer:
                link.close()
            raise UserError(_NOT_WAITING) from None
        self._watching = asyncio.create_task(self._end_with_parent(reader))
        self.is_python = not self._facts["is_native"]
        self.is_at_start = self._facts["is_native"]
        if not self.is_python:
            self.why_no_debugpy = "This worker is not a Python program."
        elif self._wants_debugpy:
            self.why_no_debugpy = ""
        else:
            self.why_no_debugpy = 'Python code takes no breakpoints, as "debugPython" is false.'

    async def prepare(self, gdb: Gdb) -> None:
        await super().prepare(gdb)
        # A launcher ends the other workers this way when one has failed.
        await gdb.console("handle SIGTERM nostop noprint pass")
        if not self.is_python:
            # So that breakpoints are set in the program, and not in the wrapper that stood in.
            await gdb.console("tcatch exec")
            self._tell({})
            await gdb.send("-exec-continue")
            await gdb.send("-list-features")  # By its answer, `*running` has been read.
            self._stop = Stop.parse(await gdb.first_stop())
            self.executable = processes.link_of(self._wanted, "exe")

    async def earlier_kernels(self, gdb: Gdb) -> list[str]:
        return list(self._facts["kernels"])

    async def start(self, gdb: Gdb) -> Stop | None:
        if self.is_python:
            self._tell({"folder": str(self._context.folder)})
        return await super().start(gdb)

    def restart_job(self) -> None:
        """The parent ends this debug session, as it does all of its workers'."""
        if not self._writer or not self._watching or self._watching.done():
            raise UserError(_NOT_WAITING)
        self._tell(RESTART)

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
        if self._writer:
            self._writer.close()

    def _tell(self, message: dict[str, Any]) -> None:
        assert self._writer
        self._writer.write(json.dumps(message).encode() + b"\n")

    async def _end_with_parent(self, reader: asyncio.StreamReader) -> None:
        with contextlib.suppress(ConnectionError):
            await reader.read()
        ends_with_job = Path(self._hub).with_name(ENDS_WITH_JOB).exists()
        # A worker's exit can end its launcher before cuda-gdb has reported it here.
        if self.pid is None or self.is_dead:
            await asyncio.sleep(_EXIT_SECONDS)
        # If the whole job is ending, a worker that was let go would run on for a moment.
        self._watchdog.plan.detaches = not ends_with_job
        self._context.end(None)
