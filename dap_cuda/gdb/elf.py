"""A few quick questions about an ELF file, whose symbols would take seconds to read."""

import mmap
import struct
from collections.abc import Iterator
from typing import NamedTuple

_MAGIC = b"\x7fELF\x02\x01"
# Where the section table is, its length, and which section holds the sections' names.
_HEADER = struct.Struct("<40xQ12xHH")
_SECTION = struct.Struct("<IIQ8xQQI20x")
_SYMBOL = struct.Struct("<I2xH16x")
_SYMBOL_TABLES = (2, 11)
_COMPRESSED = 0x800


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    start: int
    size: int
    link: int


class Elf:
    """Raises OSError or ValueError for what is not a 64-bit ELF file."""

    def __init__(self, path: str) -> None:
        with open(path, "rb") as file:
            self._data = data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        try:
            table, count, names = _HEADER.unpack_from(data)
            rows = _SECTION.iter_unpack(data[table : table + count * _SECTION.size])
            self._sections = [_Section(*each) for each in rows]
            self._names = self._sections[names]
            self._tables = [
                (each, self._sections[each.link])
                for each in self._sections
                if each.kind in _SYMBOL_TABLES
            ]
        except (struct.error, IndexError) as error:
            raise ValueError(path) from error
        if data[: len(_MAGIC)] != _MAGIC:
            raise ValueError(path)

    @property
    def stream(self) -> mmap.mmap:
        return self._data

    @property
    def is_cut_short(self) -> bool:
        """As it is while `cp` writes over it. To read on would be a SIGBUS."""
        return self._data.size() < len(self._data)

    def has_section(self, name: str) -> bool:
        return bool(self._named(name))

    def has_kind(self, kind: int) -> bool:
        return any(each.kind == kind for each in self._sections)

    def size_of(self, name: str) -> int:
        return sum(each.size for each in self._named(name))

    def may_hold(self, needle: bytes, *names: str) -> bool:
        sections = (each for name in names for each in self._named(name))
        return any(each.flags & _COMPRESSED or self._holds(needle, each) for each in sections)

    def sections_of_kind(self, kind: int, holding: bytes) -> Iterator[bytes]:
        for each in self._sections:
            if each.kind == kind and self._holds(holding, each):
                yield self._data[each.start : each.start + each.size]

    def mentions(self, word: str) -> bool:
        """Whether it is any part of a symbol's name, as it is in a mangled one."""
        found = (self._find(word.encode(), strings) for _, strings in self._tables)
        return any(next(each, None) is not None for each in found)

    def defines(self, name: str) -> bool:
        for symbols, strings in self._tables:
            for place in self._find(f"{name}\0".encode(), strings):
                for at in self._find(struct.pack("<I", place), symbols):
                    is_entry = at % _SYMBOL.size == 0
                    if is_entry and _SYMBOL.unpack_from(self._data, symbols.start + at)[1]:
                        return True
        return False

    def _named(self, name: str) -> list[_Section]:
        places = set(self._find(f"{name}\0".encode(), self._names))
        return [each for each in self._sections if each.name in places]

    def _holds(self, needle: bytes, section: _Section) -> bool:
        return next(self._find(needle, section), None) is not None

    def _find(self, needle: bytes, section: _Section) -> Iterator[int]:
        at, end = section.start - 1, section.start + section.size
        while (at := self._data.find(needle, at + 1, end)) >= 0:
            yield at - section.start
