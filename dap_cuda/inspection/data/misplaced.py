"""The locals that cuda-gdb would read from the wrong register. See `ptx/holders.py`."""

import re
from collections.abc import Collection
from itertools import pairwise

from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.gdb import type_names
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.expressions import NAME
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.ptx_registers import RegisterUse, register_use
from dap_cuda.gdb.records import parse_address
from dap_cuda.inspection.stacks import FrameRef
from dap_cuda.linux import system
from dap_cuda.mi.quoting import on_console
from dap_cuda.ptx.holders import Holders

NOT_KEPT = "<optimized out>"
_RANGE = re.compile(r"Range (0x\w+)-(0x\w+): (?:a variable in (%\w+)$)?", re.MULTILINE)
_FLOATS = {"float": 1, "double": 2}


class MisplacedLocals:
    """Every method needs the frame selected."""

    def __init__(self, gdb: Gdb) -> None:
        self._gdb = gdb
        self._functions: dict[tuple[str, str], RegisterUse | None] = {}
        self._holders: dict[tuple[tuple[str, str], str], Holders] = {}

    async def among(self, frame: FrameRef, names: Collection[str]) -> dict[str, str]:
        """For each, an expression that gives its true value, or "" if none does."""
        if not (isinstance(frame.thread, GpuKey) and names):
            return {}
        replies = await self._gdb.send_all(on_console(f"info address {each}") for each in names)
        lists = {name: each.console for name, each in zip(names, replies, strict=True)}
        lists = {name: text for name, text in lists.items() if len(_RANGE.findall(text)) > 1}
        address = lists and parse_address(await self._gdb.evaluate("$pc"))
        place = address and await self._gdb.section_at(address)
        if not (address and place and (function := self._function(place))):
            return {}
        found = {}
        for name, text in lists.items():
            ranges = [(int(a, 16), int(b, 16), where) for a, b, where in _RANGE.findall(text)]
            if (place, text) not in self._holders:
                starts = [(start, register) for start, _, register in ranges]
                self._holders[place, text] = Holders(function.blocks, function.rows, starts)
            held = self._holders[place, text].at(address)
            named = next((where for start, end, where in ranges if start <= address < end), None)
            if named is None and not function.is_shared(ranges[-1][2]):
                continue
            if held is not None and named not in held:
                # In a gap, it may have been given a value that is in no register.
                has_gap = any(a[1] != b[0] for a, b in pairwise(ranges))
                found[name] = await self._read(name, function, address, () if has_gap else held)
        return found

    async def mended(self, frame: FrameRef, expression: str) -> str:
        names = dict.fromkeys(filter(None, re.findall(NAME, expression)))
        found = await self.among(frame, [each for each in names if each.isidentifier()])
        if lost := [name for name in found if not found[name]]:
            raise GdbError(f"{lost[0]} has been optimized out.")
        return re.sub(NAME, lambda match: found.get(match["name"], match[0]), expression)

    def _function(self, place: tuple[str, str]) -> RegisterUse | None:
        if place not in self._functions:
            read = system.parse_file(register_use, place[1], place[0])
            self._functions[place] = read and RegisterUse(*read)
        return self._functions[place]

    async def _read(
        self, name: str, function: RegisterUse, address: int, held: Collection[str]
    ) -> str:
        (full,) = await self._gdb.types_of([name])
        type = re.sub(r"@\w+ *$", "", full) if "*" in full else type_names.unqualified(full)
        if not (type_names.is_pointer(full) or type_names.is_built_in(type)) or "&" in type:
            return ""
        for register in sorted(held):
            words = _words(function, register, address)
            count = 2 if register.startswith(("%rd", "%fd")) else 1
            if sorted(words) == list(range(count)) and _FLOATS.get(type, count) == count:
                bits = f"(unsigned){words[0]}"
                if count == 2:
                    bits = f"((unsigned long){words[1]} << 32 | {bits})"
                # The `+` keeps it from being assigned to.
                return f"(+(({type}[1]){bits})[0])" if type in _FLOATS else f"(({type}){bits})"
        return ""


def _words(function: RegisterUse, register: str, address: int) -> dict[int, str]:
    """A live range begins at the instruction that sets its register, or else with a block."""
    homes, offset = function.homes.get(register, []), address - function.start
    live = [(word, number) for word, number, first, last in homes if first < offset <= last]
    if not live and any(at == address and not step for at, _, step in function.rows):
        live = [(word, number) for word, number, first, _ in homes if first == offset]
        live *= len(dict(live)) == len(live)
    return {word: f"$R{number}" for word, number in live}
