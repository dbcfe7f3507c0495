"""Where in the debug information a breakpoint belongs, and whether cuda-gdb has put it there."""

import ast
import os
import re
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

from dap_cuda.breakpoints.launch_conditions import mentions_launch
from dap_cuda.breakpoints.table import BreakpointSpec
from dap_cuda.debuginfo.build_check import Verdict, read_text
from dap_cuda.debuginfo.source_paths import SourcePaths
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.records import Location
from dap_cuda.jit.copies import Copy
from dap_cuda.jit.kernels import Kernels
from dap_cuda.sources.built_from import Text
from dap_cuda.sources.c_file import HOST_SUFFIXES, is_whole_file
from dap_cuda.sources.compiled_lines import HEAD, MARKER, offset_of, written_line
from dap_cuda.sources.device_code import device_functions
from dap_cuda.sources.literals import Function, Literal, SourceFile
from dap_cuda.sources.naming import is_program_name
from dap_cuda.sources.programs import Program
from dap_cuda.sources.sides import Side, side_of
from dap_cuda.targets.base import Target

_COORDINATE = re.compile(r"(?<![\w.])(?:threadIdx|blockIdx|blockDim|gridDim)\b")


@dataclass(frozen=True)
class SourceContext:
    """What a breakpoint's line was when it was set. It may be several of these."""

    spec: BreakpointSpec
    file: SourceFile | None = None
    literals: tuple[Literal, ...] = ()
    python_function: Function | None = None
    # Whether the line is compiled as part of its own file, and not only as a string's text.
    is_native: bool = False
    failure: str = ""
    side: Side = Side.NATIVE
    # A C, C++ or CUDA file as the user saw it then.
    text: Text | None = None
    # The line that Python knows it by, if a kernel's edit has moved it.
    line_as_loaded: int = 0
    # Gives what a line of its Python file is in a file of the debug information, if it is there.
    line_in: Callable[[str, int], int | None] = field(default=lambda *_: None, compare=False)


@dataclass(frozen=True)
class LocationSpec:
    """A place to ask cuda-gdb for. With no file, it is the spec's function or address."""

    file: str = ""
    line: int = 0
    literal: Literal | None = None
    device_function: range | None = None
    # Whether the line may be compiled for the GPU as well as for the host.
    is_shared: bool = False
    # Whether the file is Python that a compiler has written for the user's line.
    is_generated: bool = False

    @property
    def is_marker(self) -> bool:
        return is_program_name(self.file) and offset_of(self.line) == MARKER


