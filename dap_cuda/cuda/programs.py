"""The programs of probed Triton kernels, read from GPU memory. See `agent/probe_format.py`."""

import os
import zlib
from dataclasses import dataclass
from typing import Any

import msgspec

from dap_cuda.agent import probe_format as memory_format
from dap_cuda.cuda.coordinates import GpuKey, ProgramKey, ThreadKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.memory import Location, Memory
from dap_cuda.errors import UserError
from dap_cuda.gdb.call_graph import symbol_address
from dap_cuda.gdb.records import Frame
from dap_cuda.linux import system
from dap_cuda.protocol.cuda import Coordinates


class Site(msgspec.Struct):
    """A statement in one call of its function. `caller` is the site of that call."""

    function: str = ""
    path: str = ""
    line: int = 0
    # The start and stop of the lines whose breakpoints belong to it.
    lines: tuple[int, int] = (0, 0)
    is_first: bool = False
    caller: int = memory_format.OUTSIDE
    depth: int = 0
    # Those that the kernel itself tests, as one.
    condition: str = ""
    variables: dict[str, Any] = {}
    # The offsets and sizes of what is stored just before it.
    written: list[tuple[int, int]] = []

    @property
    def conditions(self) -> set[str]:
        return set(filter(None, self.condition.split(memory_format.EITHER)))


class Layout(msgspec.Struct):
    sites: list[Site]
    slot_bytes: int
    arguments: dict[str, Any]
    note: str


@dataclass(eq=False)
class ProbedBuild:
    name: str
    header: Location
    table: Location
    slots: int
    layout: Layout


@dataclass(frozen=True)
class Program:
    key: ProgramKey
    build: ProbedBuild
    slot: int
    is_waiting: bool
    site: int
    # Another site than its own while it stores the variables for that one.
    storing: int
    waits: int
    condition_holds: bool

    @property
    def stack(self) -> list[int]:
        """Of sites, innermost first."""
        stack, site = [], self.site
        while site != memory_format.OUTSIDE:
            stack.append(site)
            site = self.build.layout.sites[site].caller
        return stack

    @property
    def cells(self) -> Location:
        rows = self.build.slots * memory_format.ROW.size
        return self.build.table + (rows + self.slot * self.build.layout.slot_bytes)


class Programs:
    def __init__(self, selector: Selector, grid: Grid, memory: Memory) -> None:
        self._selector = selector
        self._grid = grid
        self._memory = memory
        self.builds: list[ProbedBuild] = []
        self._resident: dict[ProgramKey, Program] | None = None

    def look_again(self) -> None:
        self._resident = None

    async def add(self, name: str, address: int) -> None:
        header = Location(address)
        data = await self._memory.read_exactly(header, memory_format.MODES_AT)
        table, slots, sites, size, version = memory_format.TABLE.unpack_from(
            data, memory_format.TABLE_AT
        )
        if version != memory_format.VERSION:
            raise UserError(f"A later dap-cuda built the kernel {name}. Upgrade to see its blocks.")
        packed = await self._memory.read_exactly(header + (len(data) + sites), size)
        layout = msgspec.json.decode(zlib.decompress(packed), type=Layout)
        self.builds.append(ProbedBuild(name, header, Location(table), slots, layout))
        self.look_again()

    async def find_build(self, thread: GpuKey, top: Frame) -> None:
        """For a core dump, which has no agent to tell of it."""
        if not is_probed(top):
            return
        (kernel,) = await self._grid.kernels(Coordinates(kernel=thread.kernel))
        async with self._selector.at(thread) as gdb:
            _, module = await gdb.section_at(top.address) or ("", "")
            if address := system.parse_file(symbol_address, module, memory_format.SYMBOL):
                await self.add(kernel.name, address)

    async def resident(self) -> dict[ProgramKey, Program]:
        """In the order of their indices."""
        if self._resident is None:
            kernels = await self._grid.kernels() if self.builds else []
            found = [
                program
                for kernel in kernels
                for build in self.builds
                if build.name == kernel.name
                for program in await self._read(build, kernel.kernel)
            ]
            found.sort(key=lambda each: (each.key.kernel, each.key.block[::-1]))
            self._resident = {each.key: each for each in found}
        return self._resident

    async def of(self, thread: ThreadKey) -> Program | None:
        """The program that it is, or is a hardware thread of."""
        if not isinstance(thread, GpuKey):
            return None
        return (await self.resident()).get(ProgramKey.at(thread.kernel, thread.block))

    async def _read(self, build: ProbedBuild, kernel: int) -> list[Program]:
        data = await self._memory.read_exactly(build.table, build.slots * memory_format.ROW.size)
        rows = enumerate(memory_format.ROW.iter_unpack(data))
        return [
            Program(
                key=ProgramKey.at(kernel, (x, y, z)),
                build=build,
                slot=slot,
                is_waiting=state == memory_format.WAITING,
                site=site,
                storing=storing,
                waits=waits,
                condition_holds=bool(holds),
            )
            for slot, (state, site, storing, waits, x, y, z, holds) in rows
            # Until its first probe, a row can still have the index of the program before.
            if state == memory_format.WAITING or (state and site != memory_format.OUTSIDE)
        ]


def is_probed(frame: Frame | None) -> bool:
    return frame is not None and os.path.basename(frame.file) == memory_format.FILE
