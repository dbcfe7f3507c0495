"""Runs a launch again from its inputs, until one thread is where it is wanted.

No kernel can be cut short, so the launch first runs to its end with every breakpoint off. The shim
then puts its inputs back, and starts it again. A breakpoint of our own, with the thread as its
condition, is the only one that is on.
"""

from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from dap_cuda.breakpoints.logical import LogicalBreakpoints
from dap_cuda.breakpoints.table import RERUN, BreakpointSpec, BreakpointTable
from dap_cuda.control.continuing import Continue
from dap_cuda.control.plans import Move, Plan
from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.editor.editor import Editor
from dap_cuda.gdb.records import Stop
from dap_cuda.inspection.stop_info import HITS, Reason, StopInfo
from dap_cuda.launches.history import Visit, Visits
from dap_cuda.launches.shim import Shim


@dataclass(frozen=True)
class Goal:
    spec: BreakpointSpec
    reason: Reason
    # The pass that is meant. With none, it is the first.
    visit: Visit | None = None


@dataclass(eq=False)
class Rerun(Plan):
    free_run: Continue
    shim: Shim
    table: BreakpointTable
    breakpoints: LogicalBreakpoints
    visits: Visits
    editor: Editor
    thread: GpuKey
    # If the launch ends before the first is reached, it is run again for the next.
    goals: list[Goal]
    on_left: Callable[[], None]

    def __post_init__(self) -> None:
        self._has_begun_again = False
        self._id = 0

    async def aim(self) -> None:
        (user,) = self.table.replace(RERUN, [self.goals[0].spec])
        self._id = user.id

    async def next_move(self, until_stop: AsyncExitStack) -> Move | StopInfo | None:
        return await self.free_run.next_move(until_stop) if self.goals else None

    async def keep_others_off(self) -> None:
        for logical in self.breakpoints.by_id.values():
            is_goal = logical.user.id == self._id and self._has_begun_again
            is_on_host = logical.numbers and not (logical.is_in_kernel or logical.has_gpu_code)
            await self.breakpoints.suspend(self, logical, not (is_goal or is_on_host))

    async def on_ended(self) -> None:
        if self._has_begun_again and self.goals.pop(0).visit:
            self.editor.alert(
                f"GPU {self.thread.describe()} has taken another path this time, or got other "
                "values, and did not come back to that place. The kernel may "
                "depend on the order of its threads, on a clock or on unset memory. It is run "
                "again, and stops at its start."
            )
        self._has_begun_again = True
        if self.goals:
            await self.aim()
        else:
            self.editor.alert(f"GPU {self.thread.describe()} could not be stopped again.")
            await self.shim.run_again(False)

    async def review(self, info: StopInfo, stop: Stop | None) -> StopInfo | None:
        if self.is_abandoned or not isinstance(info.thread, GpuKey):
            return info
        if self._id in info.breakpoint_ids:
            goal = self.goals[0]
            now = await self.visits.now(info.thread) if goal.visit else None
            is_there = goal.visit is None or now is None or goal.visit.is_like(now)
            return replace(info, reason=goal.reason, breakpoint_ids=()) if is_there else None
        if info.fault and info.is_finding and not self._has_begun_again:
            self.editor.say(f"As the launch ran to its end: {info.fault.explanation}")
            return None
        return None if info.reason in HITS else info

    async def leave(self) -> None:
        self.table.replace(RERUN, [])
        self.on_left()
        await self.shim.run_again(False)
        for logical in self.breakpoints.by_id.values():
            await self.breakpoints.suspend(self, logical, False)
