"""Decides whether a stop is one for the user. Every hidden stop is hidden here, and only here."""

from collections.abc import Callable
from dataclasses import replace

from dap_cuda.breakpoints.logical import LogicalBreakpoint, LogicalBreakpoints
from dap_cuda.control.fault_stops import FaultStops
from dap_cuda.control.hits import Hits
from dap_cuda.control.interrupter import Interrupter
from dap_cuda.control.late_signals import LateSignals
from dap_cuda.control.pending_hits import PendingHits
from dap_cuda.control.stepping import Step
from dap_cuda.cuda import faults
from dap_cuda.cuda.coordinates import GpuKey, HostKey, ThreadKey
from dap_cuda.cuda.driver import is_driver_frame
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.editor.editor import Editor
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.hooks import Hooks
from dap_cuda.gdb.records import GdbBreakpoint, Stop
from dap_cuda.inspection.stop_info import StopInfo, thread_of
from dap_cuda.sass.instructions import INSTRUCTION_BYTES
from dap_cuda.sources.compiled_lines import written_line
from dap_cuda.sources.naming import ASSERT_HOOK
from dap_cuda.targets.base import Target


class StopClassifier:
    def __init__(
        self,
        gdb: Gdb,
        target: Target,
        selector: Selector,
        grid: Grid,
        hooks: Hooks,
        breakpoints: LogicalBreakpoints,
        hits: Hits,
        pending_hits: PendingHits,
        fault_stops: FaultStops,
        interrupter: Interrupter,
        late_signals: LateSignals,
        editor: Editor,
        text_of: Callable[[str], str],
    ) -> None:
        self._gdb = gdb
        self._target = target
        self._selector = selector
        self._grid = grid
        self._hooks = hooks
        self._breakpoints = breakpoints
        self._hits = hits
        self._pending_hits = pending_hits
        self._fault_stops = fault_stops
        self._interrupter = interrupter
        self._late_signals = late_signals
        self._editor = editor
        self._text_of = text_of
        self._hit_counts: dict[int, int] = {}
        self._just_hit: dict[int, set[int]] = {}
        self._entry: int | None = None
        self._asserts: set[int] = set()
        self._is_assert_shown = False
        # The GPU has raised an assert or a trap. On a resume, cuda-gdb would hide it for good.
        self.has_kernel_failed = False

    async def stop_on_entry(self) -> None:
        made = await self._gdb.break_at_symbol("main")
        if not made.locations:
            await self._gdb.delete_breakpoint(made.number)
            made = await self._gdb.break_at_symbol("__libc_start_main")
        self._entry = made.number

    async def stop_before_asserts(self) -> None:
        """By the time the GPU raises an assert, the driver has overwritten the thread's locals."""
        for symbol in ("__assert_fail", ASSERT_HOOK):
            self._asserts.add((await self._gdb.break_at_function(symbol)).number)

    def on_modified(self, reported: GdbBreakpoint) -> None:
        """A stop names one breakpoint; the counts show the others at the same address."""
        number = reported.number
        if number in self._gdb.inserted and reported.hits > self._hit_counts.get(number, 0):
            self._hit_counts[number] = reported.hits
            self._just_hit[number] = {each.address for each in reported.locations}

    async def judge(self, stop: Stop, step: Step | None) -> StopInfo | None:
        """None means that the program should go on with what it was doing."""
        if stop.breakpoint not in self._hooks:
            await self._target.survey(self._gdb)
        counted, self._just_hit = self._just_hit, {}
        # A signal that comes as a thread leaves a breakpoint counts as another hit of that one.
        here = stop.frame.address if stop.frame and not stop.focus else None
        hit = {number for number, places in counted.items() if here is None or here in places}
        self._grid.assert_entry, self._grid.culprits = None, {}
        self._pending_hits.look_again()
        is_stepping = step is not None or self._late_signals.is_stepping
        if await self._late_signals.after_move(stop):
            return None
        thread = thread_of(stop)
        if "signal-received" in stop.reasons:
            if (
                stop.signal in ("SIGINT", "SIGSTOP")
                and stop.focus
                and stop.frame
                and not is_stepping
            ):
                self._warn_if_stuck(stop.frame.address)
            return await self._judge_signal(stop, thread)
        if stop.watched or stop.out_of_scope:
            return await self._judge_watchpoints(hit, stop, step)
        if "breakpoint-hit" in stop.reasons or stop.breakpoint in self._hooks:
            if stop.breakpoint is None:
                return StopInfo("kernel launch", thread, "Kernel launched")
            return await self._judge_breakpoints(hit | {stop.breakpoint}, stop, step)
        # A step that another thread's stop cut short can end, once resumed, with no reason given.
        if "solib-event" in stop.reasons or (step and not stop.reasons):
            return None
        # A catchpoint on a signal gives none at all.
        if not stop.reasons and any(number in self._hooks for number in counted):
            return None
        # Nor does the step past a breakpoint, while another process stands still on the same GPU.
        if not (stop.reasons or stop.focus) and stop.frame and is_driver_frame(stop.frame):
            return None
        if not stop.ends_step:
            reason = ", ".join(stop.reasons).replace("-", " ")
            return StopInfo("pause", thread, reason or "cuda-gdb gave no reason")
        for physical in self._breakpoints.physicals.values():
            if stop.frame and stop.frame.address in physical.gpu_addresses:
                self._pending_hits.settle(physical.logical, thread)
        if step is None or (thread == step.thread and step.may_end_in(stop.frame)):
            return StopInfo("step", thread)
        if step.ends_in_python or await step.is_thread_alive():
            return None
        # A step off the end of a kernel lands in another warp.
        return StopInfo("step", thread)

    async def judge_first(self, stop: Stop) -> StopInfo:
        """The stop that a dump or an attached process is found in."""
        thread = thread_of(stop)
        if self._target.is_live and not stop.signal.startswith("CUDA_EXCEPTION"):
            # The host of a hung kernel only waits.
            async with self._selector.on_side(False, thread):
                return StopInfo("pause", await self._selector.current_thread(), "Attached")
        # The answer to opening a dump names most exceptions, but not an assert.
        row = await self._grid.thread(thread) if isinstance(thread, GpuKey) else None
        if name := stop.meaning or (row and row.exception):
            return await self._fault_stops.stop_for(name, thread, stop.fault_site, stop.message)
        if stop.signal == faults.TRAP_SIGNAL and isinstance(thread, GpuKey):
            return StopInfo.at_fault(thread, faults.trap(thread.describe()))
        return StopInfo("pause", thread, "Core dump")

    def _warn_if_stuck(self, address: int) -> None:
        """When warps stick after their step off a breakpoint, no GPU breakpoint fires again."""
        places = {
            each
            for physical in self._breakpoints.physicals.values()
            for each in physical.gpu_addresses
        }
        if address - INSTRUCTION_BYTES in places and address not in places:
            self._editor.warn_once(
                "A GPU thread stands one instruction past a breakpoint. If other programs are "
                "using this GPU, cuda-gdb may have lost its hold, and will then skip every GPU "
                "breakpoint from here on. If so, restart, on a GPU of your own if you can."
            )

    async def _judge_signal(self, stop: Stop, thread: ThreadKey) -> StopInfo | None:
        if stop.signal == "SIGSTOP" and self._interrupter.is_owed:
            self._interrupter.is_owed = False
            return None
        if stop.signal == "SIGINT":
            # cuda-gdb withholds SIGINT, which it uses itself, unless it is told to pass one on.
            is_own = await self._is_programs_sigint(stop)
            await self._gdb.console(f"handle SIGINT {'pass' if is_own else 'nopass'}")
            if is_own:
                return StopInfo("pause", thread, "SIGINT, which the program gets when it resumes")
            was_ours, self._interrupter.is_owed = self._interrupter.is_owed, False
            return None if was_ours else StopInfo("pause", thread, "Interrupted")
        if stop.signal == faults.API_ERROR_SIGNAL:
            fault = faults.api_error(stop.meaning)
            return StopInfo.at_fault(thread, fault) if fault else None
        if stop.meaning == faults.ASSERT:
            self.has_kernel_failed = True
            if self._is_assert_shown:
                return None
        if stop.signal.startswith("CUDA_EXCEPTION"):
            return await self._fault_stops.stop_for(
                stop.meaning, thread, stop.fault_site, stop.message
            )
        if stop.signal == faults.TRAP_SIGNAL and isinstance(thread, GpuKey):
            if self._is_brkpt(stop):
                return StopInfo("breakpoint", thread, "Breakpoint instruction")
            self.has_kernel_failed = True
            return StopInfo.at_fault(thread, faults.trap(thread.describe()))
        return StopInfo.at_fault(thread, faults.host_signal(stop.signal, stop.meaning))

    def _is_brkpt(self, stop: Stop) -> bool:
        """It is the same instruction as a trap, so only the source tells. The stop is after it."""
        if not (frame := stop.frame):
            return False
        line = written_line(frame.line)
        nearby = self._text_of(frame.file).splitlines()[max(line - 2, 0) : line]
        return any("brkpt" in each for each in [frame.function, *nearby])

    async def _is_programs_sigint(self, stop: Stop) -> bool:
        target = self._target
        if target.is_sent_sigint:
            target.is_sent_sigint = False
            return True
        # In an editor, another process's SIGINT only pauses a launched program, as in GDB.
        takes_any = target.is_attached or target.has_caller or target.never_stops
        if stop.focus and not takes_any:
            return False
        async with self._selector.at(HostKey(stop.host_thread)) as gdb:
            sender = await gdb.sender_of_sigint()
        if sender in (0, target.pid):
            return True
        # A scheduler's, say. One of ours that cuda-gdb reported from the GPU can come once more.
        is_ours = sender is None or sender in target.interrupters
        return takes_any and not (is_ours or (target.is_attached and self._interrupter.is_owed))

    async def _judge_watchpoints(
        self, hit: set[int], stop: Stop, step: Step | None
    ) -> StopInfo | None:
        watched = {**stop.watched, **await self._breakpoints.addresses.look()}
        alive = await self._breakpoints.drop_expired(set(watched), stop.out_of_scope)
        hit = (hit - watched.keys() - stop.out_of_scope) | alive
        if (stop_info := await self._judge_breakpoints(hit, stop, step)) is None:
            return None
        changes = []
        for number in sorted(alive & self._breakpoints.physicals.keys()):
            logical, (old, new) = self._breakpoints.physicals[number].logical, watched[number]
            if logical.user.id in stop_info.breakpoint_ids and new:
                change = f"is {new}" if old is None else f"changed from {old} to {new}"
                changes.append(f"{str(logical.spec).removeprefix('on ')} {change}")
                self._editor.say(f"{changes[-1]}.")
        return replace(stop_info, description="; ".join(changes) or None)

    async def _judge_breakpoints(
        self, hit: set[int], stop: Stop, step: Step | None
    ) -> StopInfo | None:
        thread = thread_of(stop)
        if stop.breakpoint in self._asserts and stop.focus and stop.frame:
            self._is_assert_shown, self._grid.assert_entry = True, stop.frame.address
            return await self._fault_stops.stop_for(faults.ASSERT, thread, None)
        hit = await self._hooks.run(hit, stop) - self._asserts
        if step:
            hit -= set(step.traps.values())
        own = sorted(hit & self._breakpoints.physicals.keys())
        if step and own and len(own) == len(hit) and await self._mute(own, thread, step):
            return None
        stop_info = await self._hits.register(self._due(own, thread, step), thread)
        if self._entry is not None and self._entry in hit:
            await self._gdb.delete_breakpoint(self._entry)
            return stop_info or StopInfo("entry", thread)
        # What is left was set by hand, with `-exec break`.
        return stop_info or (StopInfo("breakpoint", thread) if len(own) < len(hit) else None)

    def _due(
        self, numbers: list[int], thread: ThreadKey, step: Step | None
    ) -> list[LogicalBreakpoint]:
        """Leaves a condition on the GPU to `PendingHits`, which takes the threads in order."""
        is_one_of_many = isinstance(thread, GpuKey) and not (step and step.thread == thread)
        physicals = (self._breakpoints.physicals[number] for number in numbers)
        logicals = (physical.logical for physical in physicals if physical.is_meant)
        due = {
            each.user.id: each
            for each in logicals
            if not (each.tests_each_thread and is_one_of_many)
        }
        for logical in due.values():
            self._pending_hits.settle(logical, thread)
        return list(due.values())

    async def _mute(self, numbers: list[int], thread: ThreadKey, step: Step) -> bool:
        """Keeps other warps that reach the breakpoint just left from taking over a GPU step."""
        logicals = [self._breakpoints.physicals[number].logical for number in numbers]
        is_old_news = all(
            each.tests_each_thread or self._pending_hits.is_settled(each) for each in logicals
        )
        both_on_gpu = isinstance(thread, GpuKey) and isinstance(step.thread, GpuKey)
        if not (is_old_news and both_on_gpu and thread != step.thread):
            return False
        if not (step.ends_in_python or await step.is_thread_alive()):
            return False
        await self._gdb.enable_breakpoints(numbers, False)
        step.muted += numbers
        self._editor.warn_once(
            f"Other GPU threads pass breakpoint {logicals[0].spec} while you step this one."
        )
        return True
