"""GPU faults with the debugger off. The kernel asks for the report, and fails its cell with it."""

import asyncio
import contextlib
import os
import signal

from dap_cuda.notebook.messaging import Messaging
from dap_cuda.notebook.process import KernelProcess
from dap_cuda.notebook.reporter import Reporter, StartReporter

_LOOK_SECONDS = 0.25
# For a cell to get its CUDA error, and end by itself.
_ERROR_SECONDS = 2.0


class Faults:
    reporter: Reporter

    def __init__(self, kernel: KernelProcess, messaging: Messaging) -> None:
        self._kernel = kernel
        self._messaging = messaging
        self._reports: dict[int, asyncio.Future[str]] = {}
        self._is_asked = False

    async def start(self, start_reporter: StartReporter) -> None:
        self.reporter = await start_reporter(self._kernel, self._answer)

    async def watch(self) -> None:
        """With dumps on, the driver may let a process go on as if its kernel had worked."""
        seen: set[int] = set()
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            for pid in self.reporter.dumps().keys() - seen:
                seen.add(pid)
                await (self._end_cell() if pid == self._kernel.pid else self._end_child(pid))

    async def _answer(self, error: str) -> str:
        """`error` is the driver's name for what has spoilt the context, if it knows of any."""
        self._is_asked = True
        if self._kernel.pid in self.reporter.dumps():
            return await self._report(self._kernel.pid)
        return self.reporter.of_error(error)

    def _report(self, pid: int) -> asyncio.Future[str]:
        if pid not in self._reports:
            dump = self.reporter.dumps()[pid]
            self._reports[pid] = asyncio.ensure_future(self.reporter.of_dump(pid, dump))
        return self._reports[pid]

    async def _end_cell(self) -> None:
        text, _ = await asyncio.gather(
            self._report(self._kernel.pid), asyncio.sleep(_ERROR_SECONDS)
        )
        if self._is_asked:
            return
        if self._messaging.running:
            self._kernel.interrupt()
        else:
            self._messaging.say_late(text)

    async def _end_child(self, pid: int) -> None:
        """It has inherited the kernel's environment."""
        self._messaging.say(await self._report(pid))
        # As the driver would after its dump, by default.
        if self._kernel.is_ancestor_of(pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGABRT)
