"""Reading and writing bytes in every memory space, with commands that do not fail in silence."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.cuda.fence import Fence
from dap_cuda.cuda.host_map import HostMap
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb, c_evaluation
from dap_cuda.gdb.records import parse_dim3
from dap_cuda.mi.quoting import quote

# The spaces whose addresses mean something only in one GPU thread.
THREAD_SPACES = ("generic", "shared", "local", "parameter")
ADDRESS_LIMIT = 1 << 64

_HOST = ""
# Under the "max-value-size" that cuda-gdb is given.
_READ_CHUNK = 8 << 20
_WRITE_CHUNK = 1024
_PAGE = 4096
_MOST_PROBES = 256
_DIM3 = r"(\d{1,10},\d{1,10},\d{1,10})"
_NUMBER = r"(0[xX][0-9a-fA-F]{1,16}|\d{1,20})"
_REFERENCE = re.compile(
    rf"({'|'.join(THREAD_SPACES)}):{_NUMBER}:(\d{{1,10}}):{_DIM3}:{_DIM3}", re.ASCII
)


@dataclass(frozen=True)
class Location:
    """With no `space`, an address that host and GPU share: host, global, constant or managed."""

    address: int
    space: str = ""
    thread: GpuKey | None = None

    @classmethod
    def parse(cls, reference: str) -> "Location":
        def integer(text: str) -> int:
            return int(text, 16 if text[:2].lower() == "0x" else 10)

        if re.fullmatch(_NUMBER, reference.strip(), re.ASCII):
            return cls(integer(reference.strip()))
        if not (match := _REFERENCE.fullmatch(reference)):
            raise UserError(
                f"'{reference}' is not a memory reference. Give a variable's, or an address such "
                "as 0x7ffdcfe01000."
            )
        thread = GpuKey(int(match[3]), parse_dim3(match[4]), parse_dim3(match[5]))
        return cls(integer(match[2]), match[1], thread)

    @property
    def reference(self) -> str:
        if self.thread is None:
            return f"{self.address:#x}"
        indices = (",".join(map(str, each)) for each in (self.thread.block, self.thread.thread))
        return ":".join([self.space, f"{self.address:#x}", str(self.thread.kernel), *indices])

    def __add__(self, offset: int) -> "Location":
        return replace(self, address=self.address + offset)


class Memory:
    """Every method needs the location's thread, if it has one, selected."""

    def __init__(self, gdb: Gdb, host_map: Callable[[], HostMap | None]) -> None:
        self._gdb = gdb
        self._host_map = host_map
        self.fence = Fence(gdb, host_map)

    async def read(self, location: Location, count: int) -> bytes:
        """As many of the bytes as can be read, up to the first that cannot."""
        parts: list[bytes] = []
        while count and (space := await self._space_of(location)) is not None:
            size = min(count, _READ_CHUNK, self._room(space, location.address))
            if not (part := await self._read_prefix(space, location.address, size)):
                break
            parts.append(part)
            location, count = location + len(part), count - len(part)
        return b"".join(parts)

    async def read_exactly(self, location: Location, count: int) -> bytes:
        data = await self.read(location, count)
        if len(data) < count:
            after = f", after {len(data):,} of {count:,} bytes" if data else ""
            raise UserError(f"Cannot read the memory at {location.address + len(data):#x}{after}.")
        return data

    async def unreadable_run(self, location: Location, count: int) -> int:
        """How many of the bytes to skip, to the nearest page, before a read is worth trying."""
        step = _PAGE * (count // _PAGE // _MOST_PROBES + 1)
        for skipped in range(step - location.address % _PAGE, count, step):
            if await self._space_of(location + skipped) is not None:
                return skipped
        return count

    async def write(self, location: Location, data: bytes) -> None:
        """All of the bytes must be readable."""
        while data and (space := await self._space_of(location)) is not None:
            part = data[: min(_WRITE_CHUNK, self._room(space, location.address))]
            values = ",".join(f"(unsigned char){byte}" for byte in part)
            assignment = f"{_bytes_at(space, location.address, len(part))} = {{{values}}}, 0"
            with self._fenced(space):
                await self._gdb.send(c_evaluation(assignment))
            if await self.read(location, len(part)) != part:
                break
            location, data = location + len(part), data[len(part) :]
        if data:
            raise UserError(f"The memory at {location.address:#x} did not take the new bytes.")

    async def are_readable(self, space: str, addresses: Sequence[int]) -> list[bool]:
        """`space` is one of cuda-gdb's, such as "global"."""
        with self._fenced(space):
            replies = await self._gdb.send_all(
                c_evaluation(_bytes_at(space, each, 1)) for each in addresses
            )
        return [reply.error is None for reply in replies]

    def is_host_memory(self, address: int) -> bool:
        host_map = self._host_map()
        return host_map is not None and host_map.at(address).permissions.startswith("r")

    async def _space_of(self, location: Location) -> str | None:
        """The space in which its first byte can be read."""
        address = location.address
        if not 0 <= address < ADDRESS_LIMIT:
            return None
        if location.space:
            spaces = ["global", "generic"] if location.space == "generic" else [location.space]
            # cuda-gdb answers for managed memory whatever the space.
            spaces = spaces if location.space == "generic" or address < 1 << 32 else []
        elif (host_map := self._host_map()) and self.is_host_memory(address):
            # The host's copy of managed memory can be out of date.
            is_drivers = host_map.at(address).file.startswith("/dev/nvidia")
            spaces = ["global", _HOST] if is_drivers else [_HOST]
        else:
            spaces = ["global"]
        for space in spaces:
            if await self.are_readable(space, [address]) == [True]:
                return space
        return None

    def _room(self, space: str, address: int) -> int:
        """What follows a host mapping may be a guard page, or the GPU's."""
        host_map = self._host_map() if space == _HOST else None
        return (host_map.at(address).end if host_map else ADDRESS_LIMIT) - address

    async def _read_prefix(self, space: str, address: int, count: int) -> bytes:
        parts = []
        size = count
        while size and count:
            size = min(size, count)
            if (part := await self._dump(space, address, size)) is None:
                count, size = size - 1, size // 2
            else:
                parts.append(part)
                address, count = address + size, count - size
        return b"".join(parts)

    async def _dump(self, space: str, address: int, count: int) -> bytes | None:
        """Fifty times as fast as MI's own command, and the name of this file needs no quoting."""
        with open(os.memfd_create("dap-cuda"), "rb") as file, self._fenced(space):
            path = f"/proc/{os.getpid()}/fd/{file.fileno()}"
            command = quote(f"dump binary value {path} {_bytes_at(space, address, count)}")
            (reply,) = await self._gdb.send_all(
                [f"-interpreter-exec --language c console {command}"]
            )
            return None if reply.error else file.read()

    @contextlib.contextmanager
    def _fenced(self, space: str) -> Iterator[None]:
        # Pinned memory is read from the host, but an offset in local memory must never be.
        is_threads = space in THREAD_SPACES
        with self.fence.around_host() if is_threads else self.fence.around_reservations():
            yield


def _bytes_at(space: str, address: int, count: int) -> str:
    return f"*({space and f'@{space} '}unsigned char*){address:#x}@{count}"
