"""Tells why cuda-gdb has stopped, and whether that is a reason for the user."""

import re
import signal
from collections.abc import Callable
from dataclasses import dataclass, replace

from dap_cuda.breakpoints.logical import LogicalBreakpoint, LogicalBreakpoints
from dap_cuda.checks.running import Checks
from dap_cuda.control.fault_stops import FaultStops
from dap_cuda.control.hits import Hits
from dap_cuda.control.interrupter import Interrupter
from dap_cuda.control.late_signals import WAKE_SIGNAL
from dap_cuda.control.launch_blocking import LaunchBlocking
from dap_cuda.control.pending_hits import PendingHits
from dap_cuda.control.plans import PlanStack
from dap_cuda.control.stepping import Step
from dap_cuda.control.write_stops import WriteStops
from dap_cuda.cuda import faults
from dap_cuda.cuda.coordinates import GpuKey, HostKey, ThreadKey
from dap_cuda.cuda.driver import is_driver_frame, is_shim_frame
from dap_cuda.cuda.failed_at import may_have_trapped
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.programs import Programs, is_probed
from dap_cuda.cuda.unreported import fault_behind
from dap_cuda.editor.editor import Editor
from dap_cuda.gdb.breakpoints import at_function, at_symbol
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.records import Stop
from dap_cuda.inspection.stop_info import Reason, StopInfo, thread_of
from dap_cuda.launches.following import Launches
from dap_cuda.launches.writes import Writes
from dap_cuda.ptx.writes import WRITE
from dap_cuda.sass.instructions import INSTRUCTION_BYTES
from dap_cuda.sources.compiled_lines import written_line
from dap_cuda.sources.naming import ASSERT_HOOK
from dap_cuda.targets.base import Target
from dap_cuda.targets.processes import read_proc
from dap_cuda.targets.watchdog import has_signal

_ASKED_BY_SHIM = re.compile(r"cuFuncGet(?:Name|ParamInfo)|cuModuleGetGlobal|cuMemGetAddressRange")


