"""Joins debugpy to cuda-gdb: which of them a resume, a step or a pause is for."""

from dataclasses import dataclass

from dap_cuda.agent import PACKAGE
from dap_cuda.breakpoints.exception_filters import ExceptionFilters
from dap_cuda.control.execution import Execution
from dap_cuda.cuda.coordinates import GpuKey, HostKey, ThreadKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.programs import is_probed
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.inspection.python_stacks import FrozenStacks
from dap_cuda.inspection.stop_info import HITS, Reason, StopInfo
from dap_cuda.inspection.threads import MAIN
from dap_cuda.protocol.cuda import Coordinates
from dap_cuda.python.breakpoints import PythonBreakpoints
from dap_cuda.python.entering import Entering
from dap_cuda.python.lifetime import DebugpyLifetime
from dap_cuda.python.link import Body, DebugpyLink
from dap_cuda.python.returning import ReturnTraps
from dap_cuda.python.stops import PythonStops
from dap_cuda.python.views import PythonViews
from dap_cuda.targets.base import Target

_MOST_TRAPS = 16
_MAY_RACE = (
    "Python is frozen, so it takes in changed breakpoints only a moment after the program resumes. "
    "A callback from C code, or another thread, can get past one first."
)


@dataclass
class PythonSide:
    """With no debugpy in the program, the link never comes up and this changes nothing."""

    gdb: Gdb
    target: Target
    selector: Selector
    grid: Grid
    filters: ExceptionFilters
    execution: Execution
    editor: Editor
    link: DebugpyLink
    breakpoints: PythonBreakpoints
    views: PythonViews
    stops: PythonStops
    frozen: FrozenStacks
    entering: Entering

    def __post_init__(self) -> None:
        self.lifetime = DebugpyLifetime(self.link, self.breakpoints, self.stops, self.editor)
        parts = self.selector, self.gdb.breakpoints, self.frozen, self.lifetime.gate
        self._traps = ReturnTraps(*parts, self._on_return, self._on_gate)
        # A Step In that waits until cuda-gdb is set to stop at launches.
        self._held_step: Body | None = None
        self._launcher: tuple[int, HostKey] | None = None
        self.stops.on_shown = lambda: self.entering.on_python_stop(self.target.blocks_launches)

    def resume(self) -> None:
        self.entering.end()
        self.link.post("continue", {"threadId": "*"})
        self.stops.leave()

    def step(self, command: str, thread_id: int) -> None:
        arguments = {"threadId": self.views.debugpy_thread(thread_id)}
        self.entering.end()
        if command == "stepIn":
            self.entering.begin()
        if command == "stepIn" and not self.filters.stops_at_launch:
            self._held_step = arguments
            self.execution.interrupt()
        else:
            self.link.post(command, arguments)
        self.stops.leave("step")

    async def on_breakpoints_applied(self) -> None:
        self.breakpoints.sync()
        if self.breakpoints.are_settled and not (self.execution.current_step or self.stops.awaited):
            await self._traps.clear()
        if self._held_step:
            self.link.post("stepIn", self._held_step)
            self._held_step = None

    async def steps_in_python(self, thread: ThreadKey) -> bool:
        """Takes a step of a thread that cuda-gdb has stopped in the interpreter itself."""
        if not (self.link.is_up and isinstance(thread, HostKey)) or self.frozen.shows_interpreter:
            return False
        if self.execution.require_stopped().fault or not await self._traps.is_in_python(thread):
            return False
        await self.execution.resume()
        if self.stops.stop is None:
            await self._traps.clear()
            if await self._traps.set(thread):
                self.stops.awaited = "step"
            else:
                self.stops.ask_to_stop("step")
        return True

    async def before_continue(self, info: StopInfo) -> None:
        if not self.link.is_up or self.breakpoints.are_settled or self.stops.stop:
            return
        threads = [each.key for each in (await self.frozen.threads()).values() if each.is_users]
        if isinstance(info.thread, GpuKey):
            is_sure = await self._trap_launcher(info.thread) and len(threads) == 1
        else:
            caught = [await self._traps.set(each) for each in threads[:_MOST_TRAPS]]
            is_sure = sum(caught) == len(threads) and await self._traps.is_in_python(info.thread)
            self.link.start_task(self._clear_traps_when_settled())
        if not is_sure:
            self.editor.warn_once(_MAY_RACE)

    async def before_step(self, thread: ThreadKey) -> bool:
        """Returns whether Python takes the step over if it leaves the kernel or the C code."""
        if not self.link.is_up or (isinstance(thread, HostKey) and self.frozen.shows_interpreter):
            return False
        await self._traps.clear()
        if self.stops.stop:
            return True
        if isinstance(thread, HostKey):
            return await self._traps.set(thread)
        # After the last warp's last line, cuda-gdb lets the host go without a stop.
        await self._trap_launcher(thread)
        return True

    def on_step_leaving(self) -> None:
        if not (self._traps or self.stops.stop or self.stops.awaited):
            self.stops.ask_to_stop("step")

    async def review(self, info: StopInfo) -> StopInfo | None:
        """None means that the program should go on."""
        self.frozen.clear()
        if info.reason in HITS and await self._is_for_display(info):
            self.editor.warn_once(
                "Code that ran only to show a Python value has passed a breakpoint. To stop in "
                "such code, call it from the console."
            )
            return None
        if info.reason is Reason.KERNEL_LAUNCH:
            return await self._review_launch(info)
        if info.reason is Reason.STEP:
            return await self._review_step(info)
        if info.reason is Reason.PAUSE:
            return await self._review_pause(info)
        return info

    async def on_stop_shown(self, info: StopInfo) -> None:
        self.entering.end()
        self.stops.cover()
        self.frozen.mention_asynchrony(info)
        await self._traps.clear()

    def on_stop_left(self) -> None:
        self.frozen.clear()
        self.stops.uncover()

    async def _review_launch(self, info: StopInfo) -> StopInfo | None:
        hits = self.execution.program_hits
        if hits.is_tuning and not self.filters.shows_launches:
            return None
        if is_probed((await self.selector.frames(info.thread, 1))[0]):
            is_entered = self.entering.awaits_launch
            hits.stop_at_entry(Reason.STEP_INTO_KERNEL if is_entered else info.reason)
            return None
        if await self.entering.takes(info.thread):
            return await self._review_step(StopInfo(Reason.STEP_INTO_KERNEL, info.thread))
        return info if self.filters.shows_launches else None

    async def _is_for_display(self, info: StopInfo) -> bool:
        """A stop there would hide what is being shown, and come again when it was shown again."""
        if not self.views.is_inspecting:
            return False
        if isinstance(info.thread, HostKey):
            cause = (await self.frozen.threads()).get(info.thread.number)
        else:
            cause = await self.frozen.launcher()
        return info.reason is Reason.KERNEL_LAUNCH if cause is None else cause.is_run_by_debugpy

    async def _review_step(self, info: StopInfo) -> StopInfo | None:
        step = self.execution.current_step
        if isinstance(info.thread, GpuKey):
            if step and step.is_by_instruction:
                return info
            if await self.entering.is_before_first_line(info.thread):
                await self.execution.begin_step("next", info.thread)
                return None
        elif step and step.ends_in_python and await self._traps.is_past_users_code(info.thread):
            self.execution.return_to_python()
            return None
        return info

    async def _review_pause(self, info: StopInfo) -> StopInfo | None:
        if not self.lifetime.is_here_or_coming:
            return info
        if kernels := await self.grid.kernels():
            if isinstance(info.thread, GpuKey):
                return info
            found = await self.selector.find(Coordinates(kernel=kernels[0].kernel))
            return StopInfo(Reason.PAUSE, GpuKey.of(found)) if found else info
        pause = self.execution.pending_pause
        if (pause and pause.is_native) or self.execution.current_step or self.stops.stop:
            return info
        self.execution.abandon()
        self.stops.ask_to_stop("pause")
        return None

    async def _trap_launcher(self, thread: GpuKey) -> bool:
        if not (self._launcher and self._launcher[0] == thread.kernel):
            waiter = await self.frozen.waiter()
            self._launcher = thread.kernel, waiter.key if waiter else MAIN
        return await self._traps.set(self._launcher[1], past_driver=True)

    async def _clear_traps_when_settled(self) -> None:
        await self.breakpoints.settled()
        if self._traps:
            self.execution.interrupt()

    async def _on_return(self) -> None:
        step = self.execution.current_step
        if step is None:
            return
        is_over = isinstance(step.thread, HostKey) or self.execution.is_returning_to_python
        if is_over or not await step.is_thread_alive():
            await self.execution.end_step()
            self.stops.awaited = "step"

    async def _on_gate(self, thread: HostKey) -> None:
        infos = await self.gdb.host_threads() if self.stops.awaited == "step" else []
        stepping = [int(each.system_id) for each in infos if each.number == thread.number]
        self.lifetime.gate.shut()
        self.link.start_task(self._open_gate(stepping))

    async def _open_gate(self, stepping: list[int]) -> None:
        await self.breakpoints.settled()
        for system_id in stepping:
            call = f"__import__('sys').modules['{PACKAGE}.gate'].stop_on_next_line({system_id})"
            try:
                await self.link.post("evaluate", {"expression": call, "context": "repl"})
            except UserError:
                self.stops.ask_to_stop("step")
        self.lifetime.gate.open()
