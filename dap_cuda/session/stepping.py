"""A step of one thread, carried on across the stops that the user never sees."""

from dataclasses import dataclass, field
from typing import Literal

from dap_cuda.cuda.coordinates import GpuKey, ThreadKey
from dap_cuda.cuda.focus import Selector, ThreadGone
from dap_cuda.errors import UserError
from dap_cuda.gdb.records import Frame

StepKind = Literal["next", "step", "finish"]


@dataclass
class Step:
    """cuda-gdb forgets a step at any stop, so this remembers where it began."""

    selector: Selector
    kind: StepKind
    thread: ThreadKey
    depth: int
    origin: Frame
    # True while the command in flight only climbs back to the frame that the step began in.
    is_returning: bool = False
    muted: list[int] = field(default_factory=list)

    @classmethod
    async def begin(cls, selector: Selector, kind: StepKind, thread: ThreadKey) -> "Step":
        async with selector.at(thread) as gdb:
            depth = await gdb.stack_depth()
            (origin,) = await gdb.frames(0, 1)
        if kind == "finish" and depth == 1:
            what = "A kernel" if isinstance(thread, GpuKey) else f"{origin.function}"
            raise UserError(f"{what} has no caller to step out to. Use Continue.")
        return cls(selector, kind, thread, depth, origin)

    @property
    def command(self) -> str:
        return f"-exec-{self.kind}"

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

    async def resume_command(self) -> str | None:
        """Selects a frame and returns the command that carries on, or None if the step is done."""
        async with self.selector.at(self.thread) as gdb:
            calls_deep = await gdb.stack_depth() - self.depth
            (top,) = await gdb.frames(0, 1)
            has_entered = self.kind == "step" and calls_deep == 1 and top.line > 0
            if has_entered and top.line == await gdb.opening_line():
                # Still in the prologue, where the arguments are not yet in place.
                self.kind, self.depth, self.origin = "next", self.depth + 1, top
                self.is_returning = False
                return self.command
        if calls_deep < 0 or has_entered:
            return None
        self.is_returning = calls_deep > 0 and self.kind != "finish"
        if self.is_returning or self.kind == "finish":
            async with self.selector.at(self.thread, calls_deep - self.is_returning):
                return "-exec-finish"
        has_left_line = (top.file, top.line) != (self.origin.file, self.origin.line)
        return None if has_left_line else self.command
