"""Machine code, with the source line of each instruction."""

from dataclasses import dataclass

from dap_cuda.gdb.commands import Gdb
from dap_cuda.mi.records import Results

# With source lines, in address order. The modes with opcodes show zeros for GPU code.
_MODE = 4


@dataclass(frozen=True)
class Disassembled:
    address: int
    text: str
    symbol: str
    file: str
    line: int


async def function_around(gdb: Gdb, address: int) -> list[Disassembled]:
    """The first time in each GPU function, this runs cuobjdump: about half a second."""
    return _parse((await gdb.send(f"-data-disassemble -a {address:#x} -- {_MODE}")).results)


async def between(gdb: Gdb, start: int, end: int) -> list[Disassembled]:
    return _parse(
        (await gdb.send(f"-data-disassemble -s {start:#x} -e {end:#x} -- {_MODE}")).results
    )


def _parse(results: Results) -> list[Disassembled]:
    return [
        Disassembled(
            address=int(each["address"], 16),
            text=each.get("inst", "").strip(),
            symbol=each.get("func-name", ""),
            file=group.get("fullname") or group.get("file", ""),
            line=int(group.get("line", 0)),
        )
        for group in results.get("asm_insns", [])
        # Code with no line table is not grouped.
        for each in group.get("line_asm_insn", [group])
    ]
