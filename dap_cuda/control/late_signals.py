"""When an interrupt and a GPU hit come together, the loser's signal stays pending.

A late hit's is the SIGURG with which cuda-gdb wakes itself. If it reads that news on resuming, it
takes the running GPU for stopped, and loses the next hit. A late SIGINT ends a resume before the
GPU has run, and the warps that still stand at a breakpoint would count again.

cuda-gdb takes in either during a GPU step, so one warp is stepped first. The SIGURG itself is left
over. It would stop_info the GPU and take it past its breakpoints unseen, so it is made a stop.
"""

from dap_cuda.breakpoints.logical import LogicalBreakpoints
from dap_cuda.cuda.coordinates import GpuKey, HostKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.records import Stop
from dap_cuda.targets.base import Target


class LateSignals:
    def __init__(
        self,
        gdb: Gdb,
        target: Target,
        selector: Selector,
        grid: Grid,
        breakpoints: LogicalBreakpoints,
    ) -> None:
        self._gdb = gdb
        self._target = target
        self._selector = selector
        self._grid = grid
        self._breakpoints = breakpoints
        self._is_read = False
        self._stops_at_signal = False
        # The breakpoints that are off during the step.
        self._muted: list[int] = []

    @property
    def is_stepping(self) -> bool:
        return bool(self._muted)

    async def prepare_step(self) -> bool:
        """Call before a free run. If true, step the selected thread by one instruction first."""
        was_read, self._is_read = self._is_read, False
        if was_read or not self._breakpoints.has_gpu_locations:
            return False
        notified = self._target.notified_threads()
        if not (notified or self._target.awaits_sigint()):
            return False
        for warp in await self._grid.warps():
            physicals = self._breakpoints.physicals.items()
            if numbers := [
                n for n, physical in physicals if int(warp.pc, 16) in physical.gpu_addresses
            ]:
                break
        else:
            return False
        # The news is read only if the SIGURG's thread is selected, and no breakpoint is in the way.
        for each in await self._gdb.host_threads():
            if each.system_id in map(str, notified):
                async with self._selector.at(HostKey(each.number)):
                    pass
        async with self._selector.at(GpuKey.first_in(warp)):
            await self._gdb.enable_breakpoints(numbers, False)
        self._muted = numbers
        return True

    async def before_move(self) -> None:
        if self.is_stepping or not self._breakpoints.has_gpu_locations:
            return
        if self._target.notified_threads() and await self._grid.kernels():
            await self._gdb.console("handle SIGURG stop")
            self._stops_at_signal = True

    async def after_move(self, stop: Stop | None) -> bool:
        """Whether the step or the SIGURG made this stop. There is none after a refusal to move."""
        self._is_read = bool(self.is_stepping and stop and (stop.ends_step or not stop.reasons))
        is_signal = bool(self._stops_at_signal and stop and stop.signal == "SIGURG")
        await self._gdb.enable_breakpoints(self._muted, True)
        if self._stops_at_signal:
            await self._gdb.console("handle SIGURG noprint")
        self._stops_at_signal, self._muted = False, []
        return self._is_read or is_signal
