"""Between the file names in debug information and the files on this machine."""

import os
from itertools import takewhile
from pathlib import PurePath

from dap_cuda.debuginfo.build_check import BuildCheck, Verdict, read_text
from dap_cuda.gdb.commands import Gdb
from dap_cuda.jit.project import Project
from dap_cuda.sources.built_from import Fit
from dap_cuda.sources.paths import rebase


class SourcePaths:
    def __init__(
        self, project: Project, source_map: dict[str, str], build_check: BuildCheck
    ) -> None:
        self.build_check = build_check
        self._project = project
        self._map = sorted(source_map.items(), key=lambda pair: -len(pair[0]))
        self._local: dict[str, str | None] = {}
        self._preferred = ""
        # For a file that was not found: the likeliest of its name, which holds another text.
        self.misfits: dict[str, str] = {}

    async def built_names(self, gdb: Gdb, path: str) -> list[str]:
        """The names that a local file may have in debug information."""
        real = os.path.realpath(path)
        known = [
            file
            for file in await gdb.source_files(os.path.basename(path))
            if (found := self.find(file) or self.misfits.get(file))
            and os.path.realpath(found) == real
        ]
        mapped = (rebase(path, local, built) for built, local in self._map)
        return sorted(set(known)) or [next(filter(None, mapped), path)]

    def find(self, file: str) -> str | None:
        # Thread tables name a file as the compiler was given it; frames have its whole path.
        whole = [each for each in self._local if each.endswith(f"/{file}")]
        if len(whole) == 1:
            file = whole[0]
        if file not in self._local:
            self._local[file] = self._search(file)
        return self._local[file]

    def prefer(self, place: str) -> None:
        """Files that were not found are looked for again, first in this file or folder."""
        self._preferred = os.path.realpath(place)
        self._local = {file: path for file, path in self._local.items() if path}
        self.misfits.clear()

    def reject(self, file: str) -> None:
        """What `find` gave has only the name in common with it."""
        if found := self._local.get(file):
            self._local[file], self.misfits[file] = None, found

    def judge(self, file: str) -> Verdict | None:
        """Whether what `find` gives is, at this moment, the text that was built."""
        path = self.find(file)
        return self.build_check.judge(file, read_text(path)) if path else None

    def find_exactly(self, file: str) -> str | None:
        mapped = [rebase(file, built, local) for built, local in self._map]
        for path in filter(None, [*mapped, file]):
            if os.path.isabs(path) and os.path.isfile(path):
                return os.path.normpath(path)
        return None

    def _search(self, file: str) -> str | None:
        found = self.find_exactly(file)
        if found and (found != file or self._may_be(file, found)):
            return found
        if file.startswith(("./", "../", "/usr/")):
            return None  # A system library's `malloc.c` is not the user's.
        name = os.sep + os.path.basename(file)
        namesakes = [path for path in self._project.files if path.endswith(name)]
        fitting = [path for path in namesakes if self._may_be(file, path)]
        if not fitting and (misfit := found or _likeliest(namesakes, file)):
            self.misfits[file] = misfit
        chosen = [path for path in fitting if PurePath(path).is_relative_to(self._preferred)]
        return _likeliest(chosen or fitting, file)

    def _may_be(self, file: str, path: str) -> bool:
        verdict = self.build_check.judge(file, read_text(path))
        return not (verdict and verdict.fit is Fit.CHANGED and not verdict.is_in_place)


def _likeliest(namesakes: list[str], file: str) -> str | None:
    scores = [_shared_ending(path, file) for path in namesakes]
    if not scores or scores.count(max(scores)) > 1:
        return None
    return namesakes[scores.index(max(scores))]


def _shared_ending(one: str, other: str) -> int:
    pairs = zip(PurePath(one).parts[::-1], PurePath(other).parts[::-1], strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
