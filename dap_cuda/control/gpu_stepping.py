"""A GPU thread's step: of its warp alone where that can end, or with the whole GPU running."""

import os
from dataclasses import dataclass, field, replace

from dap_cuda.breakpoints.logical import LogicalBreakpoint
from dap_cuda.control.plans import CONTINUE, Move
from dap_cuda.control.stepping import BY_INSTRUCTION, FINISH, NEXT, Step, StepKind, StepTools
from dap_cuda.cuda.coordinates import GpuKey, ThreadKey
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.regions import Region, Regions, function_of
from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.errors import UserError
from dap_cuda.gdb.records import Frame, Stop
from dap_cuda.inspection.stop_info import Reason, StopInfo
from dap_cuda.sass.instructions import INSTRUCTION_BYTES
from dap_cuda.sources.compiled_lines import statement_line, written_line

_MOST_INLINED = 32
STEP = Move("-exec-step")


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
    # Those on the way there. One that waits at a barrier stands at the instruction after it.
    _on_the_way: set[int] = field(default_factory=set, init=False)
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
        await self._disable(hit)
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
        elif self._awaited and (calls_deep > 0 or top.address in self._on_the_way):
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
            return Move("-exec-step-instruction") if self._is_partway else STEP
        region = await self.regions.walk(top.address, self._is_inside)
        for address in region.exits:
            if await self._must_stop_at(address):
                await self._trap(address)
        # With line tables only, `next` would pass over the functions that are inlined.
        is_plain = not await self._has_library_code(region)
        return await self._through(top, region, STEP if self.kind == "step" and is_plain else NEXT)

    async def _must_stop_at(self, exit: int) -> bool:
        """Whether cuda-gdb must not be left to go on from there by itself."""
        if self.kind == "step":
            return await self._is_entered(exit)
        # With line tables only, what seems to be another line can be an inlined function's.
        return await self._may_be_inlined(exit) and await self.regions.leads_to_wait(
            exit, self._may_be_inlined
        )

    async def _may_be_inlined(self, address: int) -> bool:
        _, line = await self.regions.at(address)
        return not self._is_own_file(line.file) or written_line(line.number) < written_line(
            self.origin.line
        )

    async def _has_library_code(self, region: Region) -> bool:
        lines = [(await self.regions.at(each))[1] for each in region.code]
        has_calls = any(each.is_call for each in region.code.values())
        return has_calls or any(self._passes_over(each.file) for each in lines)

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
        self._on_the_way = {*region.code, *region.exits}
        for address in self._awaited:
            await self._trap(address)
        if region.ends and not self._awaited:
            return alone
        await self._disable_passed(top)
        return await self._let_all_run()

    async def _disable_passed(self, top: Frame) -> None:
        """Taking each warp off the breakpoint that it stands at costs a second on a full GPU."""
        function = await self.regions.summary_at(top.address)
        passed = {
            number: each.logical
            for number, each in self.tools.breakpoints.physicals.items()
            if any(function.start <= at < function.end for at in each.gpu_addresses)
            and not each.gpu_addresses & (self._on_the_way - {top.address})
            and self.tools.pending_hits.is_settled(each.logical)
        }
        if passed:
            await self._disable(passed)

    async def _disable(self, passed: dict[int, LogicalBreakpoint]) -> None:
        await self.tools.gdb.breakpoints.disable(self, passed)
        self.tools.editor.warn_once(
            f"Other GPU threads pass breakpoint {passed[min(passed)].spec} while you step this one."
        )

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
        return exit + INSTRUCTION_BYTES

    async def _is_inside(self, address: int) -> bool:
        """Whether the step goes on through this instruction."""
        if self.kind == "step" and await self._is_entered(address):
            return False
        _, line = await self.regions.at(address)
        if not line.number or self._is_own_line(line.file, line.number):
            return True
        if (function := await self.regions.function_at(address)) in self.inlined_in:
            return False
        # With line tables only, the file is the one sign that a library's code is inlined.
        is_library = is_library_code(line.file) and not is_library_code(self.origin.file)
        is_passed = self._passes_over(line.file) if self.kind == "step" else is_library
        return is_passed or self.kind == "finish" or self._is_callee(function)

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
        return self._is_own_file(file) and statement_line(number) == statement_line(
            self.origin.line
        )

    def _is_own_file(self, file: str) -> bool:
        return os.path.basename(file) == os.path.basename(self.origin.file)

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
