"""A GPU thread's step: of its warp alone where that can end, or with the whole GPU running."""

import os
from dataclasses import dataclass, field, replace

from dap_cuda.breakpoints.logical import LogicalBreakpoint
from dap_cuda.control.plans import CONTINUE, Move
from dap_cuda.control.stepping import BY_INSTRUCTION, FINISH, NEXT, Step, StepKind, StepTools
from dap_cuda.cuda.coordinates import GpuKey, ThreadKey
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.regions import Region, Regions, function_of
from dap_cuda.errors import UserError
from dap_cuda.gdb.records import Frame, Stop
from dap_cuda.inspection.stop_info import Reason, StopInfo
from dap_cuda.sass.instructions import INSTRUCTION_BYTES
from dap_cuda.sources.compiled_lines import statement_line

_MOST_INLINED = 32


class Stepper:
    def __init__(self, tools: StepTools, grid: Grid) -> None:
        self.tools = tools
        self._grid = grid
        self._regions: Regions | None = None

    async def begin(self, kind: StepKind, thread: ThreadKey, ends_in_python: bool) -> Step:
        async with self.tools.selector.at(thread) as gdb:
            depth = await gdb.stack_depth()
            origin, *callers = await gdb.frames(
                0, _MOST_INLINED if isinstance(thread, GpuKey) else 1
            )
        step = Step(self.tools, kind, thread, depth, origin, ends_in_python)
        if step.has_no_caller and not ends_in_python:
            what = "A kernel" if isinstance(thread, GpuKey) else origin.function
            raise UserError(f"{what} has no caller to step out to. Use Continue.")
        if not isinstance(thread, GpuKey):
            return step
        if not (self._regions and self._regions.kernel == thread.kernel):
            self._regions = Regions(gdb, self._grid, thread.kernel)
        if not origin.line and kind in BY_INSTRUCTION:
            kind = BY_INSTRUCTION[kind]
        inlined_in = {function_of(each) for each in callers if each.address == origin.address}
        parts = self.tools, kind, thread, depth, origin, ends_in_python
        return GpuStep(*parts, self._regions, inlined_in)


