"""The plans that let every thread run."""

import contextlib
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from dap_cuda.breakpoints.logical import LogicalBreakpoint, LogicalBreakpoints
from dap_cuda.control.plans import CONTINUE, Move, Plan
from dap_cuda.cuda.coordinates import GpuKey, HostKey, ThreadKey
from dap_cuda.cuda.focus import Selector, ThreadGone
from dap_cuda.editor.editor import Editor
from dap_cuda.gdb.records import Stop
from dap_cuda.inspection.stop_info import StopInfo


@dataclass(eq=False)
class Continue(Plan):
    selector: Selector
    # The thread that cuda-gdb itself last stopped in.
    stopped_in: ThreadKey = HostKey(1)  # noqa: RUF009

    async def next_move(self, until_stop: AsyncExitStack) -> Move:
        # cuda-gdb steps the selected thread over its breakpoint, so that must be its own choice.
        with contextlib.suppress(ThreadGone):
            async with self.selector.at(self.stopped_in):
                pass
        return CONTINUE


@dataclass(eq=False)
class ReturnToPython(Plan):
    """What remains of a step that has left the kernel or the C code. Python's debugger ends it."""

    free_run: Continue
    on_move: Callable[[], None]

    async def next_move(self, until_stop: AsyncExitStack) -> Move:
        self.on_move()
        return await self.free_run.next_move(until_stop)


@dataclass(eq=False)
class RunToCursor(Plan):
    """Runs until one GPU thread is at a breakpoint. Others pass it while that one lives."""

    free_run: Continue
    breakpoints: LogicalBreakpoints
    editor: Editor
    thread: GpuKey
    goal: LogicalBreakpoint
    _was_passed: bool = False

    async def next_move(self, until_stop: AsyncExitStack) -> Move | StopInfo | None:
        if not (addresses := self._addresses()):
            return None
        if (address := await self._position()) is None:
            if self._was_passed:
                self.editor.say(
                    f"GPU {self.thread.describe()} finished before it reached {self.goal.spec}. "
                    "Other threads passed that line meanwhile."
                )
            return None
        # Its own hit is not reported if it comes at the same time as another stop.
        if self._was_passed and address in addresses:
            return StopInfo(self.goal.spec.stop_reason, self.thread, (self.goal.user.id,))
        return await self.free_run.next_move(until_stop)

    async def review(self, info: StopInfo, stop: Stop | None) -> StopInfo | None:
        is_for_goal = info.breakpoint_ids == (self.goal.user.id,) and not self.is_abandoned
        if not is_for_goal or info.thread == self.thread:
            return info
        if (address := await self._position()) in self._addresses():
            return replace(info, thread=self.thread)
        if address is None:
            note = f"GPU {self.thread.describe()} has finished, so this stop is in another thread."
            self.editor.say(note + " Others passed this line before it." * self._was_passed)
            return replace(info, note=note)
        self._was_passed = True
        return None

    def _addresses(self) -> set[int]:
        own = (each for each in self.breakpoints.physicals.values() if each.logical is self.goal)
        return {address for each in own for address in each.gpu_addresses}

    async def _position(self) -> int | None:
        try:
            return (await self.free_run.selector.frames(self.thread, 1))[0].address
        except ThreadGone:
            return None