@dataclass
class StopClassifier:
    gdb: Gdb
    target: Target
    selector: Selector
    grid: Grid
    breakpoints: LogicalBreakpoints
    hits: Hits
    pending_hits: PendingHits
    programs: Programs
    fault_stops: FaultStops
    checks: Checks
    interrupter: Interrupter
    launches: LaunchBlocking
    following: Launches
    editor: Editor
    text_of: Callable[[str], str]

    def __post_init__(self) -> None:
        self._write_stops = WriteStops(self.following.hook(Writes), self.hits, self.editor)
        self._entry: int | None = None
        self._asserts: set[int] = set()
        self._is_assert_shown = False
        self._has_had_sigint = False
        # The GPU has raised an assert or a trap. On a resume, cuda-gdb would hide it for good.
        self.has_kernel_failed = False

    async def stop_on_entry(self) -> None:
        main = await self.gdb.breakpoints.probe(at_symbol("main"))
        symbol = "main" if main.locations else "__libc_start_main"
        self._entry = await self.gdb.breakpoints.internal(at_symbol(symbol), once=True)

    async def stop_before_asserts(self) -> None:
        """By the time the GPU raises an assert, the driver has overwritten the thread's locals."""
        for symbol in ("__assert_fail", ASSERT_HOOK):
            self._asserts.add(await self.gdb.breakpoints.internal(at_function(symbol)))

    async def classify(self, stop: Stop, plans: PlanStack) -> StopInfo | None:
        """None means that the program should go on with what it was doing."""
        stop = await fault_behind(stop, self.gdb, self.grid, self.selector) or stop
        is_internal = self.gdb.breakpoints.is_internal(stop.breakpoint)
        if not is_internal or stop.focus:
            await self.target.survey(self.gdb)
        hit = self.gdb.breakpoints.take_hits(stop)
        self.grid.assert_entry, self.grid.culprits = None, {}
        self.pending_hits.look_again()
        self.programs.look_again()
        thread = thread_of(stop)
        if plans.explains(stop):
            return None
        if "signal-received" in stop.reasons:
            is_interrupt = stop.signal in ("SIGINT", "SIGSTOP")
            if is_interrupt and stop.focus and stop.frame and plans.is_free_run:
                self._warn_if_stuck(stop.frame.address)
            return await self._on_signal(stop, thread)
        if stop.watched or stop.out_of_scope:
            return await self._on_watchpoints(hit, stop, plans)
        if "breakpoint-hit" in stop.reasons or is_internal:
            if stop.breakpoint is None:
                return StopInfo(Reason.KERNEL_LAUNCH, thread)
            return await self._on_breakpoints(hit | {stop.breakpoint}, stop, plans)
        if "solib-event" in stop.reasons:
            return None
        # The step past a breakpoint gives no reason while another process is stopped on the GPU.
        if not (stop.reasons or stop.focus) and stop.frame and is_driver_frame(stop.frame):
            return None
        if not stop.ends_step:
            return StopInfo(Reason.UNKNOWN, thread, note=", ".join(stop.reasons).replace("-", " "))
        address = stop.frame.address if stop.frame else None
        for logical in self.breakpoints.at_gpu_address(address).values():
            self.pending_hits.settle(logical, thread)
        return StopInfo(Reason.STEP, thread)

    async def classify_first(self, stop: Stop) -> StopInfo:
        """The stop that a dump or an attached process is found in."""
        thread = thread_of(stop)
        if isinstance(thread, GpuKey) and stop.frame:
            await self.programs.find_build(thread, stop.frame)
        if self.target.is_live and not stop.is_gpu_exception:
            # The host of a hung kernel only waits.
            async with self.selector.on_side(False, thread):
                return StopInfo(Reason.ATTACHED, await self.selector.current_thread())
        # The answer to opening a dump names most exceptions, but not an assert.
        row = await self.grid.thread(thread) if isinstance(thread, GpuKey) else None
        if name := stop.meaning or (row and row.exception):
            return await self.fault_stops.stop_for(name, thread, stop.fault_site, stop.message)
        is_trap = stop.signal == faults.TRAP_SIGNAL and not is_probed(stop.frame)
        if is_trap and isinstance(thread, GpuKey) and await may_have_trapped(self.selector, thread):
            return StopInfo.at_fault(thread, faults.trap(thread.describe()))
        return StopInfo(Reason.CORE_DUMP, thread)

    def _warn_if_stuck(self, address: int) -> None:
        """When warps stick after their step off a breakpoint, no GPU breakpoint fires again."""
        at = self.breakpoints.at_gpu_address
        if at(address - INSTRUCTION_BYTES) and not at(address):
            self.editor.warn_once(
                "A GPU thread stands one instruction past a breakpoint. If other programs are "
                "using this GPU, that can be a cuda-gdb bug after which no GPU "
                "breakpoint stops. If so, restart, on a GPU of your own if you can."
            )

    async def _on_signal(self, stop: Stop, thread: ThreadKey) -> StopInfo | None:
        # A SIGCONT is no fault, and may be left over from an earlier detach.
        if stop.signal in (WAKE_SIGNAL, "SIGCONT", *self.launches.watched_signals):
            return None
        if stop.signal == "SIGSTOP" and self.interrupter.is_owed:
            self.interrupter.is_owed = False
            return None
        if stop.signal == "SIGINT":
            sender = await self._sender_of_sigint(stop)
            reason = self._reason_for_sigint(stop, sender)
            is_programs = reason is Reason.PROGRAMS_SIGINT
            # cuda-gdb withholds SIGINT, which it uses itself, unless it is told to pass one on.
            await self.gdb.console(f"handle SIGINT {'pass' if is_programs else 'nopass'}")
            self.interrupter.is_owed &= is_programs
            if self._is_dying_of_sigint(sender):
                return None
            self._has_had_sigint |= is_programs
            return reason and StopInfo(reason, thread)
        if stop.signal == faults.API_ERROR_SIGNAL:
            fault = None if await self._is_shims_call(stop) else faults.api_error(stop.meaning)
            return StopInfo.at_fault(thread, fault) if fault else None
        if stop.meaning == faults.ASSERT:
            self.has_kernel_failed = True
            if self._is_assert_shown:
                return None
        if stop.is_gpu_exception:
            name, site = stop.meaning, stop.fault_site
            return await self.fault_stops.stop_for(name, thread, site, stop.message)
        if stop.signal == faults.TRAP_SIGNAL and isinstance(thread, GpuKey):
            if stop.frame and (report := await self.checks.report_at(thread, stop.frame)):
                if report.site.check == WRITE:
                    written = await self._write_stops.writes.written_at(report)
                    return await self._write_stops.stop_for(written, thread)
                fault = await self.checks.explain(report)
                return StopInfo.at_fault(thread, fault) if fault else None
            if self._is_brkpt(stop):
                return StopInfo(Reason.BREAKPOINT_IN_CODE, thread)
            self.has_kernel_failed = True
            return StopInfo.at_fault(thread, faults.trap(thread.describe()))
        return StopInfo.at_fault(thread, faults.host_signal(stop.signal, stop.meaning))

    async def _is_shims_call(self, stop: Stop) -> bool:
        """It finds some things out by asking until the driver refuses."""
        if not _ASKED_BY_SHIM.search(stop.meaning):
            return False
        return any(map(is_shim_frame, await self.selector.frames(HostKey(stop.host_thread), 32)))

    def _is_brkpt(self, stop: Stop) -> bool:
        """It is the same instruction as a trap, so only the source tells. The stop is after it."""
        if not (frame := stop.frame):
            return False
        line = written_line(frame.line)
        nearby = self.text_of(frame.file).splitlines()[max(line - 2, 0) : line]
        return any("brkpt" in each for each in [frame.function, *nearby])

    def _is_dying_of_sigint(self, sender: int | None) -> bool:
        """Having dealt with Ctrl-C, a program sends it to itself, to end with the right status.

        Python does that after any KeyboardInterrupt, when none of its frames is left.
        """
        pid = self.target.local_pid
        if not (pid and sender == pid):
            return False
        is_second = self._has_had_sigint or self.target.is_python
        return is_second and not has_signal(read_proc(pid, "status"), b"SigCgt", signal.SIGINT)

    @property
    def _takes_any_sigint(self) -> bool:
        """In an editor, another process's SIGINT only pauses a launched program, as in GDB."""
        return self.target.is_attached or self.target.has_caller or self.target.never_stops

    async def _sender_of_sigint(self, stop: Stop) -> int | None:
        if self.target.is_sent_sigint or (stop.focus and not self._takes_any_sigint):
            return None
        async with self.selector.at(HostKey(stop.host_thread)) as gdb:
            return await gdb.sender_of_sigint()

    def _reason_for_sigint(self, stop: Stop, sender: int | None) -> Reason | None:
        """None for an interrupt of our own."""
        target, is_owed = self.target, self.interrupter.is_owed
        if target.is_sent_sigint:
            target.is_sent_sigint = False
            return Reason.PROGRAMS_SIGINT
        if sender in (0, target.pid):
            return Reason.PROGRAMS_SIGINT
        # Two of ours can be on their way at once, if the first lost a race with another stop.
        if sender in target.interrupters and not stop.focus:
            return None
        # A scheduler's, say. One of ours that cuda-gdb reported from the GPU can come once more.
        is_ours = sender is None or sender in target.interrupters
        if self._takes_any_sigint and not (is_ours or (target.is_attached and is_owed)):
            return Reason.PROGRAMS_SIGINT
        return None if is_owed else Reason.INTERRUPTED

    async def _on_watchpoints(self, hit: set[int], stop: Stop, plans: PlanStack) -> StopInfo | None:
        watched = {**stop.watched, **await self.breakpoints.addresses.look()}
        alive = await self.breakpoints.drop_expired(set(watched), stop.out_of_scope)
        hit = (hit - watched.keys() - stop.out_of_scope) | alive
        if (info := await self._on_breakpoints(hit, stop, plans)) is None:
            return None
        changes = []
        for number in sorted(alive & self.breakpoints.physicals.keys()):
            logical, (old, new) = self.breakpoints.physicals[number].logical, watched[number]
            if logical.user.id in info.breakpoint_ids and new:
                change = f"is {new}" if old is None else f"changed from {old} to {new}"
                changes.append(f"{logical.spec.watched_name} {change}")
                self.editor.say(f"{changes[-1]}.")
        return replace(info, note="; ".join(changes))

    async def _on_breakpoints(self, hit: set[int], stop: Stop, plans: PlanStack) -> StopInfo | None:
        thread = thread_of(stop)
        if stop.breakpoint in self._asserts and stop.focus and stop.frame:
            self._is_assert_shown, self.grid.assert_entry = True, stop.frame.address
            return await self.fault_stops.stop_for(faults.ASSERT, thread, None)
        is_entry = self._entry in hit
        hit = await self.gdb.breakpoints.run_actions(hit, stop)
        if self.launches.fault_error:
            self.has_kernel_failed = True
            return StopInfo.at_fault(thread, faults.missed(self.launches.fault_error))
        if fault := self.checks.take_finding():
            return StopInfo.at_fault(thread, fault)
        if written := self._write_stops.writes.take_written():
            return await self._write_stops.stop_for(written, thread)
        if at_launch := self.following.take_stop():
            return at_launch
        physicals = self.breakpoints.physicals
        own = {number: physicals[number].logical for number in sorted(hit & physicals.keys())}
        # One on a probed kernel's name is for its first statement, where `ProgramHits` has it.
        if is_probed(stop.frame) and all(each.spec.function for each in own.values()):
            hit, own = hit - own.keys(), {}
        if own and len(own) == len(hit) and await plans.lets_pass(own, thread):
            return None
        meant = [logical for number, logical in own.items() if physicals[number].is_meant]
        info = await self.hits.register(self._due(meant, thread, plans.find(Step)), thread)
        if is_entry:
            return info or StopInfo(Reason.ENTRY, thread)
        # What is left was set by hand, with `-exec break`.
        return info or (StopInfo(Reason.BREAKPOINT, thread) if len(own) < len(hit) else None)

    def _due(
        self, hit: list[LogicalBreakpoint], thread: ThreadKey, step: Step | None
    ) -> list[LogicalBreakpoint]:
        """Leaves a condition on the GPU to `PendingHits`, which takes the threads in order."""
        is_one_of_many = isinstance(thread, GpuKey) and not (step and step.thread == thread)
        due = [e for e in dict.fromkeys(hit) if not (e.tests_each_thread and is_one_of_many)]
        for logical in due:
            self.pending_hits.settle(logical, thread)
        return due
