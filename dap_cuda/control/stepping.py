"""A step of one thread, carried on across the stops that the user never sees."""

from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Literal

from dap_cuda.breakpoints.logical import LogicalBreakpoints
from dap_cuda.control.pending_hits import PendingHits
from dap_cuda.control.plans import CONTINUE, Move, Plan
from dap_cuda.cuda.coordinates import GpuKey, ThreadKey
from dap_cuda.cuda.focus import Selector, ThreadGone
from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.editor.editor import Editor
from dap_cuda.gdb.breakpoints import at_address
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.records import Frame, Stop
from dap_cuda.inspection.stop_info import PAUSES, Reason, StopInfo
from dap_cuda.sources.compiled_lines import TEST, offset_of, statement_line

StepKind = Literal["next", "step", "finish", "next-instruction", "step-instruction"]
BY_INSTRUCTION: dict[StepKind, StepKind] = {"next": "next-instruction", "step": "step-instruction"}
NEXT, FINISH = Move("-exec-next"), Move("-exec-finish")


@dataclass
class StepTools:
    gdb: Gdb
    selector: Selector
    breakpoints: LogicalBreakpoints
    pending_hits: PendingHits
    editor: Editor
    just_my_code: bool


@dataclass(eq=False)
class Step(Plan):
    """Decides when the step is over. A host thread's leaves the rest to cuda-gdb."""

    is_free_run = False

    tools: StepTools
    kind: StepKind
    thread: ThreadKey
    depth: int
    origin: Frame
    # Whether Python takes the step over once it has left the kernel or the C code.
    ends_in_python: bool
    # True while the command in flight is only a part of the step, such as a climb out of a call.
    _is_partway: bool = field(default=False, init=False)
    # The step's own breakpoints, by address.
    _traps: dict[int, int] = field(default_factory=dict, init=False)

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

    async def review(self, info: StopInfo, stop: Stop | None) -> StopInfo | None:
        if info.reason is not Reason.STEP:
            return info
        frame = (stop and stop.frame) or self.origin
        touches_guard = max(self.origin.line, frame.line) >= TEST
        is_unsure = self._is_partway or touches_guard or self._passes_over(frame.file)
        if info.thread == self.thread and not is_unsure:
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
        async with self.tools.selector.at(self.thread) as gdb:
            calls_deep = await gdb.stack_depth() - self.depth
            (top,) = await gdb.frames(0, 1)
            return await self._move_from(top, calls_deep) or StopInfo(Reason.STEP, self.thread)

    async def leave(self) -> None:
        await self.tools.gdb.breakpoints.enable(self)
        for number in self._traps.values():
            await self.tools.gdb.breakpoints.delete(number)

    async def _move_from(self, top: Frame, calls_deep: int) -> Move | None:
        """None if the step is done."""
        has_entered = self._has_entered(top, calls_deep)
        # In the prologue, the arguments are not yet in place.
        if has_entered and (body := await self.tools.gdb.end_of_prologue(top)):
            await self._trap(body)
            self._is_partway = True
            return NEXT if isinstance(self.thread, GpuKey) else CONTINUE
        has_moved = top.address != self.origin.address
        if self.kind == "step-instruction" and has_moved:
            return None
        has_arrived = calls_deep < 0 or has_entered
        self._is_partway = calls_deep > 0 and self.kind != "finish" and not has_arrived
        if (self._is_partway or self.kind == "finish") and not has_arrived:
            return await self._return_from(top, calls_deep - self._is_partway)
        if self.is_by_instruction:
            return None if has_arrived or has_moved else await self._go_on(top)
        if has_arrived or _line_of(top) != _line_of(self.origin):
            # From a guard's test, Continue would stop on the same line once more.
            return NEXT if offset_of(top.line) == TEST else None
        return await self._go_on(top)

    def _has_entered(self, top: Frame, calls_deep: int) -> bool:
        is_wanted = top.line > 0 and not self._passes_over(top.file)
        return self.kind == "step" and calls_deep == 1 and is_wanted

    def _passes_over(self, file: str) -> bool:
        """From inside a library's code, Step In goes on into more of it."""
        is_picky = self.kind == "step" and self.tools.just_my_code
        return is_picky and is_library_code(file) and not is_library_code(self.origin.file)

    async def _go_on(self, top: Frame) -> Move:
        """Through the rest of the line, or the instruction."""
        return Move(f"-exec-{self.kind}")

    async def _return_from(self, top: Frame, level: int) -> Move:
        async with self.tools.selector.at(self.thread, level):
            return FINISH

    async def _trap(self, address: int) -> None:
        if address not in self._traps:
            self._traps[address] = await self.tools.gdb.breakpoints.internal(at_address(address))


def _line_of(frame: Frame) -> tuple[str, int]:
    return frame.file, statement_line(frame.line)
