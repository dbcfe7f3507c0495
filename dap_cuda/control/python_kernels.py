"""Tells the agent what to compile into Triton's and Numba's kernels, and notes what it has."""

import re
from dataclasses import dataclass
from typing import Any

from dap_cuda.agent.libraries.numba_terms import LAUNCH
from dap_cuda.breakpoints import launch_conditions
from dap_cuda.breakpoints.logical import LogicalBreakpoint, LogicalBreakpoints
from dap_cuda.control.program_hits import Function, ProgramHits, is_in
from dap_cuda.editor.editor import Editor
from dap_cuda.gdb.conditions import Term, parse_condition
from dap_cuda.jit.copies import AgentPlaces, Copy
from dap_cuda.jit.kernels import Kernels
from dap_cuda.jit.snapshots import read_source
from dap_cuda.launches.following import Hook, Launches
from dap_cuda.launches.recording import Recording
from dap_cuda.sources.python_file import read_python

_WORDS = {"and": "&&", "or": "||", "not": "!"}


@dataclass(eq=False)
class PythonKernels(Hook):
    hits: ProgramHits
    launches: Launches
    breakpoints: LogicalBreakpoints
    kernels: Kernels
    editor: Editor

    async def sync(self) -> None:
        self.hits.revisions = list(self.kernels.index.snapshots.revised.values())

    async def for_triton(self, functions: list[Function], agent: list[Any]) -> dict[str, Any]:
        inside = await self._inside(functions, agent)
        for logical in (each for each in inside if each.spec.recorded and self.launches.why_not):
            why = f"Triton's kernels cannot record, as {self.launches.why_not}."
            self._recording.refuse(logical, why)
        inside = [each for each in inside if not each.failure]
        compiled = (e for e in inside if e.spec.recorded or not _has_launch(e))
        wanted = [each for logical in compiled for each in _wanted(logical, functions)]
        is_probed = inside or self.hits.stops_at_start_of(functions)
        return {"breakpoints": wanted if is_probed else None, "edits": self.kernels.edited_files()}

    async def for_numba(self, functions: list[Function], agent: list[Any]) -> dict[str, Any]:
        inside = await self._inside(functions, agent)
        compiled = (each for each in inside if not (each.spec.recorded and self.launches.why_not))
        wanted = [each for logical in compiled for each in _wanted(logical, functions)]
        for each in wanted:
            each["terms"] = [(e, term_of(e)) for e in (each["condition"], *each["recorded"])]
        return {"breakpoints": wanted if inside else None, "edits": self.kernels.edited_files()}

    async def on_probed(self, name: str, address: int, sites: list[int]) -> None:
        await self.hits.add_build(name, address)
        self.kernels.recording.setdefault(name, set()).update(sites)

    def on_copied(self, copies: list[dict[str, Any]], refused: list[tuple[int, str]]) -> None:
        for each in copies:
            source = read_python(each["origin"], read_source(each["path"]))
            functions = tuple(range(first, last + 1) for first, last in each["functions"])
            guards = {(line, condition): at for line, condition, at in each["guards"]}
            self.kernels.add_copy(Copy(each["path"], source, functions, guards))
            self.kernels.recording[each["path"]] = set(each["sites"])
            for logical in self._with_sites(each["sites"]):
                self.breakpoints.bind_to_probe(logical, logical.probed_line)
        self.on_refused(refused)

    def on_refused(self, refused: list[tuple[int, str]]) -> None:
        for site, why in refused:
            for logical in self._with_sites([site]):
                self._recording.refuse(
                    logical, f"It cannot be compiled. {why[:1].upper()}{why[1:].rstrip('.')}."
                )

    def on_not_rebuilt(self, name: str, reason: str) -> None:
        lost = "It runs without the edits. " if self.kernels.edited_files() else ""
        self.editor.warn_once(
            f"{name} could not be compiled again: {reason.rstrip('.')}. "
            f"{lost}Its conditions may be slow."
        )

    def on_not_rerun(self, reason: str) -> None:
        self.editor.alert(f"This launch is run again in the build that it had, as {reason}.")

    async def _inside(self, functions: list[Function], agent: list[Any]) -> list[LogicalBreakpoint]:
        places = self.kernels.agent = AgentPlaces(*agent)
        await self.launches.use_callback("rebuild", places.rebuild)
        await self.sync()
        return self.hits.inside(functions, places.shared)

    def _with_sites(self, sites: list[int]) -> list[LogicalBreakpoint]:
        logicals = self.breakpoints.by_id.values()
        return [e for e in logicals if e.spec.recorded and e.spec.site in sites and not e.failure]

    @property
    def _recording(self) -> Recording:
        return self.launches.hook(Recording)


def _has_launch(logical: LogicalBreakpoint) -> bool:
    return launch_conditions.mentions_launch(logical.spec.condition)


def _wanted(logical: LogicalBreakpoint, functions: list[Function]) -> list[dict[str, Any]]:
    """For each file that has its function, by that file's lines."""
    spec, found = logical.spec, {}
    for function in functions if spec.condition and spec.path else ():
        file, line = function[0], logical.context.line_in(function[0], spec.line)
        if line and is_in(logical, function):
            found[file, function[1]] = {
                **{"file": file, "def": function[1], "line": line, "condition": spec.condition},
                **{"recorded": spec.recorded, "site": spec.site if spec.recorded else 0},
            }
    return list(found.values())


def term_of(text: str) -> list[Any]:
    """As `agent/libraries/numba_terms.py` takes it."""

    def listed(term: Term) -> list[Any]:
        return [term.kind, term.text, *map(listed, term.operands)]

    text = launch_conditions.LAUNCH.sub(lambda found: found[1] or LAUNCH, text)
    text = re.sub(rf"\b(?:{'|'.join(_WORDS)})\b", lambda found: _WORDS[found[0]], text)
    # `a[i, j]` is `a[i][j]`.
    characters, brackets = [], [""]
    for each in text:
        characters.append("][" if each == "," and brackets[-1] == "[" else each)
        if each in "([":
            brackets.append(each)
        elif each in ")]" and brackets[1:]:
            brackets.pop()
    return listed(parse_condition("".join(characters)))
