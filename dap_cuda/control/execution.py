"""The one state machine: whether the debuggee is starting, running, stopped or gone."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import replace
from enum import Enum
from functools import partial
from typing import Any, Protocol

from dap_cuda.control.interrupter import Interrupter
from dap_cuda.control.late_signals import LateSignals
from dap_cuda.control.pending_hits import PendingHits
from dap_cuda.control.stepping import Step, StepKind
from dap_cuda.control.stop_classifier import StopClassifier
from dap_cuda.cuda import faults
from dap_cuda.cuda.coordinates import GpuKey, HostKey, ThreadKey
from dap_cuda.cuda.focus import Selector, ThreadGone
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbGone
from dap_cuda.gdb.records import Stop
from dap_cuda.inspection.stop_info import StopInfo, thread_of
from dap_cuda.linux import system
from dap_cuda.targets.base import Target

SLOW_PAUSE_SECONDS = 3.0
_WOULD_HIDE_FAILURE = (
    "The kernel has failed, but cuda-gdb would have the program go on as if it had not. dap-cuda "
    "kills no process that it has attached to: end it yourself, and do not trust its results."
)

Job = Callable[[], Awaitable[StopInfo | None]]


class State(Enum):
    STARTING = "The program has not started."
    RUNNING = "The program is running. Pause it first."
    STOPPED = "The program is stopped."
    GONE = "The program has ended."


class Observer(Protocol):
    async def apply_breakpoints(self) -> None: ...

    async def on_stop_shown(self, stop_info: StopInfo) -> None: ...

    async def on_stop_left(self) -> None: ...

    def on_continued(self, thread: ThreadKey) -> None: ...

    async def on_exit(self, code: int) -> None: ...

    @property
    def python(self) -> "PythonControl": ...


class PythonControl(Protocol):
    """Python's say in how the program moves."""

    async def before_continue(self, stop_info: StopInfo) -> None: ...

    async def before_step(self, thread: ThreadKey) -> bool: ...

    def on_step_leaving(self) -> None: ...

    async def review(self, stop_info: StopInfo) -> StopInfo | None: ...


