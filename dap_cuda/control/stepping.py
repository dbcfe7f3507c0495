"""A step of one thread, carried on across the stops that the user never sees."""

from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Literal

from dap_cuda.breakpoints.logical import LogicalBreakpoint
from dap_cuda.control.pending_hits import PendingHits
from dap_cuda.control.plans import Move, Plan
from dap_cuda.cuda.coordinates import GpuKey, ThreadKey
from dap_cuda.cuda.focus import Selector, ThreadGone
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.gdb import disassembly
from dap_cuda.gdb.breakpoints import at_address
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Frame, Stop
from dap_cuda.inspection.stop_info import PAUSES, Reason, StopInfo
from dap_cuda.sass.flow import targets
from dap_cuda.sass.instructions import INSTRUCTION_BYTES, Instruction
from dap_cuda.sources.compiled_lines import TEST, offset_of, statement_line

StepKind = Literal["next", "step", "finish", "next-instruction", "step-instruction"]
_LINE_BYTES = 2048


@dataclass
class Stepper:
    gdb: Gdb
    selector: Selector
    pending_hits: PendingHits
    editor: Editor

    async def begin(self, kind: StepKind, thread: ThreadKey, ends_in_python: bool) -> "Step":
        async with self.selector.at(thread) as gdb:
            depth = await gdb.stack_depth()
            (origin,) = await gdb.frames(0, 1)
        step = Step(self, kind, thread, depth, origin, ends_in_python)
        if step.has_no_caller and not ends_in_python:
            what = "A kernel" if isinstance(thread, GpuKey) else origin.function
            raise UserError(f"{what} has no caller to step out to. Use Continue.")
        return step


