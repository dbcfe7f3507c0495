"""Loads a shim into a program that has loaded the CUDA driver."""

import mmap
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dap_cuda.gdb.commands import Gdb, c_evaluation, console_word
from dap_cuda.gdb.process import GdbError
from dap_cuda.mi.quoting import on_console

IMAGE = Path(__file__).with_name("shim.elf")
CHECKS_IMAGE = IMAGE.with_name("checks.elf")
FOLLOWING_IMAGE = IMAGE.with_name("following.elf")
FUNCTION_PREFIX = "dapcuda_"
# The shim calls this function of the C library, which nothing else does, when a wait goes wrong.
TIME_OUT_SIGNAL = "strfry"
# And the checks' shim this one, with a question. A breakpoint in a shim would not survive an exec.
QUESTION_SIGNAL = "a64l"
# And the one that follows launches this one.
LAUNCH_SIGNAL = "l64a"

# Each function of the driver's API checks that the driver is not shutting down, and then goes on
# through a table: `cmpl $0x321cba00, ...` and `jmp *slot(%rip)` or `call *slot(%rip)`.
_DISPATCH = re.compile(rb"\x00\xba\x1c\x32.{2,48}?\xff[\x15\x25](.{4})", re.DOTALL)
_ENTRY_BYTES = 96


@dataclass(frozen=True)
class Image:
    code: bytes
    size: int
    offsets: dict[str, int]

    @classmethod
    def read(cls, path: Path) -> "Image":
        from elftools.elf.elffile import ELFFile
        from elftools.elf.sections import SymbolTableSection

        with path.open("rb") as file:
            elf = ELFFile(file)
            (segment,) = elf.iter_segments("PT_LOAD")
            table = elf.get_section_by_name(".symtab")
            assert isinstance(table, SymbolTableSection)
            offsets = {each.name: each["st_value"] for each in table.iter_symbols()}
            return cls(segment.data(), segment["p_memsz"], offsets)


async def load(
    gdb: Gdb,
    path: Path,
    values: dict[str, int],
    note_undoing: Callable[[list[str]], None] = lambda commands: None,
) -> dict[str, int]:
    """Needs a host thread selected. A failure leaves the driver as it was.

    `values` are for its variables. Returns the addresses of those, and of its functions.
    `note_undoing` is given the commands that take it out of the driver's way again.
    """
    if await gdb.is_on_arm():
        raise GdbError("that takes an x86-64 host.")
    image = Image.read(path)
    names = [each.removeprefix("real_") for each in image.offsets if each.startswith("real_")]
    entries = await addresses_of(gdb, names)
    named = dict(zip(names, entries, strict=True))
    wrapped = {name: at for name, at in named.items() if FUNCTION_PREFIX + name in image.offsets}
    codes = await gdb.read_host_pieces([*wrapped.values()], _ENTRY_BYTES)
    slots = [slot_of(*each) for each in zip(wrapped.values(), codes, strict=True)]
    originals = await gdb.read_host_pieces(slots, 8)
    if len(originals) < len(slots):
        raise GdbError("this driver's table of functions cannot be read.")
    base = await gdb.map_memory(image.size, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    await gdb.write_host_memory(base, image.code)
    variables = {f"real_{name}": _word(entry) for name, entry in named.items()}
    variables |= {f"real_{name}": value for name, value in zip(wrapped, originals, strict=True)}
    variables |= {name: _word(value) for name, value in values.items()}
    await _write_all(gdb, {base + image.offsets[name]: each for name, each in variables.items()})
    # Without its tables, no stack could be unwound through it.
    await gdb.console(f"add-symbol-file {console_word(str(path))} -o {base:#x}")
    note_undoing(_writes(dict(zip(slots, originals, strict=True))))
    wrappers = (_word(base + image.offsets[FUNCTION_PREFIX + name]) for name in wrapped)
    await _write_all(gdb, dict(zip(slots, wrappers, strict=True)))
    return {name: base + offset for name, offset in image.offsets.items()}


async def forget(gdb: Gdb) -> None:
    """For a program that has called exec."""
    words = (console_word(str(each)) for each in (IMAGE, CHECKS_IMAGE, FOLLOWING_IMAGE))
    await gdb.send_all(on_console(f"remove-symbol-file {each}") for each in words)


def slot_of(entry: int, code: bytes) -> int:
    """Where the driver keeps the address of the code behind one of its functions."""
    if not (dispatch := _DISPATCH.search(code)):
        raise GdbError("this driver's functions are not laid out as expected.")
    return entry + dispatch.end() + int.from_bytes(dispatch[1], "little", signed=True)


async def addresses_of(gdb: Gdb, names: list[str]) -> list[int]:
    replies = await gdb.send_all(c_evaluation(f"(unsigned long)&{name}") for name in names)
    for name, reply in zip(names, replies, strict=True):
        if reply.error is not None:
            raise GdbError(f"this program has no {name}.")
    return [int(reply.value, 0) for reply in replies]


def _writes(pieces: dict[int, bytes]) -> list[str]:
    return [f"-data-write-memory-bytes {at:#x} {data.hex()}" for at, data in pieces.items()]


async def _write_all(gdb: Gdb, pieces: dict[int, bytes]) -> None:
    if error := next(
        (each.error for each in await gdb.send_all(_writes(pieces)) if each.error), None
    ):
        raise GdbError(error)


def _word(value: int) -> bytes:
    return struct.pack("<Q", value)
