"""Between the file names in debug information and the files on this machine."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import PurePath

from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.jit.kernels import Kernels
from dap_cuda.protocol.dap import Source
from dap_cuda.sources.programs import Program, is_program_name


@dataclass(frozen=True)
class Place:
    source: Source | None
    line: int

    @property
    def is_missing(self) -> bool:
        return self.source is not None and self.source.presentation_hint == "deemphasize"


class SourcePaths:
    def __init__(
        self,
        kernels: Kernels,
        source_map: dict[str, str],
        numbers: Iterator[int],
        spelling: Callable[[str], str],
        warn: Callable[[str], None],
    ) -> None:
        """`spelling` gives the path by which the editor knows a file, symbolic links and all."""
        self._kernels = kernels
        self._map = sorted(source_map.items(), key=lambda pair: -len(pair[0]))
        self._numbers = numbers
        self._spelling = spelling
        self._warn = warn
        self._local: dict[str, str | None] = {}
        self._references: dict[str, int] = {}

    def locate(self, file: str, line: int) -> Place:
        name = os.path.basename(file)
        if program := self._kernels.programs.get(name):
            return self._locate_in(program, line)
        if file and (path := self._find(file)):
            return Place(self._source(path), line)
        # A relative name that was not found is one of a system library's.
        if os.path.isabs(file) or is_program_name(name):
            return Place(Source(name, file, presentation_hint="deemphasize"), line)
        return Place(None, 0)

    def compiled_text(self, reference: int) -> str:
        for name, number in self._references.items():
            if number == reference:
                return self._kernels.programs[name].text
        raise UserError('That source is not available. Set "cwd" or "sourceMap" to find it.')

    async def built_names(self, gdb: Gdb, path: str) -> list[str]:
        """The names that a local file may have in debug information."""
        real = os.path.realpath(path)
        known = [
            file
            for file in await gdb.source_files(os.path.basename(path))
            if (found := self._find(file)) and os.path.realpath(found) == real
        ]
        mapped = (_rebase(path, local, built) for built, local in self._map)
        return sorted(set(known)) or [next(filter(None, mapped), path)]

    def _locate_in(self, program: Program, line: int) -> Place:
        origins = program.origins(line)
        if len(origins) == 1:
            literal, written_at = origins[0]
            return Place(self._source(literal.path), written_at)
        if origins:
            places = ", ".join(f"{each.path}:{each.lines[0]}" for each, _ in origins)
            self._warn(
                f"The same kernel text is written at {places}. There is no telling which was "
                "compiled, so stops in it show the compiled text."
            )
        reference = self._references.setdefault(program.name, next(self._numbers))
        return Place(Source(program.name, None, reference, origin="compiled text"), line)

    def _source(self, path: str) -> Source:
        path = self._spelling(path)
        return Source(os.path.basename(path), path)

    def _find(self, file: str) -> str | None:
        # Thread tables name a file as the compiler was given it; frames have its whole path.
        whole = [each for each in self._local if each.endswith(f"/{file}")]
        if len(whole) == 1:
            file = whole[0]
        if file not in self._local:
            self._local[file] = self._search(file)
        return self._local[file]

    def _search(self, file: str) -> str | None:
        mapped = [_rebase(file, built, local) for built, local in self._map]
        for path in filter(None, [*mapped, file]):
            if os.path.isabs(path) and os.path.isfile(path):
                return os.path.normpath(path)
        if file.startswith(("./", "../", "/usr/")):
            return None  # A system library's `malloc.c` is not the user's.
        name = os.sep + os.path.basename(file)
        namesakes = [path for path in self._kernels.project.files if path.endswith(name)]
        scores = [_shared_ending(path, file) for path in namesakes]
        if not scores or scores.count(max(scores)) > 1:
            return None
        return namesakes[scores.index(max(scores))]


def _rebase(path: str, old: str, new: str) -> str | None:
    pure = PurePath(path)
    return str(new / pure.relative_to(old)) if pure.is_relative_to(old) else None


def _shared_ending(one: str, other: str) -> int:
    pairs = zip(PurePath(one).parts[::-1], PurePath(other).parts[::-1], strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
