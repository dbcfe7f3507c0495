"""The breakpoints that the user has asked for. They outlive a restart."""

import itertools
import operator
import os
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from dap_cuda.agent.record_format import MOST_VALUES
from dap_cuda.breakpoints.launch_conditions import LAUNCH
from dap_cuda.cuda.names import bare_name
from dap_cuda.inspection.stop_info import Reason
from dap_cuda.jit.recorders import LAUNCH_NUMBER, Logpoint
from dap_cuda.linux import system
from dap_cuda.protocol.dap import Breakpoint
from dap_cuda.sources.naming import is_program_name
from dap_cuda.sources.programs import Program

# The groups that are not a file. No path holds a NUL.
FUNCTIONS, INSTRUCTIONS, DATA = "", "\0instructions", "\0data"
# The adapter's own, which the editor does not know.
RERUN, TEMPORARY = "\0rerun", "\0temporary"

_CURSOR_SECONDS = 0.25
_HIT_CONDITION = re.compile(r"\s*(==?|>=|<=|>|<|%)?\s*(\d{1,18})\s*", re.ASCII)
_HIT_TESTS: dict[str | None, Callable[[int, int], bool]] = {
    **dict.fromkeys([None, "=", "=="], operator.eq),
    **{">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt},
    "%": lambda hits, number: hits % number == 0,
}


@dataclass(frozen=True)
class BreakpointSpec:
    """`path` and `line`, `function`, `address`, or `data_id`. A compiled text goes by its name."""

    path: str = ""
    line: int = 0
    function: str = ""
    condition: str = ""
    hit_condition: str = ""
    log_message: str = ""
    address: int | None = None
    data_id: str = ""
    access: str = ""
    # The terms of the user's condition that name only `$launch`. `condition` is the rest.
    launches: str = ""

    def __str__(self) -> str:
        if self.is_on_address:
            return f"on {self.watched_name}" if self.access else f"at {self.address:#x}"
        return f"{os.path.basename(self.path)}:{self.line}" if self.path else self.function

    @property
    def watched_name(self) -> str:
        return self.data_id.rpartition(" at ")[0]

    @property
    def is_on_address(self) -> bool:
        return self.address is not None or bool(self.access)

    @property
    def stop_reason(self) -> Reason:
        if self.is_on_address:
            return Reason.DATA_BREAKPOINT if self.access else Reason.INSTRUCTION_BREAKPOINT
        return Reason.BREAKPOINT if self.path else Reason.FUNCTION_BREAKPOINT

    @property
    def in_python(self) -> bool:
        return self.path.endswith(".py")

    @property
    def in_compiled_text(self) -> bool:
        return is_program_name(self.path)

    @property
    def recorded(self) -> tuple[str, ...]:
        """The expressions of a `record:` logpoint."""
        found = re.fullmatch(r"\s*record:(.*)", self.log_message, re.DOTALL)
        return tuple(filter(None, map(str.strip, found[1].split(";")))) if found else ()

    @property
    def site(self) -> int:
        """What its rows are marked with."""
        return zlib.crc32(ascii(self).encode()) or 1

    @property
    def is_plain(self) -> bool:
        return not (self.condition or self.hit_condition or self.log_message or self.launches)

    @property
    def mistake(self) -> str:
        if self.path and not 1 <= self.line < 2**31:
            return f"There is no line {self.line}."
        if not (self.path or self.function or self.is_on_address):
            return "A function breakpoint needs a name."
        if "\0" in self.condition + self.log_message:
            return "A condition or message cannot hold a NUL character."
        if re.match(r"\s*record:", self.log_message) and not 0 < len(self.recorded) <= MOST_VALUES:
            return f"Give 1 to {MOST_VALUES} expressions to record, as in `record: sum; a[i]`."
        if self.recorded and self.hit_condition:
            return (
                "A `record:` logpoint takes no hit count. Use a condition, such as `$launch == 5`."
            )
        match = _HIT_CONDITION.fullmatch(self.hit_condition)
        if self.hit_condition and not (match and (match[1] in (">", ">=") or int(match[2]))):
            return (
                f"The hit count '{self.hit_condition}' is not understood. "
                "Write 5 (the fifth hit), >=5, <5 or %5 (every fifth)."
            )
        return ""

    def fires_on(self, hits: int) -> bool:
        match = _HIT_CONDITION.fullmatch(self.hit_condition)
        return not match or _HIT_TESTS[match[1]](hits, int(match[2]))


@dataclass
class UserBreakpoint:
    id: int
    spec: BreakpointSpec
    # What the editor was last told; None until the response that introduces it.
    shown: Breakpoint | None = None


class BreakpointTable:
    def __init__(self) -> None:
        self._groups: dict[str, list[UserBreakpoint]] = {}
        self._ids = itertools.count(1)
        self._spellings: dict[str, str] = {}
        self.filters: set[str] = set()
        self._latest: tuple[float, UserBreakpoint] | None = None

    def __iter__(self) -> Iterator[UserBreakpoint]:
        return itertools.chain.from_iterable(self._groups.values())

    def replace(self, group: str, specs: list[BreakpointSpec]) -> list[UserBreakpoint]:
        """`group` is a path, or a kind. One that is unchanged keeps its id and hit count."""
        previous = {each.spec: each for each in self._groups.get(group, [])}
        self._groups[group] = [
            previous.pop(spec) if spec in previous else UserBreakpoint(next(self._ids), spec)
            for spec in specs
        ]
        if group and "\0" not in group:
            self._spellings[os.path.realpath(group)] = group
        return self._groups[group]

    def note_added(self, added: list[UserBreakpoint]) -> None:
        """Call as the request that set them is answered."""
        if added:
            is_one_line = len(added) == 1 and added[0].spec.path and added[0].spec.is_plain
            self._latest = (system.now(), added[0]) if is_one_line else None

    def take_cursor(self) -> UserBreakpoint | None:
        """DAP has no Run to Cursor. Editors add a breakpoint and continue, faster than a hand."""
        latest, self._latest = self._latest, None
        return latest[1] if latest and system.now() - latest[0] < _CURSOR_SECONDS else None

    def files(self) -> list[str]:
        specs = (each.spec for each in self if each.spec.path and not each.spec.in_compiled_text)
        return sorted({os.path.realpath(spec.path) for spec in specs})

    def wants(self, program: Program) -> bool:
        """Whether one is set in a text itself, or on a kernel of it."""
        names = {bare_name(each.spec.function) or each.spec.path for each in self}
        return not names.isdisjoint(
            [program.name, program.original_name, *program.compiled.kernel_names]
        )

    def conditions_in(self, program: Program) -> dict[int, list[str]]:
        """By compiled line."""
        found: dict[int, list[str]] = {}
        is_twin = program.name != program.original_name
        for spec in (each.spec for each in self if each.spec.condition and each.spec.path):
            # A twin records by itself, and a guard that always holds would save nothing.
            is_needless = spec.recorded and (is_twin or spec.condition == "1")
            for line in [] if is_needless else _lines_in(program, spec):
                found.setdefault(line, []).append(spec.condition)
        return found

    def logpoints_in(self, program: Program) -> list[Logpoint]:
        """Those that record."""
        specs = (each.spec for each in self if each.spec.recorded and not each.spec.mistake)
        return [_logpoint(spec, line) for spec in specs for line in _lines_in(program, spec)]

    def spelling(self, path: str) -> str:
        return self._spellings.get(os.path.realpath(path), path)


def _lines_in(program: Program, spec: BreakpointSpec) -> list[int]:
    lines = [spec.line] * (spec.path in (program.name, program.original_name))
    if file := program.catalog.files.get(os.path.realpath(spec.path)):
        literals = file.literals_at(spec.line)
        lines += [line for each in literals for line in program.lines_for(each, spec.line)]
    return lines


def _logpoint(spec: BreakpointSpec, line: int) -> Logpoint:
    def in_cpp(text: str) -> str:
        return LAUNCH.sub(lambda found: found[1] or LAUNCH_NUMBER, text)

    condition = f"({spec.launches}) && ({spec.condition})" if spec.launches else spec.condition
    return Logpoint(spec.site, line, in_cpp(condition or "1"), tuple(map(in_cpp, spec.recorded)))
