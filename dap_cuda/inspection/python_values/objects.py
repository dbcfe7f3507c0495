"""CPython's objects, read from the memory of a process that is held. For 3.8 to 3.14."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from dap_cuda.errors import UserError

# Of a type's flags.
_INLINE_VALUES, _MANAGED_DICT = 1 << 2, 1 << 4
_KINDS = {1 << 24: "int", 1 << 25: "list", 1 << 26: "tuple", 1 << 28: "str", 1 << 29: "dict"}
_MOST_ITEMS = 100_000
_LONGEST_TEXT = 4096
_MOST_BASES = 64


class Unreadable(UserError):
    def __init__(self) -> None:
        super().__init__("That object cannot be read while Python is frozen.")


@dataclass(frozen=True)
class Type:
    # Its own, and then those of the types that it takes its layout from.
    names: tuple[str, ...]
    # The built-in type that it is, or is derived from.
    kind: str
    flags: int
    size: int
    dict_offset: int
    address: int


class Heap:
    """Make a new one once the program has run."""

    def __init__(self, read: Callable[[int, int], bytes], minor_version: int) -> None:
        self.read = read
        self._minor = minor_version
        self._type_at = lru_cache(maxsize=None)(self._read_type)
        self.text = lru_cache(maxsize=None)(self._read_text)

    def unpack(self, form: str, address: int) -> tuple[int, ...]:
        size = struct.calcsize(form := f"<{form}")
        if len(data := self.read(address, size)) < size:
            raise Unreadable
        return struct.unpack(form, data)

    def word(self, address: int) -> int:
        return self.unpack("q", address)[0]

    def words(self, address: int, count: int) -> tuple[int, ...]:
        if not 0 <= count <= 3 * _MOST_ITEMS:
            raise Unreadable
        return self.unpack(f"{count}q", address) if count else ()

    def type_of(self, address: int) -> Type:
        return self._type_at(self.word(address + 8))

    def integer(self, address: int) -> int:
        size = self.word(address + 16)
        if self._minor >= 12:
            size = (size >> 3) * (1 - (size & 3))
        digits = self.unpack(f"{min(abs(size), _LONGEST_TEXT)}I", address + 24) if size else ()
        return sum(each << 30 * at for at, each in enumerate(digits)) * (-1 if size < 0 else 1)

    def items(self, address: int) -> tuple[int, ...]:
        """Of a list or a tuple."""
        if self.type_of(address).kind == "list":
            first = self.word(address + 24)
        else:
            first = address + (32 if self._minor >= 14 else 24)
        return self.words(first, self.word(address + 16))

    def entries(self, address: int) -> dict[int, int]:
        """A dict's keys and values."""
        keys, values = self.words(address + 32, 2)
        return self._entries(keys, values and values + (8 if self._minor >= 13 else 0))

    def named(self, address: int) -> dict[str, int]:
        """The entries of a dict whose keys are strings."""
        return self._by_name(self.entries(address))

    def attributes(self, address: int) -> dict[str, int]:
        """Those in its `__dict__`, which may not have been made yet."""
        type = self.type_of(address)
        if not (type.flags & _MANAGED_DICT and self._minor >= 11):
            own = self.word(address + type.dict_offset) if type.dict_offset > 0 else 0
            return self.named(own) if own else {}
        values, own = self.words(address - 32, 2)
        if self._minor == 12:
            values, own = (own + 1, 0) if own & 1 else (0, own)
        elif self._minor >= 13:
            start = address + (type.size if self._minor >= 14 else 16)
            is_valid = type.flags & _INLINE_VALUES and self.unpack("4B", start)[3]
            values = start + 8 if is_valid else 0
        if own or not values:
            return self.named(own) if own else {}
        keys = self.word(type.address + (872 if self._minor == 11 else 880))
        return self._by_name(self._entries(keys, values))

    def _by_name(self, entries: dict[int, int]) -> dict[str, int]:
        return {self.text(k): v for k, v in entries.items() if self.type_of(k).kind == "str"}

    def _entries(self, keys: int, values: int) -> dict[int, int]:
        if self._minor >= 11:
            _, log_bytes, kind, _, _, count = self.unpack("BBBxIqq", keys + 8)
            first, width = keys + 32 + (1 << log_bytes), 2 if kind else 3
        else:
            size, _, _, count = self.words(keys + 8, 4)
            first, width = keys + 40 + size * (1 if size < 256 else 2 if size < 65536 else 4), 3
        table = self.words(first, count * width)
        stored = self.words(values, count) if values else table[width - 1 :: width]
        pairs = zip(table[width - 2 :: width], stored, strict=True)
        return {key: value for key, value in pairs if key and value}

    def _read_text(self, address: int) -> str:
        length, _, state = self.unpack("qqI", address + 16)
        width, is_compact, is_ascii = state >> 2 & 7, state >> 5 & 1, state >> 6 & 1
        start = (
            address + ((40, 56) if self._minor >= 12 else (48, 72))[not (is_compact and is_ascii)]
        )
        if width not in (1, 2, 4):
            raise Unreadable
        form = f"{min(length, _LONGEST_TEXT)}{' BH I'[width]}"
        codes = self.unpack(form, start if is_compact else self.word(start))
        return "".join(map(chr, codes)) + "..." * (length > _LONGEST_TEXT)

    def _read_type(self, address: int) -> Type:
        names: list[str] = []
        base = address
        while base and len(names) < _MOST_BASES:
            name = self.read(self.word(base + 24), 128).partition(b"\0")[0]
            names.append(name.decode("utf-8", "replace"))
            base = self.word(base + 256)
        if names[-1:] != ["object"]:
            raise Unreadable
        flags = self.word(address + 168)
        kind = next((name for bit, name in _KINDS.items() if flags & bit), "")
        kind = next((each for each in ("bool", "float", "NoneType") if each in names), kind)
        size, dict_offset = self.word(address + 32), self.word(address + 288)
        return Type(tuple(names), kind, flags, size, dict_offset, address)
