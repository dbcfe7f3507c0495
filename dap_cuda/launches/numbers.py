"""`$launch`, and the breakpoints that are off until the launch that their condition names."""

from dataclasses import dataclass

from dap_cuda.breakpoints import launch_conditions
from dap_cuda.breakpoints.logical import LogicalBreakpoint, LogicalBreakpoints
from dap_cuda.cuda.coordinates import GpuKey, ThreadKey
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.names import bare_name, plain_name, readable
from dap_cuda.errors import UserError
from dap_cuda.inspection.stop_info import StopInfo
from dap_cuda.launches.following import Hook, Launches, Orders
from dap_cuda.launches.placement import Placement
from dap_cuda.launches.shim import Kernel, Launch
from dap_cuda.launches.shim_format import NEVER, Kind, Order, Question, Reach
from dap_cuda.protocol.cuda import Coordinates


@dataclass(eq=False)
class LaunchNumbers(Hook):
    launches: Launches
    placement: Placement
    breakpoints: LogicalBreakpoints
    grid: Grid

    def __post_init__(self) -> None:
        # By cuda-gdb's number for the launch.
        self._known: dict[int, int] = {}

    @property
    def reach(self) -> Reach:
        return max(map(self.placement.reach_of, self._numbered), default=Reach.NONE)

    @property
    def state(self) -> object:
        return self.reach, [self in each.suspended_by for each in self._numbered]

    def concerns(self, kernel: Kernel) -> bool:
        return any(each.spec.launches for each in self.placement.within(kernel))

    async def sync(self) -> None:
        is_any_off = any(self in each.suspended_by for each in self._numbered)
        await self.launches.shim.set("asks_at_graphs", is_any_off)

    async def before(self, kernel: Kernel, number: int) -> Orders:
        here = [each for each in self.placement.within(kernel) if each.spec.launches]
        due = {each: launch_conditions.first_from(each.spec.launches, number) for each in here}
        # An earlier launch that the host no longer waits for may yet come to one.
        is_busy = bool(here) and bool(await self.grid.kernels())
        for logical, first in due.items():
            await self.breakpoints.suspend(self, logical, first != number and not is_busy)
        if is_busy or number in due.values():
            return Orders(Order.HOLD, number + 1)
        return Orders(ask_at=min(due.values(), default=NEVER))

    async def on_notice(self, question: Question, thread: ThreadKey) -> StopInfo | None:
        # A graph's kernels are not counted, and the stop at a hit there says so.
        for logical in self._numbered if question.kind == Kind.GRAPH else ():
            await self.breakpoints.suspend(self, logical, False)
        return None

    async def filled_in(self, thread: ThreadKey, expression: str) -> str:
        if not launch_conditions.mentions_launch(expression):
            return expression
        return launch_conditions.with_number(expression, await self.of(thread))

    async def of(self, thread: ThreadKey) -> int:
        if not isinstance(thread, GpuKey):
            raise UserError("$launch counts a kernel's launches, so only a GPU thread has it.")
        if thread.kernel not in self._known:
            self._known = {thread.kernel: await self._find(thread)}
        return self._known[thread.kernel]

    async def launch_of(self, thread: GpuKey) -> Launch | None:
        """If the shim is following the launch that this thread is in."""
        launch = await self.launches.shim.launch()
        return launch if launch and launch.kernel.name == await self._name_of(thread) else None

    async def _find(self, thread: GpuKey) -> int:
        if self.launches.why_not:
            raise UserError(f"$launch is not known, as {self.launches.why_not}.")
        if (launch := await self.launch_of(thread)) and Order.HOLD in launch.kernel.orders:
            return launch.number
        name, running = await self._name_of(thread), await self.launches.shim.running()
        numbers = [number for symbol, number in running if plain_name(symbol) == name]
        if len(numbers) != 1 or not self.launches.target.blocks_launches:
            raise UserError(
                "$launch is not known, as the host is not waiting in this kernel's launch. "
                "A CUDA graph may have launched it."
            )
        return numbers[0]

    async def _name_of(self, thread: GpuKey) -> str:
        (kernel,) = await self.grid.kernels(Coordinates(kernel=thread.kernel))
        return plain_name(bare_name(readable(kernel.name)))

    @property
    def _numbered(self) -> list[LogicalBreakpoint]:
        return [each for each in self.placement.on_gpu if each.spec.launches]
