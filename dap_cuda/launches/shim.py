"""The kernels and launches that `shim/following.c` has in its memory."""

import os
import struct
from collections.abc import Callable
from ctypes import Structure, sizeof
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from dap_cuda.agent import is_installed
from dap_cuda.cuda.names import plain_name
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.launches import shim_format
from dap_cuda.launches.shim_format import NEVER, Order, Reach, Refusal
from dap_cuda.linux.host_map import HostMap

S = TypeVar("S", bound=Structure)
_LONGEST_NAME = 1 << 16
_COMPARED = 64


@dataclass(eq=False)
class Module:
    """One that the program has loaded."""

    address: int
    reach: Reach
    # Where the program had it. A fat binary is still there if that is in a file.
    origin: int
    file: str
    # A cubin or PTX. It is empty for a fat binary, and for a library's.
    image: bytes
    # The GPU's architecture, such as 90.
    device: int
    # The file of the build that runs in its place.
    build: str = ""
    build_image: bytes = b""

    def mentions(self, word: str) -> bool:
        wanted = word.encode(errors="surrogateescape")
        return wanted in self.image or wanted in self.build_image


@dataclass(eq=False)
class Kernel:
    address: int
    module: Module
    # As the linker has it, and where the shim does.
    symbol: str
    name_address: int
    orders: Order = Order.NONE
    ask_at: int = NEVER

    @property
    def name(self) -> str:
        return plain_name(self.symbol)


@dataclass(frozen=True)
class Kept:
    """GPU memory as it was before a launch. The array ends at `end`, and its padding at `limit`."""

    start: int
    end: int
    limit: int
    # Where the copy is, in the host's memory.
    copy: int
    # Its name, if it is one of the module's variables.
    variable: str


@dataclass(frozen=True)
class Launch:
    """One that the shim has orders for, while the host is still in its call."""

    kernel: Kernel
    number: int
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    is_cooperative: bool
    # The address of its `CUlaunchAttribute`s, and their count.
    attributes: tuple[int, int]
    is_swapped: bool
    has_ended: bool
    # Why its inputs are not kept, and the address that the reason is about.
    refusal: Refusal
    refused_at: int
    counts: tuple[int, int, int] = field(repr=False)


