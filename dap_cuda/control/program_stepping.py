"""A Triton program's step, which is one statement. The kernel's other programs wait meanwhile."""

from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from dap_cuda.agent.probe_format import OUTSIDE
from dap_cuda.control.plans import CONTINUE, Move
from dap_cuda.control.program_hits import ProgramHits, Stepping
from dap_cuda.control.stepping import Step, StepKind, StepTools
from dap_cuda.cuda.focus import ThreadGone
from dap_cuda.cuda.programs import Program
from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.errors import UserError
from dap_cuda.gdb.records import Frame, Stop
from dap_cuda.inspection.stop_info import Reason, StopInfo
from dap_cuda.linux import system

# A step that takes longer may be waiting for another program.
_ALONE_SECONDS = 1.0
_ANY_DEPTH = 254


@dataclass(eq=False)
class ProgramStep(Step):
    hits: ProgramHits
    order: Stepping

    def __post_init__(self) -> None:
        self.hits.stepping = self.order
        self._began = system.now()

    @classmethod
    def begin(
        cls,
        tools: StepTools,
        hits: ProgramHits,
        program: Program,
        kind: StepKind | None,
        ends_in_python: bool,
    ) -> "ProgramStep":
        """With no `kind`, it goes on until it is at a breakpoint."""
        if kind and kind.endswith("instruction"):
            raise UserError("A Triton kernel that has a breakpoint is stepped by statements.")
        site = program.build.layout.sites[program.site]
        depths = {"step": _ANY_DEPTH, "next": site.depth, "finish": site.depth - 1, None: 0}
        origin = Frame(0, 0, site.function, site.path, site.line)
        parts = tools, kind or "next", program.key, site.depth, origin, ends_in_python
        step = cls(*parts, hits, Stepping(program, max(depths[kind], 0)))
        if step.has_no_caller and ends_in_python:
            step._end()
        return step

    async def is_thread_alive(self) -> bool:
        program = await self.hits.programs.of(self.thread)
        return program is not None and program.site != OUTSIDE

    async def review(self, info: StopInfo, stop: Stop | None) -> StopInfo | None:
        # The step was going to end at that breakpoint anyway.
        if info.breakpoint_ids and info.thread == self.thread and await self._has_arrived():
            return replace(info, reason=Reason.STEP, breakpoint_ids=())
        return info

    async def next_move(self, until_stop: AsyncExitStack) -> Move | StopInfo:
        if not await self.is_thread_alive():
            self._end()
            raise ThreadGone(f"{self.subject} has finished.")
        if await self._has_arrived():
            return StopInfo(Reason.STEP, self.thread)
        if system.now() - self._began > _ALONE_SECONDS and self.order.holds_others:
            self._let_others_run()
            if self.order.passed and len(await self.hits.programs.resident()) > 1:
                names = ", ".join(sorted(str(each.spec) for each in self.order.passed))
                self.tools.editor.warn_once(
                    f"This step may be waiting for other programs, so they pass breakpoint {names}."
                )
        return CONTINUE

    async def leave(self) -> None:
        self.hits.stepping = None

    def _end(self) -> None:
        self.order.depth = None
        self._let_others_run()

    def _let_others_run(self) -> None:
        self.order.holds_others = False
        self.order.passed = self.hits.stopped_at_in(self.order.program.build)

    async def _has_arrived(self) -> bool:
        now = await self.hits.programs.of(self.thread)
        if not (now and now.is_waiting and now.site != OUTSIDE):
            return False
        site = now.build.layout.sites[now.site]
        is_library = self.tools.just_my_code and is_library_code(site.path)
        is_passed = is_library and not is_library_code(self.origin.file)
        has_moved = now.waits != self.order.program.waits
        return has_moved and site.depth <= (self.order.depth or 0) and not is_passed
