"""Restart Frame, Step Back and Reverse Continue, each of which runs the launch again."""

from dataclasses import dataclass, replace

from dap_cuda.breakpoints.logical import LogicalBreakpoints
from dap_cuda.breakpoints.table import RERUN, BreakpointSpec, BreakpointTable
from dap_cuda.control.execution import Execution
from dap_cuda.control.rerun import Goal, Rerun
from dap_cuda.cuda.coordinates import GpuKey, ThreadKey
from dap_cuda.cuda.grid import Grid
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.inspection.stop_info import HITS, Reason, StopInfo
from dap_cuda.launches.editing import Editing
from dap_cuda.launches.following import Hook, Launches, Orders
from dap_cuda.launches.history import Visit, Visits
from dap_cuda.launches.keeping import Keeping
from dap_cuda.launches.numbers import LaunchNumbers
from dap_cuda.launches.shim import Kernel, Launch
from dap_cuda.launches.shim_format import Order
from dap_cuda.launches.writes import Writes
from dap_cuda.protocol.cuda import Coordinates

_MOST_VISITS = 1000


@dataclass
class GoingBack(Hook):
    execution: Execution
    launches: Launches
    numbers: LaunchNumbers
    keeping: Keeping
    writes: Writes
    editing: Editing
    visits: Visits
    table: BreakpointTable
    breakpoints: LogicalBreakpoints
    grid: Grid
    editor: Editor

    def __post_init__(self) -> None:
        self.table.replace(RERUN, [])
        self._rerun: Rerun | None = None
        # The launch that is run again, and the one whose stops are noted.
        self._again = self._noted = 0, 0
        self._history: list[Visit] = []

    async def sync(self) -> None:
        if self._rerun:
            await self._rerun.keep_others_off()

    async def before(self, kernel: Kernel, number: int) -> Orders:
        if self._rerun and self._rerun.goals and self._again == (kernel.name_address, number):
            await self.launches.shim.run_again(True)
            return Orders(Order.HOLD, number + 1)
        return Orders()

    async def on_ended(self, launch: Launch, thread: ThreadKey) -> StopInfo | None:
        if self._rerun and self._again == _key_of(launch):
            await self._rerun.on_ended()
        return None

    async def note_leaving(self, thread: ThreadKey) -> None:
        """Call before a step or a Continue."""
        info, kernels = self.execution.require_stopped(), self.launches.shim.kernels.values()
        if not (isinstance(thread, GpuKey) and any(Order.KEEP in each.orders for each in kernels)):
            return
        try:
            launch = await self.numbers.launch_of(thread)
            visit = await self.visits.now(thread) if launch and not launch.refusal else None
            if launch and visit and await self.visits.is_at_start(visit):
                history = self._history_of(launch)
                reason = info.reason if info.thread == thread else Reason.STEP
                history[:] = *history[-_MOST_VISITS:], replace(visit, reason=reason)
        except UserError:
            return  # The step itself will say what is wrong.

    async def restart(self, thread: ThreadKey) -> None:
        thread, launch = await self._kept(thread)
        starts = await self.editing.starts_of(launch, thread, await self._condition(thread))
        self._history.clear()
        await self._run(launch, thread, [Goal(each, Reason.RESTART) for each in starts])

    async def step_back(self, thread: ThreadKey) -> None:
        thread, launch = await self._kept(thread)
        history = self._history_of(launch)
        own = [at for at, each in enumerate(history) if each.is_in(thread)]
        visit = history[own[-1]] if own else await self.visits.before(thread)
        await self._return_to(launch, thread, visit, Reason.STEP)
        del history[own[-1] if own else len(history) :]

    async def reverse_continue(self, thread: ThreadKey) -> None:
        thread, launch = await self._kept(thread)
        history = self._history_of(launch)
        hits = [at for at, each in enumerate(history) if each.reason in HITS]
        visit = history[hits[-1]] if hits else None
        await self._return_to(launch, thread, visit, Reason.BREAKPOINT)
        del history[hits[-1] if hits else 0 :]

    async def _return_to(
        self, launch: Launch, thread: GpuKey, visit: Visit | None, reason: Reason
    ) -> None:
        condition = visit.in_thread if visit else await self._condition(thread)
        starts: list[BreakpointSpec] = await self.editing.starts_as_built(launch, thread, condition)
        goals = [Goal(each, Reason.START_OF_KERNEL) for each in starts]
        goals[:0] = [Goal(visit.spec, reason, visit)] if visit else []
        await self._run(launch, visit.thread if visit else thread, goals)

    async def _run(self, launch: Launch, thread: GpuKey, goals: list[Goal]) -> None:
        parts = self.launches.shim, self.table, self.breakpoints, self.visits, self.editor
        rerun = Rerun(self.execution.free_run, *parts, thread, goals, self._forget)
        self._rerun, self._again = rerun, _key_of(launch)
        self.writes.forget_late()
        await self.writes.end_search()
        await rerun.aim()
        await self.launches.shim.run_again(True)
        await self.execution.follow(rerun)

    def _forget(self) -> None:
        self._rerun = None

    async def _kept(self, thread: ThreadKey) -> tuple[GpuKey, Launch]:
        info = self.execution.require_resumable()
        if not isinstance(thread, GpuKey):
            raise UserError("Only a kernel's launch can be run again. Choose a GPU thread.")
        if info.is_fatal:
            raise UserError(
                "After a fault the GPU runs nothing more for this program. Restart it, with a "
                "breakpoint before the fault."
            )
        launch = await self.numbers.launch_of(thread)
        if (why := self.keeping.why_not_kept(launch)) or launch is None:
            raise UserError(f"This launch cannot be run again. Its inputs were not kept: {why}.")
        await self.editing.require_variables(launch, thread)
        return thread, launch

    async def _condition(self, thread: GpuKey) -> str:
        (kernel,) = await self.grid.kernels(Coordinates(kernel=thread.kernel))
        return thread.condition(kernel)

    def _history_of(self, launch: Launch) -> list[Visit]:
        if self._noted != _key_of(launch):
            self._noted, self._history = _key_of(launch), []
        return self._history


def _key_of(launch: Launch) -> tuple[int, int]:
    return launch.kernel.name_address, launch.number
