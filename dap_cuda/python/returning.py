"""Catches threads as they return from a kernel launch or from C code, before Python runs on.

debugpy reads its requests in a thread of its own, which on a resume would race with the program.
So a returning thread is sent through the agent's gate, where it waits for debugpy to catch up.
"""

from collections.abc import Awaitable, Callable
from functools import partial

from dap_cuda.cuda.coordinates import HostKey
from dap_cuda.cuda.driver import is_driver_frame
from dap_cuda.cuda.focus import Selector
from dap_cuda.gdb.breakpoints import (
    BreakpointManager,
    at_address,
)
from dap_cuda.gdb.records import Frame, Stop
from dap_cuda.inspection.python_stacks import FrozenStacks
from dap_cuda.python.detour import take_detour
from dap_cuda.python.gate import Gate


class ReturnTraps:
    def __init__(
        self,
        selector: Selector,
        breakpoints: BreakpointManager,
        frozen: FrozenStacks,
        gate: Gate,
        on_return: Callable[[], Awaitable[None]],
        on_gate: Callable[[HostKey], Awaitable[None]],
    ) -> None:
        """They are awaited when a thread has left the code that it was in, and at the gate."""
        self._selector = selector
        self._breakpoints = breakpoints
        self._frozen = frozen
        self._gate = gate
        self._on_return = on_return
        self._on_gate = on_gate
        self._numbers: dict[HostKey, int] = {}

    def __bool__(self) -> bool:
        return bool(self._numbers)

    async def set(self, thread: HostKey, past_driver: bool = False) -> bool:
        """Returns False unless the thread waits, or is in native code that Python called."""
        frames = await self._frozen.native_frames(thread)
        interpreter = self._frozen.interpreter
        if callers := interpreter.callers(frames):
            driver = [each.level for each in frames[: callers[0].level] if is_driver_frame(each)]
            depth = driver[-1] + 1 if past_driver and driver else None
        else:
            known = (await self._frozen.threads()).get(thread.number)
            is_waiting = known is not None and not known.python.owns_gil
            callers = interpreter.callers_of_wait(frames) if is_waiting else []
            depth = len(interpreter.library_call(frames))
        caller = await self._first_real(thread, callers)
        if caller is None or self._gate.call is None:
            return False
        # Every thread passes the interpreter's return addresses, and each pass can cost a GPU
        # stop. So until the kernel or the wait has ended, the trap is where only that returns to.
        first = await self._first_real(thread, frames[depth : caller.level]) if depth else None
        async with self._selector.at(thread, caller.level) as gdb:
            stack_pointer = await gdb.evaluate_integer("$sp")
        at, then = (first.address, caller.address) if first else (caller.address, None)
        await self._trap(thread, at, then, stack_pointer)
        return True

    async def clear(self) -> None:
        while self._numbers:
            await self._breakpoints.delete(self._numbers.popitem()[1])

    async def is_past_users_code(self, thread: HostKey) -> bool:
        """Whether no code with source is left between the thread and Python."""
        interpreter = self._frozen.interpreter
        called = interpreter.called_code(await self._frozen.native_frames(thread))
        return not any(each.line and interpreter.is_foreign(each) for each in called)

    async def is_in_python(self, thread: HostKey) -> bool:
        is_pythons = thread.number in await self._frozen.threads()
        return is_pythons and not self._frozen.interpreter.callers(
            await self._frozen.native_frames(thread)
        )

    async def _trap(self, thread: HostKey, at: int, then: int | None, stack_pointer: int) -> None:
        on_hit = partial(self._on_hit, thread, then, stack_pointer)
        async with self._selector.at(thread):
            location = at_address(at, thread.number)
            self._numbers[thread] = await self._breakpoints.internal(location, on_hit)

    async def _on_hit(
        self, thread: HostKey, then: int | None, stack_pointer: int, stop: Stop
    ) -> None:
        async with self._selector.at(thread) as gdb:
            if not then and await gdb.evaluate_integer("$sp") < stack_pointer:
                return  # A deeper call has returned to the same place.
        await self._breakpoints.delete(self._numbers.pop(thread))
        await self._on_return()
        if then:
            await self._trap(thread, then, None, stack_pointer)
        elif self._gate.call:
            await take_detour(self._selector, thread, self._gate.call)
            await self._on_gate(thread)

    async def _first_real(self, thread: HostKey, frames: list[Frame]) -> Frame | None:
        for frame in frames:
            async with self._selector.at(thread, frame.level) as gdb:
                if not await gdb.is_tail_call():
                    return frame
        return None
