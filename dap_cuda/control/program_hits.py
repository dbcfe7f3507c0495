"""Breakpoints in probed Triton kernels, whose programs wait at a statement until they are let go.

As with threads, a plain breakpoint counts once for all the programs that wait at it, and one with a
condition counts for each program in which that holds.
"""

from dataclasses import dataclass, field, replace

from dap_cuda.agent import probe_format
from dap_cuda.breakpoints.logical import LogicalBreakpoint, LogicalBreakpoints
from dap_cuda.control.hits import Hits
from dap_cuda.cuda.coordinates import ProgramKey
from dap_cuda.cuda.memory import Memory
from dap_cuda.cuda.programs import ProbedBuild, Program, Programs, Site
from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.errors import UserError
from dap_cuda.gdb.breakpoints import at_line
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbGone
from dap_cuda.inspection.stop_info import PAUSES, Reason, StopInfo
from dap_cuda.linux import system
from dap_cuda.sources.literals import SourceFile

# Requests wait for the lock at most this long while conditions are tested.
_SLICE_SECONDS = 0.05
# One that a kernel is made of: its file, the line of its `def`, and its name.
Function = tuple[str, int, str]


@dataclass
class Stepping:
    """What a step asks of the kernel."""

    program: Program
    # It waits at its next statement that is at most this deep. The kernel's end has depth 0.
    # None once it is to wait no more, as the next program in its slot must not.
    depth: int | None
    holds_others: bool = True
    # Breakpoints that no program waits at meanwhile.
    passed: set[LogicalBreakpoint] = field(default_factory=set)


