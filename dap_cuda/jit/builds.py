"""Decides how each text is compiled: under which name, and with how much debug information."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from dap_cuda.agent import GUARD_FORM, is_installed
from dap_cuda.jit import registers
from dap_cuda.jit.cache import cache_home
from dap_cuda.jit.effects import why_not_harmless
from dap_cuda.jit.guards import Form, Guard, guard_for
from dap_cuda.jit.includes import headers_digest
from dap_cuda.jit.kernels import Kernels
from dap_cuda.jit.options import nvcc_options, nvrtc_options
from dap_cuda.jit.recorders import LAUNCH_NUMBER, PREAMBLE, Logpoint, Recorder, place_for
from dap_cuda.protocol.config import DebugInfo
from dap_cuda.sources.naming import is_tagged, name_in_tagged, program_name, tagged, variant_options
from dap_cuda.sources.programs import Program

# A cache that the program opens by path, so that only the agent can move it.
FIXED_CACHE = "FileStreamProgramCache"
_RECORDS = "records "


class WantedBreakpoints(Protocol):
    def files(self) -> list[str]: ...

    def wants(self, program: Program) -> bool: ...

    def conditions_in(self, program: Program) -> dict[int, list[str]]: ...


@dataclass(frozen=True)
class Build:
    """The first text is the main one. Any others are headers, or are compiled alongside."""

    programs: list[Program]
    level: DebugInfo
    # By program, and by the line that the breakpoint is on.
    guards: dict[str, dict[int, Guard]] = field(default_factory=dict)
    form: Form = Form.WHOLE
    # Only a twin has any.
    recorders: tuple[Recorder, ...] = ()

    @property
    def form_options(self) -> list[str]:
        return [f"-D{GUARD_FORM}={self.form:d}"] if self.form else []

    @property
    def may_fall_back(self) -> bool:
        """Whether `Builds.after_failure` has another to try."""
        return bool(self.guards)

    def texts(self, nvcc_folder: str | None = None) -> list[str]:
        is_full = self.level == "full"
        texts = [
            tagged(
                each.text,
                each.is_mapped,
                nvcc_folder,
                each.is_written if is_full else None,
                self._insertions(each.name),
            )
            for each in self.programs
        ]
        if self.recorders:
            texts[0] = PREAMBLE + texts[0].removeprefix("\ufeff")
        return texts

    def _insertions(self, name: str) -> list[tuple[int, str]]:
        most = max((len(each.logpoint.expressions) for each in self.recorders), default=0)
        recorders = [each.insertion(most) for each in self.recorders if each.program == name]
        return recorders + [guard.insertion() for guard in self.guards.get(name, {}).values()]

    def nvrtc_options(self, options: list[str]) -> list[str]:
        if self.level == "off":
            return options
        named = [
            each for program in self.programs for each in variant_options(program.text, options)
        ]
        return [*self.limited(nvrtc_options(options, self.level)), *named]

    def limited(self, options: list[str], targets: str = "") -> list[str]:
        texts = [each.text for each in self.programs]
        return registers.limited(options, texts, targets) if self.level == "full" else options


class Builds:
    def __init__(
        self,
        kernels: Kernels,
        breakpoints: WantedBreakpoints,
        level: DebugInfo,
        is_python: Callable[[], bool],
        warn: Callable[[str], None],
    ) -> None:
        self._is_python = is_python
        self._kernels = kernels
        self._breakpoints = breakpoints
        self.level = level
        self._warn = warn
        self.built_with: dict[str, DebugInfo] = {}
        self.has_debug_build = False
        self._has_cuda_core = False
        self.logpoints_in: Callable[[Program], list[Logpoint]] = lambda program: []
        # By site: why a twin lacks that logpoint, and those that some twin has.
        self.not_recorded: dict[int, str] = {}
        self.recorded: set[int] = set()

    @property
    def lacks_agent(self) -> bool:
        return self._is_python() and not self._kernels.index.has_agent

    def on_library(self, path: str) -> None:
        self._has_cuda_core |= "/cuda/core/" in path

    async def plan(
        self, texts: list[str], files: list[str] | None = None, may_guard: bool = False
    ) -> Build:
        """A library's own kernel stays optimised, with lines so that a stop in it has a place.

        `may_guard` is a promise to compile `after_failure`, should the guards not compile.
        """
        programs = [await self._kernels.add(text) for text in texts]
        is_wanted = any(each.is_users or self._breakpoints.wants(each) for each in programs) or any(
            map(self.level_of_file, files or [])
        )
        level = self.level if is_wanted else "lines"
        if self._would_spoil_cache(programs):
            level = "off"
        for program in programs:
            self._kernels.recordings.save(program.text)
            self.built_with[program.name] = level
        self.has_debug_build |= level == "full"
        mapped = [each for each in programs if each.is_mapped and may_guard and level == "full"]
        guards = {each.name: found for each in mapped if (found := self._guards_for(each))}
        return self._noted(Build(programs, level, guards))

    def after_failure(self, build: Build) -> Build:
        """The next to try. The last has no guards."""
        all_terms = (guard.terms for each in build.guards.values() for guard in each.values())
        can_leave_out = any(each.get(Form.SIMPLE) != each[build.form] for each in all_terms)
        form = Form.SIMPLE if can_leave_out else Form.NONE
        guards = {
            name: kept
            for name, each in build.guards.items()
            if (kept := {line: guard for line, guard in each.items() if form in guard.terms})
        }
        return self._noted(replace(build, guards=guards, form=form))

    def additions(self, program: Program) -> frozenset[str]:
        """A name for each piece of code that the breakpoints would now have in it."""
        if not (self.level == "full" and program.is_mapped):
            return frozenset()
        recorded = (f"{_RECORDS}{each.logpoint}" for each in self._recorders_for(program))
        return _names_of(self._guards_for(program)).union(recorded)

    def recorders_of(self, build: Build, options: list[str]) -> list[Recorder]:
        """For a twin. Those that might change the program are refused here."""
        texts = [each.text for each in build.programs]
        given = re.findall(
            r"(?:-D|--define-macro[= ])\s*(\w+(?:\(.*?\))?)=(.*)", "\n".join(options)
        )
        known = "\n".join([*texts, *(f"#define {name} {body}" for name, body in given)])
        mapped = (each for each in build.programs if each.is_mapped and build.level == "full")
        kept = []
        for recorder in (each for program in mapped for each in self._recorders_for(program)):
            parts = recorder.logpoint.condition, *recorder.logpoint.expressions
            parts = tuple(each.replace(LAUNCH_NUMBER, "$launch") for each in parts)
            objections = (f"`{e}` {why}." for e in parts if (why := why_not_harmless(e, known)))
            if objection := next(objections, ""):
                self.note_refused(recorder, objection)
            else:
                kept.append(recorder)
        return kept

    def note_recorder(self, recorder: Recorder) -> None:
        self.recorded.add(recorder.logpoint.site)
        self._keep_breakpoint_out(recorder)

    def note_refused(self, recorder: Recorder, why: str) -> None:
        self.not_recorded[recorder.logpoint.site] = why
        self._keep_breakpoint_out(recorder)

    def _keep_breakpoint_out(self, recorder: Recorder) -> None:
        self._kernels.recording.setdefault(recorder.program, set()).add(recorder.logpoint.site)

    def additions_in(self, name: str) -> frozenset[str]:
        """Those that each build of a program has."""
        return _names_of(self._kernels.guards.get(name, {}))

    def suffices(self, present: frozenset[str], wanted: frozenset[str]) -> bool:
        """A guard that no breakpoint uses does no harm. Recorders are all on, or all off."""
        is_recording = any(each.startswith(_RECORDS) for each in wanted)
        has_spare = any(each.startswith(_RECORDS) for each in present - wanted)
        return wanted <= present and not (is_recording and has_spare)

    def debug_text_behind(self, text: str) -> str | None:
        """For one that goes to a compiler, tagged or not. None unless it gets a debug build."""
        name = name_in_tagged(text) if is_tagged(text) else program_name(text)
        program = self._kernels.programs.get(name)
        return program.text if program and self.built_with.get(name) == "full" else None

    async def is_users(self, text: str) -> bool:
        return (await self._kernels.add(text)).is_users

    async def is_mapped(self, text: str) -> bool:
        return Program(text, await self._kernels.index.catalog()).is_mapped

    async def for_library(
        self,
        texts: list[str],
        options: list[str],
        compiler: str,
        files: list[str],
        cwd: str,
        attempt: int,
        targets: str,
    ) -> tuple[list[str], list[str]]:
        """For a compile that a cache may answer, so its key must show all that the binary does."""
        build = await self.plan(texts, files, may_guard=attempt > 0)
        for _ in range(1, attempt):
            build = self.after_failure(build)
        self.note_options(build, options, files)
        options = [*options, *(build.form_options if build.guards else [])]
        digest = headers_digest("\n".join(texts), options, cwd)
        if compiler == "nvrtc":
            # A build that an earlier release has cached has no recipe.
            digest += "_" * (build.level == "full")
            return build.texts(), build.nvrtc_options(options) + _key_option(digest)
        self._kernels.by_nvcc |= {each.name for each in build.programs}
        # PyCUDA's key leaves out blank lines and #line.
        digest += program_name(texts[-1]).removesuffix(".cu") if texts else ""
        options = [
            *build.limited(nvcc_options(options, build.level), targets),
            *_key_option(digest),
        ]
        return build.texts(str(self._kernels.recordings.folder)), options

    def note_options(self, build: Build, options: list[str], files: Sequence[str] = ()) -> None:
        """They tell which macros a text was given, unless another text may have given it more."""
        defining = {each.name for each in build.programs if re.search(r"#\s*define", each.text)}
        names = [each.name for each in build.programs if defining <= {each.name}]
        self._kernels.note_options([*names, *map(os.path.realpath, files)], options)

    def level_of_file(self, path: str) -> DebugInfo | None:
        """For the kernels of a file that is compiled as it stands. None leaves them as they are."""
        path = os.path.realpath(path)
        is_foreign = is_installed(path) or path.startswith(os.path.realpath(cache_home()))
        if is_foreign and path not in self._breakpoints.files():
            return None
        # Its lines are those of the file as it is now.
        self._kernels.index.read(path)
        self.has_debug_build |= self.level == "full"
        return self.level

    async def note_cells(self, paths: list[str]) -> None:
        await self._kernels.note_cells([os.path.realpath(each) for each in paths])

    def note_python_lines(self, lines: list[tuple[str, int]], problem: str) -> None:
        self._kernels.python_lines |= {(os.path.realpath(at), line): problem for at, line in lines}
        self._kernels.changes += 1

    def note_generated(self, path: str, lines: dict[str, tuple[str, int]]) -> None:
        origins = {int(at): (os.path.realpath(file), line) for at, (file, line) in lines.items()}
        self._kernels.generated[os.path.realpath(path)] = origins
        self.note_python_lines(list(origins.values()), "")

    def _guards_for(self, program: Program) -> dict[int, Guard]:
        guards: dict[int, Guard] = {}
        for line, conditions in self._breakpoints.conditions_in(program).items():
            guard = guard_for(program.text, line, *conditions)
            if guard and all(each.statement != guard.statement for each in guards.values()):
                guards[line] = guard
        return guards

    def _recorders_for(self, program: Program) -> list[Recorder]:
        placed = {
            (each.site, statement): Recorder(each, program.name, statement)
            for each in self.logpoints_in(program)
            if (statement := place_for(program.text, each.line))
        }
        return [*placed.values()]

    def _noted(self, build: Build) -> Build:
        for program in build.programs:
            self._kernels.note_guards(program, build.guards.get(program.name, {}))
        return build

    def _would_spoil_cache(self, programs: list[Program]) -> bool:
        if not (self.lacks_agent and self._has_cuda_core and programs):
            return False
        files = programs[0].catalog.files.values()
        if not any(each.path.endswith(".py") and FIXED_CACHE in each.text for each in files):
            return False
        self._warn(
            f"This program may use cuda.core's {FIXED_CACHE}, which would keep a debug build in "
            "place of your optimised one, so its kernels are compiled with their own options. "
            "To debug them, leave the cache out, or launch Python here without -E, -I and -S."
        )
        return True


def _names_of(guards: dict[int, Guard]) -> frozenset[str]:
    return frozenset(f"{line} if {e}" for line, guard in guards.items() for e in guard.conditions)


def _key_option(digest: str) -> list[str]:
    return [f"-DDAPCUDA_KEY={digest}"] if digest else []
