"""Reads compute-sanitizer's log. Its XML would do better, but is written only at the very end."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from dap_cuda.protocol.config import Check
from dap_cuda.protocol.cuda import Dim3

Role = Literal["read", "write"]

_PREFIX = "========="
_INDEX = r"\((\d{1,10}), ?(\d{1,10}), ?(\d{1,10})\)"
_HAZARD = re.compile(rf"hazard detected.* at __shared__ (0x[0-9a-f]+) in block {_INDEX}")
_PARTY = re.compile(rf"(Read|Write) Thread {_INDEX}(?: \([^()]*\))? at (.*)")
_UNSET = re.compile(r"Uninitialized __global__ memory read of size (\d{1,9})")
_READER = re.compile(rf"by thread {_INDEX} in block {_INDEX}")
_ADDRESS = re.compile(r"Address (0x[0-9a-f]+)")
_SITE = re.compile(r"(.*?)\+?0x[0-9a-f]+(?: in (.*):(\d{1,9}))?")
_ROUTINE = re.compile(r"COMPUTE-SANITIZER|\w+ SUMMARY|Target application ")
_FATAL = re.compile(r"Internal Sanitizer Error|Device not supported")


@dataclass(frozen=True)
class Site:
    """With no line tables, it has only a function."""

    function: str
    file: str = ""
    line: int = 0


@dataclass(frozen=True)
class Access:
    role: Role
    block: Dim3
    thread: Dim3
    # Innermost first. racecheck gives no callers.
    stack: tuple[Site, ...]


@dataclass(frozen=True)
class Record:
    check: Check
    # A write comes before a read.
    accesses: tuple[Access, ...]
    address: int
    size: int = 1
    is_in_one_warp: bool = False


@dataclass(frozen=True)
class Remark:
    """Anything else that it has to say."""

    text: str

    @property
    def is_fatal(self) -> bool:
        """Whether it has given up checking."""
        return _FATAL.search(self.text) is not None


class Parser:
    """An entry is a line, and the indented ones that follow it."""

    def __init__(self) -> None:
        self._tail = b""
        self._entry: list[str] = []

    def feed(self, data: bytes) -> Iterator[Record | Remark]:
        *lines, self._tail = (self._tail + data).split(b"\n")
        for raw in lines:
            line = raw.decode("utf-8", "surrogateescape").removeprefix(_PREFIX).rstrip()
            if not line.startswith("  "):
                yield from self.finish()
            if line:
                self._entry.append(line.lstrip())

    def finish(self) -> Iterator[Record | Remark]:
        entry, self._entry = self._entry, []
        if entry and not _ROUTINE.match(entry[0]):
            yield _race(entry) or _unset_read(entry) or Remark(" ".join(entry))


def _race(entry: list[str]) -> Record | None:
    hazard, parties = _HAZARD.search(entry[0]), list(filter(None, map(_PARTY.match, entry)))
    if not hazard or len(parties) != 2:
        return None
    block = _index(hazard, 2)
    accesses = [
        Access("read" if each[1] == "Read" else "write", block, _index(each, 2), (_site(each[5]),))
        for each in sorted(parties, key=lambda each: each[1] == "Read")
    ]
    return Record("race", tuple(accesses), int(hazard[1], 16), 1, "Warp Level" in entry[0])


def _unset_read(entry: list[str]) -> Record | None:
    if len(entry) < 4 or not (size := _UNSET.match(entry[0])):
        return None
    reader, address = _READER.match(entry[2]), _ADDRESS.match(entry[3])
    if not (reader and address):
        return None
    callers = (each.partition(":")[2] for each in entry if each.startswith("Device Frame:"))
    stack = tuple(map(_site, [entry[1].removeprefix("at "), *callers]))
    access = Access("read", _index(reader, 4), _index(reader, 1), stack)
    return Record("init", (access,), int(address[1], 16), int(size[1]))


def _site(text: str) -> Site:
    if not (found := _SITE.fullmatch(text.strip())):
        return Site(text.strip())
    return Site(found[1], found[2] or "", int(found[3] or 0))


def _index(found: re.Match[str], first: int) -> Dim3:
    return int(found[first]), int(found[first + 1]), int(found[first + 2])
