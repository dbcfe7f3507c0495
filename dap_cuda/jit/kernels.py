"""The programs that this debuggee has compiled from the user's literals."""

import asyncio
import os
from collections.abc import Callable, Iterable

from dap_cuda.jit.project import Project
from dap_cuda.sources.literals import Literal
from dap_cuda.sources.programs import Program, is_program_name, program_name


class Kernels:
    def __init__(self, project: Project, script: str, watched: Callable[[], list[str]]) -> None:
        """`watched` gives the Python files that have breakpoints, which may lie anywhere."""
        self.project = project
        self.programs: dict[str, Program] = {}
        self._script = [os.path.realpath(script)] if script.endswith(".py") else []
        self._watched = watched

    async def add(self, text: str) -> Program | None:
        """Returns None when no literal of the user's is in the text."""
        program = Program(text, await self._tiers())
        return self.programs.setdefault(program.name, program) if program.spans else None

    async def recover(self, files: Iterable[str]) -> None:
        """Finds the literals behind a core dump's programs, which are named by their hashes."""
        names = {name for name in map(os.path.basename, files) if is_program_name(name)}
        for tier in await self._tiers() if names else []:
            for literal in tier:
                for text in (literal.value, literal.text):
                    if program_name(text) in names:
                        await self.add(text)

    def lines_for(self, path: str, line: int) -> list[tuple[str, int]]:
        """Each program name and line that a line of a Python file became."""
        return [
            (program.name, compiled)
            for program in self.programs.values()
            for compiled in program.lines_for(path, line)
        ]

    def uses_fixed_cache(self, path: str) -> bool:
        return any(self.project.read(each).uses_fixed_cache for each in [path, *self._script])

    async def _tiers(self) -> list[list[Literal]]:
        others = await asyncio.to_thread(lambda: self.project.kernel_files)
        return [
            [literal for path in paths for literal in self.project.read(path).literals]
            for paths in (self._script, self._watched(), others)
        ]
