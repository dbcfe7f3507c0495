"""Memory in the program for the text and options that replace its own."""

import contextlib
import mmap

from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbError

SIZE = 64 << 20


class Scratch:
    """A ring: NVRTC copies what it is given, so each piece is needed for one call only."""

    def __init__(self, gdb: Gdb) -> None:
        self._gdb = gdb
        self._base: int | None = None
        self._used = 0

    async def reserve(self) -> None:
        """Call as the program starts.

        Later, a call into the program could be cut short by a breakpoint in another thread or in
        a running kernel. A failure is left for `put` to report, as most programs never need this.
        """
        self._base = None
        with contextlib.suppress(GdbError):
            await self._map()

    async def put(self, data: bytes) -> int:
        base = self._base or await self._map()
        if self._used + len(data) > SIZE:
            self._used = 0
        address = base + self._used
        self._used += -(-len(data) // 8) * 8
        await self._gdb.write_host_memory(address, data)
        return address

    async def _map(self) -> int:
        # Read-only pages cost nothing until the debugger writes to them, which it still can.
        self._base = await self._gdb.map_memory(SIZE, mmap.PROT_READ)
        return self._base
