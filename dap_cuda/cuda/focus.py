"""cuda-gdb's one current thread and frame. No other module switches it.

Its users hold the session's lock, so nothing can come between "select" and "ask".
"""

import contextlib
from collections.abc import AsyncIterator

from dap_cuda.cuda.coordinates import GpuKey, HostKey, ThreadKey, to_mi
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb, evaluation
from dap_cuda.gdb.expressions import truth_of
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import parse_focus
from dap_cuda.protocol.cuda import Coordinates, Focus, Warp


class ThreadGone(UserError):
    pass


class Selector:
    def __init__(self, gdb: Gdb) -> None:
        self._gdb = gdb

    @contextlib.asynccontextmanager
    async def at(self, thread: ThreadKey, level: int = 0) -> AsyncIterator[Gdb]:
        # `--thread` and `--frame` on a command would answer for the host thread.
        if isinstance(thread, HostKey):
            try:
                await self._gdb.send(f"-thread-select {thread.number}")
            except GdbError:
                raise ThreadGone("That host thread has ended.") from None
        elif await self.find(thread.coordinates) is None:
            raise ThreadGone(f"GPU {thread.describe()} has finished.")
        await self._gdb.send(f"-stack-select-frame {level}")
        yield self._gdb

    async def find(self, coordinates: Coordinates) -> Focus | None:
        """A resident thread at these coordinates. cuda-gdb fills in the parts left out."""
        (reply,) = await self._gdb.send_all([f"-cuda-focus-switch {to_mi(coordinates)}"])
        if reply.error is not None:
            return None
        return parse_focus(reply.results) or await self.current_focus()

    async def current_focus(self) -> Focus | None:
        query = "-cuda-focus-query kernel grid block thread device sm warp lane"
        (reply,) = await self._gdb.send_all([query])
        return None if reply.error else parse_focus(reply.results)

    async def current_thread(self) -> ThreadKey:
        if focus := await self.current_focus():
            return GpuKey.of(focus)
        return HostKey(await self._gdb.evaluate_integer("$_thread"))

    async def lanes_where(self, warp: Warp, condition: str) -> list[GpuKey]:
        """The warp's active threads in which the condition holds, or cannot be evaluated."""
        mask = int(warp.active_lanes_mask, 16)
        commands = []
        for lane in (number for number in range(mask.bit_length()) if mask >> number & 1):
            # Three times faster than switching by logical coordinates.
            physical = Coordinates(device=warp.device, sm=warp.sm, warp=warp.warp, lane=lane)
            commands += [f"-cuda-focus-switch {to_mi(physical)}", evaluation(truth_of(condition))]
        replies = await self._gdb.send_all(commands)
        return [
            GpuKey.of(focus)
            for switch, answer in zip(replies[::2], replies[1::2], strict=True)
            if answer.results.get("value") != "0" and (focus := parse_focus(switch.results))
        ]
