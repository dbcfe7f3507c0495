"""Joins debugpy to cuda-gdb: which of them a resume, a step or a pause is for."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from dap_cuda.agent import HELLO
from dap_cuda.cuda.coordinates import GpuKey, HostKey, ThreadKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.gdb.hooks import Hooks
from dap_cuda.host.detour import Call
from dap_cuda.host.link import Body, DebugpyLink
from dap_cuda.protocol.config import LaunchConfig
from dap_cuda.protocol.cuda import Coordinates
from dap_cuda.session.editor import Editor
from dap_cuda.session.execution import Execution, State
from dap_cuda.session.halt import Halt
from dap_cuda.session.python.breakpoints import PythonBreakpoints
from dap_cuda.session.python.entering import Entering
from dap_cuda.session.python.frozen import FrozenStacks
from dap_cuda.session.python.returning import ReturnTrap
from dap_cuda.session.python.stops import PythonStops
from dap_cuda.session.python.views import PythonViews
from dap_cuda.session.setup import ExceptionFilters
from dap_cuda.session.stepping import StepKind
from dap_cuda.session.threads import MAIN
from dap_cuda.targets.base import Target

_COMMANDS = {"next": "next", "step": "stepIn", "finish": "stepOut"}
# debugpy's connection also closes just before the program ends.
_LOSS_SECONDS = 1.0


@dataclass
class PythonSide:
    """With no debugpy in the program, the link never comes up and this changes nothing."""

    target: Target
    selector: Selector
    grid: Grid
    hooks: Hooks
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
        self._trap = ReturnTrap(self.selector, self.hooks, self.frozen, self._on_return)
        self._options: Body = {}
        self._has_ended = False
        # A Step In that waits until cuda-gdb is set to stop at launches.
        self._held_step: Body | None = None
        self._launcher: tuple[int, HostKey] | None = None
        self.link.on_event, self.link.on_lost = self._on_event, self._on_lost
        self.link.at_gate = self._at_gate
        self.stops.on_shown = lambda: self.entering.on_python_stop(self.target.blocks_launches)

    async def prepare(self, config: LaunchConfig, run_folder: Path) -> None:
        self._options = {
            "justMyCode": config.just_my_code,
            "showReturnValue": config.show_return_value,
            "stopOnEntry": config.stop_on_entry or config.stop_at_entry,
            "isOutputRedirected": True,
            "terminateChildProcesses": False,
        }
        await self.link.listen(run_folder)

    def resume(self) -> None:
        self.entering.end()
        self.link.post("continue", {"threadId": "*"})
        self.stops.leave()

    def step(self, kind: StepKind, thread_id: int) -> None:
        arguments = {"threadId": self.views.debugpy_thread(thread_id)}
        self.entering.end()
        if kind == "step":
            self.entering.begin()
        if kind == "step" and not self.filters.stops_at_launch:
            self._held_step = arguments
            self.execution.interrupt()
        else:
            self.link.post(_COMMANDS[kind], arguments)
        self.stops.leave("step")

    def on_breakpoints_applied(self) -> None:
        self.breakpoints.sync()
        if self._held_step:
            self.link.post("stepIn", self._held_step)
            self._held_step = None

    async def steps_in_python(self, thread: ThreadKey) -> bool:
        """Takes a step of a thread that cuda-gdb has stopped in the interpreter itself."""
        if not (self.link.is_up and isinstance(thread, HostKey)) or self.frozen.shows_interpreter:
            return False
        if self.execution.require_stopped().fault or not await self._trap.is_in_python(thread):
            return False
        await self.execution.resume()
        if self.stops.stop is None:
            self.stops.ask_to_stop("step")
        return True

    async def before_continue(self, halt: Halt) -> None:
        if self.link.is_up and not (self.breakpoints.are_settled or self.stops.stop):
            await self._set_trap(halt.thread)

    async def before_step(self, thread: ThreadKey) -> bool:
        """Returns whether Python takes the step over if it leaves the kernel or the C code."""
        if not self.link.is_up or (isinstance(thread, HostKey) and self.frozen.shows_interpreter):
            return False
        # After the last warp's last line, cuda-gdb lets the host go without a stop.
        if self.stops.stop is None:
            await self._set_trap(thread)
        return isinstance(thread, GpuKey) or self._trap.is_set or self.stops.stop is not None

    def on_step_leaving(self) -> None:
        if not (self._trap.is_set or self.stops.stop or self.stops.awaited):
            self.stops.ask_to_stop("step")

    async def review(self, halt: Halt) -> Halt | None:
        """None means that the program should go on."""
        self.frozen.clear()
        if halt.reason == "kernel launch":
            return await self._review_launch(halt)
        if halt.reason == "step":
            return await self._review_step(halt)
        if halt.reason == "pause" and not halt.description and self.link.is_up:
            return await self._review_pause(halt)
        return halt

    async def on_halt(self, halt: Halt) -> None:
        self.entering.end()
        self.stops.cover()
        self.frozen.mention_asynchrony(halt)
        await self._trap.clear()

    def on_leave_halt(self) -> None:
        self.frozen.clear()
        self.stops.uncover()

    async def _review_launch(self, halt: Halt) -> Halt | None:
        if await self.entering.takes(halt.thread):
            return await self._review_step(Halt("step", halt.thread, "Stepped into the kernel"))
        # Showing a tensor launches kernels, and a stop there would hide what is being shown.
        return halt if self.filters.shows_launches and not self.views.is_inspecting else None

    async def _review_step(self, halt: Halt) -> Halt | None:
        step = self.execution.current_step
        if isinstance(halt.thread, GpuKey):
            if await self.entering.is_before_first_line(halt.thread):
                await self.execution.begin_step("next", halt.thread)
                return None
        elif step and step.ends_in_python and await self._trap.is_past_users_code(halt.thread):
            step.is_leaving = True
            return None
        return halt

    async def _review_pause(self, halt: Halt) -> Halt | None:
        if kernels := await self.grid.kernels():
            if isinstance(halt.thread, GpuKey):
                return halt
            found = await self.selector.find(Coordinates(kernel=kernels[0].kernel))
            return Halt("pause", GpuKey.of(found)) if found else halt
        if self.execution.is_pause_native or self.execution.current_step or self.stops.stop:
            return halt
        self.execution.abandon()
        self.stops.ask_to_stop("pause")
        return None

    async def _set_trap(self, thread: ThreadKey) -> None:
        if isinstance(thread, HostKey):
            await self._trap.set(thread)
            return
        if not (self._launcher and self._launcher[0] == thread.kernel):
            waiter = await self.frozen.waiter()
            self._launcher = thread.kernel, waiter.key if waiter else MAIN
        await self._trap.set(self._launcher[1], past_driver=True)

    async def _on_return(self) -> None:
        step = self.execution.current_step
        if step is None:
            return
        if isinstance(step.thread, HostKey) or step.is_leaving or not await step.is_thread_alive():
            await self.execution.end_step()
            self.stops.awaited = "step"

    async def _at_gate(self) -> bool:
        await self.breakpoints.settled()
        return self.stops.awaited == "step"

    def _on_event(self, name: str, body: Body) -> None:
        if name == HELLO:
            self._trap.gate = Call(**body) if body else None
            self.link.start_task(self._configure())
        elif name == "stopped":
            self.stops.on_stopped(body)
        elif name == "continued":
            self.stops.on_continued(body.get("threadId"))
        elif name == "output":
            self.editor.say(body["output"].removesuffix("\n"))
        elif name == "terminated":
            self._has_ended = True

    async def _configure(self) -> None:
        self.link.post("initialize", {"adapterID": "dap-cuda"})
        self.link.post("launch", self._options)
        self.breakpoints.sync()
        await self.breakpoints.settled()
        self.link.post("configurationDone")

    def _on_lost(self) -> None:
        self.stops.on_continued(None)
        self.breakpoints.sync()
        if not self._has_ended:
            self.link.start_task(self._report_loss())

    async def _report_loss(self) -> None:
        await asyncio.sleep(_LOSS_SECONDS if self.link.was_up else 0)
        if self.execution.state is not State.GONE:
            self.editor.say(f"Python code is not being debugged: {self.link.problem}")