@dataclass(eq=False)
class ProgramHits:
    gdb: Gdb
    memory: Memory
    programs: Programs
    breakpoints: LogicalBreakpoints
    hits: Hits

    def __post_init__(self) -> None:
        self.stepping: Stepping | None = None
        self.has_backlog = False
        self._trap: int | None = None
        # The agent's count of changes to the breakpoints, and what it was last told of.
        self._changes_address, self._changes = 0, 1
        self._told: object = None
        # The files whose kernels run as they were edited.
        self.revisions: list[SourceFile] = []
        # Why the next program to begin a kernel stops there, if it does.
        self._entry: Reason | None = None
        self.is_tuning = False
        # For a stop at whichever kernel of the user's comes next.
        self._probes_all = False
        self._modes: dict[ProbedBuild, bytes] = {}
        self._releases: dict[ProbedBuild, int] = {}
        # By slot: which of its waits this is about, and the breakpoints that are done with it.
        self._settled: dict[tuple[ProbedBuild, int], tuple[int, set[LogicalBreakpoint]]] = {}
        self._shown: ProgramKey | None = None

    def inside(self, functions: list[Function], changes: int) -> list[LogicalBreakpoint]:
        """For the agent, which is told of any change by a count at that address."""
        if changes != self._changes_address:
            self._changes_address, self._told = changes, self._wanted()
        logicals = self.breakpoints.by_id.values()
        return [e for e in logicals if any(is_in(e, function) for function in functions)]

    def stops_at_start_of(self, functions: list[Function]) -> bool:
        return self._probes_all and any(not is_library_code(path) for path, _, _ in functions)

    async def add_build(self, name: str, address: int) -> None:
        await self.programs.add(name, address)
        if self._trap is None:
            place = at_line(probe_format.FILE, probe_format.STOP_LINE)
            self._trap = await self.gdb.breakpoints.internal(place)

    async def set_tuning(self, is_on: bool) -> None:
        """An autotuner's trials stop at no breakpoint, even in a kernel that has no probes."""
        self.is_tuning, physicals = is_on, self.breakpoints.physicals.items()
        if is_on:
            inside = [
                n for n, each in physicals if each.gpu_addresses or each.logical.spec.in_python
            ]
            await self.gdb.breakpoints.disable(self, inside)
        else:
            await self.gdb.breakpoints.enable(self)

    def stop_at_entry(self, reason: Reason) -> None:
        """For a kernel that has been launched, and has run no statement yet."""
        self._entry = reason

    async def sync(self, new: list[LogicalBreakpoint], stops_at_launch: bool) -> None:
        """Call when the breakpoints have been applied."""
        self._probes_all = stops_at_launch
        if self._changes_address and self._told != self._wanted():
            self._changes, self._told = self._changes + 1, self._wanted()
            count = self._changes.to_bytes(4, "little")
            await self.gdb.write_host_memory(self._changes_address, count)
        for build in self.programs.builds:
            for site in build.layout.sites:
                for logical in self._at(site):
                    self.breakpoints.bind_to_probe(logical, _line_shown(logical, site))
        # A program that already waits there has not hit it, but a condition is a search.
        plain = [each for each in new if not each.spec.condition]
        for program in (await self.programs.resident()).values() if plain else ():
            self._settled_in(program).update(plain)

    async def next_stop(self) -> StopInfo | None:
        """Works for a moment. With no stop to show, ask again while `has_backlog`."""
        self.has_backlog = False
        waiting = await self._due()
        deadline = system.now() + _SLICE_SECONDS if waiting else 0
        for program in sorted(waiting, key=lambda each: each.key != self._shown):
            if self._entry and program.site != probe_format.OUTSIDE:
                return StopInfo(self._entry, program.key)
            for logical in self._unsettled(program):
                for each in [program] if logical.spec.condition else waiting:
                    self._settled_in(each).add(logical)
                site = program.build.layout.sites[program.site]
                if logical.spec.condition in site.conditions and not program.condition_holds:
                    continue
                is_known = site.conditions == {logical.spec.condition}
                if info := await self.hits.register([logical], program.key, is_known):
                    return info
                if system.now() > deadline:
                    self.has_backlog = True
                    return None
        return None

    async def on_stop_shown(self, info: StopInfo) -> StopInfo:
        """A pause in a probed kernel is shown in a program: the last one's, or the first."""
        self._entry = None
        if info.reason in PAUSES and (program := await self.programs.of(info.thread)):
            resident = await self.programs.resident()
            keys = (each for each in resident if each.kernel == program.key.kernel)
            info = replace(info, thread=min(keys, key=lambda each: each != self._shown))
        if isinstance(info.thread, ProgramKey):
            self._shown = info.thread
        return info

    async def before_move(self, never_stops: bool) -> None:
        """Tells each kernel where to wait, and lets the programs go that may."""
        programs = list((await self.programs.resident()).values())
        for build in list(self.programs.builds):
            modes = bytes(0 if never_stops else self._mode(each) for each in build.layout.sites)
            try:
                if modes != self._modes.get(build, bytes(len(modes))):
                    await self.memory.write(build.header + probe_format.MODES_AT, modes)
                    self._modes[build] = modes
                if own := [each for each in programs if each.build is build]:
                    await self.memory.write(build.header, self._orders(build, own, never_stops))
            except GdbGone:
                raise
            except UserError:
                # It has gone with its context.
                if any(each.build is build for each in programs):
                    raise
                self.programs.builds.remove(build)
        self.programs.look_again()

    def stopped_at_in(self, build: ProbedBuild) -> set[LogicalBreakpoint]:
        found = (each for site in build.layout.sites for each in self._at(site))
        return {each for each in found if each.hits and not each.spec.log_message}

    def _orders(self, build: ProbedBuild, programs: list[Program], never_stops: bool) -> bytes:
        step = self.stepping if self.stepping and not never_stops else None
        is_here = step and step.depth is not None and step.program.build is build
        slot = step.program.slot + 1 if step and is_here else 0
        holds_others = step is not None and step.holds_others
        waiting = [each for each in programs if each.is_waiting]
        # Those have not been looked at, so they stay, and ask again at once.
        has_news = not (holds_others or never_stops) and any(map(self._unsettled, waiting))
        if not has_news and (slot or not holds_others):
            self._releases[build] = self._releases.get(build, 0) + 1
        depth = (step and step.depth) or 0
        releases = self._releases.get(build, 0)
        return probe_format.ORDERS.pack(releases, slot * holds_others, slot, depth, has_news)

    async def _due(self) -> list[Program]:
        """Those that the next move would let go."""
        waiting = [each for each in (await self.programs.resident()).values() if each.is_waiting]
        step = self.stepping
        return [e for e in waiting if not (step and step.holds_others) or e.key == step.program.key]

    def _unsettled(self, program: Program) -> list[LogicalBreakpoint]:
        here = self._on_at(program.build.layout.sites[program.site])
        passed = self.stepping.passed if self.stepping else set()
        return [each for each in here if each not in self._settled_in(program) | passed]

    def _settled_in(self, program: Program) -> set[LogicalBreakpoint]:
        if not program.is_waiting:
            return set()
        place = program.build, program.slot
        if place not in self._settled or self._settled[place][0] != program.waits:
            self._settled[place] = program.waits, set()
        return self._settled[place][1]

    def _mode(self, site: Site) -> int:
        passed = self.stepping.passed if self.stepping else set()
        conditions = {each.spec.condition for each in self._on_at(site) if each not in passed}
        if self._entry and site.is_first and site.depth == 1:
            return probe_format.ALWAYS
        if not conditions:
            return probe_format.NEVER
        return probe_format.IF_CONDITION if conditions <= site.conditions else probe_format.ALWAYS

    def _at(self, site: Site) -> list[LogicalBreakpoint]:
        def is_here(logical: LogicalBreakpoint) -> bool:
            spec = logical.spec
            if spec.function:
                return site.is_first and spec.function == site.function
            return (logical.context.line_in(site.path, spec.line) or 0) in range(*site.lines)

        return [
            each for each in self.breakpoints.by_id.values() if is_here(each) and not each.failure
        ]

    def _on_at(self, site: Site) -> list[LogicalBreakpoint]:
        """A build records by itself, or not at all."""
        return [each for each in self._at(site) if not (each.suspended_by or each.spec.recorded)]

    def _wanted(self) -> object:
        logicals = self.breakpoints.by_id.values()
        inside = (each for each in logicals if each.spec.function or each.context.python_function)
        return repr([each.spec for each in inside]), self._probes_all, self.revisions


def _line_shown(logical: LogicalBreakpoint, site: Site) -> int:
    line = logical.spec.line
    return line + site.line - (logical.context.line_in(site.path, line) or line)


def is_in(logical: LogicalBreakpoint, function: Function) -> bool:
    (path, line, name), context = function, logical.context
    if logical.spec.function:
        return name == logical.spec.function
    lines = context.python_function.lines if context.python_function and not logical.failure else ()
    return any(context.line_in(path, each) == line for each in lines)
