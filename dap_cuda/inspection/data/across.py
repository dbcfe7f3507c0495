"""One expression in every thread of a warp or a block."""

import math
from dataclasses import dataclass

from dap_cuda.cuda.coordinates import GpuKey, linear, listed, unlinear
from dap_cuda.cuda.faults import ASSERT
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import WARP_SIZE, Grid
from dap_cuda.cuda.names import readable
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import evaluation, is_function_entry
from dap_cuda.gdb.expressions import assigns, check_size
from dap_cuda.gdb.process import GdbError, GdbGone
from dap_cuda.gdb.records import Frame
from dap_cuda.inspection.data import subscripts
from dap_cuda.inspection.data.evaluator import Evaluator
from dap_cuda.inspection.data.folding import fold
from dap_cuda.inspection.data.text import printed_value
from dap_cuda.inspection.data.values import Values
from dap_cuda.inspection.stacks import FrameRef
from dap_cuda.protocol.cuda import AcrossScope, Coordinates, Dim3, GpuThread, LaneValue

_DEEPEST_STACK = 256
_LONGEST_PRINTED = 16


@dataclass(frozen=True)
class Lane:
    row: GpuThread
    # The level of the frame that is asked about, or None if this thread is not in that function.
    level: int | None
    # Whether cuda-gdb would give stale registers for some of its variables.
    needs_care: bool = False
    has_asserted: bool = False
    # Whether it stands at another instruction than the thread that was asked about.
    is_elsewhere: bool = False


@dataclass(frozen=True)
class Team:
    """The threads of a warp or a block, as one frame sees them."""

    frame: FrameRef
    function: str
    scope: AcrossScope
    block: Dim3
    block_dim: Dim3
    ranks: range
    lanes: list[Lane]

    def thread_label(self, position: int) -> str:
        return listed(unlinear(self.ranks[position], self.block_dim), self.block_dim)

    def summary(self, values: list[LaneValue]) -> str:
        if self.scope == "warp":
            return fold(values, "lane", str)
        return fold(values, "thread", self.thread_label)


