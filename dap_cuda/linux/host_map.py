"""The program's address space, as the host sees it."""

import os
from bisect import bisect_right
from functools import lru_cache
from typing import NamedTuple

from dap_cuda.linux import system

_CUDA_FILES = (b"/dev/nvidia", b"/dev/dxg", b"/libcudadebugger.")


class Mapping(NamedTuple):
    start: int
    end: int
    permissions: str
    file: str


class HostMap:
    def __init__(self, listing: bytes) -> None:
        self.mappings = []
        for fields in (line.split(None, 5) for line in listing.splitlines()):
            start, end = (int(each, 16) for each in fields[0].split(b"-"))
            file = os.fsdecode(fields[5]) if len(fields) > 5 else ""
            self.mappings.append(Mapping(start, end, fields[1].decode(), file))
        self._starts = [each.start for each in self.mappings]
        self.has_started_cuda = any(name in listing for name in _CUDA_FILES)

    def at(self, address: int) -> Mapping:
        """Where nothing is mapped, one with no permissions."""
        index = bisect_right(self._starts, address)
        if index and address < self.mappings[index - 1].end:
            return self.mappings[index - 1]
        return Mapping(address, address, "", "")


def host_map_of(pid: int | None) -> HostMap | None:
    listing = system.read_file(f"/proc/{pid}/maps")
    return _parsed(listing) if listing else None


_parsed = lru_cache(maxsize=1)(HostMap)
