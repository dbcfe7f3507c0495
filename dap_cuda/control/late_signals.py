"""When an interrupt and a GPU hit come together, the loser's signal stays pending.

A late hit's is the SIGURG with which cuda-gdb wakes itself. If it reads that news on resuming, it
takes the running GPU for stopped, and loses the next hit. A late SIGINT ends a resume before the
GPU has run, and the warps that still stand at a breakpoint would count again.

cuda-gdb takes in either during a GPU step, so one warp is stepped first. The SIGURG itself is left
over. It would halt the GPU and take it past its breakpoints unseen, so it is made a stop.
"""

from contextlib import AsyncExitStack
from dataclasses import dataclass

from dap_cuda.breakpoints.logical import LogicalBreakpoints
from dap_cuda.control.plans import Move, Plan
from dap_cuda.cuda.coordinates import GpuKey, HostKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.records import Stop
from dap_cuda.targets.base import Target

WAKE_SIGNAL = "SIGURG"


@dataclass
class LateSignals:
    gdb: Gdb
    target: Target
    selector: Selector
    grid: Grid
    breakpoints: LogicalBreakpoints

    async def stop_at_leftover(self, until_stop: AsyncExitStack) -> None:
        is_pending = self.breakpoints.has_gpu_locations and self.target.notified_threads()
        if is_pending and await self.grid.kernels():
            await self.gdb.console(f"handle {WAKE_SIGNAL} stop")
            until_stop.push_async_callback(self.gdb.console, f"handle {WAKE_SIGNAL} noprint")

    async def select_warp(self) -> list[int]:
        """If one must be stepped, returns the breakpoints that it stands at."""
        if not self.breakpoints.has_gpu_locations:
            return []
        notified = self.target.notified_threads()
        if not (notified or self.target.awaits_sigint()):
            return []
        for warp in await self.grid.warps():
            if numbers := self.breakpoints.at_gpu_address(int(warp.pc, 16)):
                break
        else:
            return []
        # The news is read only if the SIGURG's thread is selected, and no breakpoint is in the way.
        for each in await self.gdb.host_threads():
            if each.system_id in map(str, notified):
                async with self.selector.at(HostKey(each.number)):
                    pass
        async with self.selector.at(GpuKey.first_in(warp)):
            return list(numbers)


@dataclass(eq=False)
class TakeInLateSignal(Plan):
    """Goes on top of each free run."""

    is_free_run = False

    signals: LateSignals
    _is_taken_in: bool = False

    async def next_move(self, until_stop: AsyncExitStack) -> Move | None:
        if self._is_taken_in or not (numbers := await self.signals.select_warp()):
            return None
        await self.signals.gdb.breakpoints.disable(self, numbers)
        until_stop.push_async_callback(self.signals.gdb.breakpoints.enable, self)
        return Move("-exec-step-instruction")

    def explains(self, stop: Stop) -> bool:
        self._is_taken_in = stop.ends_step or not stop.reasons
        return self._is_taken_in
