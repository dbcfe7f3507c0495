"""Interrupts the running program: when asked, as soon as that is safe, and after a long silence."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from dap_cuda.cuda.new_contexts import NewContexts
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbGone
from dap_cuda.linux import system
from dap_cuda.targets.base import Target

_FIRST_CHECK_SECONDS, _LONGEST_CHECK_SECONDS = 3.0, 30.0


class Interrupter:
    def __init__(self, gdb: Gdb, target: Target) -> None:
        self._gdb = gdb
        self._target = target
        self.new_contexts = NewContexts()
        self._delayed: asyncio.Task[None] | None = None
        self._repeat: asyncio.Task[None] | None = None
        self._check: asyncio.Task[None] | None = None
        self._patience = _FIRST_CHECK_SECONDS
        # An interrupt that loses a race with another stop still arrives, later.
        self.is_owed = False

    @property
    def is_held_back(self) -> bool:
        return self._delayed is not None and not self._delayed.done()

    def interrupt(self) -> asyncio.Future[Any]:
        """The result is done once the interrupt has been sent, or is no longer needed."""
        pid = self._target.local_pid
        if not (pid and self.new_contexts.may_be_making_one(pid)):
            return self._send()
        self._delayed = asyncio.create_task(self._send_later(pid))
        return self._delayed

    def check_later(self, is_needed: Callable[[], bool], interrupt: Callable[[], object]) -> None:
        """On a shared GPU, cuda-gdb can miss that a warp has hit a breakpoint, until any stop."""

        async def check() -> None:
            await system.sleep(self._patience)
            # A breakpoint binds as its module is loaded, which is no stop.
            while not is_needed():
                await system.sleep(self._patience)
            self._patience = min(2 * self._patience, _LONGEST_CHECK_SECONDS)
            with contextlib.suppress(GdbGone):
                interrupt()

        if not self._target.why_no_interrupt:
            self._check = asyncio.create_task(check())

    def on_stop_shown(self) -> None:
        self._patience = _FIRST_CHECK_SECONDS

    def on_standstill(self) -> None:
        for each in filter(None, [self._delayed, self._repeat, self._check]):
            each.cancel()

    async def _send_later(self, pid: int) -> None:
        await self.new_contexts.until_made(pid)
        with contextlib.suppress(GdbGone):
            self._send()

    def _send(self) -> asyncio.Future[Any]:
        self.is_owed = True
        sent = self._target.interrupt(self._gdb)
        self._repeat = asyncio.create_task(self._repeat_if_lost(sent))
        return sent

    async def _repeat_if_lost(self, sent: asyncio.Future[Any]) -> None:
        await asyncio.wait([sent])
        with contextlib.suppress(GdbGone):
            async for pid in self._target.lost_interrupts():
                await self.new_contexts.until_made(pid)
                await asyncio.wait([self._target.interrupt(self._gdb)])