class Resolver:
    def __init__(self, gdb: Gdb, target: Target, kernels: Kernels, paths: SourcePaths) -> None:
        self._gdb = gdb
        self._target = target
        self._kernels = kernels
        self._paths = paths

    async def context_of(self, spec: BreakpointSpec) -> SourceContext:
        context = await self._context_of(spec)
        if not (spec.launches or mentions_launch(spec.condition)):
            return context
        if context.side is Side.PYTHON:
            context = replace(
                context, failure="$launch counts a kernel's launches. This is Python."
            )
        return replace(context, side=Side.NATIVE)

    async def _context_of(self, spec: BreakpointSpec) -> SourceContext:
        has_debugpy = not self._target.why_no_debugpy
        if spec.is_on_address:
            return SourceContext(spec)
        if spec.function and has_debugpy:
            # The interpreter has a `main` too, which is never the one that is meant.
            return SourceContext(spec, side=Side.PYTHON if spec.function == "main" else Side.EITHER)
        if spec.function or spec.in_compiled_text:
            return SourceContext(spec)
        if has_debugpy and not spec.in_python and spec.path == self._target.program:
            return SourceContext(spec, side=Side.PYTHON)
        has_debugpy |= self._target.lends_debugpy
        loaded = self._kernels.index.read(spec.path)
        file = self._kernels.index.snapshots.latest(loaded.path)
        literals = tuple(file.literals_at(spec.line))
        is_edited = self._kernels.index.snapshots.is_edited(file)
        if not is_edited:
            await self._kernels.take_in(file)
        if not spec.in_python:
            strings = (each for each in literals if not is_whole_file(each))
            is_native = not any(_holds_kernel_line(each, spec.line) for each in strings)
            is_used = any(self._kernels.variants(each) for each in file.literals)
            failure = edited(file) if is_edited and is_used else ""
            return SourceContext(
                spec, file, literals, None, is_native, failure, text=read_text(spec.path)
            )
        function = file.kernel_at(spec.line)
        if is_edited or file.problem:
            failure = edited(file) if is_edited else f"Cannot read {spec.path}: {file.problem}."
        elif literals or function or has_debugpy:
            failure = ""
        else:
            failure = syntax_problem(file) or (
                "This line is neither in a string of CUDA code nor in a function that is compiled "
                f"for the GPU. {self._target.why_no_debugpy}"
            )
        side = side_of(file, spec.line) if has_debugpy and not failure else Side.NATIVE
        if side in (Side.PYTHON, Side.EITHER) and (meant := _function_meant_for_gpu(spec, file)):
            function, side = meant, Side.NATIVE
        context = SourceContext(spec, file, literals, function, function is not None, failure, side)
        context = replace(context, line_in=partial(self._kernels.line_in, file))
        if file is not loaded and not failure and (function or side is not Side.NATIVE):
            return self._in_revised(context, loaded)
        return self.as_kernel_line(context) or context

    def _in_revised(self, context: SourceContext, loaded: SourceFile) -> SourceContext:
        """The file's kernels run as they were edited, and its Python as it was loaded."""
        line = self._kernels.index.snapshots.line_as_loaded(loaded.path, context.spec.line)
        is_rebuilt = self._kernels.agent if context.python_function else context.literals
        if line is None and is_rebuilt:
            return replace(context, side=Side.NATIVE)
        if line is None:
            return replace(context, failure=edited(loaded), side=Side.NATIVE)
        return replace(context, line_as_loaded=line)

    def as_kernel_line(self, context: SourceContext) -> SourceContext | None:
        """For a line of a plain Python function, once a library has compiled it for the GPU."""
        file, line = context.file, context.spec.line
        if not file or context.python_function or self._kernels.index.snapshots.is_edited(file):
            return None
        is_compiled = (file.path, line) in self._kernels.python_lines
        if not (is_compiled and (around := file.functions_at(line))):
            return None
        side = Side.NATIVE if context.side is Side.NATIVE else Side.EITHER
        return replace(context, python_function=around[0], is_native=True, failure="", side=side)

    async def native(self, context: SourceContext) -> list[LocationSpec]:
        spec = context.spec
        if spec.function or spec.is_on_address:
            return [LocationSpec()]
        if not (context.is_native and context.file):
            return []
        around = None if spec.in_python else _device_function_at(context.file.text, spec.line)
        names = await self._paths.built_names(self._gdb, spec.path)
        is_shared = not spec.path.endswith(HOST_SUFFIXES) or "__device__" in context.file.text
        line = context.line_in(context.file.path, spec.line) if spec.in_python else spec.line
        return [LocationSpec(name, line, None, around, is_shared) for name in names if line]

    def compiled(self, context: SourceContext) -> list[LocationSpec]:
        """Those in the texts that have been compiled so far."""
        site, recording = context.spec.site, self._kernels.recording
        return [e for e in self._compiled(context) if site not in recording.get(e.file, ())]

    def _compiled(self, context: SourceContext) -> list[LocationSpec]:
        spec, programs = context.spec, self._kernels.programs
        if spec.in_compiled_text:
            named = (e for e in programs.values() if spec.path in (e.name, e.original_name))
            return [self._locspec(spec, program, spec.line, None) for program in named]
        own = context.file and (context.file.path, spec.line)
        # The last is the likeliest to have code of its own.
        generated = [
            LocationSpec(path, lines[-1], is_generated=True)
            for path, origins in self._kernels.generated.items()
            if (lines := [line for line, origin in origins.items() if origin == own])
        ]
        copies = self._kernels.copies.values() if context.python_function else ()
        generated += filter(None, (_in_copy(context, each) for each in copies))
        return generated + [
            self._locspec(spec, program, line, literal)
            for literal in context.literals
            for program in self._kernels.variants(literal)
            for line in program.lines_for(literal, spec.line)
        ]

    def judge(self, context: SourceContext, locspec: LocationSpec) -> Verdict | None:
        """Whether the code that is loaded was built from the text that the user clicked on."""
        if locspec.literal or locspec.is_generated:
            return None
        return self._paths.build_check.judge(locspec.file, context.text)

    def is_lost_somewhere(self, context: SourceContext) -> bool:
        return any(
            program.has_lost(literal, context.spec.line)
            for literal in context.literals
            for program in self._kernels.variants(literal)
        )

    def landing(
        self, context: SourceContext, locspec: LocationSpec, location: Location, is_on_gpu: bool
    ) -> int | None:
        """The line to show for a location (0 for any), or None if it is not what was meant."""
        if not locspec.file:
            return 0
        # With no device code loaded, a kernel's line binds to a host stub, or to whatever follows.
        function = locspec.device_function
        if function and not is_on_gpu and location.line not in function[1:-1]:
            return None
        line = location.line or locspec.line
        if copy := self._kernels.copy_at(locspec.file):
            # It may slide to the next line with code, but to no guard's.
            is_own = line == locspec.line or not (offset_of(line) or offset_of(locspec.line))
            return _moved(context, copy.path, written_line(line)) if is_own else None
        if locspec.is_generated:
            origins = self._kernels.generated[locspec.file]
            is_own = origins.get(line) == origins[locspec.line]
            return context.spec.line if is_own else None
        if is_program_name(locspec.file):
            # From past the last statement it slides to one of the lines that have an offset.
            is_meant = offset_of(line) not in (HEAD, MARKER) and locspec.line <= written_line(line)
            if not (is_meant or line == locspec.line):
                return None
            line = written_line(line)
        if locspec.literal:
            return self._kernels.programs[locspec.file].landing(
                locspec.literal, context.spec.line, line
            )
        if context.python_function and context.file:
            return _moved(context, context.file.path, line)
        return line

    def _locspec(
        self, spec: BreakpointSpec, program: Program, line: int, literal: Literal | None
    ) -> LocationSpec:
        guard = self._kernels.guards.get(program.name, {}).get(line)
        is_guarded = guard and spec.condition in guard.conditions
        asked = MARKER + guard.statement.line if guard and is_guarded else line
        return LocationSpec(program.name, asked, literal, _device_function_at(program.text, line))


