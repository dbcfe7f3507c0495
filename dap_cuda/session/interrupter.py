"""Interrupts the running program, as soon as that is safe."""

import asyncio
import contextlib
from typing import Any

from dap_cuda.cuda.new_contexts import NewContexts
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbGone
from dap_cuda.targets.base import Target


class Interrupter:
    def __init__(self, gdb: Gdb, target: Target) -> None:
        self._gdb = gdb
        self._target = target
        self.new_contexts = NewContexts()
        self._delayed: asyncio.Task[None] | None = None
        # An interrupt that loses a race with another stop still arrives, later.
        self.is_owed = False

    def interrupt(self) -> asyncio.Future[Any]:
        """The result is done once the interrupt has been sent, or is no longer needed."""
        pid = None if self._target.run_remotely else self._target.pid
        if not (pid and self.new_contexts.is_making_one(pid)):
            return self._send()
        self._delayed = asyncio.create_task(self._send_later(pid))
        return self._delayed

    def on_standstill(self) -> None:
        if self._delayed:
            self._delayed.cancel()

    async def _send_later(self, pid: int) -> None:
        await self.new_contexts.until_made(pid)
        with contextlib.suppress(GdbGone):
            self._send()

    def _send(self) -> asyncio.Future[Any]:
        self.is_owed = True
        return self._target.interrupt(self._gdb)
