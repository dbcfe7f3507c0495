"""What a GPU function does to its PTX registers, and where each is kept, from its module's file."""

import contextlib
import io
import re
import struct
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from dap_cuda.gdb.variable_ranges import Variable, variables_of
from dap_cuda.ptx.formulas import formulas
from dap_cuda.ptx.text import Function, functions

_SET_ADDRESS, _END_SEQUENCE = b"\x00\x09\x02", b"\x00\x01\x01"
_LIVE_RANGE = re.compile(rb"(?s)(.{4})([^\0]*)\0(.{12})")
_WHOLE_REGISTER = 5


class Block(NamedTuple):
    successors: list[int]
    # For each instruction, the registers that it writes, and the one that it copies or "".
    steps: list[tuple[list[str], str]]


class RegisterUse(NamedTuple):
    start: int
    variables: list[Variable]
    blocks: list[Block]
    # By address: the block and the step that begin there. The step is -1 in the prologue.
    rows: list[tuple[int, int, int]]
    # By PTX register: which of its words is in which register, from and to which offset.
    homes: dict[str, list[tuple[int, int, int, int]]]

    def is_shared(self, register: str) -> bool:
        """Whether several branches set it. A variable's ranges end where another's value comes."""
        return sum(register in written for _, steps in self.blocks for written, _ in steps) > 1


def register_use(path: str, section: str) -> RegisterUse | None:
    """None if none of its variables moves from one register to another."""
    with _unless_unreadable():
        sections, start, variables = _variables(path, section)
        if any(each.ranges for each in variables) and (code := _code(sections, section)):
            homes = _homes(sections[".nv_debug_info_reg_sass"].data(), code[0].name)
            parts = start, variables, _blocks(code[0]), _rows(*code)
            return None if homes is None else RegisterUse(*parts, homes)
    return None


@lru_cache(maxsize=64)
def formulas_at(path: str, place: str) -> dict[str, str]:
    """By name, for the variables that depend only on coordinates. `place` is `SECTION ADDRESS`."""
    section, address = place.split()[0], int(place.split()[1], 16)
    with _unless_unreadable():
        sections, _, variables = _variables(path, section)
        here = [each for each in variables if each.start <= address < each.end]
        counts = Counter(each.name for each in here)
        # Where a name is hidden, or a call is inlined, it is cuda-gdb that knows which is meant.
        clear = [each for each in here if each.integer_register and counts[each.name] == 1]
        if clear and not any(each.depth for each in here) and (code := _code(sections, section)):
            known = formulas(code[0])
            return {e.name: known[e.integer_register] for e in clear if e.integer_register in known}
    return {}


def _unless_unreadable() -> contextlib.suppress:
    from elftools.common.exceptions import DWARFError, ELFError

    return contextlib.suppress(OSError, ELFError, DWARFError, LookupError, ValueError, struct.error)


@lru_cache(maxsize=4)
def _module(path: str) -> tuple[dict[str, Any], Any]:
    from elftools.elf.elffile import ELFFile

    elf: Any = ELFFile(io.BytesIO(Path(path).read_bytes()))
    sections = {each.name: each for each in elf.iter_sections()}
    # cuda-gdb's copy has been relocated.
    return sections, ".debug_info" in sections and elf.get_dwarf_info(False, follow_links=False)


def _variables(path: str, section: str) -> tuple[dict[str, Any], int, list[Variable]]:
    """With the module's sections, and the function's address."""
    sections, dwarf = _module(path)
    start = sections[section]["sh_addr"]
    return sections, start, variables_of(dwarf, start) if dwarf else []


def _code(
    sections: dict[str, Any], section: str
) -> tuple[Function, str, list[tuple[int, int]]] | None:
    """Its PTX, the text that this is in, and the line of that text at each address."""
    name, start = section.removeprefix(".text."), sections[section]["sh_addr"]
    lines = list(_ptx_lines(sections[".nv_debug_line_sass"].data(), start))
    first = min(line for _, line in lines)
    # A linked module has one text for each of its parts.
    for each in (sections[e] for e in sections if e.startswith(".nv_debug_ptx_txt")):
        text = b"\n".join(each.data().split(b"\0")[first - 1 :]).decode(errors="replace")
        # The table has the line of its `{`, or of its name.
        head = f".func {name}\n" if text.startswith("{") else ""
        function = next(functions(text := head + text), None)
        if function and function.name == name:
            return function, text, [(at, line - first + head.count("\n")) for at, line in lines]
    return None


def _ptx_lines(table: bytes, start: int) -> Iterator[tuple[int, int]]:
    """Only this function's part is decoded, as the whole of a large module takes seconds."""
    from elftools.dwarf.lineprogram import LineProgram
    from elftools.dwarf.structs import DWARFStructs

    begin = table.index(_SET_ADDRESS + struct.pack("<Q", start))
    after = table.find(_END_SEQUENCE + _SET_ADDRESS, begin)
    unit = 0
    while (end := unit + 4 + int.from_bytes(table[unit : unit + 4], "little")) <= begin:
        unit = end
    structs: Any = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
    header = structs.Dwarf_lineprog_header.parse(table[unit:begin])
    last = min(after + len(_END_SEQUENCE), end) if after > 0 else end
    program: Any = LineProgram(header, io.BytesIO(table), structs, begin, last)
    for state in (each.state for each in program.get_entries()):
        if state and not state.end_sequence:
            yield state.address, state.line


def _blocks(function: Function) -> list[Block]:
    def step(at: int) -> tuple[list[str], str]:
        each = function.instructions[at]
        is_copy = each.opcode == "mov" and not each.guard and len(each.written) == 1
        return each.written, each.operands[1] if is_copy else ""

    pairs = zip(function.successors, function.blocks, strict=True)
    return [Block(successors, list(map(step, block))) for successors, block in pairs]


def _rows(
    function: Function, text: str, lines: list[tuple[int, int]]
) -> list[tuple[int, int, int]]:
    ends = [each.start() for each in re.finditer("\n", text[: function.end + 1] + "\n")]
    starts = [each.start for each in function.instructions]
    firsts = [each[0] for each in function.blocks]
    rows = []
    for address, line in sorted(lines):
        at = bisect_right(starts, ends[line]) - 1
        block = max(bisect_right(firsts, at) - 1, 0)
        rows.append((address, block, at - firsts[block]))
    return rows


def _homes(table: bytes, name: str) -> dict[str, list[tuple[int, int, int, int]]] | None:
    """None if the table, which is not documented, is not as expected."""
    homes: dict[str, list[tuple[int, int, int, int]]] = {}
    position = 0
    while position < len(table):
        end = table.index(b"\0", position)
        is_wanted = table[position:end] == name.encode()
        (count,), position = struct.unpack_from("<I", table, end + 1), end + 5
        for _ in range(count):
            if not (entry := _LIVE_RANGE.match(table, position)):
                return None
            position = entry.end()
            if is_wanted:
                word, place, first, last = struct.unpack("<4I", entry[1] + entry[3])
                if place >> 24 == _WHOLE_REGISTER:
                    homes.setdefault(entry[2].decode(), []).append((word, place & 255, first, last))
        if is_wanted:
            break
    return homes
