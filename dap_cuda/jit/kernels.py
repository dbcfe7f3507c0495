"""The texts that this debuggee has compiled, each mapped to the user's files."""

import asyncio
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from dap_cuda.jit.cache import Recordings, read_recording
from dap_cuda.jit.cells import CellOrder
from dap_cuda.jit.copies import AgentPlaces, Copy, saved
from dap_cuda.jit.guards import Guard
from dap_cuda.jit.index import Index
from dap_cuda.sources.catalog import Catalog
from dap_cuda.sources.literals import Literal, SourceFile
from dap_cuda.sources.naming import is_program_name, macros_in, program_name, variant_options
from dap_cuda.sources.programs import Program
from dap_cuda.sources.revising import same_lines


class Kernels:
    def __init__(self, index: Index) -> None:
        self.index = index
        self._cells = CellOrder()
        self.recordings = Recordings()
        self.programs: dict[str, Program] = {}
        # Those that every build of a program has had, by the line of their breakpoint.
        self.guards: dict[str, dict[int, Guard]] = {}
        # The sites of the logpoints that a build records by itself, by its program's, file's or
        # Triton kernel's name.
        self.recording: dict[str, set[int]] = {}
        self.by_nvcc: set[str] = set()
        # The Python lines that a library has compiled for the GPU, decorated or not, by file and
        # line. Each has the reason why it cannot stop there, or none.
        self.python_lines: dict[tuple[str, int], str] = {}
        # The Python files that a compiler has written: for each line, the user's file and line.
        self.generated: dict[str, dict[int, tuple[str, int]]] = {}
        # By their names.
        self.copies: dict[str, Copy] = {}
        # Known once the agent has asked about a kernel of Triton's or Numba's.
        self.agent: AgentPlaces | None = None
        # The options of each build, by a program's name or a file's real path.
        self._options: dict[str, dict[tuple[str, ...], None]] = {}
        # Goes up whenever a program is added, is mapped anew, or loses a guard.
        self.changes = 0
        self.on_added: Callable[[Program], None] = lambda program: None

    async def add(self, text: str) -> Program:
        catalog = self._cells.ranked(await self.index.catalog())
        known = self.programs.get(program_name(text))
        if known and known.catalog is catalog:
            return known
        program = await asyncio.to_thread(Program, text, catalog)
        self.programs[program.name] = program
        self.changes += 1
        if not known:
            self.on_added(program)
        return program

    def add_copy(self, copy: Copy) -> None:
        if (name := os.path.basename(copy.path)) not in self.copies:
            self.copies[name] = copy
            self.changes += 1

    def copy_at(self, file: str) -> Copy | None:
        return self.copies.get(os.path.basename(file))

    def edited_files(self) -> dict[str, tuple[str, str]]:
        """For the agent: copies of each revised Python file, as it was loaded and as it is."""
        found, snapshots = {}, self.index.snapshots
        for path, file in snapshots.revised.items():
            if self.agent and path.endswith(".py"):
                old, new = (saved(each, self.agent.folder) for each in (snapshots.read(path), file))
                self.add_copy(Copy(new, file))
                found[path] = old, new
        return found

    def line_in(self, file: SourceFile, built: str, line: int) -> int | None:
        """What a line of the user's is in a file of the debug information, if it is there."""
        if copy := self.copy_at(built):
            other = copy.source
        elif built == file.path:
            snapshots = self.index.snapshots
            other = snapshots.read(built) if built in snapshots.revised else file
        else:
            return None
        if other.path != file.path:
            return None
        return line if other.text == file.text else same_lines(file.text, other.text).get(line)

    def note_options(self, names: Iterable[str], options: list[str]) -> None:
        for name in names:
            self._options.setdefault(name, {})[tuple(options)] = None

    def options_of(self, file: str) -> list[list[str]]:
        """Those of each build in this run that a file of the debug information may be from."""
        program = self.programs.get(os.path.basename(file))
        builds = [
            *map(list, self._options.get(program.name if program else os.path.realpath(file), {}))
        ]
        if program is None or Path(file).parent == self.recordings.folder:
            return builds

        # NVRTC's builds have their macros in their names, but nvcc's do not.
        def macros_of(options: list[str]) -> str:
            named = "".join(variant_options(program.text, options))
            return macros_in(named.partition("=")[2].strip('"'))

        return [each for each in builds if macros_of(each) == macros_in(file)]

    def note_guards(self, program: Program, guards: dict[int, Guard]) -> None:
        before = self.guards.get(program.name, guards)
        common = {line: each for line, each in before.items() if guards.get(line) == each}
        self.guards[program.name] = common
        self.changes += common != before

    def files_used(self) -> set[SourceFile]:
        """Those that have a literal which went into a compiled text."""
        return {
            file
            # A copy, as another thread may call this while a text is added.
            for program in list(self.programs.values())
            for file in program.files_used()
        }

    async def take_in(self, file: SourceFile) -> None:
        """For a file that has come to matter, such as a library's that has got a breakpoint."""
        unaware = [each for each in self.programs.values() if file.path not in each.catalog.files]
        if unaware and file.literals:
            await self._map_again(unaware, [file])

    async def note_cells(self, paths: list[str]) -> None:
        """They have been run in this order. A library compiles no text twice for that."""
        for path in paths:
            self._cells.note_run(path)
        catalog = await self.index.catalog() if self.programs else Catalog([])
        files = [catalog.files[path] for path in paths if path in catalog.files]
        if with_strings := [each for each in files if each.literals]:
            await self._map_again(list(self.programs.values()), with_strings)

    async def _map_again(self, programs: list[Program], files: list[SourceFile]) -> None:
        """Only those that may have come from these files."""
        alone = Catalog([files])
        for program in programs:
            if Program(program.text, alone).is_mapped:
                await self.add(program.text)

    async def recover(self, files: Iterable[str], folders: Sequence[str]) -> None:
        """Finds the texts that were compiled under these names, which are their hashes."""
        names = {name for name in map(os.path.basename, files) if is_program_name(name)}
        for name in sorted(names - self.programs.keys()):
            paths = [self.recordings.folder / name, *(Path(each, name) for each in folders)]
            text = next(filter(None, map(read_recording, paths)), None) or await self._search(name)
            if text:
                await self.add(text)

    def variants(self, literal: Literal) -> list[Program]:
        return [each for each in self.programs.values() if each.uses_of(literal)]

    async def _search(self, name: str) -> str | None:
        for literal in (await self.index.catalog()).literals():
            for text in (literal.value, literal.value.strip()):
                if program_name(text) == name:
                    return text
        copies = (Path(each) for each in self.index.project.files if each.endswith(name))
        return next(filter(None, map(read_recording, copies)), None)
