"""Machine code, and the source line of an instruction."""

from collections.abc import Iterable
from dataclasses import dataclass

from dap_cuda.gdb.commands import Gdb
from dap_cuda.mi.records import Results

# The modes with opcodes show zeros for GPU code.
_BARE, _WITH_LINES = 0, 4


@dataclass(frozen=True)
class Disassembled:
    address: int
    text: str
    symbol: str


async def function_around(gdb: Gdb, address: int) -> list[Disassembled]:
    """The first time in each GPU function, this runs cuobjdump: about half a second."""
    return _parse((await gdb.send(f"-data-disassemble -a {address:#x} -- {_BARE}")).results)


async def between(gdb: Gdb, start: int, end: int) -> list[Disassembled]:
    return _parse((await gdb.send(_range(start, end, _BARE))).results)


async def lines_of(gdb: Gdb, code: Iterable[Disassembled]) -> list[tuple[str, int]]:
    """The file and line of each, or "" and 0."""
    # For a range, cuda-gdb also lists each line in between, and a `#line` can skip millions.
    commands = (_range(each.address, each.address + 1, _WITH_LINES) for each in code)
    groups = [(each.results.get("asm_insns") or [{}])[-1] for each in await gdb.send_all(commands)]
    return [
        (each.get("fullname") or each.get("file", ""), int(each.get("line", 0))) for each in groups
    ]


def _range(start: int, end: int, mode: int) -> str:
    return f"-data-disassemble -s {start:#x} -e {end:#x} -- {mode}"


def _parse(results: Results) -> list[Disassembled]:
    return [
        Disassembled(
            int(each["address"], 16), each.get("inst", "").strip(), each.get("func-name", "")
        )
        for each in results.get("asm_insns", [])
    ]
