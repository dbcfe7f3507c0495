"""Has the kernels that have a `record:` logpoint record, at the launches that it names."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from dap_cuda.agent.record_format import HEADER, LAUNCH_VARIABLE
from dap_cuda.breakpoints import launch_conditions
from dap_cuda.breakpoints.logical import LogicalBreakpoint, LogicalBreakpoints
from dap_cuda.cuda.coordinates import ThreadKey
from dap_cuda.cuda.memory import Location, Memory
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.gdb.expressions import assigns
from dap_cuda.inspection.stop_info import StopInfo
from dap_cuda.jit.builds import Builds
from dap_cuda.jit.kernels import Kernels
from dap_cuda.launches import shim_format
from dap_cuda.launches.following import Hook, Orders
from dap_cuda.launches.placement import Placement
from dap_cuda.launches.shim import Kernel, Launch, Shim
from dap_cuda.launches.shim_format import NEVER, Kind, Order, Question, Reach
from dap_cuda.sources.sides import Side

_ORDERS = shim_format.Launch.orders.offset
MOST_BYTES = 256 << 20
NOT_IN_KERNEL = (
    "`record:` is for a kernel's lines, and this is {}. Log it with `{{value}}` instead."
)


@dataclass(eq=False)
class Recording(Hook):
    shim: Shim
    placement: Placement
    breakpoints: LogicalBreakpoints
    kernels: Kernels
    builds: Builds
    memory: Memory
    editor: Editor
    file: Path

    def __post_init__(self) -> None:
        # Is given the number of a launch that is about to be run again.
        self.on_rerun: Callable[[int], None] = lambda number: None
        # Is called when the breakpoints of a refused logpoint have gone.
        self.on_taken_out: Callable[[], None] = lambda: None
        self._has_refused = False
        self._sites: set[int] = set()
        # The shim's symbols, once it has been told where to write.
        self._told: dict[str, int] | None = None
        self._switched_on: set[Kernel] = set()
        self._ended = 0, 0
        self._known_ids: set[int] = set()
        # The shim's symbols, and the sites that graphs were last to record for.
        self._for_graphs: tuple[dict[str, int], set[int]] = {}, set()

    @property
    def logpoints(self) -> list[LogicalBreakpoint]:
        return [e for e in self.breakpoints.by_id.values() if e.spec.recorded and not e.failure]

    @property
    def reach(self) -> Reach:
        return Reach.COMPILED if self.logpoints else Reach.NONE

    @property
    def state(self) -> object:
        return [each.spec for each in self.logpoints]

    def concerns(self, kernel: Kernel) -> bool:
        return bool(self._within(kernel))

    async def sync(self) -> None:
        self.review()
        await self._wait_for_next_launch()
        for logical in self.logpoints:
            site = logical.spec.site
            if site in self.builds.recorded and not logical.was_on_gpu:
                self.breakpoints.bind_to_probe(logical, logical.probed_line)
            if (why := self.builds.not_recorded.get(site)) and site not in self.builds.recorded:
                self.refuse(logical, why)
            elif why and not logical.caveat:
                logical.caveat = f"One of the texts that have this line does not record. {why}"
                self.editor.warn_once(f"Logpoint {logical.spec}: {logical.caveat}")
                self.breakpoints.publish(logical)
        await self._order_graphs()
        if self._has_refused:
            self._has_refused = False
            await self.breakpoints.sync_compiled()
            self.on_taken_out()

    def review(self) -> None:
        """Refuses those that are plainly wrong. Call before debugpy is told of new breakpoints."""
        for logical in self.logpoints:
            spec, context = logical.spec, logical.context
            logical.context = replace(context, side=Side.NATIVE)
            may_be_shared = any(each.is_shared for each in logical.numbers)
            is_cpp = not context.python_function
            if context.side is Side.PYTHON:
                self.refuse(logical, NOT_IN_KERNEL.format("Python"))
            elif logical.numbers and not (logical.is_in_kernel or may_be_shared):
                self.refuse(logical, NOT_IN_KERNEL.format("host code"))
            elif is_cpp and (acting := [*filter(assigns, [spec.condition, *spec.recorded])]):
                self.refuse(logical, f"`{acting[0]}` would change the program.")

    def refuse(self, logical: LogicalBreakpoint, why: str) -> None:
        """Its breakpoints are taken out before the program goes on."""
        logical.failure, logical.is_bound, logical.is_stale = why, False, bool(logical.numbers)
        self._has_refused |= logical.is_stale
        self.editor.warn_once(f"Logpoint {logical.spec} is off. {why}")
        self.breakpoints.publish(logical)

    async def before(self, kernel: Kernel, number: int) -> Orders:
        await self._stop_waiting()
        if self._ended == (kernel.name_address, number):
            self.on_rerun(number)
        # Not by what is suspended: a launch that is run again has every breakpoint off.
        terms = [each.spec.launches for each in self._within(kernel)]
        due = [launch_conditions.first_from(each, number) if each else number for each in terms]
        if number in due:
            await self._prepare()
            self._switched_on.add(kernel)
            return Orders(Order.HOLD | Order.RECORD, number + 1 if all(terms) else NEVER)
        if kernel in self._switched_on:
            # Only at a launch that it follows does the shim tell a module to record no more.
            self._switched_on.remove(kernel)
            return Orders(Order.HOLD, number + 1)
        return Orders(ask_at=min(due, default=NEVER))

    async def on_ended(self, launch: Launch, thread: ThreadKey) -> StopInfo | None:
        self._ended = launch.kernel.name_address, launch.number
        await self._stop_waiting()
        return None

    async def on_notice(self, question: Question, thread: ThreadKey) -> StopInfo | None:
        if question.kind == Kind.GRAPH_RECORDS:
            await self._prepare()
        elif question.kind == Kind.NOT_RECORDED:
            self.editor.warn_once(
                f"Recording has stopped, as its rows could not be written to {self.file.parent}."
                if question.detail
                else "Nothing can be recorded, as the GPU has no memory left for the rows."
            )
        return None

    async def rows_on_gpu(self) -> tuple[Location, int]:
        """Where those are that the shim has not taken yet, and their bytes. Needs a stop."""
        if self._told is not self.shim.symbols or not (records := await self.shim.word("records")):
            return Location(0), 0
        header = await self.memory.read(Location(records), HEADER.size)
        used = min(HEADER.unpack(header)) if len(header) == HEADER.size else 0
        return Location(records + HEADER.size), min(used, MOST_BYTES)

    def _within(self, kernel: Kernel) -> list[LogicalBreakpoint]:
        if not (logpoints := self.logpoints) or kernel.module.reach is not Reach.COMPILED:
            return []
        here = [each for each in self.placement.within(kernel) if each in logpoints]
        if not kernel.module.mentions(LAUNCH_VARIABLE):
            return here
        # An edited text has no breakpoint in any build that runs, so only its twin's name tells.
        builds = self.kernels.recording.items()
        own = [sites for name, sites in builds if kernel.module.mentions(os.path.basename(name))]
        return [e for e in logpoints if e in here or any(e.spec.site in each for each in own)]

    async def _wait_for_next_launch(self) -> None:
        """For new ones. cuda-gdb could take hours over the rest of the launch that is under way."""
        new = [each for each in self.logpoints if each.user.id not in self._known_ids]
        self._known_ids |= {each.user.id for each in new}
        if not (new and (launch := await self.shim.launch())):
            return
        for logical in (each for each in self._within(launch.kernel) if each in new):
            await self.breakpoints.suspend(self, logical, True)
            orders = await self.shim.word("launch", _ORDERS) | Order.ASK_ENDED
            await self.shim.write(self.shim.symbols["launch"] + _ORDERS, orders)
            self.editor.say(
                f"Logpoint {logical.spec} records from the next launch on. To record this one, "
                "use Restart Frame at a stop in it."
            )

    async def _order_graphs(self) -> None:
        symbols, sites = self.shim.symbols, {each.spec.site for each in self.logpoints}
        told = self._for_graphs[1] if self._for_graphs[0] is symbols else set()
        if symbols and sites != told:
            self._for_graphs = symbols, sites
            orders = Order.RECORD | Order.ASK_READY if sites else Order.NONE
            await self.shim.write(symbols["graph_orders"], orders)

    async def _stop_waiting(self) -> None:
        for logical in self.logpoints:
            await self.breakpoints.suspend(self, logical, False)

    async def _prepare(self) -> None:
        """A new logpoint gets the whole of the room again, whatever was recorded before it."""
        sites = {each.spec.site for each in self.logpoints}
        has_room, self._sites = self._told is self.shim.symbols and sites <= self._sites, sites
        if has_room:
            return
        self._told = self.shim.symbols
        self.file.touch(0o600)
        await self.shim.set("record_file", await self.shim.text(bytes(self.file)))
        await self.shim.write(self.shim.symbols["record_room"], MOST_BYTES)
        if records := await self.shim.word("records"):
            capacity = (await self.shim.word("records_size")).to_bytes(8, "little")
            # They may have gone with their context.
            with contextlib.suppress(UserError):
                await self.memory.write(Location(records + 8), capacity)
