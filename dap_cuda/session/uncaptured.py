"""Finds the source of a GPU frame whose compile was not seen, as in a dump from elsewhere."""

import asyncio
import os
import re
from pathlib import Path

from dap_cuda.cuda.names import bare_name
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.records import Frame
from dap_cuda.jit.kernels import Kernels
from dap_cuda.session.editor import Editor
from dap_cuda.session.places import Place, Places
from dap_cuda.session.source_paths import SourcePaths
from dap_cuda.sources.inference import Guess, caller_stem, guesses
from dap_cuda.sources.literals import Literal
from dap_cuda.sources.naming import is_program_name
from dap_cuda.sources.programs import Program

# What NVRTC, CuPy, cuda.core, PyTorch and PyCUDA call a text, besides `<kernel>.cu`.
_MADE_UP_NAME = re.compile(r"default_program|.*\.cubin\.cu|.+_\w{8}\.cu|cuda\.cu|kern(?:el)?\.cu")


class Uncaptured:
    def __init__(
        self, gdb: Gdb, kernels: Kernels, paths: SourcePaths, places: Places, editor: Editor
    ) -> None:
        self._gdb = gdb
        self._kernels = kernels
        self._paths = paths
        self._places = places
        self._editor = editor
        self._tried: set[str] = set()
        self._guesses: dict[tuple[str, str], list[Guess]] = {}

    async def locate(self, frame: Frame, stack: list[Frame]) -> Place | None:
        """For a frame on the GPU. Returns a place only if it is a guess."""
        name, kernel = os.path.basename(frame.file), bare_name(stack[-1].function)
        is_made_up = _MADE_UP_NAME.fullmatch(name) or name == f"{kernel}.cu"
        if not is_made_up or is_program_name(name) or self._places.program_at(frame.file):
            return None
        found = self._paths.find(frame.file)
        # A file that was found by its name alone may be another kernel's.
        if found and (found == frame.file or kernel in self._kernels.index.read(found).text):
            await self._adopt(found, name, kernel)
            return None
        for anchor in dict.fromkeys([stack[-1], frame]):
            made = await self._guess(anchor, kernel) if anchor.file == frame.file else []
            if len(made) == 1 and (line := made[0].line_for(frame.line)):
                literal = made[0].literal
                self._editor.warn_once(
                    f"The text of {name} is gone. Its lines are inferred from the string at "
                    f"{literal.path}:{literal.lines[0]}, which declares {kernel}; they are wrong "
                    "if that has changed since."
                )
                return self._places.inferred(literal, line)
        return None

    async def _adopt(self, path: str, name: str, kernel: str) -> None:
        """Maps the file that a library wrote the text to, unless it is a source of the user's."""
        index = self._kernels.index
        if path in self._tried or (index.project.holds(path) and not caller_stem(name, kernel)):
            return
        self._tried.add(path)
        text = index.read(path).text
        index.leave_out(path)
        if Program(text, await index.catalog()).is_mapped:
            self._places.adopted[name] = (await self._kernels.add(text)).name

    async def _guess(self, frame: Frame, kernel: str) -> list[Guess]:
        key = frame.file, frame.function
        if key not in self._guesses:
            function, entry = bare_name(frame.function), await self._gdb.entry_line(frame.address)
            literals = await self._literals(caller_stem(frame.file, kernel))
            found = guesses(literals, function, entry, frame.file) if entry else []
            if len(found) > 1:
                places = ", ".join(f"{each.literal.path}:{each.literal.lines[0]}" for each in found)
                self._editor.warn_once(
                    f"{function} is declared at {places}. There is no telling which was compiled; "
                    'set "cwd" to a folder that holds only the right one.'
                )
            self._guesses[key] = found
        return self._guesses[key]

    async def _literals(self, stem: str | None) -> list[Literal]:
        index = self._kernels.index
        catalog = await index.catalog()
        files = list(catalog.files.values())
        if stem and not any(Path(each.path).stem == stem for each in files):
            installed = await asyncio.to_thread(index.project.installed, f"{stem}.py")
            files += map(index.read, installed)
        unedited = (each for each in files if each.literals and not index.snapshots.is_edited(each))
        return [literal for file in unedited for literal in file.literals]
