"""A step of one thread, carried on across the stops that the user never sees."""

from dataclasses import dataclass, field
from typing import Literal

from dap_cuda.cuda.coordinates import GpuKey, ThreadKey
from dap_cuda.cuda.focus import Selector, ThreadGone
from dap_cuda.errors import UserError
from dap_cuda.gdb import disassembly
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Frame
from dap_cuda.sass.flow import targets
from dap_cuda.sass.instructions import INSTRUCTION_BYTES, Instruction
from dap_cuda.sources.compiled_lines import TEST, offset_of, statement_line

StepKind = Literal["next", "step", "finish", "next-instruction", "step-instruction"]
# How far ahead a line of GPU code is searched for a call.
_LINE_BYTES = 2048


@dataclass
class Step:
    """cuda-gdb forgets a step at any stop, so this remembers where it began."""

    selector: Selector
    kind: StepKind
    thread: ThreadKey
    depth: int
    origin: Frame
    # Whether Python takes the step over once it has left the kernel or the C code, and whether all
    # that remains is to run until then.
    ends_in_python: bool = False
    is_leaving: bool = False
    # True while the command in flight is only a part of the step, such as a climb out of a call.
    is_partway: bool = False
    # Breakpoints that are off until the step ends, and the step's own, by address.
    muted: list[int] = field(default_factory=list)
    traps: dict[int, int] = field(default_factory=dict)
    # On a shared GPU, cuda-gdb can let the thread pass the breakpoint that waits for its return.
    has_overrun: bool = False
    _return_address: int | None = None

    @classmethod
    async def begin(
        cls, selector: Selector, kind: StepKind, thread: ThreadKey, ends_in_python: bool
    ) -> "Step":
        async with selector.at(thread) as gdb:
            depth = await gdb.stack_depth()
            (origin,) = await gdb.frames(0, 1)
        is_leaving = kind == "finish" and depth == 1
        if is_leaving and not ends_in_python:
            what = "A kernel" if isinstance(thread, GpuKey) else origin.function
            raise UserError(f"{what} has no caller to step out to. Use Continue.")
        return cls(selector, kind, thread, depth, origin, ends_in_python, is_leaving)

    @property
    def is_by_instruction(self) -> bool:
        return self.kind.endswith("instruction")

    @property
    def subject(self) -> str:
        thread = self.thread
        return f"GPU {thread.describe()}" if isinstance(thread, GpuKey) else "The host thread"

    async def is_thread_alive(self) -> bool:
        try:
            async with self.selector.at(self.thread):
                return True
        except ThreadGone:
            return False

    def may_end_in(self, frame: Frame | None) -> bool:
        """For when cuda-gdb has ended the command in flight."""
        touches_guard = max(self.origin.line, frame.line if frame else 0) >= TEST
        return not (self.is_partway or touches_guard)

    async def next_command(self) -> str | None:
        """Selects a frame and returns the command that carries on, or None if the step is done."""
        is_on_gpu = isinstance(self.thread, GpuKey)
        async with self.selector.at(self.thread) as gdb:
            calls_deep = await gdb.stack_depth() - self.depth
            (top,) = await gdb.frames(0, 1)
            self._check_return(top, calls_deep)
            has_entered = self.kind == "step" and calls_deep == 1 and top.line > 0
            # In the prologue, the arguments are not yet in place.
            if has_entered and (body := await gdb.end_of_prologue(top)):
                await self._trap(gdb, body)
                self.is_partway = True
                return "-exec-next" if is_on_gpu else "-exec-continue"
        has_moved = top.address != self.origin.address
        if self.kind == "step-instruction" and has_moved:
            return None
        has_arrived = calls_deep < 0 or has_entered
        self.is_partway = calls_deep > 0 and self.kind != "finish" and not has_arrived
        if (self.is_partway or self.kind == "finish") and not has_arrived:
            return await self._return_from(calls_deep - self.is_partway)
        if self.is_by_instruction:
            if has_arrived or has_moved:
                return None
            # If the warp turns to other lanes, cuda-gdb runs these on until all meet again.
            for address in await _successors(gdb, top) if is_on_gpu else ():
                await self._trap(gdb, address)
            return f"-exec-{self.kind}"
        if has_arrived or _line_of(top) != _line_of(self.origin):
            # From a guard's test, Continue would stop on the same line once more.
            return "-exec-next" if offset_of(top.line) == TEST else None
        if self.kind == "step" and is_on_gpu:
            return await self._step_in(gdb, top)
        return f"-exec-{self.kind}"

    async def end(self, gdb: Gdb) -> None:
        await gdb.enable_breakpoints(self.muted, True)
        for number in self.traps.values():
            await gdb.delete_breakpoint(number)

    async def _return_from(self, level: int) -> str:
        async with self.selector.at(self.thread, level) as gdb:
            if not isinstance(self.thread, GpuKey):
                return "-exec-finish"
            # On the GPU, finish can end in another warp, or let this one run past its caller.
            # With a breakpoint of our own, every arrival is a stop at which we look for this one.
            callee, caller = await gdb.frames(level, 2)
            if callee.address == caller.address:
                return "-exec-finish"  # Inlined: it is stepped out of, with no breakpoint.
            await self._trap(gdb, caller.address)
            self._return_address = caller.address
            return "-exec-continue"

    def _check_return(self, top: Frame, calls_deep: int) -> None:
        awaited, self._return_address = self._return_address, None
        # A climb out of a call returns to the step's own frame, and Step Out to its caller.
        has_returned = calls_deep <= 0 if self.is_partway else calls_deep < 0
        if awaited is not None and has_returned and top.address != awaited:
            self.has_overrun = True

    async def _step_in(self, gdb: Gdb, top: Frame) -> str:
        """Takes a call by instruction. cuda-gdb would let the whole GPU run, which is slow."""
        call = await _next_call(gdb, top)
        if call == top.address:
            self.is_partway = True
            return "-exec-step-instruction"
        if call:
            await self._trap(gdb, call)
        return "-exec-step"

    async def _trap(self, gdb: Gdb, address: int) -> None:
        if address not in self.traps:
            self.traps[address] = (await gdb.break_at_address(address)).number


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