def _in_copy(context: SourceContext, copy: Copy) -> LocationSpec | None:
    line = context.line_in(copy.path, context.spec.line)
    if not (line and copy.has(line)):
        return None
    guarded = copy.guards.get((line, context.spec.condition))
    return LocationSpec(copy.path, MARKER + guarded if guarded else line, is_generated=True)


def _moved(context: SourceContext, built: str, line: int) -> int | None:
    """The line of its Python function that one of the debug information is."""
    lines = context.python_function.lines if context.python_function else ()
    return next((each for each in lines if context.line_in(built, each) == line), None)


def edited(file: SourceFile) -> str:
    return (
        f"{os.path.basename(file.path)} has changed since the program loaded it, so its lines no "
        "longer fit. Restart to use this breakpoint."
    )


@lru_cache(maxsize=16)
def syntax_problem(file: SourceFile) -> str:
    """Only a hint, as the program may run under a newer Python than the adapter."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(file.text)
    except (SyntaxError, ValueError, RecursionError) as error:
        version = ".".join(map(str, sys.version_info[:2]))
        where = f" on line {error.lineno}" if isinstance(error, SyntaxError) else ""
        return (
            f"{os.path.basename(file.path)} has a syntax error{where}, as Python {version} reads "
            f"it: {getattr(error, 'msg', error)}."
        )
    return ""


def _function_meant_for_gpu(spec: BreakpointSpec, file: SourceFile) -> Function | None:
    """Python runs a kernel as it traces it, but could not evaluate the GPU's coordinates there."""
    names = set(_COORDINATE.findall(f"{spec.condition} {spec.log_message}"))
    if names and names - _coordinates_in(file.text):
        return next(iter(file.functions_at(spec.line)), None)
    return None


@lru_cache(maxsize=8)
def _coordinates_in(text: str) -> set[str]:
    return set(_COORDINATE.findall(text))


def _holds_kernel_line(literal: Literal, line: int) -> bool:
    """The first line of a C++ string also has the host code that uses it."""
    return literal.has_device_code and line > literal.lines[0]


def _device_function_at(text: str, line: int) -> range | None:
    return next((each for each in _device_functions(text) if line in each), None)


_device_functions = lru_cache(maxsize=256)(device_functions)
