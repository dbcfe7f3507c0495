"""Has cuda-gdb read a library's symbols only once something needs them.

PyTorch's take several times as long as `import torch` itself. A frame's library is read before the
stack is unwound past it, since that takes the library's tables.
"""

import asyncio
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass

from dap_cuda.agent import is_installed
from dap_cuda.breakpoints.table import BreakpointSpec, BreakpointTable
from dap_cuda.cuda.names import bare_name
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.elf import Elf
from dap_cuda.linux import system

_ESSENTIAL = re.compile(
    r"(?:ld|lib(?:c|m|dl|pthread|stdc\+\+|gcc_s|cuda|cudart|cudadebugger|python\d))[.-]"
)
# Some libraries have NVRTC linked in.
_COMPILER = "nvrtcCreateProgram"
_NEEDS_NO_SYMBOLS = re.compile(r"\s*(?:set|show|handle|cuda|info\s+(?:cuda|registers|shared))")


@dataclass(frozen=True)
class _Needs:
    has_native_lines: bool = False
    # A word from the name of each function. "" stands for a name that has none.
    words: frozenset[str] = frozenset()

    @classmethod
    def of(cls, specs: Iterable[BreakpointSpec]) -> "_Needs":
        native = [each for each in specs if not (each.in_python or each.in_compiled_text)]
        names = (bare_name(each.function) for each in native if each.function)
        words = (each if each.isidentifier() and "operator" not in each else "" for each in names)
        return cls(any(each.path for each in native), frozenset(words))


class Symbols:
    def __init__(self, gdb: Gdb, table: BreakpointTable) -> None:
        self._gdb = gdb
        self._table = table
        self._is_lazy = self._wants_all = False
        self._new: list[str] = []
        self._needs = _Needs()

    async def install(self) -> None:
        if self._wants_all:
            return
        await self._gdb.send("-gdb-set auto-solib-add off")
        # Each stop ends with `catch_up`.
        await self._gdb.breakpoints.catch("load")
        self._is_lazy = True

    def on_loaded(self, path: str) -> None:
        if self._is_lazy:
            self._new.append(path)

    def on_unloaded(self, path: str) -> None:
        self._new = [each for each in self._new if each != path]
        self._gdb.unread.discard(path)

    async def before_command(self, command: str) -> None:
        """There is no telling what a command of the user's needs, then or later."""
        if not _NEEDS_NO_SYMBOLS.match(command):
            self._wants_all = True
            await self.catch_up()

    async def catch_up(self) -> None:
        """Needs the program stopped."""
        needs = _Needs(words=frozenset([""])) if self._wants_all else self._needs_of_breakpoints()
        new, self._new = self._new, []
        paths = [*new, *(self._gdb.unread if needs != self._needs else ())]
        self._needs = needs
        if paths:
            self._gdb.unread.update(new)
            needed = await asyncio.to_thread(lambda: [p for p in paths if _is_needed(p, needs)])
            await self._gdb.read_symbols(needed)

    def _needs_of_breakpoints(self) -> _Needs:
        return _Needs.of(each.spec for each in self._table) if self._is_lazy else _Needs()


def _is_needed(path: str, needs: _Needs) -> bool:
    if _ESSENTIAL.match(os.path.basename(path)) or "" in needs.words or not os.path.isabs(path):
        return True

    def can_wait(path: str, part: str) -> bool:
        return not _has_what_is_needed(path, needs)

    return not system.parse_file(can_wait, path, "")


def _has_what_is_needed(path: str, needs: _Needs) -> bool:
    try:
        library = Elf(path)
    except (OSError, ValueError):
        return True
    if any(map(library.has_section, (".debug_info", ".zdebug_info", ".gnu_debuglink"))):
        is_foreign = is_installed(path) or "/lib-dynload/" in path
        if needs.has_native_lines or needs.words or not is_foreign:
            return True
    return library.defines(_COMPILER) or any(map(library.mentions, needs.words))
