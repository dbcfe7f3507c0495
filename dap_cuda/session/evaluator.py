"""Evaluating the user's expressions without letting them disturb or hang the stop."""

import asyncio
import contextlib
import os
import re
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from dap_cuda.cuda.coordinates import HostKey, ThreadKey
from dap_cuda.cuda.device_pointers import DevicePointers
from dap_cuda.cuda.focus import Selector
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.expressions import assigns, calls
from dap_cuda.gdb.process import GdbError
from dap_cuda.session.value_text import tidy_value
from dap_cuda.targets.base import Target

CALL_SECONDS = 5

T = TypeVar("T")


class Evaluator:
    def __init__(
        self,
        gdb: Gdb,
        target: Target,
        selector: Selector,
        pointers: DevicePointers,
    ) -> None:
        self._gdb = gdb
        self._target = target
        self._selector = selector
        self._pointers = pointers

    async def text(self, thread: ThreadKey, expression: str) -> str:
        return tidy_value(await self.run(thread, 0, expression, self._gdb.evaluate))

    async def run(
        self,
        thread: ThreadKey,
        level: int,
        expression: str,
        action: Callable[[str], Awaitable[T]],
        may_call: bool = True,
    ) -> T:
        """Selects the frame, and gives `action` the expression in a form that reads truly."""
        async with self._selector.at(thread, level) as gdb:
            if not isinstance(thread, HostKey):
                return await action(expression)
            async with gdb.setting("may-call-functions", "off", "on"):
                expression = await self._pointers.rewrite(expression)
                try:
                    # A trial run would repeat an assignment that comes before the call.
                    if not (may_call and assigns(expression) and calls(expression)):
                        return await action(expression)
                except GdbError as error:
                    if not (may_call and "may-call-functions" in str(error)):
                        raise
            async with self._calling():
                return await action(expression)

    @contextlib.asynccontextmanager
    async def _calling(self) -> AsyncIterator[None]:
        """No breakpoint cuts the call short, and it is unwound if it takes too long."""
        numbers = sorted(self._gdb.inserted)
        await self._gdb.enable_breakpoints(numbers, False)
        loop = asyncio.get_running_loop()
        timer = loop.call_later(CALL_SECONDS, self._interrupt_call)
        try:
            yield
        except GdbError as error:
            if loop.time() >= timer.when():
                raise GdbError(f"The call was undone after {CALL_SECONDS} s.") from None
            raise GdbError(re.sub(r"\nTo change this behavior.*", "", str(error))) from None
        finally:
            timer.cancel()
            await self._gdb.enable_breakpoints(numbers, True)

    def _interrupt_call(self) -> None:
        # cuda-gdb reads no commands during a call.
        if self._target.pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._target.pid, signal.SIGINT)
