"""Builds the parts that work on one run, and joins them to each other."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from dap_cuda.breakpoints.addresses import AddressBreakpoints
from dap_cuda.breakpoints.exception_filters import ExceptionFilters, checks_of
from dap_cuda.breakpoints.lazy_symbols import Symbols
from dap_cuda.breakpoints.logical import LogicalBreakpoints
from dap_cuda.breakpoints.resolver import Resolver
from dap_cuda.breakpoints.table import BreakpointTable
from dap_cuda.checks.arrays import Arrays as CheckedArrays
from dap_cuda.checks.hang import Hangs
from dap_cuda.checks.looks import Looks
from dap_cuda.checks.modules import Modules
from dap_cuda.checks.running import Checks
from dap_cuda.control.execution import Execution, Observer
from dap_cuda.control.fault_causes import FaultCauses
from dap_cuda.control.fault_stops import FaultStops
from dap_cuda.control.focus_view import FocusView
from dap_cuda.control.gpu_stepping import Stepper
from dap_cuda.control.hits import Hits
from dap_cuda.control.host_conditions import HostConditions
from dap_cuda.control.interrupter import Interrupter
from dap_cuda.control.late_signals import LateSignals
from dap_cuda.control.launch_blocking import LaunchBlocking
from dap_cuda.control.pending_hits import PendingHits
from dap_cuda.control.program_hits import ProgramHits
from dap_cuda.control.record_hits import RecordHits
from dap_cuda.control.stepping import StepTools
from dap_cuda.control.stop_classifier import StopClassifier
from dap_cuda.cuda.device_pointers import DevicePointers
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.index_variables import IndexVariables
from dap_cuda.cuda.memory import Memory
from dap_cuda.cuda.programs import Programs
from dap_cuda.debuginfo import advice
from dap_cuda.debuginfo.build_check import BuildCheck
from dap_cuda.debuginfo.compiled_texts import source_of
from dap_cuda.debuginfo.places import Places
from dap_cuda.debuginfo.source_paths import SourcePaths
from dap_cuda.debuginfo.uncaptured import Uncaptured
from dap_cuda.editor.editor import Editor
from dap_cuda.editor.handles import Handles
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.inline_chains import InlineChains
from dap_cuda.gdb.listings import Listings
from dap_cuda.gdb.varobjs import Varobjs
from dap_cuda.inspection.code_view import CodeView
from dap_cuda.inspection.data.across import Across
from dap_cuda.inspection.data.arrays import Arrays
from dap_cuda.inspection.data.describing import Describer
from dap_cuda.inspection.data.evaluator import Evaluator
from dap_cuda.inspection.data.objects import Objects
from dap_cuda.inspection.data.values import Values
from dap_cuda.inspection.data.variables import Parent, Variables
from dap_cuda.inspection.python_stacks import FrozenStacks
from dap_cuda.inspection.python_values.access import PythonValues
from dap_cuda.inspection.stacks import Stacks
from dap_cuda.inspection.threads import Threads
from dap_cuda.inspection.waiting.waits import Waits
from dap_cuda.jit.builds import Builds
from dap_cuda.jit.index import Index
from dap_cuda.jit.kernels import Kernels
from dap_cuda.jit.project import Project
from dap_cuda.protocol.config import AttachConfig, LaunchConfig
from dap_cuda.python.breakpoints import PythonBreakpoints
from dap_cuda.python.entering import Entering
from dap_cuda.python.link import DebugpyLink
from dap_cuda.python.side import PythonSide
from dap_cuda.python.stops import PythonStops
from dap_cuda.python.views import PythonViews
from dap_cuda.sanitizer.choice import no_debugger, sanitizer_check
from dap_cuda.sanitizer.run import SanitizerRun
from dap_cuda.session.capturing import captures_of
from dap_cuda.session.deaths import DeathWatch
from dap_cuda.session.launching import Launching
from dap_cuda.session.notifications import Notifications
from dap_cuda.session.recording import recorded_in
from dap_cuda.session.sanitizing import sanitizer_run
from dap_cuda.session.trace import Trace
from dap_cuda.sources.programs import Program
from dap_cuda.targets.choice import choose_target
from dap_cuda.targets.context import Context
from dap_cuda.targets.launch import LaunchTarget
from dap_cuda.targets.sanitized import SanitizedTarget
from dap_cuda.workers.sessions import Workers


class Owner(Protocol):
    """What a debuggee borrows from its debug session, which outlives it."""

    editor: Editor
    trace: Trace
    breakpoints: BreakpointTable
    numbers: Iterator[int]

    def end(self, exit_code: int | None = None, problem: str | None = None) -> None: ...

    def restart_unasked(self) -> None: ...


class Parts:
    def __init__(
        self,
        config: LaunchConfig | AttachConfig,
        owner: Owner,
        observer: Observer,
        on_problem: Callable[[str | None], None],
    ) -> None:
        self.config = config
        self._owner = owner
        self.sanitizer_check = sanitizer_check(config, owner.breakpoints.filters)
        self._folder = Path(tempfile.mkdtemp(prefix="dap-cuda-"))
        try:
            context = Context(self._folder, owner.editor, on_problem, owner.trace.descriptor)
            self.target = choose_target(config, context, self.sanitizer_check)
        except UserError:
            shutil.rmtree(self._folder)
            raise
        editor, numbers, table, target = owner.editor, owner.numbers, owner.breakpoints, self.target
        gdb = self.gdb = Gdb(self._trace)
        gdb.on_exit = on_problem
        grid = self.grid = Grid(gdb)
        selector = self.selector = Selector(gdb)
        memory = self.memory = Memory(gdb, target.host_map)
        self._listings = Listings(gdb, self._folder)
        self._symbols = Symbols(gdb, table)
        gdb.before_user_command = self._symbols.before_command
        varobjs = Varobjs(gdb)
        more = (os.path.join(target.cwd, each) for each in config.source_folders)
        project = Project([*target.source_roots, *more])
        agent_folder = target.agent_folder or self._folder
        index = Index(project, target.program, table.files, agent_folder, editor.warn_once)
        kernels = self.kernels = Kernels(index)
        kernels.on_added = self._on_compiled
        level = config.debug_info if target.is_live else "off"
        level = "lines" if self.sanitizer_check else level
        self._builds = Builds(kernels, table, level, lambda: target.is_python, editor.warn_once)
        build_check = BuildCheck(target.cwd, lambda: gdb.environment["PATH"])
        source_map = {**target.source_map, **config.source_map}
        paths = self.paths = SourcePaths(project, source_map, build_check)
        places = self.places = Places(kernels, paths, table.spelling, editor)
        resolver = Resolver(gdb, target, kernels, paths)
        addresses = self.addresses = AddressBreakpoints(
            gdb, selector, target, numbers, editor.warn_once
        )
        self.breakpoints = LogicalBreakpoints(
            gdb, target, table, kernels, resolver, addresses, editor, self._refusal
        )
        chains = InlineChains(gdb)
        waits = self.waits = Waits(gdb, selector, grid, chains, self._listings)
        looks = Looks(selector, grid, waits, self.breakpoints.at_gpu_address)
        hangs = Hangs(gdb, target, selector, waits, looks, places)
        self._filters = ExceptionFilters(gdb, config, target.is_live)
        pointers = DevicePointers(gdb, varobjs, memory.fence.host_map)
        objects = Objects(gdb, varobjs, pointers)
        describer = Describer(gdb, varobjs, objects, memory)
        values = Values(gdb, varobjs, objects, describer, places.text_of, kernels.options_of)
        self.values = values
        programs = self.programs = Programs(selector, grid, memory)
        modules = Modules(gdb, target, places, agent_folder)
        launching = self.launching = Launching(
            *(gdb, target, selector, grid, programs, kernels, self._builds, self.breakpoints),
            *(modules, editor, self._folder, config.max_kept_mib << 20),
        )
        launching.launches.is_only_slow = hangs.is_only_slow
        with_launch = launching.numbers.filled_in
        evaluator = Evaluator(gdb, target, selector, pointers, memory, values, with_launch)
        self.evaluator = evaluator
        frozen = self._frozen = FrozenStacks(gdb, selector, grid, target, editor)
        handles: Handles[Parent] = Handles("Variable reference", numbers)
        python = PythonValues(grid, memory, programs, frozen, index, handles.add, with_launch)
        arrays = CheckedArrays(gdb, target, selector, varobjs, places, python)
        checks = self._checks = Checks(
            *(gdb, target, selector, grid, memory, places, arrays, modules, editor),
            asked_for=lambda: set(checks_of(config, table.filters)),
        )
        self._launches = LaunchBlocking(
            gdb, selector, target, hangs, editor, config.launch_blocking, checks, launching.launches
        )
        self.arrays = Arrays(values, evaluator, memory, python)
        self.across = Across(selector, grid, values, evaluator)
        self.variables = Variables(
            selector, grid, values, evaluator, self.across, python, handles, self._why_no_variables
        )
        self.code = CodeView(selector, target, places, editor)
        uncaptured = self._uncaptured = Uncaptured(gdb, kernels, paths, places, editor)
        self.stacks = Stacks(
            selector, grid, places, uncaptured, frozen, programs, chains, waits, editor, numbers
        )
        self.threads = Threads(
            gdb, target, grid, selector, frozen, programs, editor, config.max_gpu_threads
        )
        self.focus = FocusView(selector, grid, programs, self.threads, editor)
        self.recorded = recorded_in(launching, config, table, memory)
        records = RecordHits(evaluator, values, launching.numbers, self.recorded, editor)
        on_host = HostConditions(gdb, selector, self.breakpoints, evaluator)
        hits = Hits(evaluator, python, launching.numbers, records, on_host, editor)
        self._program_hits = ProgramHits(gdb, memory, programs, self.breakpoints, hits)
        pending_hits = self.pending_hits = PendingHits(
            *(self.breakpoints, grid, selector, memory.fence, hits, programs),
            *(IndexVariables(gdb, grid), editor),
        )
        self.recorded.recording.on_taken_out = pending_hits.look_again
        causes = FaultCauses(target, selector, grid, memory, places, frozen, python)
        fault_stops = FaultStops(
            gdb, selector, grid, memory, editor, target.is_live, causes, checks
        )
        interrupter = Interrupter(gdb, target)
        self._classifier = StopClassifier(
            gdb=gdb,
            target=target,
            selector=selector,
            grid=grid,
            breakpoints=self.breakpoints,
            hits=hits,
            pending_hits=pending_hits,
            programs=programs,
            fault_stops=fault_stops,
            checks=checks,
            interrupter=interrupter,
            launches=self._launches,
            following=launching.launches,
            editor=editor,
            text_of=places.text_of,
        )
        self.execution = Execution(
            gdb=gdb,
            target=target,
            classifier=self._classifier,
            stepper=Stepper(
                StepTools(
                    gdb, selector, self.breakpoints, pending_hits, editor, config.just_my_code
                ),
                grid,
            ),
            pending_hits=pending_hits,
            program_hits=self._program_hits,
            interrupter=interrupter,
            late_signals=LateSignals(gdb, target, selector, grid, self.breakpoints),
            hangs=hangs,
            editor=editor,
            observer=observer,
        )
        self.going_back = launching.going_back(self.execution, places, self.variables, table)
        self.captures = captures_of(launching, config, places, self.paths)
        self.python = self._make_python_side()
        self._after_python_stop, self.python.stops.on_shown = (
            self.python.stops.on_shown,
            self._on_python_stop,
        )
        self.sanitizer = self._make_sanitizer(on_problem)
        self._workers = None if self.sanitizer else self._make_workers()
        self._deaths = DeathWatch(target, self.execution, editor, owner.end)
        notifications = Notifications(
            target=target,
            execution=self.execution,
            breakpoints=self.breakpoints,
            manager=gdb.breakpoints,
            builds=self._builds,
            symbols=self._symbols,
            build_check=build_check,
            new_contexts=interrupter.new_contexts,
            debugpy=self.python.lifetime,
            deaths=self._deaths,
            editor=editor,
            on_problem=on_problem,
        )
        gdb.on_record = notifications.on_record

    @property
    def _refusal(self) -> str:
        if not self.target.is_live:
            return "A core dump cannot run, so it has no breakpoints."
        if self.sanitizer_check:
            return no_debugger(self.sanitizer_check)
        return "The program was started without debugging." if self.config.no_debug else ""

    def _make_sanitizer(self, on_problem: Callable[[str | None], None]) -> SanitizerRun | None:
        if not isinstance(target := self.target, SanitizedTarget):
            return None
        owner = self._owner
        return sanitizer_run(
            target=target,
            kernels=self.kernels,
            builds=self._builds,
            places=self.places,
            threads=self.threads,
            execution=self.execution,
            focus=self.focus,
            editor=owner.editor,
            numbers=owner.numbers,
            just_my_code=self.config.just_my_code,
            is_wanted=lambda: target.check in checks_of(self.config, owner.breakpoints.filters),
            on_problem=on_problem,
        )

    def _make_workers(self) -> Workers | None:
        if not (isinstance(self.config, LaunchConfig) and isinstance(self.target, LaunchTarget)):
            return None
        parts = self.config, self.target, self.kernels, self._owner.editor
        return Workers(*parts, self.breakpoints, self._owner.restart_unasked)

    def _make_python_side(self) -> PythonSide:
        editor, execution = self._owner.editor, self.execution
        link = DebugpyLink(self._trace)
        breakpoints = PythonBreakpoints(link, self._owner.breakpoints, self.breakpoints)
        views = PythonViews(
            link, self.threads, editor, self._owner.numbers, self.places.python_line
        )
        just_my_code = self.config.just_my_code
        return PythonSide(
            gdb=self.gdb,
            target=self.target,
            selector=self.selector,
            grid=self.grid,
            filters=self._filters,
            execution=execution,
            editor=editor,
            link=link,
            breakpoints=breakpoints,
            views=views,
            stops=PythonStops(link, execution, views, breakpoints, self.focus, editor),
            frozen=self._frozen,
            entering=Entering(self.selector, self.kernels, self.places, editor, just_my_code),
        )

    def _why_no_variables(self, file: str) -> str:
        program = self.places.program_at(file)
        level = self._builds.built_with.get(program.name) if program else None
        return advice.no_variables(file, level, self._builds.level)

    def _on_compiled(self, program: Program) -> None:
        self._owner.editor.event("loadedSource", {"reason": "new", "source": source_of(program)})

    def _trace(self, channel: str, text: str) -> None:
        self._owner.trace.write(channel, text)
        if self.config.verbose_logging:
            self._owner.editor.say(f"{channel} {text}")

    def _on_python_stop(self) -> None:
        self.recorded.on_launches_ended()
        self._after_python_stop()