class Across:
    def __init__(
        self, selector: Selector, grid: Grid, values: Values, evaluator: Evaluator
    ) -> None:
        self._selector = selector
        self._grid = grid
        self._values = values
        self._evaluator = evaluator

    async def team(self, frame: FrameRef, scope: AcrossScope) -> Team:
        thread = frame.thread
        if not isinstance(thread, GpuKey) or frame.python:
            raise UserError("That needs a frame on the GPU. Select one, or type `cuda thread 0`.")
        if frame.level < 0:
            raise UserError("This function has returned. Choose its caller's frame.")
        async with self._selector.at(thread) as gdb:
            focus = await self._selector.current_focus()
            stack = await gdb.frames(0, max(_DEEPEST_STACK, frame.level + 1))
        assert focus
        (kernel,) = await self._grid.kernels(Coordinates(kernel=thread.kernel))
        where = Coordinates(thread.kernel, list(thread.block))
        ranks = range(math.prod(kernel.block_dim))
        if scope == "warp":
            where.device, where.sm, where.warp = focus.device, focus.sm, focus.warp
            first = linear(thread.thread, kernel.block_dim) // WARP_SIZE * WARP_SIZE
            ranks = ranks[first : first + WARP_SIZE]
        rows = await self._grid.threads(where)
        lanes = await self._lanes(rows, stack[frame.level :], stack[0].address)
        function = readable(stack[frame.level].function)
        return Team(frame, function, scope, thread.block, kernel.block_dim, ranks, lanes)

    async def evaluate(self, team: Team, expression: str) -> list[LaneValue]:
        """In thread order."""
        check_size(expression)
        if assigns(expression):
            raise UserError("An expression across threads cannot assign. Do that in one thread.")
        present = [each for each in team.lanes if each.level is not None]
        async with self._evaluator.reading(team.frame.thread, team.frame.level):
            is_plain = await self._is_plain(team.frame, expression)
            answers = await self._by_place(team.frame, present, expression, is_plain)
            for lane in present:
                if lane.row.thread not in answers:
                    answers[lane.row.thread] = await self._alone(team.frame, lane, expression)
        rows = {each.row.thread: each.row for each in team.lanes}
        found = []
        for rank in team.ranks:
            thread = unlinear(rank, team.block_dim)
            result = LaneValue(team.block, thread, rank % WARP_SIZE, "exited", error="exited")
            if thread in rows:
                answer = answers.get(thread, UserError(f"not in {team.function}"))
                result.state, result.error = rows[thread].state, None
                if isinstance(answer, UserError) or answer.startswith("<"):
                    result.error = _reason(str(answer))
                else:
                    result.value = answer
            found.append(result)
        return found

    async def _lanes(self, rows: list[GpuThread], below: list[Frame], pc: int) -> list[Lane]:
        """`below` is the frame that is asked about and its callers, and `pc` is their thread's."""
        samples = {row.pc: row for row in rows}
        questions = ["-stack-list-frames 0 0", evaluation("$pc")]
        replies = await self._selector.ask_each([(row, 0) for row in samples.values()], questions)
        tops = dict(zip(samples, replies, strict=True))
        levels: dict[Dim3, int | None] = {}
        for row in rows if below[0].level == 0 else ():
            frames = tops[row.pc][0].results.get("stack", [{}])
            if frames[0].get("func", "??") == below[0].function:
                levels[row.thread] = 0
        others = [row for row in rows if row.thread not in levels]
        question = f"-stack-list-frames 0 {_DEEPEST_STACK + below[0].level}"
        known: dict[str, int | None] = {}
        for row, (reply,) in zip(
            others,
            await self._selector.ask_each([(row, 0) for row in others], [question]),
            strict=True,
        ):
            # Most lanes have the same stack, which is read only once.
            if reply.record.text not in known:
                stack = [Frame.parse(each) for each in reply.results.get("stack", [])]
                known[reply.record.text] = _counterpart(stack, below)
            levels[row.thread] = known[reply.record.text]
        lanes = []
        for row in rows:
            level = levels[row.thread]
            at_entry = not level and is_function_entry(tops[row.pc][1].results.get("value", "0x0"))
            has_asserted = row.exception == ASSERT and int(row.pc, 16) != self._grid.assert_entry
            lanes.append(
                Lane(row, level, at_entry or has_asserted, has_asserted, int(row.pc, 16) != pc)
            )
        return lanes

    async def _is_plain(self, frame: FrameRef, expression: str) -> bool:
        """Whether cuda-gdb's own answer is what the variables view shows."""
        try:
            in_c, *others = await self._values.expressions.readings(frame, expression)
        except GdbError:
            return False
        if others:
            return False
        try:
            value = await self._values.expressions.evaluate(frame, expression)
        except GdbGone:
            raise
        except UserError:
            return subscripts.parse(expression) is None
        is_whole = (value.length or 0) <= _LONGEST_PRINTED
        return value.is_plain and is_whole and (value.alias or value.expression) in (in_c, "")

    async def _by_place(
        self, asked: FrameRef, lanes: list[Lane], expression: str, is_plain: bool
    ) -> dict[Dim3, str | UserError]:
        """What a name stands for, and whether it has a value, depends on where a lane is."""
        places: dict[tuple[str, int | None], list[Lane]] = {}
        for lane in (each for each in lanes if not each.needs_care):
            places.setdefault((lane.row.pc, lane.level), []).append(lane)
        answers: dict[Dim3, str | UserError] = {}
        alike: dict[str, list[Lane]] = {}
        for group in places.values():
            frame = _frame_of(group[0], asked)
            try:
                async with self._selector.at(frame.thread, frame.level):
                    frame = await self._values.check(frame, expression)
                    lower = self._values.expressions.readings
                    if is_plain and len(readings := await lower(frame, expression)) == 1:
                        alike.setdefault(readings[0], []).extend(group)
            except GdbError as error:
                answers |= {each.row.thread: error for each in group}
        for in_c, group in alike.items():
            answers |= await self._all_at_once(group, in_c)
        return answers

    async def _all_at_once(self, lanes: list[Lane], expression: str) -> dict[Dim3, str | UserError]:
        frames = [(each.row, each.level or 0) for each in lanes]
        replies = await self._selector.evaluate_each(frames, expression)
        return {
            lane.row.thread: UserError(error)
            if (error := reply.error) is not None
            else printed_value(reply.value)
            for lane, reply in zip(lanes, replies, strict=True)
        }

    async def _alone(self, asked: FrameRef, lane: Lane, expression: str) -> str | UserError:
        frame = _frame_of(lane, asked)
        try:
            async with self._selector.at(frame.thread, frame.level):
                return (await self._values.evaluate(frame, expression)).text
        except GdbGone:
            raise
        except UserError as error:
            return error


def _frame_of(lane: Lane, asked: FrameRef) -> FrameRef:
    """With no file, the frame's own line is looked up."""
    file, line = ("", 0) if lane.is_elsewhere else (asked.file, asked.line)
    return FrameRef(GpuKey.of(lane.row), lane.level or 0, lane.has_asserted, file, line)


def _counterpart(stack: list[Frame], below: list[Frame]) -> int | None:
    """The frame of the same function: at the same depth if there is one, or else the innermost."""
    levels = [each.level for each in stack if each.function == below[0].function]
    same_depth = len(stack) - len(below)
    return same_depth if same_depth in levels else next(iter(levels), None)


def _reason(text: str) -> str:
    if text.startswith("<"):
        text = text[1:].removesuffix(">").removeprefix("error: ")
    return next((each for each in ("not set yet", "optimized out") if each in text), text)