class Execution:
    """Stops are handled one at a time, under the same lock as requests.

    So no request sees a hidden stop, and no stop is announced before the response that led to it.
    """

    def __init__(
        self,
        gdb: Gdb,
        target: Target,
        selector: Selector,
        classifier: StopClassifier,
        pending_hits: PendingHits,
        interrupter: Interrupter,
        late_signals: LateSignals,
        editor: Editor,
        observer: Observer,
    ) -> None:
        self._gdb = gdb
        self._target = target
        self._selector = selector
        self._classifier = classifier
        self._pending_hits = pending_hits
        self._interrupter = interrupter
        self._late_signals = late_signals
        self._editor = editor
        self._observer = observer
        self._jobs: asyncio.Queue[Job] = asyncio.Queue()
        self.state = State.STARTING
        self.stop_info: StopInfo | None = None
        self._step: Step | None = None
        # The thread that cuda-gdb itself last stopped in.
        self._stopped_in: ThreadKey = HostKey(1)
        # RUNNING is the user's view and covers hidden stops. This is cuda-gdb's.
        self._is_moving = False
        self._is_interrupted = False
        self._pause: asyncio.Task[None] | None = None
        self.is_pause_native = False
        self._is_step_abandoned = False
        self._is_leaving_gpu_stop = False
        self._ask_to_end: Callable[[], Awaitable[None]] | None = None
        target.on_stop = self.on_stop

    @property
    def current_step(self) -> Step | None:
        return self._step

    async def serve(self, lock: asyncio.Lock) -> None:
        with contextlib.suppress(GdbGone):
            while True:
                job = await self._jobs.get()
                async with lock:
                    try:
                        stop_info = await self._reviewed(await job())
                    except GdbGone:
                        raise
                    except UserError as error:
                        stop_info = await self._on_refusal(str(error))
                    if stop_info:
                        await self._announce(stop_info)

    def submit(self, job: Job) -> None:
        """Has it run under the lock, in order with the stops."""
        self._jobs.put_nowait(job)

    def on_stop(self, stop: Stop) -> None:
        self._on_standstill()
        # The target keeps the stop that it finds a process in.
        if self.state is not State.STARTING:
            self._jobs.put_nowait(partial(self._handle_stop, stop))

    def on_late_refusal(self, message: str) -> None:
        self._on_standstill()
        self._jobs.put_nowait(partial(self._on_refusal, message))

    def require_stopped(self) -> StopInfo:
        if self.state is not State.STOPPED or self.stop_info is None:
            raise UserError(self.state.value)
        return self.stop_info

    def finish(self) -> None:
        self.state = State.GONE
        self._on_standstill()
        self._pending_hits.progress.end()
        self._forget_pause()

    async def start(self) -> None:
        self.state, self._is_moving = State.RUNNING, True
        self._check_later()
        if stop := await self._target.start(self._gdb):
            self._on_standstill()
            self._jobs.put_nowait(partial(self._handle_first_stop, stop))

    async def resume(self) -> None:
        stop_info = self._require_resumable()
        if stop_info.fault and not self._target.may_be_killed:
            if self._classifier.has_kernel_failed:
                raise UserError(_WOULD_HIDE_FAILURE)
            if stop_info.fault.id == faults.ASSERT:
                self._editor.say("dap-cuda detaches, so that the assert fails as it does alone.")
                self._target.detach()
                return
        if stop_info.fault and stop_info.fault.on_continue:
            self._editor.say(stop_info.fault.on_continue)
        await self._observer.python.before_continue(stop_info)
        await self._leave_stop()
        self._jobs.put_nowait(partial(self._proceed, stop_info))

    async def step(self, kind: StepKind, thread: ThreadKey) -> None:
        stop_info = self._require_resumable()
        if stop_info.fault and stop_info.fault.on_continue:
            raise UserError(f"There is no stepping on from this stop ({stop_info.fault.title}).")
        await self._pending_hits.mention()
        if isinstance(thread, HostKey):
            await self._pending_hits.mention_untested()
        step = await self.begin_step(kind, thread)
        try:
            await self._move(await self._step_command(step) or f"-exec-{kind}")
        except UserError:
            await self.end_step()
            raise
        if isinstance(thread, HostKey):
            self._pending_hits.on_free_run()
        await self._leave_stop()
        self._observer.on_continued(thread)

    async def begin_step(self, kind: StepKind, thread: ThreadKey) -> Step:
        await self.end_step()
        ends_in_python = await self._observer.python.before_step(thread)
        self._step = await Step.begin(self._selector, kind, thread, ends_in_python)
        return self._step

    async def end_step(self) -> None:
        step, self._step, self._is_step_abandoned = self._step, None, False
        if step:
            await step.end(self._gdb)

    def abandon(self) -> None:
        """Drops the pause or the step under way, as Python has taken over."""
        self._forget_pause()
        if self._step:
            self._is_step_abandoned = True
            self.interrupt()

    def run_to_end(self, ask: Callable[[], Awaitable[None]]) -> None:
        """Needs no lock. Calls `ask` while the program stands still, and shows no stop after."""
        self._target.never_stops, self._ask_to_end = True, ask
        self.abandon()
        self.submit(self._leave_for_good)

    async def _leave_for_good(self) -> StopInfo | None:
        if self.state is State.STOPPED:
            stop_info = self.stop_info
            await self._leave_stop()
            return await self._proceed(stop_info)
        if self._ask_to_end:
            self.interrupt()
        return None

    async def run_command(self, command: str) -> str:
        """Runs a command of the user's, which may resume the program."""
        stop_info = self.require_stopped()
        self._on_move()
        try:
            reply = await self._gdb.user_command(command)
        except UserError:
            self._is_moving = False
            raise
        if reply.record.name == "running":
            self._pending_hits.on_free_run()
            await self._leave_stop()
            self._observer.on_continued(stop_info.thread)
        else:
            self._is_moving = False
        return reply.console

    def pause(self, is_native: bool = False) -> None:
        """Needs no lock. One that is not native may be handed to Python."""
        if self.state in (State.STARTING, State.GONE):
            raise UserError(self.state.value)
        if self.state is State.RUNNING and self._target.why_no_interrupt:
            raise UserError(self._target.why_no_interrupt)
        if self.state is State.RUNNING and self._pause is None:
            self.is_pause_native = is_native
            self._pause = asyncio.create_task(self._mention_slow_pause())
            self.interrupt()

    def interrupt(self) -> asyncio.Future[Any] | None:
        """Causes a hidden stop, at which changed breakpoints are applied."""
        if not self._is_moving or self._is_interrupted:
            return None
        if self._target.why_no_interrupt:
            self._editor.warn_once("Changes to breakpoints take effect at the next stop.")
            return None
        self._is_interrupted = True
        return self._interrupter.interrupt()

    def _on_move(self) -> None:
        self._is_moving, self._is_interrupted = True, False
        self._interrupter.new_contexts.note_resumed()

    def _on_standstill(self) -> None:
        self._is_moving = False
        self._interrupter.on_standstill()

    def _require_resumable(self) -> StopInfo:
        stop_info = self.require_stopped()
        if not self._target.is_live:
            raise UserError("A core dump cannot run; it can only be inspected.")
        return stop_info

    async def _handle_first_stop(self, stop: Stop) -> StopInfo | None:
        self._stopped_in = thread_of(stop)
        self._interrupter.new_contexts.note_made()
        if self._target.shows_first_stop or stop.signal.startswith("CUDA_EXCEPTION"):
            return await self._classifier.judge_first(stop)
        return await self._proceed()

    async def _handle_stop(self, stop: Stop) -> StopInfo | None:
        if self.state is State.GONE:
            return None
        if stop.exit_code is not None:
            if self._step and not isinstance(self._step.thread, HostKey):
                self._editor.say(f"{self._step.subject} finished, and the program ran to its end.")
            self.finish()
            await self._target.after_exit(stop)
            await self._observer.on_exit(stop.exit_code)
            return None
        if self.state is State.STOPPED:
            return None  # A function that an expression called was cut short, and unwound.
        self._end_leaving()
        stop = await self._target.examine(self._gdb, stop)
        self._stopped_in = thread_of(stop)
        stop_info = await self._classifier.judge(stop, self._step)
        return stop_info if stop_info and not self._target.never_stops else await self._proceed()

    async def _reviewed(self, stop_info: StopInfo | None) -> StopInfo | None:
        while stop_info:
            if shown := await self._observer.python.review(stop_info):
                return shown
            stop_info = await self._proceed()
        return None

    async def _proceed(self, leaving: StopInfo | None = None) -> StopInfo | None:
        """Goes on with the step or the free run. `leaving` is the stop that the editor shows."""
        if self._classifier.has_kernel_failed:
            return await self._end_failed_program()
        await self._observer.apply_breakpoints()
        if ask := self._ask_to_end:
            self._ask_to_end = None
            await self.end_step()
            await self._gdb.send("-break-disable")
            await ask()
        if self._is_step_abandoned:
            await self.end_step()
        step = self._step
        is_gpu_step = step is not None and isinstance(step.thread, GpuKey)
        is_doomed = bool(leaving and leaving.fault and leaving.fault.on_continue)
        if not (is_gpu_step or is_doomed or self._pause or self._target.never_stops):
            if stop_info := await self._pending_hits.next_stop():
                return stop_info
            if self._pending_hits.has_backlog:
                self._announce_leaving(leaving)
                self._jobs.put_nowait(self._proceed)
                return None
        try:
            command = await (self._step_command(step) if step else self._continue_command())
        except ThreadGone:
            self._editor.say(f"{step and step.subject} has finished, so the program runs on.")
            await self.end_step()
            return await self._proceed()
        if command is None or self._pause:
            thread = step.thread if step and not step.is_leaving else self._stopped_in
            return StopInfo("pause" if command else "step", thread)
        if not (step or is_doomed) and await self._late_signals.prepare_step():
            command = "-exec-step-instruction"
        elif not is_gpu_step:
            self._pending_hits.on_free_run()
        await self._move(command)
        self._announce_leaving(leaving)
        return None

    async def _end_failed_program(self) -> StopInfo | None:
        """As cuda-gdb does after any other fault. The program would go on with cudaSuccess."""
        if not self._target.may_be_killed:
            raise UserError(_WOULD_HIDE_FAILURE)
        await self._gdb.console("kill")
        return await self._handle_stop(
            Stop.parse({"reason": "exited-signalled", "signal-name": "SIGKILL"})
        )

    async def _step_command(self, step: Step) -> str | None:
        try:
            if not step.is_leaving:
                return await step.next_command()
        except ThreadGone:
            if not step.ends_in_python:
                raise
            step.is_leaving = True
        self._observer.python.on_step_leaving()
        return await self._continue_command()

    async def _continue_command(self) -> str:
        # cuda-gdb steps the selected thread over its breakpoint, so that must be its own choice.
        with contextlib.suppress(ThreadGone):
            async with self._selector.at(self._stopped_in):
                pass
        return "-exec-continue"

    def _announce_leaving(self, leaving: StopInfo | None) -> None:
        # Not before it is sure: `continued` directly before `stopped` confuses VS Code.
        if leaving:
            self._observer.on_continued(leaving.thread)

    async def _move(self, command: str) -> None:
        await self._late_signals.before_move()
        leaves_gpu_stop = command == "-exec-continue" and isinstance(self._stopped_in, GpuKey)
        if leaves_gpu_stop or self._late_signals.is_stepping:
            # cuda-gdb steps the warp off its breakpoint. Should the warp turn to other lanes then,
            # that step would run these through the rest of their loop, and past every hit.
            self._is_leaving_gpu_stop = True
            self._gdb.step_divergent_lanes(False)
        self._on_move()
        if command == "-exec-continue":
            self._check_later()
        try:
            await self._gdb.send(command)
        except UserError:
            self._on_standstill()
            raise

    def _end_leaving(self) -> None:
        if self._is_leaving_gpu_stop:
            self._is_leaving_gpu_stop = False
            self._gdb.step_divergent_lanes(True)

    def _check_later(self) -> None:
        self._interrupter.check_later(lambda: self._pending_hits.expects_gpu, self.interrupt)

    async def _on_refusal(self, message: str) -> StopInfo | None:
        if self.state is not State.RUNNING:
            return None
        self._end_leaving()
        await self._late_signals.after_move(None)
        self._editor.say(f"The program could not go on: {message}")
        return StopInfo("pause", self._stopped_in, "Could not go on")

    async def _leave_stop(self) -> None:
        self.state, self.stop_info = State.RUNNING, None
        await self._observer.on_stop_left()

    async def _announce(self, stop_info: StopInfo) -> None:
        step = self._step
        if (
            step
            and stop_info.thread != step.thread
            and stop_info.reason not in ("pause", "exception")
        ):
            note = (
                f"{step.subject} did not end its step: another thread stopped first."
                if await step.is_thread_alive()
                else f"{step.subject} has finished, so this stop is in another thread."
            )
            self._editor.say(note)
            stop_info = replace(stop_info, description=note)
        if step and step.has_overrun:
            self._editor.say(
                f"{step.subject} ran past the end of its step, and may have passed breakpoints "
                "too. cuda-gdb can miss them while other programs use the same GPU."
            )
        self._pending_hits.progress.end()
        await self.end_step()
        await self._target.survey(self._gdb)
        await self._observer.apply_breakpoints()
        if self.state is State.GONE:
            return
        self._forget_pause()
        self._interrupter.on_stop_shown()
        self.state, self.stop_info = State.STOPPED, stop_info
        await self._observer.on_stop_shown(stop_info)

    async def _mention_slow_pause(self) -> None:
        await system.sleep(SLOW_PAUSE_SECONDS)
        self._editor.say(
            "The program has not paused yet: cuda-gdb is busy. Wait, or stop debugging."
        )

    def _forget_pause(self) -> None:
        if self._pause:
            self._pause.cancel()
            self._pause = None
