"""A kernel's machine code, read once for each function. Needs a thread of the kernel selected."""

import asyncio
import re

from dap_cuda.cuda.regions import Regions
from dap_cuda.gdb import disassembly
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.listings import Listings
from dap_cuda.sass.flow import Function, Loop
from dap_cuda.sass.instructions import Instruction
from dap_cuda.sass.spin_loops import Spin, spin_of

_MOST_CALLEES = 12
# With -G this is a dozen calls deep, and passes its result through memory.
_ATOMIC_LOAD = re.compile(r"cuda::[^(]*__atomic\w+<.*>::(?:load|operator )")
_LOAD = Instruction.parse(0, "LD.E.STRONG.SYS R4, [R4]")


class Code:
    def __init__(self, gdb: Gdb, regions: Regions, listings: Listings) -> None:
        self.regions = regions
        self._gdb = gdb
        self._listings = listings
        self._functions: list[Function] = []
        self._spins: dict[int, Spin | None] = {}

    async def function_at(self, address: int) -> Function:
        if known := next((each for each in self._functions if address in each.at), None):
            return known
        # One listing of the module costs as much as that of each function.
        if listing := await self._listings.prepare(address):
            await asyncio.wait([listing])
        code = await disassembly.function_around(self._gdb, address)
        parsed = [Instruction.parse(each.address, each.text) for each in code]
        if all(each.address != address for each in parsed):
            parsed = [Instruction.parse(address, "JMP")]
        self._functions.append(function := Function(parsed))
        return function

    async def spin_of(self, loop: Loop) -> Spin | None:
        if loop.head not in self._spins:
            calls = [at for at, each in loop.code.items() if each.is_call]
            callees = {at: code for at in calls if (code := await self._run_by(at))}
            self._spins[loop.head] = spin_of(loop, callees)
        return self._spins[loop.head]

    async def _run_by(self, address: int) -> list[Instruction]:
        """All that a call may run. Nothing if that is not known, or has a loop or a barrier."""
        first = await self.regions.call_at(address)
        if first and _ATOMIC_LOAD.match(await self._name_at(first.callee)):
            return [_LOAD]
        code: list[Instruction] = []
        pending = [first]
        for _ in range(_MOST_CALLEES):
            if not (call := pending.pop()) or not call.callee or call.may_wait:
                break
            own = (await self.function_at(call.callee)).at.values()
            code += own
            pending += [await self.regions.call_at(each.address) for each in own if each.is_call]
            if not pending:
                return code
        return []

    async def _name_at(self, address: int) -> str:
        return await self._gdb.describe_addresses([address]) if address else ""