@dataclass(eq=False)
class GpuStep(Step):
    thread: GpuKey
    regions: Regions
    # The functions that the step's own is inlined in.
    inlined_in: set[tuple[str, str]]
    # While the whole GPU runs, the addresses at which the thread is awaited.
    _awaited: list[int] = field(default_factory=list, init=False)
    # Where it would stand while it waits at a barrier, and has not yet got any further.
    _behind_barriers: set[int] = field(default_factory=set, init=False)
    _return_address: int | None = field(default=None, init=False)

    async def lets_pass(self, hit: dict[int, LogicalBreakpoint], thread: ThreadKey) -> bool:
        """Keeps other warps that reach the breakpoint just left from taking over the step."""
        tools = self.tools
        is_old_news = all(
            each.tests_each_thread or tools.pending_hits.is_settled(each) for each in hit.values()
        )
        if not (is_old_news and isinstance(thread, GpuKey) and thread != self.thread):
            return False
        if not (self.ends_in_python or await self.is_thread_alive()):
            return False
        await tools.gdb.breakpoints.disable(self, hit)
        tools.editor.warn_once(
            f"Other GPU threads pass breakpoint {hit[min(hit)].spec} while you step this one."
        )
        return True

    async def review(self, info: StopInfo, stop: Stop | None) -> StopInfo | None:
        """A hit is this thread's if it has come to the same breakpoint as the one reported."""
        is_others_hit = info.reason is Reason.BREAKPOINT and info.thread != self.thread
        if is_others_hit and stop and stop.frame and await self.is_thread_alive():
            (top,) = await self.tools.gdb.frames(0, 1)
            if top.address == stop.frame.address != self.origin.address:
                return replace(info, thread=self.thread)
        return await super().review(info, stop)

    async def _move_from(self, top: Frame, calls_deep: int) -> Move | None:
        self._check_return(top, calls_deep)
        if top.address in self._awaited:
            self._awaited = []
        elif self._awaited and (calls_deep > 0 or top.address in self._behind_barriers):
            return CONTINUE
        return await super()._move_from(top, calls_deep)

    def _has_entered(self, top: Frame, calls_deep: int) -> bool:
        # The user's function can be inlined in a library's.
        return super()._has_entered(top, min(calls_deep, 1 if top.address in self._traps else 2))

    async def _go_on(self, top: Frame) -> Move:
        if self.is_by_instruction:
            region = await self.regions.walk(top.address, _nothing)
            # If the warp turns to other lanes, cuda-gdb runs these on until all meet again.
            for address in region.exits:
                await self._trap(address)
            instruction = region.code[top.address]
            is_one = self.kind == "step-instruction" and instruction.is_call
            move = Move(f"-exec-{self.kind}")
            return move if is_one else await self._through(top, region, move)
        if self.kind == "step" and await self._is_entered(top.address):
            # cuda-gdb would let the whole GPU run to take a call, which is slow.
            self._is_partway = (await self.regions.at(top.address))[0].is_call
            return Move("-exec-step-instruction" if self._is_partway else "-exec-step")
        region = await self.regions.walk(top.address, self._is_inside)
        for address in region.exits if self.kind == "step" else ():
            if await self._is_entered(address):
                await self._trap(address)
        return await self._through(top, region, NEXT)

    async def _return_from(self, top: Frame, level: int) -> Move:
        callee, caller = await self.tools.gdb.frames(level, 2)
        if caller.address == top.address:
            region = await self.regions.walk(top.address, self._is_inside)
            move = await self._through(top, region, FINISH)
            return await super()._return_from(top, level) if move == FINISH else move
        # cuda-gdb's finish can end in another warp, or let this one run past its caller.
        # With a breakpoint of our own, every arrival is a stop at which we look for this one.
        await self._trap(caller.address)
        if callee.address != caller.address:
            self._return_address = caller.address
        return await self._let_all_run()

    async def _through(self, top: Frame, region: Region, alone: Move) -> Move:
        if not await self.regions.needs_others(self.thread, top.address, region):
            return alone
        self._awaited = [await self._sure_sign_of(each, region) for each in region.exits]
        # From these, the warp can go on alone.
        self._awaited += [each for each in region.ends if each != top.address]
        for address in self._awaited:
            await self._trap(address)
        return await self._let_all_run() if self._awaited or not region.ends else alone

    async def _let_all_run(self) -> Move:
        await self.tools.pending_hits.mention_untested("This step lets the whole GPU run, and")
        return CONTINUE

    async def _sure_sign_of(self, exit: int, region: Region) -> int:
        """Standing just after a barrier does not show that it is passed, so one more is run."""
        before = region.code.get(exit - INSTRUCTION_BYTES)
        instruction, line = await self.regions.at(exit)
        is_harmless = instruction.writes and not (instruction.access or instruction.is_call)
        has_room = exit + INSTRUCTION_BYTES < line.end and not self.is_by_instruction
        if not (before and before.waits_at_barrier and is_harmless and has_room):
            return exit
        self._behind_barriers.add(exit)
        return exit + INSTRUCTION_BYTES

    async def _is_inside(self, address: int) -> bool:
        """Whether the step goes on through this instruction."""
        if self.kind == "step" and await self._is_entered(address):
            return False
        _, line = await self.regions.at(address)
        if not line.number or self._is_own_line(line.file, line.number):
            return True
        function = await self.regions.function_at(address)
        return self._is_callee(function) or (
            self.kind == "finish" and function not in self.inlined_in
        )

    def _is_callee(self, function: tuple[str, str]) -> bool:
        """Whether it is inlined in the step's own function."""
        return (
            function[0] not in ("", function_of(self.origin)[0]) and function not in self.inlined_in
        )

    async def _is_entered(self, address: int) -> bool:
        """Whether this is a call that Step In follows, or inlined code that it stops in."""
        instruction, line = await self.regions.at(address)
        if line.number and not self._is_own_line(line.file, line.number):
            function = await self.regions.function_at(address)
            return self._is_callee(function) and not self._passes_over(line.file)
        if not instruction.is_call:
            return False
        if (call := await self.regions.call_at(address)) is None:
            return True
        first = await self.regions.line_at(call.callee) if call.callee else None
        return bool(first and first.number and not self._passes_over(first.file))

    def _is_own_line(self, file: str, number: int) -> bool:
        is_own_file = os.path.basename(file) == os.path.basename(self.origin.file)
        return is_own_file and statement_line(number) == statement_line(self.origin.line)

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


async def _nothing(address: int) -> bool:
    return False
