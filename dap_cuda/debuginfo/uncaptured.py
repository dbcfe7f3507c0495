"""Finds the source of a GPU frame whose compile was not seen, as in a dump from elsewhere."""

import asyncio
import os
import re
from itertools import takewhile
from pathlib import Path

from dap_cuda.cuda.names import bare_name
from dap_cuda.debuginfo.places import Place, Places
from dap_cuda.debuginfo.source_paths import SourcePaths
from dap_cuda.editor.editor import Editor
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.records import Frame
from dap_cuda.jit.kernels import Kernels
from dap_cuda.mi.quoting import on_console, quote
from dap_cuda.sources.c_file import is_whole_file
from dap_cuda.sources.inference import Evidence, Guess, caller_stem, contradicts, guesses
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
        self._known: dict[tuple[str, str], Evidence | None] = {}
        self._guesses: dict[tuple[str, str], list[Guess]] = {}

    def forget_guesses(self) -> None:
        self._guesses.clear()

    async def locate(self, frame: Frame, stack: list[Frame]) -> Place | None:
        """For a frame on the GPU. Returns a place only if it is a guess."""
        name, kernel = os.path.basename(frame.file), bare_name(stack[-1].function)
        is_made_up = _MADE_UP_NAME.fullmatch(name) or name == f"{kernel}.cu"
        if not is_made_up or is_program_name(name) or self._places.program_at(frame.file):
            return None
        if found := self._paths.find(frame.file):
            if await self._is_source(found, frame, stack[-1]):
                await self._adopt(found, name, kernel)
                return None
            self._paths.reject(frame.file)
        for anchor in dict.fromkeys([stack[-1], frame]):
            made = await self._guess(anchor, stack[-1]) if anchor.file == frame.file else []
            if len(made) == 1 and (line := made[0].line_for(frame.line)):
                literal = made[0].literal
                self._editor.warn_once(
                    f"The text of {name} is gone. Its lines are inferred from the string at "
                    f"{literal.path}:{literal.lines[0]}, which declares {kernel}; they are wrong "
                    "if that has changed since."
                )
                return self._places.inferred(literal, line)
        return None

    async def _is_source(self, path: str, frame: Frame, outermost: Frame) -> bool:
        """A file of so common a name may be another kernel's."""
        file = self._kernels.index.read(path)
        # Where the line table itself could be read, the file has been or will be judged by that.
        if path == frame.file and self._paths.judge(frame.file):
            return True
        if not any(bare_name(each.function) in file.text for each in (frame, outermost)):
            return False
        evidence = await self._evidence(frame, outermost)
        whole = filter(is_whole_file, file.literals)
        return not (evidence and any(contradicts(each, evidence) for each in whole))

    async def _evidence(self, frame: Frame, outermost: Frame) -> Evidence | None:
        key = frame.file, frame.function
        if key not in self._known:
            self._known[key] = await self._gather(frame, frame.function == outermost.function)
        return self._known[key]

    async def _gather(self, frame: Frame, is_kernel: bool) -> Evidence | None:
        if not (entry := await self._gdb.entry_line(frame.address)):
            return None
        start = await self._gdb.function_start(f"(void(*)()){frame.address:#x}")
        scope, table = await self._gdb.send_all(
            [on_console(f"info scope *{start:#x}"), f"-symbol-list-lines {quote(frame.file)}"]
        )
        variables = frozenset(re.findall(r"^Symbol (\w+) is", scope.console, re.MULTILINE))
        rows = ((int(row["pc"], 16), int(row["line"])) for row in table.results.get("lines", []))
        # A row with no line ends a function, perhaps the one before this.
        ahead = (line for at, line in rows if at > start or (at == start and line))
        lines = frozenset(takewhile(bool, ahead))
        return Evidence(bare_name(frame.function), entry, is_kernel, variables, lines)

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

    async def _guess(self, frame: Frame, outermost: Frame) -> list[Guess]:
        key, kernel = (frame.file, frame.function), bare_name(outermost.function)
        if key not in self._guesses:
            function, evidence = bare_name(frame.function), await self._evidence(frame, outermost)
            literals = await self._literals(caller_stem(frame.file, kernel))
            found = guesses(literals, evidence, frame.file) if evidence else []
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
