"""The edits to kernels that the running program has been given, by Restart Frame."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field

from dap_cuda.errors import UserError
from dap_cuda.jit.kernels import Kernels
from dap_cuda.jit.recipes import Recipe
from dap_cuda.sources.catalog import Catalog
from dap_cuda.sources.literals import SourceFile
from dap_cuda.sources.programs import Program
from dap_cuda.sources.revising import revised


@dataclass
class _Edit:
    # As it was before.
    catalog: Catalog
    files: dict[str, SourceFile]
    texts: dict[str, str] = field(default_factory=dict)


class Edits:
    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels
        self._made: list[_Edit] = []
        # The digest of the headers on disk that a module is to be built with, if not its first.
        self.headers: dict[Recipe, str] = {}

    @property
    def count(self) -> int:
        return len(self._made)

    async def applied_to(self, text: str) -> str:
        """The program goes on compiling the strings that it has loaded."""
        for edit in self._made:
            if text not in edit.texts:
                program = await asyncio.to_thread(Program, text, edit.catalog)
                edit.texts[text] = revised(program, edit.files)
            text = edit.texts[text]
        return text

    def unapplied(self, paths: Iterable[str]) -> list[str]:
        snapshots = self._kernels.index.snapshots
        return [each for each in sorted(paths) if snapshots.is_edited(snapshots.latest(each))]

    @contextlib.asynccontextmanager
    async def applying(self, paths: list[str]) -> AsyncIterator[None]:
        """Takes in these files as they are saved now, unless the body raises."""
        index, headers_before = self._kernels.index, self.headers
        catalog, before = await index.catalog(), dict(index.snapshots.revised)
        programs = dict(self._kernels.programs)
        self._made.append(_Edit(catalog, {each: index.snapshots.revise(each) for each in paths}))
        self.headers = dict(headers_before)
        try:
            for file in self._made[-1].files.values():
                if file.problem:
                    raise UserError(f"Cannot read {file.path}: {file.problem}.")
            yield
        except BaseException:
            self._made.pop()
            index.snapshots.revised, self.headers = before, headers_before
            self._kernels.programs = programs
            raise
        for program in programs.values():
            # One that has changed keeps its old map, and is shown as it was compiled.
            with contextlib.suppress(UserError):
                if revised(program, self._made[-1].files) == program.text:
                    await self._kernels.add(program.text)
