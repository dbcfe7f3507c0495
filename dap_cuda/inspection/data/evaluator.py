"""Evaluating the user's expressions without letting them disturb or hang the stop."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import TypeVar

from dap_cuda.cuda.coordinates import HostKey, ProgramKey, ThreadKey
from dap_cuda.cuda.device_pointers import DevicePointers
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.memory import Memory
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.expressions import assigns, calls, check_size
from dap_cuda.gdb.process import GdbError
from dap_cuda.inspection.data.text import tidy_value
from dap_cuda.inspection.data.thread_scopes import FIXED_PC
from dap_cuda.inspection.data.values import Values
from dap_cuda.inspection.stacks import FrameRef
from dap_cuda.sources.device_variables import device_globals
from dap_cuda.targets.base import Target

CALL_SECONDS = 5
FROZEN = (
    "Python is frozen while cuda-gdb has the program stopped, so its values can only be read. "
    "Step Out, or continue to a Python breakpoint, to run Python."
)
COPIES = "A Triton program's variables are shown from copies, so they cannot be changed."

T = TypeVar("T")
# Puts the number in the place of `$launch`.
WithLaunch = Callable[[ThreadKey, str], Awaitable[str]]


class Evaluator:
    def __init__(
        self,
        gdb: Gdb,
        target: Target,
        selector: Selector,
        pointers: DevicePointers,
        memory: Memory,
        values: Values,
        with_launch: WithLaunch,
    ) -> None:
        self._with_launch = with_launch
        self._gdb = gdb
        self._target = target
        self._selector = selector
        self._pointers = pointers
        self._memory = memory
        self._values = values

    async def text(self, thread: ThreadKey, expression: str) -> str:
        """cuda-gdb's own, in the top frame."""
        frame = FrameRef(thread, 0)
        return tidy_value(await self.run(frame, expression, partial(self._values.printed, frame)))

    async def in_c(self, thread: ThreadKey, expression: str) -> str:
        """A condition for cuda-gdb to test in any thread that stands where this one does."""
        frame = FrameRef(thread, 0)
        return await self.run(frame, expression, partial(self._values.in_c, frame))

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
            with gdb.setting("may-call-functions", "off", "on"):
                async with self.fenced():
                    yield

    @contextlib.asynccontextmanager
    async def fenced(self) -> AsyncIterator[None]:
        """Meanwhile a read of GPU memory that fails is an error, and does not give zeros."""
        with self._memory.fence.around_reservations():
            try:
                yield
            except GdbError as error:
                raise GdbError(await self._memory.explained(str(error))) from None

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
        if frame.python or isinstance(frame.thread, ProgramKey):
            raise UserError(FROZEN if frame.python else COPIES)
        if frame.level < 0:
            raise UserError("This function has returned. Choose its caller's frame.")
        expression = await self._with_launch(frame.thread, expression)
        async with self.reading(frame.thread, frame.level):
            if not isinstance(frame.thread, HostKey):
                if assigns(expression) and re.search(r"\$(?:error)?pc\b", expression):
                    raise UserError(FIXED_PC)
                self._gdb.assignments += assigns(expression)
                return await action(expression)
            if self._pointers.may_exist:
                # The casts that reach the GPU's memory take the place of names and members.
                expression = await self._values.expressions.lowered(frame, expression)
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
        await self._gdb.breakpoints.disable(self)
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
            await self._gdb.breakpoints.enable(self)
            # Only now that cuda-gdb has answered is the call known to be over.
            self._target.note_call(False)
            await self._target.survey(self._gdb, again=True)

    async def _cut_call_short(self) -> None:
        await asyncio.sleep(CALL_SECONDS)
        self._target.interrupt_call(self._gdb)
        async for _ in self._target.lost_interrupts():
            self._target.interrupt_call(self._gdb)
