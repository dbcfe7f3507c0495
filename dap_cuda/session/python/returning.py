"""Catches a thread as it returns from a kernel launch or from C code, before Python runs on.

debugpy reads its requests in a thread of its own, which on a resume would race with the program.
So the returning thread is sent through the agent's gate, where it waits for debugpy to catch up.
"""

from collections.abc import Awaitable, Callable
from functools import partial

from dap_cuda.cuda.coordinates import HostKey
from dap_cuda.cuda.driver import is_driver_frame
from dap_cuda.cuda.focus import Selector
from dap_cuda.gdb.hooks import Hooks
from dap_cuda.gdb.records import Frame, Stop
from dap_cuda.host.detour import Call, take_detour
from dap_cuda.session.python.frozen import FrozenStacks

_FRAMES = 256


class ReturnTrap:
    def __init__(
        self,
        selector: Selector,
        hooks: Hooks,
        frozen: FrozenStacks,
        on_return: Callable[[], Awaitable[None]],
    ) -> None:
        """`on_return` is awaited when the thread has left the driver or the C code."""
        self._selector = selector
        self._hooks = hooks
        self._frozen = frozen
        self._on_return = on_return
        self.gate: Call | None = None
        self._number: int | None = None

    @property
    def is_set(self) -> bool:
        return self._number is not None

    async def set(self, thread: HostKey, past_driver: bool = False) -> None:
        """Does nothing unless the thread is in native code that Python called."""
        await self.clear()
        frames = await self._frames(thread)
        caller = await self._first_real(thread, self._frozen.interpreter.callers(frames))
        if caller is None or self.gate is None:
            return
        driver = [each.level for each in frames[: caller.level] if is_driver_frame(each)]
        # All threads pass the interpreter's return address, and each pass can cost a GPU stop.
        # So until the kernel has ended, the trap is where only a launch returns to.
        is_first_stage = past_driver and bool(driver) and driver[-1] + 1 < caller.level
        frame = frames[driver[-1] + 1] if is_first_stage else caller
        async with self._selector.at(thread, frame.level) as gdb:
            stack_pointer = await gdb.evaluate_integer("$sp")
            self._number = (await gdb.break_at_address(frame.address, thread.number)).number
        self._hooks.add(self._number, partial(self._on_hit, thread, stack_pointer, is_first_stage))

    async def clear(self) -> None:
        number, self._number = self._number, None
        if number is not None:
            await self._hooks.remove(number)

    async def is_past_users_code(self, thread: HostKey) -> bool:
        """Whether no code with source is left between the thread and Python."""
        interpreter = self._frozen.interpreter
        called = interpreter.called_code(await self._frames(thread))
        return not any(each.line and interpreter.is_foreign(each) for each in called)

    async def is_in_python(self, thread: HostKey) -> bool:
        is_pythons = thread.number in await self._frozen.threads()
        return is_pythons and not self._frozen.interpreter.callers(await self._frames(thread))

    async def _on_hit(
        self, thread: HostKey, stack_pointer: int, is_first_stage: bool, stop: Stop
    ) -> None:
        async with self._selector.at(thread) as gdb:
            if not is_first_stage and await gdb.evaluate_integer("$sp") < stack_pointer:
                return  # A deeper call has returned to the same place.
        await self._on_return()
        await self.clear()
        if is_first_stage:
            await self.set(thread)
        elif self.gate:
            await take_detour(self._selector, self._hooks, thread, self.gate)

    async def _frames(self, thread: HostKey) -> list[Frame]:
        async with self._selector.at(thread) as gdb:
            return await gdb.frames(0, _FRAMES)

    async def _first_real(self, thread: HostKey, frames: list[Frame]) -> Frame | None:
        for frame in frames:
            async with self._selector.at(thread, frame.level) as gdb:
                if not await gdb.is_tail_call():
                    return frame
        return None
