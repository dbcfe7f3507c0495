"""A fault in a core dump whose warps ended before the GPU stopped, as at a kernel's last store.

Only the multiprocessor's entry tells of it, and cuda-gdb crashes on such a dump. With that entry
cleared it opens, but knows no lines of a kernel that has no warp.
"""

import contextlib
import io
import mmap
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from dap_cuda.cuda.exceptions import name_of
from dap_cuda.cuda.names import plain_name
from dap_cuda.gdb.line_tables import line_at
from dap_cuda.gdb.records import Frame

# A section's type, offset, size, and the size of its entries.
_SECTION = struct.Struct("<4xI16xQQ16xQ")
_LOADED_MODULE, _MULTIPROCESSORS, _LANES = 0x80000007, 0x8000000B, 0x8000000F
# An exception, whether its address is known, and that address. Before driver 555 there are none.
_MULTIPROCESSOR = struct.Struct("<8xIIQ")
_LANE = struct.Struct("<32xI")
_EXCEPTION_AT = 8


@dataclass(frozen=True)
class EndedFault:
    name: str
    # Its level is -1, as its function has returned.
    site: Frame
    # By their offsets, the bytes that clear the entries.
    edits: dict[int, bytes]


def find(dump: mmap.mmap, table: bytes) -> EndedFault | None:
    """`table` is the dump's list of sections."""

    def sections(wanted: int) -> Iterator[tuple[int, int, int]]:
        rows = _SECTION.iter_unpack(table[: len(table) - len(table) % _SECTION.size])
        return ((at, at + size, step) for kind, at, size, step in rows if kind == wanted)

    def entries(kind: int, layout: struct.Struct) -> Iterator[tuple[int, tuple[int, ...]]]:
        for start, end, step in sections(kind):
            if step >= layout.size and end <= len(dump):
                places = range(start, end - step + 1, step)
                yield from ((at, layout.unpack_from(dump, at)) for at in places)

    faulted = {at: row for at, row in entries(_MULTIPROCESSORS, _MULTIPROCESSOR) if row[0]}
    if not faulted or any(exception for _, (exception,) in entries(_LANES, _LANE)):
        return None
    number, is_known, address = max(faulted.values(), key=lambda each: each[1])
    site = Frame(-1, address * bool(is_known), "kernel", "", 0)
    for start, end, _ in sections(_LOADED_MODULE) if is_known else ():
        if found := _in_module(dump[start:end], site):
            site = found
            break
    return EndedFault(name_of(number), site, {at + _EXCEPTION_AT: bytes(8) for at in faulted})


def _in_module(module: bytes, site: Frame) -> Frame | None:
    from elftools.elf.elffile import ELFFile

    # pyelftools raises errors of many kinds on damaged input.
    with contextlib.suppress(Exception):
        elf: Any = ELFFile(stream := io.BytesIO(module))
        for section in elf.iter_sections("SHT_PROGBITS"):
            is_inside = 0 <= site.address - section["sh_addr"] < section["sh_size"]
            if is_inside and section.name.startswith(".text."):
                file, line = line_at(stream, site.address)
                function = plain_name(section.name.removeprefix(".text."))
                return replace(site, function=function, file=file, line=line)
    return None
