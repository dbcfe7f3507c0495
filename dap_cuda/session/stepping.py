"""A step of one thread, carried on across the stops that the user never sees."""

from dataclasses import dataclass, field
from typing import Literal

from dap_cuda.cuda.coordinates import GpuKey, ThreadKey
from dap_cuda.cuda.focus import Selector, ThreadGone
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.records import Frame

StepKind = Literal["next", "step", "finish", "next-instruction", "step-instruction"]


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
    # True while the command in flight only climbs back to the frame that the step began in.
    is_returning: bool = False
    # Breakpoints that are off until the step ends, and the step's own, by address.
    muted: list[int] = field(default_factory=list)
    traps: dict[int, int] = field(default_factory=dict)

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

    async def next_command(self) -> str | None:
        """Selects a frame and returns the command that carries on, or None if the step is done."""
        async with self.selector.at(self.thread) as gdb:
            calls_deep = await gdb.stack_depth() - self.depth
            (top,) = await gdb.frames(0, 1)
            has_entered = self.kind == "step" and calls_deep == 1 and top.line > 0
            # In the prologue, the arguments are not yet in place.
            if has_entered and (body := await gdb.end_of_prologue(top)):
                return await self._run_to(gdb, body)
        has_moved = top.address != self.origin.address
        if calls_deep < 0 or has_entered or (self.kind == "step-instruction" and has_moved):
            return None
        self.is_returning = calls_deep > 0 and self.kind != "finish"
        if self.is_returning or self.kind == "finish":
            return await self._return_from(calls_deep - self.is_returning)
        has_left_line = (top.file, top.line) != (self.origin.file, self.origin.line)
        is_done = has_moved if self.is_by_instruction else has_left_line
        return None if is_done else f"-exec-{self.kind}"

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
            return await self._run_to(gdb, caller.address)

    async def _run_to(self, gdb: Gdb, address: int) -> str:
        if address not in self.traps:
            self.traps[address] = (await gdb.break_at_address(address)).number
        return "-exec-continue"
