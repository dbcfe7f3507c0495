"""Where a line of the debug information is shown: in a file, a kernel string or a compiled text."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import msgspec

from dap_cuda.debuginfo.compiled_texts import CompiledTexts, source_of
from dap_cuda.debuginfo.source_paths import SourcePaths
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.jit.kernels import Kernels
from dap_cuda.protocol.dap import Source
from dap_cuda.sources.built_from import Fit
from dap_cuda.sources.compiled_lines import TEST, written_line
from dap_cuda.sources.literals import Literal, SourceFile
from dap_cuda.sources.naming import NAME, is_program_name, macros_in
from dap_cuda.sources.programs import Program
from dap_cuda.sources.revising import same_lines
from dap_cuda.sources.uses import Origin
from dap_cuda.sources.variants import variant_label

_COMPILE_ERROR = re.compile(rf"({NAME.pattern})(?:\((\d+)\)|:(\d+):\d+): ([\w ]*error.*)")
_ERRORS_SHOWN = 10
_PLACES_SHOWN = 4


@dataclass(frozen=True)
class Place:
    source: Source | None
    line: int
    # What a frame there is called, when the source knows better than the debug information.
    function: str = ""
    # What to say after a frame's name.
    note: str = ""

    @property
    def is_missing(self) -> bool:
        return self.source is not None and self.source.presentation_hint == "deemphasize"


class Places:
    def __init__(
        self, kernels: Kernels, paths: SourcePaths, spelling: Callable[[str], str], editor: Editor
    ) -> None:
        """`spelling` gives the path by which the editor knows a file, symbolic links and all."""
        self._kernels = kernels
        self._paths = paths
        self._spelling = spelling
        self._editor = editor
        self.texts = CompiledTexts(kernels)
        # Programs that were compiled under another name than ours, by that name.
        self.adopted: dict[str, str] = {}
        self.shows_compiled = False
        self._last_errors: dict[tuple[str, int, str], None] = {}

    def program_at(self, file: str) -> Program | None:
        name = os.path.basename(file)
        return self._kernels.programs.get(self.adopted.get(name, name))

    def origin_of(self, file: str, line: int) -> tuple[str, int] | None:
        """The user's line behind one of a generated file."""
        generated = self._kernels.generated
        return generated.get(os.path.realpath(file), {}).get(line) if generated else None

    def locate(self, file: str, line: int, function: str = "") -> Place:
        if (origin := self.origin_of(file, line)) and not self.shows_compiled:
            place, made = self._in_file(*origin), self._source(file)
            source = place.source and msgspec.structs.replace(place.source, sources=[made])
            return replace(place, source=source, note=function)
        if program := self.program_at(file):
            place = self._in_program(program, written_line(line), function)
            return replace(place, note=", ".join(filter(None, [place.note, macros_in(file)])))
        if copy := self._kernels.copy_at(file):
            return self._in_python(copy.source, written_line(line))
        if file and (path := self._paths.find(file)):
            return self._as_built(file, line) or self._in_file(path, line)
        name = os.path.basename(file)
        if misfit := self._paths.misfits.get(file):
            self._editor.warn_once(f"{misfit} is not the text that was compiled as {file}.")
            if os.path.exists(file):
                return Place(Source(name, presentation_hint="deemphasize"), line)
        # A relative name that was not found is one of a system library's.
        if os.path.isabs(file) or is_program_name(name):
            return Place(Source(name, file, presentation_hint="deemphasize"), line)
        return Place(None, 0)

    def text_of(self, file: str) -> str:
        """The text that a file of the debug information was compiled from, or ""."""
        if program := self.program_at(file):
            return program.text
        if copy := self._kernels.copy_at(file):
            return copy.source.text
        # Its kernels run as they were edited.
        revised = self._kernels.index.snapshots.revised
        if revised and file.endswith(".py") and (real := os.path.realpath(file)) in revised:
            return revised[real].text
        path = self._paths.find(file) if file else None
        if path and (verdict := self._paths.judge(file)) and verdict.fit is Fit.CHANGED:
            return _decoded(verdict.built or b"")
        return self._kernels.index.read(path).text if path else ""

    def python_source(self, file: str) -> Source | None:
        path = self._paths.find_exactly(os.path.join(self._kernels.index.project.roots[0], file))
        return self._source(path) if path else None

    def python_line(self, file: str, line: int) -> int:
        """Where a line that Python runs is shown."""
        return self._kernels.index.snapshots.line_now(file, line)

    def inferred(self, literal: Literal, line: int) -> Place:
        source = msgspec.structs.replace(self._source(literal.path), origin="inferred")
        return Place(source, line, note="inferred")

    def compiled_from(self, path: str, line: int) -> list[tuple[Program, Place]]:
        """What a line of a kernel string became: its first line in each compiled text."""
        found = []
        for program in self._kernels.programs.values():
            file = program.catalog.files.get(os.path.realpath(path))
            if file is None:
                continue
            if self._kernels.index.snapshots.is_edited(file):
                raise UserError(
                    f"{path} has changed since the program loaded it, so its lines no longer "
                    "match. Restart, or open the text from Loaded Scripts."
                )
            lines = (
                (n, each) for each in file.literals_at(line) for n in program.lines_for(each, line)
            )
            if first := min(lines, key=lambda each: each[0], default=None):
                number, literal = first
                variants = self._kernels.variants(literal)
                label = variant_label(program, program.uses_of(literal)[0], variants, "")
                found.append((program, Place(source_of(program), number, note=label)))
        return found

    def show_errors(self, log: str) -> None:
        """Names the place of each error in a compiler's log."""
        errors = _errors_in(log)
        # A text with guards that fails is compiled again without them.
        if any(line >= TEST for _, line, _ in errors) or errors == self._last_errors:
            return
        self._last_errors = errors
        self.say_errors(log)

    def say_errors(self, log: str) -> list[str]:
        said = []
        for name, line, message in list(_errors_in(log))[:_ERRORS_SHOWN]:
            place = self.locate(name, line)
            if place.source and not place.is_missing:
                said.append(f"{place.source.path}:{place.line}: {message}")
                self._editor.say(said[-1], place.source, place.line)
        return said

    def say_error(self, path: str, line: int, message: str) -> str:
        source = self._source(path)
        self._editor.say(said := f"{source.path}:{line}: {message}", source, line)
        return said

    def _in_program(self, program: Program, line: int, function: str) -> Place:
        compiled = Place(source_of(program), line)
        origins = program.origins(line)
        if not origins:
            return compiled
        origin = origins[0]
        if len(origins) > 1 or not origin.is_sure:
            self._editor.warn_once(_ambiguity(origins))
            return compiled
        if self._is_edited(origin.literal.path, program):
            return compiled
        variants = self._kernels.variants(origin.literal)
        note = variant_label(program, program.uses_at(line)[0], variants, function)
        if self.shows_compiled:
            return replace(compiled, note=note)
        source = self._source(origin.literal.path)
        return Place(
            msgspec.structs.replace(source, sources=[compiled.source]), origin.line, "", note
        )

    def _as_built(self, file: str, line: int) -> Place | None:
        """None unless the file has changed since the build."""
        verdict = self._paths.judge(file)
        if verdict is None or verdict.fit is Fit.SAME:
            return None
        self._editor.warn_once(str(verdict))
        if verdict.fit is Fit.LIKELY:
            return None
        if verdict.built:
            built = SourceFile(verdict.source, text=_decoded(verdict.built))
            return Place(self.texts.as_launched(built), line)
        # With a path, an editor would open the edited text.
        name = os.path.basename(verdict.source)
        source = Source(name, presentation_hint="deemphasize", origin="changed since the build")
        return Place(source, line)

    def _in_file(self, path: str, line: int) -> Place:
        if not path.endswith(".py"):
            return Place(self._source(path), line)
        return self._in_python(self._kernels.index.read(path), written_line(line), path)

    def _in_python(self, built: SourceFile, line: int, path: str = "") -> Place:
        """A function that has been edited since is shown as it was compiled."""
        function = next(iter(built.functions_at(line)), None)
        name, lines = (function.name, function.lines) if function else ("", range(line, line + 1))
        latest, shown = self._kernels.index.snapshots.latest(built.path), line
        if latest.text != built.text:
            moved = same_lines(built.text, latest.text)
            shown = moved[line] if all(each in moved for each in lines) else 0
        if self._is_edited(built.path) or (line and not shown):
            return Place(self.texts.as_launched(built), line, name)
        return Place(self._source(path or built.path), shown, name)

    def _is_edited(self, path: str, program: Program | None = None) -> bool:
        snapshots = self._kernels.index.snapshots
        is_edited = snapshots.is_edited(
            program.catalog.files[path] if program else snapshots.latest(path)
        )
        if is_edited:
            self._editor.warn_once(
                f"{path} has changed since the program loaded it, so stops show the text that "
                "was compiled. Restart to debug the new text."
            )
        return is_edited

    def _source(self, path: str) -> Source:
        path = self._spelling(path)
        return Source(os.path.basename(path), path)


def _errors_in(log: str) -> dict[tuple[str, int, str], None]:
    found = _COMPILE_ERROR.findall(log)
    return dict.fromkeys((name, int(a or b), message) for name, a, b, message in found)


def _decoded(content: bytes) -> str:
    return re.sub(r"\r\n?", "\n", content.decode("utf-8-sig", "replace"))


def _ambiguity(origins: list[Origin]) -> str:
    if len(origins) == 1:
        (origin,) = origins
        return (
            f"The text at {origin.literal.path}:{origin.line} is also in a value that was put into "
            "that string. There is no telling the two apart, so stops there show the compiled text."
        )
    literals = list(dict.fromkeys(each.literal for each in origins))[:_PLACES_SHOWN]
    places = ", ".join(f"{each.path}:{each.lines[0]}" for each in literals)
    return (
        f"The same kernel text can come from {places}. There is no telling which was compiled, so "
        "stops in it show the compiled text."
    )
