"""Reading and writing bytes in every memory space, with commands that do not fail in silence."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.cuda.fence import Fence
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb, c_evaluation
from dap_cuda.gdb.records import parse_dim3
from dap_cuda.linux import system
from dap_cuda.linux.host_map import HostMap
from dap_cuda.mi.quoting import quote

# The spaces whose addresses mean something only in one GPU thread.
THREAD_SPACES = ("generic", "shared", "local", "parameter")
ADDRESS_LIMIT = 1 << 64

_HOST = ""
# Under the "max-value-size" that cuda-gdb is given.
_READ_CHUNK = 8 << 20
_WRITE_CHUNK = 1024
_GPU_PAGE = 64 << 10
_LARGE_PAGE = 2 << 20
_NEVER_MAPPED = 16
_HIDDEN = (
    "It is past the end of an allocation, or in its last 4 KiB, which the driver can hide from "
    "debuggers if the allocation has over 2 MiB. The GPU itself can use it."
)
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
        self.fence = Fence(gdb, host_map)
        self._host_map = self.fence.host_map

    async def read(self, location: Location, count: int) -> bytes:
        """As many of the bytes as can be read, up to the first that cannot."""
        with open(os.memfd_create("dap-cuda"), "rb") as file:
            # A name that needs no quoting, and no disk.
            path = f"/proc/{os.getpid()}/fd/{file.fileno()}"
            while count and (space := await self._space_of(location)) is not None:
                size = min(count, self._room(space, location.address))
                if not (done := await self._append_prefix(path, space, location.address, size)):
                    break
                location, count = location + done, count - done
            return system.read_file(path)

    async def read_exactly(self, location: Location, count: int) -> bytes:
        data = await self.read(location, count)
        if len(data) < count:
            after = f", after {len(data):,} of {count:,} bytes" if data else ""
            message = f"Cannot read the memory at {location.address + len(data):#x}{after}."
            raise UserError(await self.explained(message))
        return data

    async def is_hidden(self, address: int) -> bool:
        """For an address that cannot be read: whether the GPU itself has memory there.

        It maps whole large pages, but shows a debugger only an allocation's whole small ones.
        """
        start = address - address % _LARGE_PAGE
        return self.is_reserved(address) and all(await self.are_readable("global", [start]))

    def is_reserved(self, address: int) -> bool:
        """Whether the host has kept it free, as it does the GPU's addresses."""
        host_map = self._host_map()
        return host_map is not None and host_map.at(address).permissions.startswith("---")

    async def explained(self, error: str) -> str:
        """An error from a read, with the reason if that is the debugger's own limit."""
        failed = re.search(r"(?:access memory at address|read the memory at) (0x[0-9a-f]+)", error)
        if not (failed and await self.is_hidden(address := int(failed[1], 16))):
            return error
        if all(await self.are_readable("global", [address])):
            return f"The debugger cannot read all of the GPU's memory from {address:#x}. {_HIDDEN}"
        return f"The debugger cannot read the GPU's memory at {address:#x}. {_HIDDEN}"

    async def unreadable_run(self, location: Location, count: int) -> int:
        """How many of the bytes to skip before one can be read."""
        first = location.address
        # Memory starts where a mapping of the host's does, or a page of the GPU's.
        host_map = self._host_map()
        starts = {each.start for each in (host_map.mappings if host_map else ())}
        starts.update(range(first - first % _GPU_PAGE, first + count, _GPU_PAGE))
        for start in sorted(each for each in starts if first < each < first + count):
            if await self._space_of(replace(location, address=start)) is not None:
                return start - first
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
        controls = [_NEVER_MAPPED] * (space == "global")
        with self._fenced(space):
            replies = await self._gdb.send_all(
                c_evaluation(_bytes_at(space, each, 1)) for each in [*addresses, *controls]
            )
        # Until CUDA has started, all of "global" memory reads as zeros.
        is_real = all(reply.error is not None for reply in replies[len(addresses) :])
        return [is_real and reply.error is None for reply in replies[: len(addresses)]]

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

    async def _append_prefix(self, path: str, space: str, address: int, count: int) -> int:
        """Returns how many bytes there were. This is fifty times as fast as MI's own command."""
        if space in THREAD_SPACES:
            count = await self._extent(space, address, count)
        done, size = 0, _READ_CHUNK
        with self._fenced(space):
            while size := min(size, count - done):
                line = quote(f"append binary value {path} {_bytes_at(space, address + done, size)}")
                (reply,) = await self._gdb.send_all(
                    [f"-interpreter-exec --language c console {line}"]
                )
                if reply.error is None:
                    done += size
                elif path in reply.error:
                    raise UserError(f"cuda-gdb cannot hand the bytes over: {reply.error}")
                else:
                    count, size = done + size - 1, size // 2
        return done

    async def _extent(self, space: str, address: int, count: int) -> int:
        """cuda-gdb checks only the first byte, and reads on past the end of shared memory."""
        readable, unreadable, probe = 1, count + 1, count
        while unreadable - readable > 1:
            if await self.are_readable(space, [address + probe - 1]) == [True]:
                readable = probe
            else:
                unreadable = probe
            probe = (readable + unreadable) // 2
        return readable

    @contextlib.contextmanager
    def _fenced(self, space: str) -> Iterator[None]:
        # Pinned memory is read from the host, but an offset in local memory must never be.
        is_threads = space in THREAD_SPACES
        with self.fence.around_host() if is_threads else self.fence.around_reservations():
            yield


def _bytes_at(space: str, address: int, count: int) -> str:
    return f"*({space and f'@{space} '}unsigned char*){address:#x}@{count}"
