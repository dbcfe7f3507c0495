"""What the calls in a GPU function lead to, from the file that cuda-gdb keeps of its module.

cuda-gdb's disassembly has wrong targets for them, so the relocations are read.
"""

import io
import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from dap_cuda.sass import opcodes
from dap_cuda.sass.instructions import INSTRUCTION_BYTES

# The functions that a loop is likely to wait for another thread with.
_POLLING = re.compile(
    r"atomic(?:CAS|Exch|_load|_exchange|_compare)|mbarrier_t|try_wait|nanosleep", re.IGNORECASE
)


class Call(NamedTuple):
    """The last three are about the callee, and all that it calls in turn."""

    address: int
    # 0 for one in the driver, such as `malloc`.
    callee: int
    # It has a barrier or a loop.
    may_wait: bool
    polls: bool
    prints: bool


class Summary(NamedTuple):
    start: int
    end: int
    has_loop: bool
    calls: list[Call]


def summarise(path: str, section: str) -> Summary | None:
    """`section` is that of the function. None if the file cannot be read."""
    from elftools.common.exceptions import ELFError

    try:
        return _module(path).summarise(section)
    except (OSError, ELFError, LookupError):
        return None


def symbol_address(path: str, name: str) -> int:
    """Of a variable in the module, or 0."""
    from elftools.common.exceptions import ELFError

    try:
        return _module(path).address_of(name)
    except (OSError, ELFError, LookupError):
        return 0


def layout_of(path: str, section: str) -> tuple[int, bool]:
    """The section's address, and whether its module has line tables and nothing more."""
    from elftools.common.exceptions import ELFError

    try:
        return _module(path).layout_of(section)
    except (OSError, ELFError, LookupError):
        return 0, False


def instruction_at(path: str, section: str, address: int) -> bytes:
    """Empty if the file cannot be read."""
    from elftools.common.exceptions import ELFError

    try:
        return _module(path).instruction_at(section, address)
    except (OSError, ELFError, LookupError):
        return b""


class _Module:
    def __init__(self, path: str) -> None:
        from elftools.elf.elffile import ELFFile

        elf: Any = ELFFile(io.BytesIO(Path(path).read_bytes()))
        self._sections = list(elf.iter_sections())
        self._numbers = {each.name: number for number, each in enumerate(self._sections)}
        self._symbol = cache(self._sections[self._numbers[".symtab"]].get_symbol)
        self._callees = cache(self._find_callees)
        self._may_wait = cache(self._has_wait)
        lines = self._relocations(".debug_line")
        self._with_lines = {self._symbol(each["r_info_sym"])["st_shndx"] for each in lines}

    def summarise(self, section: str) -> Summary:
        function = self._sections[number := self._numbers[section]]
        calls = []
        for offset, symbol in self._callees(number):
            reached = self._reached_from(symbol)
            calls.append(
                Call(
                    address=function["sh_addr"] + offset,
                    callee=symbol["st_value"],
                    may_wait=any(self._may_wait(each["st_shndx"]) for each in reached),
                    polls=any(_POLLING.search(each.name) for each in reached),
                    prints=any(each.name == "vprintf" for each in reached),
                )
            )
        start, code = function["sh_addr"], function.data()
        return Summary(start, start + len(code), opcodes.may_loop(code), calls)

    def layout_of(self, section: str) -> tuple[int, bool]:
        has_only_lines = ".debug_line" in self._numbers and ".debug_info" not in self._numbers
        return self._sections[self._numbers[section]]["sh_addr"], has_only_lines

    def instruction_at(self, section: str, address: int) -> bytes:
        function = self._sections[self._numbers[section]]
        return bytes(function.data()[address - function["sh_addr"] :][:INSTRUCTION_BYTES])

    def address_of(self, name: str) -> int:
        symbols = self._sections[self._numbers[".symtab"]].get_symbol_by_name(name)
        return int(symbols[0]["st_value"]) if symbols else 0

    def _reached_from(self, first: Any) -> list[Any]:
        reached, pending = {}, [first]
        while pending:
            if (symbol := pending.pop()).name not in reached:
                reached[symbol.name] = symbol
                pending += [callee for _, callee in self._callees(symbol["st_shndx"])]
        return list(reached.values())

    def _find_callees(self, number: int | str) -> list[tuple[int, Any]]:
        """A symbol that is not defined here has a name for its section's number."""
        found = self._relocations(self._sections[number].name) if isinstance(number, int) else []
        symbols = ((each["r_offset"], self._symbol(each["r_info_sym"])) for each in found)
        # The others are return addresses and variables.
        return [
            (offset, symbol)
            for offset, symbol in symbols
            if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_shndx"] != number
        ]

    def _has_wait(self, number: int | str) -> bool:
        if not isinstance(number, int):
            return False
        code = self._sections[number].data()
        # The loops of the compiler's own routines, such as `sinf`, end. These have no lines.
        is_routine = self._with_lines and number not in self._with_lines
        return opcodes.has_barrier(code) or (not is_routine and opcodes.may_loop(code))

    def _relocations(self, name: str) -> list[Any]:
        numbers = (self._numbers.get(prefix + name) for prefix in (".rel", ".rela"))
        tables = (self._sections[each] for each in numbers if each)
        return [each for table in tables for each in table.iter_relocations()]


_module = lru_cache(maxsize=4)(_Module)
