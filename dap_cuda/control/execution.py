"""Takes the program from one stop that the user sees to the next."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from dap_cuda.breakpoints.logical import LogicalBreakpoint
from dap_cuda.checks.hang import Hangs
from dap_cuda.control.continuing import Continue, ReturnToPython, RunToCursor
from dap_cuda.control.gpu_stepping import Stepper
from dap_cuda.control.interrupter import Interrupter
from dap_cuda.control.late_signals import LateSignals, TakeInLateSignal
from dap_cuda.control.pause import Pause
from dap_cuda.control.pending_hits import PendingHits
from dap_cuda.control.plans import CONTINUE, Move, Plan, PlanStack
from dap_cuda.control.program_hits import ProgramHits
from dap_cuda.control.program_stepping import ProgramStep
from dap_cuda.control.run_state import Event, RunState
from dap_cuda.control.second_look import SecondLook
from dap_cuda.control.stepping import Step, StepKind
from dap_cuda.control.stop_classifier import StopClassifier
from dap_cuda.cuda import faults
from dap_cuda.cuda.coordinates import GpuKey, HostKey, ThreadKey
from dap_cuda.cuda.focus import ThreadGone
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbGone
from dap_cuda.gdb.records import Stop
from dap_cuda.inspection.stop_info import ASKED_FOR, Reason, StopInfo, thread_of
from dap_cuda.targets.base import Target

_WOULD_HIDE_FAILURE = (
    "The kernel has failed, but cuda-gdb would have the program go on as if it had not. dap-cuda "
    "kills no process that it has attached to: end it yourself, and do not trust its results."
)
_NOT_LIVE = {
    RunState.STARTING: "The program has not started.",
    RunState.EXITED: "The program has ended.",
}

Job = Callable[[], Awaitable[StopInfo | None]]


class Observer(Protocol):
    async def apply_breakpoints(self) -> None: ...

    async def on_stop_shown(self, info: StopInfo) -> None: ...

    async def on_stop_left(self) -> None: ...

    def on_continued(self, thread: ThreadKey) -> None: ...

    async def on_exit(self, code: int, signal: str) -> None: ...

    @property
    def python(self) -> "PythonControl": ...


class PythonControl(Protocol):
    """Lets debugpy take over a step or a pause that leads into Python."""

    async def before_continue(self, info: StopInfo) -> None: ...

    async def before_step(self, thread: ThreadKey) -> bool: ...

    def on_step_leaving(self) -> None: ...

    async def review(self, info: StopInfo) -> StopInfo | None: ...


@dataclass
class Execution:
    """Stops are handled one at a time, under the same lock as requests.

    So no request sees a hidden stop, and no stop is announced before the response that led to it.
    """

    gdb: Gdb
    target: Target
    classifier: StopClassifier
    stepper: Stepper
    pending_hits: PendingHits
    program_hits: ProgramHits
    interrupter: Interrupter
    late_signals: LateSignals
    hangs: Hangs
    editor: Editor
    observer: Observer

    def __post_init__(self) -> None:
        self.state = RunState.STARTING
        self.stop_info: StopInfo | None = None
        self.pending_pause: Pause | None = None
        # Not a plan, as Python or the end of a step can drop those before the next stop.
        self._ask_to_end: Callable[[], Awaitable[None]] | None = None
        self.free_run = Continue(self.stepper.tools.selector)
        self._plans = PlanStack(self.free_run)
        self._until_stop = contextlib.AsyncExitStack()
        self._jobs: asyncio.Queue[Job] = asyncio.Queue()
        self.target.on_stop = self.on_stop

    @property
    def current_step(self) -> Step | None:
        return self._plans.find(Step)

    @property
    def is_returning_to_python(self) -> bool:
        return self._plans.find(ReturnToPython) is not None

    async def serve(self, lock: asyncio.Lock) -> None:
        with contextlib.suppress(GdbGone):
            while True:
                job = await self._jobs.get()
                async with lock:
                    try:
                        info = await self._reviewed(await job())
                    except GdbGone:
                        raise
                    except UserError as error:
                        info = await self._on_refusal(str(error))
                    if info:
                        await self._show(info)

    def submit(self, job: Job) -> None:
        """Has it run under the lock, in order with the stops."""
        self._jobs.put_nowait(job)

    def on_stop(self, stop: Stop) -> None:
        self._note(Event.STOP)
        # The target keeps the stop that it finds a process in.
        if self.state is not RunState.STARTING:
            self.submit(partial(self._handle_stop, stop))

    def on_late_refusal(self, message: str) -> None:
        self._note(Event.STOP)
        self.submit(partial(self._on_refusal, message))

    def require_stopped(self) -> StopInfo:
        if self.state is not RunState.STOPPED or self.stop_info is None:
            raise UserError(_NOT_LIVE.get(self.state, "The program is running. Pause it first."))
        return self.stop_info

    def finish(self) -> None:
        self._note(Event.EXIT)
        self.pending_hits.progress.end()
        self._forget_pause()

    async def start(self) -> None:
        self._note(Event.RESUME)
        self._check_later()
        if stop := await self.target.start(self.gdb):
            self._note(Event.STOP)
            self.submit(partial(self._handle_first_stop, stop))

    async def resume(self, run_to: tuple[GpuKey, LogicalBreakpoint] | None = None) -> None:
        info = self.require_resumable()
        if info.fault and not self.target.may_be_killed:
            if self.classifier.has_kernel_failed:
                raise UserError(_WOULD_HIDE_FAILURE)
            if info.fault.id == faults.ASSERT:
                self.editor.say("dap-cuda detaches, so that the assert fails as it does alone.")
                self.target.detach()
                return
        await self.observer.python.before_continue(info)
        if info.is_fatal:
            self.editor.say(faults.ENDS_PROGRAM)
        elif run_to and (program := await self.program_hits.programs.of(run_to[0])):
            tools = self.stepper.tools, self.program_hits
            self._plans.push(ProgramStep.begin(*tools, program, None, ends_in_python=False))
        elif run_to:
            parts = self.free_run, self.classifier.breakpoints, self.editor
            self._plans.push(RunToCursor(*parts, *run_to))
        self._note(Event.LEAVE)
        await self.observer.on_stop_left()
        self.submit(partial(self._proceed, info))

    async def follow(self, plan: Plan) -> None:
        """Leaves the stop, for a plan that lets every thread run."""
        info = self.require_resumable()
        self._plans.push(plan)
        self._note(Event.LEAVE)
        await self.observer.on_stop_left()
        self.submit(partial(self._proceed, info))

    async def step(self, kind: StepKind, thread: ThreadKey) -> None:
        """Its first command is sent at once, so that a refusal leaves the stop as it was."""
        info = self.require_resumable()
        if info.fault and info.is_fatal:
            raise UserError(f"There is no stepping on from this stop ({info.fault.title}).")
        await self.pending_hits.mention()
        if isinstance(thread, HostKey):
            await self.pending_hits.mention_untested("Stepping the host")
        await self.begin_step(kind, thread)
        self._note(Event.LEAVE)
        try:
            move = await self._next_move()
            await self._make(move if isinstance(move, Move) else Move(f"-exec-{kind}"))
        except UserError:
            await self._end_plans()
            self._note(Event.SHOW)
            raise
        await self.observer.on_stop_left()
        self.observer.on_continued(thread)

    async def begin_step(self, kind: StepKind, thread: ThreadKey) -> None:
        await self.end_step()
        ends_in_python = await self.observer.python.before_step(thread)
        step: Step
        if program := await self.program_hits.programs.of(thread):
            tools = self.stepper.tools, self.program_hits
            step = ProgramStep.begin(*tools, program, kind, ends_in_python)
        else:
            step = await self.stepper.begin(kind, thread, ends_in_python)
        self._plans.push(step)
        if step.has_no_caller:
            self.return_to_python()

    def return_to_python(self) -> None:
        self._plans.push(ReturnToPython(self.free_run, self.observer.python.on_step_leaving))

    async def end_step(self) -> None:
        if step := self.current_step:
            await self._plans.pop(step)

    def abandon(self) -> None:
        """Drops the pause or the step under way, as Python has taken over."""
        self._forget_pause()
        self._plans.abandon()
        if self.current_step:
            self.interrupt()

    def run_to_end(self, ask: Callable[[], Awaitable[None]]) -> None:
        """Needs no lock. Calls `ask` while the program stands still, and shows no stop after."""

        async def leave_for_good() -> StopInfo | None:
            if self.state is RunState.STOPPED:
                self._note(Event.LEAVE)
                await self.observer.on_stop_left()
                self.submit(partial(self._proceed, self.stop_info))
            self._plans.abandon()
            self._ask_to_end = ask
            self.interrupt()
            return None

        self.target.never_stops = True
        self._forget_pause()
        self.submit(leave_for_good)

    async def run_command(self, command: str) -> str:
        """Runs a command of the user's, which may resume the program."""
        info = self.require_stopped()
        reply = await self.gdb.user_command(command)
        if reply.record.name == "running":
            self._note(Event.LEAVE)
            self._note(Event.RESUME)
            self.pending_hits.on_free_run()
            await self.observer.on_stop_left()
            self.observer.on_continued(info.thread)
        return reply.console

    def pause(self, is_native: bool = False) -> None:
        """Needs no lock."""
        if self.state in _NOT_LIVE:
            raise UserError(_NOT_LIVE[self.state])
        if self.state.is_running and self.target.why_no_interrupt:
            raise UserError(self.target.why_no_interrupt)
        if self.state.is_running and self.pending_pause is None:
            self.pending_pause = Pause(self.gdb, self.interrupter, self.editor, is_native)
            self.interrupt()

    def interrupt(self) -> asyncio.Future[Any] | None:
        """Causes a hidden stop, at which changed breakpoints are applied."""
        if self.state is not RunState.RUNNING:
            return None
        if self.target.why_no_interrupt:
            self.editor.warn_once("Changes to breakpoints take effect at the next stop.")
            return None
        self._note(Event.INTERRUPT)
        return self.interrupter.interrupt()

    def _note(self, event: Event) -> None:
        self.state = self.state.after(event)
        if event is Event.RESUME:
            self.hangs.waits.clear()
            self.interrupter.new_contexts.note_resumed()
        elif event in (Event.STOP, Event.EXIT):
            self.interrupter.on_standstill()

    def require_resumable(self) -> StopInfo:
        info = self.require_stopped()
        if not self.target.is_live:
            raise UserError("A core dump cannot run. To run the program, end this debug session.")
        return info

    async def _handle_first_stop(self, stop: Stop) -> StopInfo | None:
        self.free_run.stopped_in = thread_of(stop)
        self.interrupter.new_contexts.note_made()
        if self.target.shows_first_stop or stop.is_gpu_exception:
            return await self.classifier.classify_first(stop)
        return await self._proceed()

    async def _handle_stop(self, stop: Stop) -> StopInfo | None:
        self._note(Event.STOP)
        if self.state is not RunState.EXITED and stop.exit_code is not None:
            if (step := self.current_step) and isinstance(step.thread, GpuKey):
                self.editor.say(f"{step.subject} finished, and the program ran to its end.")
            self.finish()
            await self.target.after_exit(stop)
            await self.observer.on_exit(stop.exit_code, stop.signal)
        if not self.state.is_running:
            return None
        await self._until_stop.aclose()
        stop = await self.target.examine(self.gdb, stop)
        self.free_run.stopped_in = thread_of(stop)
        info = await self._plans.review(await self.classifier.classify(stop, self._plans), stop)
        return info if info and not self.target.never_stops else await self._proceed()

    async def _reviewed(self, info: StopInfo | None) -> StopInfo | None:
        while info:
            shown = await self.observer.python.review(info)
            if shown and (shown := await self._look_for_hang(shown)):
                return shown
            info = await self._proceed()
        return None

    async def _look_for_hang(self, info: StopInfo) -> StopInfo | None:
        """None if the program is to run on for a moment first."""
        if info.reason not in ASKED_FOR or type(info.thread) is not GpuKey:
            return info
        self._forget_pause()
        # While a condition is tested, it is the debugger that holds the kernel.
        if self.pending_hits.has_backlog or (look := await self.hangs.look(info.thread)) is None:
            return info
        if plan := self._plans.find(SecondLook):
            return await self.hangs.judge(info, look, plan.first if plan.is_due else None)
        # A resume would give the program its signal.
        may_run = not (info.signal or self.target.why_no_interrupt or self.target.never_stops)
        if not (may_run and await self.hangs.needs_second(look)):
            return await self.hangs.judge(info, look, None)
        await self._end_plans()
        again = partial(self.pause, is_native=True)
        self._plans.push(SecondLook(self.gdb, self.free_run, again, info, look))
        return None

    async def _proceed(self, leaving: StopInfo | None = None) -> StopInfo | None:
        """Goes on with the plans. `leaving` is the stop that the editor still shows."""
        if self.classifier.has_kernel_failed:
            return await self._end_failed_program()
        await self._until_stop.aclose()
        await self.observer.apply_breakpoints()
        await self._plans.drop_abandoned()
        if ask := self._ask_to_end:
            self._ask_to_end = None
            await self.gdb.breakpoints.disable(ask)
            await ask()
        is_doomed = leaving is not None and leaving.is_fatal
        finders: list[ProgramHits | PendingHits] = [self.program_hits]
        finders += [] if self._is_stepping_gpu else [self.pending_hits]
        for finder in () if is_doomed or self.pending_pause or self.target.never_stops else finders:
            if info := await self._plans.review(await finder.next_stop()):
                return info
            if finder.has_backlog:
                self._announce_leaving(leaving)
                self.submit(self._proceed)
                return None
        if not (self.current_step or is_doomed or self._plans.find(TakeInLateSignal)):
            self._plans.push(TakeInLateSignal(self.late_signals))
        try:
            move = await self._next_move()
        except ThreadGone:
            if (step := self.current_step) is None:
                raise
            self.editor.say(f"{step.subject} has finished, so the program runs on.")
            await self.end_step()
            return await self._proceed()
        if isinstance(move, StopInfo):
            return move
        if self.pending_pause:
            step = None if self.is_returning_to_python else self.current_step
            return StopInfo(Reason.PAUSE, step.thread if step else self.free_run.stopped_in)
        await self._make(move)
        self._announce_leaving(leaving)
        return None

    @property
    def _is_stepping_gpu(self) -> bool:
        return (step := self.current_step) is not None and isinstance(step.thread, GpuKey)

    async def _next_move(self) -> Move | StopInfo:
        try:
            return await self._plans.next_move(self._until_stop)
        except ThreadGone:
            if not (self.current_step and self.current_step.ends_in_python):
                raise
        self.return_to_python()
        return await self._plans.next_move(self._until_stop)

    async def _make(self, move: Move) -> None:
        is_taking_in = self._plans.find(TakeInLateSignal) is not None
        if not is_taking_in:
            await self.program_hits.before_move(self.target.never_stops)
            await self.late_signals.stop_at_leftover(self._until_stop)
        if is_taking_in or (move == CONTINUE and isinstance(self.free_run.stopped_in, GpuKey)):
            # cuda-gdb steps the warp off its breakpoint. Should the warp turn to other lanes then,
            # that step would run these through the rest of their loop, and past every hit.
            self.gdb.post("-gdb-set cuda step_divergent_lanes off")
            self._until_stop.callback(self.gdb.post, "-gdb-set cuda step_divergent_lanes on")
        if not (is_taking_in or self._is_stepping_gpu):
            self.pending_hits.on_free_run()
        self._note(Event.RESUME)
        if move == CONTINUE:
            self._check_later()
        try:
            sent = self.gdb.post(move.command)
            # It may have been asked for while the move was being prepared.
            if self.pending_pause:
                self.interrupt()
            await self.gdb.answer(sent)
        except UserError:
            self._note(Event.STOP)
            raise
        self._plans.on_moved()

    async def _end_failed_program(self) -> StopInfo | None:
        """As cuda-gdb does after any other fault. The program would go on with cudaSuccess."""
        if not self.target.may_be_killed:
            raise UserError(_WOULD_HIDE_FAILURE)
        await self.gdb.console("kill")
        return await self._handle_stop(Stop.killed())

    def _announce_leaving(self, leaving: StopInfo | None) -> None:
        # Not before it is sure: `continued` directly before `stopped` confuses VS Code.
        if leaving:
            self.observer.on_continued(leaving.thread)

    def _check_later(self) -> None:
        self.interrupter.check_later(lambda: self.pending_hits.expects_gpu, self.interrupt)

    async def _on_refusal(self, message: str) -> StopInfo | None:
        self._note(Event.STOP)
        if not self.state.is_running:
            return None
        self.editor.say(f"The program could not go on: {message}")
        return StopInfo(Reason.REFUSED, self.free_run.stopped_in)

    async def _end_plans(self) -> None:
        await self._until_stop.aclose()
        await self._plans.clear()
        self._forget_pause()

    async def _show(self, info: StopInfo) -> None:
        if (step := self.current_step) and (note := await step.remark_on(info)):
            info = replace(info, note=note)
        self.pending_hits.progress.end()
        info = await self.program_hits.on_stop_shown(info)
        await self._end_plans()
        await self.target.survey(self.gdb)
        await self.observer.apply_breakpoints()
        self._note(Event.SHOW)
        if self.state is RunState.STOPPED:
            self._forget_pause()
            self.interrupter.on_stop_shown()
            self.stop_info = info
            await self.observer.on_stop_shown(info)

    def _forget_pause(self) -> None:
        if self.pending_pause:
            self.pending_pause.cancel()
            self.pending_pause = None