@dataclass
class Shim:
    gdb: Gdb
    host_map: Callable[[], HostMap | None]
    # The addresses of its variables. There are none until it is loaded.
    symbols: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.symbols = {}
        self.kernels: dict[int, Kernel] = {}
        self._modules: dict[int, Module] = {}
        self._texts: dict[bytes, int] = {}
        self._values: dict[str, int] = {}

    async def read(self, layout: type[S], address: int, size: int = 0) -> S:
        data = await self.gdb.read_host_memory(address, size or sizeof(layout))
        return layout.from_buffer_copy(data.ljust(sizeof(layout), b"\0"))

    async def write(self, address: int, *words: int) -> None:
        await self.gdb.write_host_memory(address, struct.pack(f"<{len(words)}Q", *words))

    async def word(self, name: str, offset: int = 0) -> int:
        data = await self.gdb.read_host_memory(self.symbols[name] + offset, 8)
        return int.from_bytes(data, "little")

    async def set(self, name: str, value: int) -> None:
        """For a variable that only the adapter changes."""
        if self.symbols and self._values.get(name, 0) != value:
            self._values[name] = value
            await self.write(self.symbols[name], value)

    async def text(self, text: bytes) -> int:
        """The address of a copy that lasts."""
        if text not in self._texts:
            used = sum(len(each) + 1 for each in self._texts)
            if used + len(text) >= shim_format.TEXT_BYTES:
                raise UserError("Too many kernels have been built again. Restart the program.")
            await self.gdb.write_host_memory(self.symbols["texts"] + used, text + b"\0")
            self._texts[text] = self.symbols["texts"] + used
        return self._texts[text]

    async def kernel_at(self, address: int, device: int) -> Kernel:
        if address not in self.kernels:
            handle = await self.read(shim_format.Handle, address)
            symbol = await self._string(handle.name + sizeof(shim_format.Name))
            module = self._modules.get(handle.module) or await self._module(handle.module, device)
            self.kernels[address] = Kernel(address, module, symbol, handle.name)
        return self.kernels[address]

    async def order(self, kernel: Kernel, orders: Order, ask_at: int) -> None:
        kernel.orders, kernel.ask_at = orders, ask_at
        await self.write(kernel.address + shim_format.Handle.ask_at.offset, ask_at, orders)

    async def swap(self, module: Module, build: Path) -> None:
        """From the next launch on."""
        address = await self.text(os.fsencode(build))
        await self.write(module.address + shim_format.Module.build.offset, address)
        module.build, module.build_image = str(build), build.read_bytes()

    async def name_variables(self, module: Module, marked: list[str]) -> None:
        address = await self.text("".join(f"{each}\0" for each in marked).encode())
        await self.write(module.address + shim_format.Module.variables.offset, address)

    async def launch(self) -> Launch | None:
        if not self.symbols:
            return None
        layout = shim_format.Launch
        head = await self.read(layout, self.symbols["launch"], layout.layout.offset)
        if (kernel := self.kernels.get(head.kernel)) is None:
            return None
        shape = tuple(head.config.shape)
        return Launch(
            *(kernel, head.number, shape[:3], shape[3:6], shape[6], bool(head.is_cooperative)),
            attributes=(head.config.attributes, head.config.attribute_count),
            is_swapped=bool(head.is_swapped),
            has_ended=bool(head.has_ended),
            refusal=Refusal(head.refusal),
            refused_at=head.refused_at,
            counts=(head.parameter_count, head.parameter_bytes, head.buffer_count),
        )

    async def parameters(self, launch: Launch) -> list[tuple[int, bytes]]:
        """The offset and the value of each."""
        places = await self._part("layout", 8 * launch.counts[0])
        data = await self._part("parameters", launch.counts[1])
        return [(at, data[at : at + size]) for at, size in struct.iter_unpack("<II", places)]

    async def kept(self, launch: Launch) -> list[Kept]:
        data = await self._part("buffers", sizeof(shim_format.Buffer) * launch.counts[2])
        return [
            Kept(start, end, limit, copy, await self._string(variable) if variable else "")
            for start, end, limit, copy, variable in struct.iter_unpack("<5Q", data)
        ]

    async def run_again(self, is_wanted: bool) -> None:
        await self.write(self.symbols["launch"] + shim_format.Launch.again.offset, is_wanted)

    async def running(self) -> list[tuple[str, int]]:
        """The symbol and the number of each launch whose call has not returned."""
        size = sizeof(shim_format.Running) * shim_format.MOST_RUNNING
        data = await self.gdb.read_host_memory(self.symbols["running"], size)
        found = []
        for address, number in struct.iter_unpack("<QQ", data):
            if address:
                handle = await self.read(shim_format.Handle, address)
                found.append((await self._string(handle.name + sizeof(shim_format.Name)), number))
        return found

    async def _part(self, name: str, size: int) -> bytes:
        address = self.symbols["launch"] + getattr(shim_format.Launch, name).offset
        return await self.gdb.read_host_memory(address, size) if size else b""

    async def _string(self, address: int) -> str:
        return (await self.gdb.read_host_string(address, _LONGEST_NAME)).decode(errors="replace")

    async def _module(self, address: int, device: int) -> Module:
        fields, host_map = await self.read(shim_format.Module, address), self.host_map()
        file = host_map.at(fields.origin).file if host_map else ""
        file, reach, image = file if file.startswith("/") else "", Reach(fields.reach), b""
        if file and fields.size:
            # The program may have freed its image, and a library have got the address.
            count = min(fields.size, _COMPARED)
            pieces = await self.gdb.read_host_pieces([fields.origin, fields.image], count)
            file = file if pieces[0] == pieces[-1] and len(pieces) > 1 else ""
        if is_installed(file) or file.startswith(("/usr/", "/lib")):
            reach = Reach.FOREIGN
            await self.write(address + shim_format.Module.reach.offset, reach)
        elif fields.size:
            image = await self.gdb.read_host_memory(fields.image, fields.size)
        self._modules[address] = Module(address, reach, fields.origin, file, image, device)
        return self._modules[address]
