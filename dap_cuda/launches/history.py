"""The places that the threads of a kept launch have stopped at, and how to know them again."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from dap_cuda.breakpoints.table import BreakpointSpec
from dap_cuda.cuda.coordinates import GpuKey, ProgramKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.programs import Programs
from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.debuginfo.places import Places
from dap_cuda.inspection.data.variables import Variables
from dap_cuda.inspection.stacks import FrameRef
from dap_cuda.inspection.stop_info import Reason
from dap_cuda.protocol.cuda import Coordinates
from dap_cuda.sources import neighbours
from dap_cuda.sources.compiled_lines import TEST, written_line

_MOST_FRAMES = 64
_MOST_TERMS = 12
_NUMBER = re.compile(r"-?(?:\d[\d.]*(?:e[-+]?\d+)?|inf|nan)|true|false", re.IGNORECASE)


@dataclass(frozen=True)
class Position:
    """Where a frame is, as a breakpoint would name it."""

    path: str
    line: int
    text: str = field(compare=False, repr=False)
    frame: FrameRef = field(compare=False)


@dataclass(frozen=True)
class Visit:
    """One thread at the start of one statement, on one of its passes."""

    thread: GpuKey
    # A condition that holds in that thread alone.
    in_thread: str
    # Innermost first.
    stack: tuple[Position, ...]
    # Of the locals that are numbers.
    values: Mapping[str, str]
    reason: Reason = Reason.STEP

    @property
    def spec(self) -> BreakpointSpec:
        """Its condition may also hold on other passes."""
        whole = [
            (name, text) for name, text in self.values.items() if re.fullmatch(r"\d{1,9}", text)
        ]
        terms = [f"{name} == {text}" for name, text in whole if name.isidentifier()]
        joint = " and " if isinstance(self.thread, ProgramKey) else " && "
        condition = joint.join([self.in_thread, *terms[-_MOST_TERMS:]])
        return BreakpointSpec(self.stack[0].path, self.stack[0].line, condition=condition)

    def is_in(self, thread: GpuKey) -> bool:
        return replace(thread, kernel=0) == replace(self.thread, kernel=0)

    def is_like(self, other: "Visit") -> bool:
        common = self.values.keys() & other.values.keys()
        is_same = all(self.values[name] == other.values[name] for name in common)
        return is_same and self.stack[1:] == other.stack[1:]


@dataclass
class Visits:
    selector: Selector
    grid: Grid
    programs: Programs
    places: Places
    variables: Variables

    async def now(self, thread: GpuKey, level: int = 0) -> Visit | None:
        """With a `level`, as if it were in that caller."""
        if not (stack := (await self.stack_of(thread))[level:]):
            return None
        (kernel,) = await self.grid.kernels(Coordinates(kernel=thread.kernel))
        texts = await self.variables.texts(stack[0].frame)
        values = {name: text for name, text in texts.items() if _NUMBER.fullmatch(text)}
        return Visit(thread, thread.condition(kernel), tuple(stack), values)

    async def is_at_start(self, visit: Visit) -> bool:
        frame = visit.stack[0].frame
        if isinstance(visit.thread, ProgramKey) or frame.line >= TEST:
            return True
        async with self.selector.at(visit.thread) as gdb:
            return not frame.level and await gdb.is_at_start_of(frame.file, frame.line)

    async def before(self, thread: GpuKey) -> Visit | None:
        """The statement that it is in the middle of, or else the one before."""
        for level in range(2):
            if (visit := await self.now(thread, level)) is None:
                return None
            top, is_done = visit.stack[0], not level and await self.is_at_start(visit)
            find = neighbours.statement_before if is_done else neighbours.statement_around
            if statement := find(top.text, top.line, top.path.endswith(".py")):
                changed = neighbours.written_in(top.text, statement)
                values = {name: text for name, text in visit.values.items() if name not in changed}
                stack = replace(top, line=statement.line), *visit.stack[1:]
                return replace(visit, stack=stack, values=values)
        return None

    async def stack_of(self, thread: GpuKey) -> list[Position]:
        """Without the frames that no breakpoint could name."""
        if isinstance(thread, ProgramKey) and (program := await self.programs.of(thread)):
            sites = ((at, program.build.layout.sites[at]) for at in program.stack)
            places = [(e.path, e.line, FrameRef(thread, 0, site=at)) for at, e in sites]
        else:
            frames = await self.selector.frames(thread, _MOST_FRAMES)
            refs = (FrameRef(thread, each.level, False, each.file, each.line) for each in frames)
            places = [(each.file, written_line(each.line), each) for each in refs if each.line]
        return [found for each in places if (found := self._position(*each))]

    def _position(self, file: str, line: int, frame: FrameRef) -> Position | None:
        if program := self.places.program_at(file):
            return Position(program.original_name, line, program.text, frame)
        place = self.places.locate(file, line)
        if not (place.source and place.source.path) or place.is_missing or is_library_code(file):
            return None
        return Position(
            place.source.path, place.line, self.places.text_of(place.source.path), frame
        )
