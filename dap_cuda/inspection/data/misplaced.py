"""The locals that cuda-gdb would read from the wrong register. See `ptx/holders.py`."""

import asyncio
import re
from collections.abc import Collection
from itertools import pairwise

from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.gdb import type_names
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.expressions import NAME
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import parse_address
from dap_cuda.gdb.register_use import RegisterUse, register_use
from dap_cuda.gdb.variable_ranges import Variable
from dap_cuda.inspection.stacks import FrameRef
from dap_cuda.ptx.holders import Holders

NOT_KEPT = "<optimized out>"
_FLOATS = {"float": 1, "double": 2}


class MisplacedLocals:
    """Every method needs the frame selected."""

    def __init__(self, gdb: Gdb) -> None:
        self._gdb = gdb
        self._functions: dict[tuple[str, str], RegisterUse | None] = {}
        self._holders: dict[tuple[tuple[str, str], Variable], Holders] = {}

    async def among(self, frame: FrameRef, names: Collection[str]) -> dict[str, str]:
        """For each, an expression that gives its true value, or "" if none does."""
        if not (isinstance(frame.thread, GpuKey) and names):
            return {}
        address = parse_address(await self._gdb.evaluate("$pc")) or 0
        place = await self._gdb.section_at(address)
        if not (place and (function := await self._function(place))):
            return {}
        found = {}
        for name in names:
            meant = [e for e in function.variables if e.name == name and e.start <= address < e.end]
            # An inlined function and its caller may both have one.
            is_clear = not frame.level or len({each.depth for each in meant}) < 2
            for each in meant[-1:] if is_clear else meant:
                if (held := self._true_holders(place, function, each, address)) is not None:
                    found[name] = await self._read(
                        name, function, address, held if is_clear else ()
                    )
        return found

    def _true_holders(
        self, place: tuple[str, str], function: RegisterUse, variable: Variable, address: int
    ) -> Collection[str] | None:
        """None where cuda-gdb is right, or has no value and none can be found."""
        ranges = variable.ranges
        named = next((where for start, end, where in ranges if start <= address < end), None)
        if not ranges or (named is None and not function.is_shared(ranges[-1][2])):
            return None
        if (place, variable) not in self._holders:
            starts = [(start, register) for start, _, register in ranges]
            self._holders[place, variable] = Holders(function.blocks, function.rows, starts)
        held = self._holders[place, variable].at(address)
        if held is None or named in held:
            return None
        # In a gap, it may have been given a value that is in no register.
        return () if any(a[1] != b[0] for a, b in pairwise(ranges)) else held

    async def mended(self, frame: FrameRef, expression: str) -> str:
        names = dict.fromkeys(filter(None, re.findall(NAME, expression)))
        found = await self.among(frame, [each for each in names if each.isidentifier()])
        if lost := [name for name in found if not found[name]]:
            raise GdbError(f"{lost[0]} has been optimized out.")
        return re.sub(NAME, lambda match: found.get(match["name"], match[0]), expression)

    async def _function(self, place: tuple[str, str]) -> RegisterUse | None:
        if place not in self._functions:
            self._functions[place] = await asyncio.to_thread(register_use, place[1], place[0])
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
