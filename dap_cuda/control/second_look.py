"""A pause that finds every GPU thread waiting is put off, to see whether any of them moves."""

import asyncio
import contextlib
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from dap_cuda.checks.hang import SECONDS
from dap_cuda.checks.looks import Look
from dap_cuda.control.continuing import Continue
from dap_cuda.control.plans import Move, Plan
from dap_cuda.cuda.focus import ThreadGone
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.inspection.stop_info import StopInfo
from dap_cuda.linux import system


@dataclass(eq=False)
class SecondLook(Plan):
    """Any stop that comes meanwhile is shown in place of the pause."""

    gdb: Gdb
    free_run: Continue
    pause_again: Callable[[], None]
    pause: StopInfo
    first: Look
    is_due: bool = False
    _timer: asyncio.Task[None] | None = None

    async def next_move(self, until_stop: AsyncExitStack) -> Move | StopInfo:
        if not self.is_due:
            return await self.free_run.next_move(until_stop)
        selector = self.free_run.selector
        with contextlib.suppress(ThreadGone):
            async with selector.at(self.pause.thread):
                return self.pause
        async with selector.on_side(False, self.free_run.stopped_in):
            return replace(self.pause, thread=await selector.current_thread())

    def on_moved(self) -> None:
        self._timer = self._timer or asyncio.create_task(self._wait())

    async def leave(self) -> None:
        if self._timer:
            self._timer.cancel()

    async def _wait(self) -> None:
        with contextlib.suppress(UserError):
            # cuda-gdb says "running" before it has resumed the GPU, but answers this only after.
            await self.gdb.post("-list-features")
            await system.sleep(SECONDS)
            self.is_due = True
            if not self.is_abandoned:
                self.pause_again()
