"""The arguments of a host function that has been stopped at its entry."""

import struct
from dataclasses import dataclass

from dap_cuda.gdb.commands import Gdb

MAX_TEXT_BYTES = 16 << 20
_X86 = ("$rdi", "$rsi", "$rdx", "$rcx", "$r8", "$r9")
_ARM = ("$x0", "$x1", "$x2", "$x3", "$x4", "$x5")


@dataclass(frozen=True)
class Call:
    function: int
    arguments: list[int]


class Calls:
    """Every method needs the calling thread selected."""

    def __init__(self, gdb: Gdb) -> None:
        self._gdb = gdb
        self._registers: tuple[str, ...] = ()

    async def arguments(self, count: int) -> list[int]:
        if not self._registers:
            self._registers = _ARM if await self._gdb.is_on_arm() else _X86
        return [await self._gdb.evaluate_integer(each) for each in self._registers[:count]]

    async def current(self, count: int) -> Call:
        return Call(await self._gdb.function_start(), await self.arguments(count))

    async def repeat(self, call: Call) -> None:
        """Makes a call again, which has just returned."""
        back, stack = [await self._gdb.evaluate_integer(each) for each in ("$pc", "$sp")]
        registers = dict(zip(self._registers, call.arguments, strict=False))
        if self._registers == _ARM:
            registers["$x30"] = back
        else:
            registers["$sp"] = stack - 8
            await self._gdb.write_host_memory(stack - 8, struct.pack("<Q", back))
        await self._gdb.set_registers(registers | {"$pc": call.function})

    async def status(self) -> int:
        """The int that the function has just returned."""
        register = "$rax" if self._registers == _X86 else "$x0"
        return await self._gdb.evaluate_integer(register) & 0xFFFFFFFF

    async def set_argument(self, index: int, value: int) -> None:
        await self._gdb.set_registers({self._registers[index]: value})

    async def text_at(self, address: int) -> str:
        data = await self._gdb.read_host_string(address, MAX_TEXT_BYTES)
        return data.decode("utf-8", "surrogateescape")

    async def pointers_at(self, address: int, count: int) -> list[int]:
        """`count` is a C int, whose register may hold anything in its upper half."""
        count = count & 0xFFFFFFFF if address and not count & 0x80000000 else 0
        data = await self._gdb.read_host_memory(address, 8 * count) if count else b""
        return [pointer for (pointer,) in struct.iter_unpack("<Q", data)]

    async def is_among(self, text: str, address: int, count: int) -> bool:
        """Much faster than reading a long list of texts."""
        wanted = text.encode() + b"\0"
        pointers = await self.pointers_at(address, count)
        return wanted in await self._gdb.read_host_pieces(pointers, len(wanted))
