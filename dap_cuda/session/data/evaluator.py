"""Evaluating the user's expressions without letting them disturb or hang the stop."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from dap_cuda.cuda.coordinates import HostKey, ThreadKey
from dap_cuda.cuda.device_pointers import DevicePointers
from dap_cuda.cuda.fence import Fence
from dap_cuda.cuda.focus import Selector
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.expressions import assigns, calls, check_size
from dap_cuda.gdb.process import GdbError
from dap_cuda.session.data.text import tidy_value
from dap_cuda.session.data.values import Values
from dap_cuda.session.stacks import FrameRef
from dap_cuda.sources.device_variables import device_globals
from dap_cuda.targets.base import Target

CALL_SECONDS = 5
FROZEN = (
    "Python is frozen while cuda-gdb has the program stopped, so only the locals listed for this "
    "frame can be read. Step Out, or continue to a Python breakpoint, to run Python."
)

T = TypeVar("T")


class Evaluator:
    def __init__(
        self,
        gdb: Gdb,
        target: Target,
        selector: Selector,
        pointers: DevicePointers,
        fence: Fence,
        values: Values,
    ) -> None:
        self._gdb = gdb
        self._target = target
        self._selector = selector
        self._pointers = pointers
        self._fence = fence
        self._values = values

    async def text(self, thread: ThreadKey, expression: str) -> str:
        """cuda-gdb's own, in the top frame."""
        return tidy_value(await self.run(FrameRef(thread, 0), expression, self._gdb.evaluate))

    async def formatted(self, thread: ThreadKey, expression: str) -> str:
        frame = FrameRef(thread, 0)

        async def evaluate(expression: str) -> str:
            value = await self._values.evaluate(frame, expression)
            is_cut_short = value.is_plain and value.expression and value.has_children
            return (
                tidy_value(await self._gdb.evaluate(value.expression))
                if is_cut_short
                else value.text
            )

        try:
            return await self.run(frame, expression, evaluate)
        finally:
            self._values.forget()

    @contextlib.asynccontextmanager
    async def reading(self, thread: ThreadKey, level: int) -> AsyncIterator[None]:
        """Selects the frame. Meanwhile nothing, not even a printer, can call into the program."""
        async with self._selector.at(thread, level) as gdb:
            with gdb.setting("may-call-functions", "off", "on"), self._fence.around_reservations():
                yield

    async def run(
        self,
        frame: FrameRef,
        expression: str,
        action: Callable[[str], Awaitable[T]],
        may_call: bool = True,
    ) -> T:
        """Selects the frame, and gives `action` the expression in a form that reads truly."""
        check_size(expression)
        if not may_call and assigns(expression):
            raise UserError(
                "Looking at a value does not change the program. Assign in the console."
            )
        if frame.python:
            raise UserError(FROZEN)
        if frame.level < 0:
            raise UserError("This function has returned. Choose its caller's frame.")
        async with self.reading(frame.thread, frame.level):
            if not isinstance(frame.thread, HostKey):
                return await action(expression)
            if self._target.may_have_gpu:
                declared = device_globals(self._values.text_of(frame.file))
                expression = await self._pointers.reach_globals(expression, declared)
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
        deadline, timer = loop.time() + CALL_SECONDS, asyncio.create_task(self._cut_call_short())
        self._target.note_call(True)
        try:
            with self._target.keeping_news():
                yield
        except GdbError as error:
            if loop.time() >= deadline:
                raise GdbError(f"The call was undone after {CALL_SECONDS} s.") from None
            raise GdbError(re.sub(r"\nTo change this behavior.*", "", str(error))) from None
        finally:
            timer.cancel()
            await self._gdb.enable_breakpoints(numbers, True)
            # Only now that cuda-gdb has answered is the call known to be over.
            self._target.note_call(False)
            await self._target.survey(self._gdb, again=True)

    async def _cut_call_short(self) -> None:
        await asyncio.sleep(CALL_SECONDS)
        self._target.interrupt_call(self._gdb)
        async for _ in self._target.lost_interrupts():
            self._target.interrupt_call(self._gdb)
