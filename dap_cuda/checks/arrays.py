"""The program's arrays, as the tables of `shim/checks.c` have them."""

import json
import struct
from dataclasses import dataclass, field

from dap_cuda.agent import checks_format
from dap_cuda.checks.reports import Line, shown_line
from dap_cuda.cuda.focus import Selector
from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.debuginfo.places import Places
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.records import parse_address
from dap_cuda.gdb.varobjs import Varobjs
from dap_cuda.inspection.python_values.access import PythonValues
from dap_cuda.linux import system
from dap_cuda.targets.base import Target

_FRAMES = 16


@dataclass(frozen=True)
class Array:
    start: int
    end: int
    is_freed: bool
    made: Line | None
    freed: Line | None


@dataclass(frozen=True)
class Name:
    name: str
    # Its first element's address.
    address: int
    dtype: str = ""
    item_size: int = 0
    shape: tuple[int, ...] | None = None


@dataclass
class Arrays:
    gdb: Gdb
    target: Target
    selector: Selector
    varobjs: Varobjs
    places: Places
    python: PythonValues
    # The address of the tables.
    tables: int = 0
    _host_lines: list[Line | None] = field(default_factory=list)

    async def note_host_line(self) -> int:
        """Where the selected thread is in the user's code. Returns a number for that."""
        frames = await self.gdb.frames(1, _FRAMES)
        own = next((each for each in frames if each.line and not is_library_code(each.file)), None)
        self._host_lines.append(shown_line(self.places, own.file, own.line) if own else None)
        return len(self._host_lines)

    async def at_entry(self, address: int) -> Array:
        start, end, _, made, freed = checks_format.ARRAY.unpack(
            await self.gdb.read_host_memory(address, checks_format.ARRAY.size)
        )
        is_pooled = address - self.tables < checks_format.WHOLE_AT
        line = self._python_line if is_pooled else self._host_line
        return Array(start, end, bool(freed), await line(made), await line(freed))

    async def freed_at(self, address: int) -> Array | None:
        """Only while a launch has the tables filled."""
        counts = struct.unpack("<II", await self.gdb.read_host_memory(self.tables, 8))
        firsts = checks_format.POOLED_AT, checks_format.WHOLE_AT
        for first, count in zip(firsts, counts, strict=True):
            size = checks_format.ARRAY.size
            data = system.read_memory(self.target.pid or 0, self.tables + first, count * size)
            for at, (start, end, _, _, freed) in enumerate(checks_format.ARRAY.iter_unpack(data)):
                if start <= address < end:
                    return await self.at_entry(self.tables + first + at * size) if freed else None
        return None

    async def python_name(self, start: int, end: int) -> Name | None:
        """The largest array that a Python frame has there."""
        if not self.target.is_python:
            return None
        self.python.stacks.clear()
        await (arrays := self.python.frames.arrays).look()
        found = max(arrays.within(start, end), key=lambda e: e[1].elements.size, default=None)
        if found is None:
            return None
        name, tensor = found
        place = tensor.elements.location.address
        return Name(name, place, tensor.dtype, tensor.elements.item_size, tensor.shape)

    async def argument_name(self, start: int, end: int) -> Name | None:
        """An argument of the selected frame that points there."""
        for each in await self.varobjs.locals(with_values=True):
            address = parse_address(each.value) if each.value.startswith("0x") else None
            if each.is_argument and address and start <= address < end:
                return Name(each.name, address)
        return None

    async def _python_line(self, number: int) -> Line | None:
        name = f"{checks_format.PLACES_FILE}{self.target.pid}"
        rows = system.read_file(f"{self.target.agent_folder}/{name}").splitlines()
        if not 0 < number <= len(rows):
            return None
        path, line = json.loads(rows[number - 1])
        return shown_line(self.places, path, line)

    async def _host_line(self, number: int) -> Line | None:
        return self._host_lines[number - 1] if 0 < number <= len(self._host_lines) else None