@dataclass(eq=False)
class Step(Plan):
    is_free_run = False

    tools: Stepper
    kind: StepKind
    thread: ThreadKey
    depth: int
    origin: Frame
    # Whether Python takes the step over once it has left the kernel or the C code.
    ends_in_python: bool
    # True while the command in flight is only a part of the step, such as a climb out of a call.
    _is_partway: bool = False
    # The step's own breakpoints, by address.
    _traps: dict[int, int] = field(default_factory=dict)
    _return_address: int | None = None

    @property
    def is_by_instruction(self) -> bool:
        return self.kind.endswith("instruction")

    @property
    def has_no_caller(self) -> bool:
        return self.kind == "finish" and self.depth == 1

    @property
    def subject(self) -> str:
        thread = self.thread
        return f"GPU {thread.describe()}" if isinstance(thread, GpuKey) else "The host thread"

    async def is_thread_alive(self) -> bool:
        try:
            async with self.tools.selector.at(self.thread):
                return True
        except ThreadGone:
            return False

    def explains(self, stop: Stop) -> bool:
        # A step that another thread's stop cut short can end, once resumed, with no reason given.
        return not stop.reasons

    async def lets_pass(self, hit: dict[int, LogicalBreakpoint], thread: ThreadKey) -> bool:
        """Keeps other warps that reach the breakpoint just left from taking over a GPU step."""
        tools = self.tools
        is_old_news = all(
            each.tests_each_thread or tools.pending_hits.is_settled(each) for each in hit.values()
        )
        both_on_gpu = isinstance(thread, GpuKey) and isinstance(self.thread, GpuKey)
        if not (is_old_news and both_on_gpu and thread != self.thread):
            return False
        if not (self.ends_in_python or await self.is_thread_alive()):
            return False
        await tools.gdb.breakpoints.disable(self, hit)
        tools.editor.warn_once(
            f"Other GPU threads pass breakpoint {hit[min(hit)].spec} while you step this one."
        )
        return True

    async def review(self, info: StopInfo, stop: Stop | None) -> StopInfo | None:
        if info.reason is not Reason.STEP:
            return info
        frame = stop.frame if stop else None
        touches_guard = max(self.origin.line, frame.line if frame else 0) >= TEST
        if info.thread == self.thread and not (self._is_partway or touches_guard):
            return info
        # A step off the end of a kernel lands in another warp.
        return None if self.ends_in_python or await self.is_thread_alive() else info

    async def remark_on(self, info: StopInfo) -> str:
        """Says why a stop that ends the step is in another thread."""
        if info.thread == self.thread or info.reason in PAUSES or info.fault:
            return ""
        note = (
            f"{self.subject} did not end its step: another thread stopped first."
            if await self.is_thread_alive()
            else f"{self.subject} has finished, so this stop is in another thread."
        )
        self.tools.editor.say(note)
        return note

    async def next_move(self, until_stop: AsyncExitStack) -> Move | StopInfo:
        command = await self._next_command()
        return Move(command) if command else StopInfo(Reason.STEP, self.thread)

    async def leave(self) -> None:
        breakpoints = self.tools.gdb.breakpoints
        await breakpoints.enable(self)
        for number in self._traps.values():
            await breakpoints.delete(number)

    async def _next_command(self) -> str | None:
        is_on_gpu = isinstance(self.thread, GpuKey)
        async with self.tools.selector.at(self.thread) as gdb:
            calls_deep = await gdb.stack_depth() - self.depth
            (top,) = await gdb.frames(0, 1)
            self._check_return(top, calls_deep)
            has_entered = self.kind == "step" and calls_deep == 1 and top.line > 0
            # In the prologue, the arguments are not yet in place.
            if has_entered and (body := await gdb.end_of_prologue(top)):
                await self._trap(body)
                self._is_partway = True
                return "-exec-next" if is_on_gpu else "-exec-continue"
        has_moved = top.address != self.origin.address
        if self.kind == "step-instruction" and has_moved:
            return None
        has_arrived = calls_deep < 0 or has_entered
        self._is_partway = calls_deep > 0 and self.kind != "finish" and not has_arrived
        if (self._is_partway or self.kind == "finish") and not has_arrived:
            return await self._return_from(calls_deep - self._is_partway)
        if self.is_by_instruction:
            if has_arrived or has_moved:
                return None
            # If the warp turns to other lanes, cuda-gdb runs these on until all meet again.
            for address in await _successors(gdb, top) if is_on_gpu else ():
                await self._trap(address)
            return f"-exec-{self.kind}"
        if has_arrived or _line_of(top) != _line_of(self.origin):
            # From a guard's test, Continue would stop on the same line once more.
            return "-exec-next" if offset_of(top.line) == TEST else None
        if self.kind == "step" and is_on_gpu:
            return await self._step_in(gdb, top)
        return f"-exec-{self.kind}"

    async def _return_from(self, level: int) -> str:
        async with self.tools.selector.at(self.thread, level) as gdb:
            if not isinstance(self.thread, GpuKey):
                return "-exec-finish"
            # On the GPU, finish can end in another warp, or let this one run past its caller.
            # With a breakpoint of our own, every arrival is a stop at which we look for this one.
            callee, caller = await gdb.frames(level, 2)
            if callee.address == caller.address:
                return "-exec-finish"  # Inlined: it is stepped out of, with no breakpoint.
            await self._trap(caller.address)
            self._return_address = caller.address
            return "-exec-continue"

    def _check_return(self, top: Frame, calls_deep: int) -> None:
        """On a shared GPU, cuda-gdb can let the thread pass the breakpoint that waits for it."""
        awaited, self._return_address = self._return_address, None
        # A climb out of a call returns to the step's own frame, and Step Out to its caller.
        has_returned = calls_deep <= 0 if self._is_partway else calls_deep < 0
        if awaited is not None and has_returned and top.address != awaited:
            self.tools.editor.say(
                f"{self.subject} ran past the end of its step, and may have passed breakpoints "
                "too. cuda-gdb can miss them while other programs use the same GPU."
            )

    async def _step_in(self, gdb: Gdb, top: Frame) -> str:
        """Takes a call by instruction. cuda-gdb would let the whole GPU run, which is slow."""
        call = await _next_call(gdb, top)
        if call == top.address:
            self._is_partway = True
            return "-exec-step-instruction"
        if call:
            await self._trap(call)
        return "-exec-step"

    async def _trap(self, address: int) -> None:
        if address not in self._traps:
            self._traps[address] = await self.tools.gdb.breakpoints.internal(at_address(address))


async def _next_call(gdb: Gdb, top: Frame) -> int | None:
    """The address of a call in what remains of the frame's line."""
    try:
        ahead = await disassembly.between(gdb, top.address, top.address + _LINE_BYTES)
    except GdbError:
        return None
    for index, each in enumerate(ahead):
        if Instruction.parse(each.address, each.text).opcode == "CALL":
            lines = await disassembly.lines_of(gdb, ahead[: index + 1])
            is_on_line = all(statement_line(n) == statement_line(top.line) for _, n in lines)
            return each.address if is_on_line else None
    return None


async def _successors(gdb: Gdb, top: Frame) -> list[int]:
    """Where a GPU instruction can lead within its function."""
    following = top.address + INSTRUCTION_BYTES
    try:
        code = await disassembly.between(gdb, top.address, following)
    except GdbError:
        return [following]
    parsed = (Instruction.parse(each.address, each.text) for each in code[:1])
    return [to for each in parsed for to in targets(each, [following]) if to != top.address]


def _line_of(frame: Frame) -> tuple[str, int]:
    return frame.file, statement_line(frame.line)
