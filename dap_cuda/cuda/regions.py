"""The machine code that a GPU thread runs in one step, and whether its warp can run that alone.

To step, cuda-gdb runs one warp and waits for it, and nothing can interrupt that wait. So it is
left only the code that is sure to end with the rest of the GPU standing still.
"""

import contextlib
import graphlib
import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.names import qualified_name
from dap_cuda.gdb import disassembly
from dap_cuda.gdb.breakpoints import at_address
from dap_cuda.gdb.call_graph import Call, Summary, summarise
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Frame
from dap_cuda.linux import system
from dap_cuda.mi.quoting import on_console
from dap_cuda.protocol.cuda import Coordinates
from dap_cuda.sass.flow import targets
from dap_cuda.sass.instructions import INSTRUCTION_BYTES, Instruction

# How many instructions are looked at beyond a step's own.
_MOST_AHEAD = 512
_ENDS = ("RET", "EXIT")
_LINE = re.compile(r'Line (\d+) of "(.*)" starts at address 0x\w+ .* ends at (0x\w+)')


class Line(NamedTuple):
    """Where an instruction is from. `end` is the address after its row in the line table."""

    file: str
    number: int
    end: int


@dataclass
class Region:
    """What a thread can run from one address, and the addresses at which it then leaves."""

    code: dict[int, Instruction] = field(default_factory=dict)
    following: dict[int, list[int]] = field(default_factory=dict)

    @property
    def exits(self) -> list[int]:
        return sorted({to for each in self.following.values() for to in each} - self.code.keys())

    @property
    def has_loop(self) -> bool:
        try:
            graphlib.TopologicalSorter(self.following).prepare()
        except graphlib.CycleError:
            return True
        return False

    @property
    def ends(self) -> list[int]:
        """The instructions from which it is not known where the thread goes."""
        return [at for at, each in self.code.items() if each.is_indirect or each.opcode in _ENDS]


def function_of(frame: Frame) -> tuple[str, str]:
    return qualified_name(frame.function), os.path.basename(frame.file)


class Regions:
    """Needs a thread of the kernel selected. It keeps what it has read of that kernel's code."""

    def __init__(self, gdb: Gdb, grid: Grid, kernel: int) -> None:
        self.kernel = kernel
        self._gdb = gdb
        self._grid = grid
        self._code: dict[int, tuple[Instruction, Line]] = {}
        self._functions: dict[Line, tuple[str, str]] = {}
        self._calls: dict[int, Call] = {}
        self._summaries: dict[str, Summary] = {}
        self._polling: dict[int, bool] = {}

    async def at(self, address: int) -> tuple[Instruction, Line]:
        if address not in self._code:
            line = await self.line_at(address)
            with contextlib.suppress(GdbError):
                for each in await disassembly.between(self._gdb, address, line.end):
                    self._code[each.address] = Instruction.parse(each.address, each.text), line
        unknown = Instruction.parse(address, "JMP"), Line("", 0, address + INSTRUCTION_BYTES)
        return self._code.get(address, unknown)

    async def line_at(self, address: int) -> Line:
        (reply,) = await self._gdb.send_all([on_console(f"info line *{address:#x}")])
        if found := _LINE.search(reply.console):
            return Line(found[2], int(found[1]), int(found[3], 16))
        return Line("", 0, address + INSTRUCTION_BYTES)

    async def function_at(self, address: int) -> tuple[str, str]:
        """The innermost that is inlined there. With line tables only, it is the outermost."""
        _, line = await self.at(address)
        if line not in self._functions:
            name = (await self._gdb.breakpoints.probe(at_address(address))).function
            self._functions[line] = qualified_name(name), os.path.basename(line.file)
        return self._functions[line]

    async def call_at(self, address: int) -> Call | None:
        """None if it is not known where the call goes."""
        if address not in self._calls:
            await self.summary_at(address)
        return self._calls.get(address)

    async def walk(self, start: int, is_inside: Callable[[int], Awaitable[bool]]) -> Region:
        """The instruction at `start` is always inside."""
        region, pending = Region(), [start]
        while pending:
            address = pending.pop()
            if address not in region.code and (address == start or await is_inside(address)):
                instruction = region.code[address] = (await self.at(address))[0]
                next_one = [] if instruction.is_indirect else [address + INSTRUCTION_BYTES]
                region.following[address] = targets(instruction, next_one)
                pending += region.following[address]
        return region

    async def needs_others(self, thread: GpuKey, start: int, region: Region) -> bool:
        """Whether the rest of the GPU has to run while the thread goes through the region."""
        calls = await self._calls_in(region)
        # The driver prints when the GPU is suspended, which it is not after a step.
        if region.has_loop or any(not each or each.may_wait or each.prints for each in calls):
            return True
        function = await self.summary_at(start)
        polls = [each.polls for each in calls if each] + [e.polls for e in region.code.values()]
        if function.has_loop and any(polls):
            return True
        # A warp that waits at a barrier stands at the instruction after it.
        last = (
            [] if await self._gdb.is_at_entry() else [(await self.at(start - INSTRUCTION_BYTES))[0]]
        )
        barriers = [each for each in [*last, *region.code.values()] if each.waits_at_barrier]
        # If the warp is split, cuda-gdb may run its other lanes first, until all meet again.
        may_spin = function.has_loop and await self._polls(function)
        if may_spin and any(len(each) > 1 for each in region.following.values()):
            return True
        if not (barriers or may_spin):
            return False
        warps = await self._grid.warps(Coordinates(thread.kernel, list(thread.block)))
        if any(int(each.diverged_lanes_mask, 16) for each in warps):
            return True
        if not all(each.is_block_barrier for each in barriers):
            return True
        others = sorted({int(each.pc, 16) for each in warps} - {start}) if barriers else []
        return not all([await self._reaches_barrier(each) for each in others])

    async def leads_to_wait(self, start: int, is_inside: Callable[[int], Awaitable[bool]]) -> bool:
        """Whether a polling loop or a barrier of its own kind comes soon."""
        budget = iter(range(_MOST_AHEAD))

        async def is_near(address: int) -> bool:
            return next(budget, None) is not None and await is_inside(address)

        code = (await self.walk(start, is_near)).code.values()
        return any(e.polls or (e.waits_at_barrier and not e.is_block_barrier) for e in code)

    async def _reaches_barrier(self, start: int) -> bool:
        """Or the kernel's end. cuda-gdb takes the block's other warps there as it steps one."""
        budget = iter(range(_MOST_AHEAD))

        async def is_on_the_way(address: int) -> bool:
            is_barrier = (await self.at(address))[0].is_block_barrier
            return not is_barrier and next(budget, None) is not None

        if (await self.at(start))[0].is_block_barrier:
            return True
        region = await self.walk(start, is_on_the_way)
        return not (
            next(budget, None) is None
            or region.has_loop
            or any(each.waits_at_barrier for each in region.code.values())
            or any(region.code[each].opcode != "EXIT" for each in region.ends)
            or any(not each or each.may_wait for each in await self._calls_in(region))
        )

    async def _polls(self, function: Summary) -> bool:
        if function.start not in self._polling:
            code = await disassembly.between(self._gdb, function.start, function.end)
            parsed = [Instruction.parse(each.address, each.text) for each in code]
            self._polling[function.start] = any(
                [e.polls for e in parsed] + [e.polls for e in function.calls]
            )
        return self._polling[function.start]

    async def _calls_in(self, region: Region) -> list[Call | None]:
        return [await self.call_at(at) for at, each in region.code.items() if each.is_call]

    async def summary_at(self, address: int) -> Summary:
        """That of the function around the address."""
        if known := [e for e in self._summaries.values() if e.start <= address < e.end]:
            return known[0]
        section, module = await self._gdb.section_at(address) or ("", "")
        if not (module and (read := system.parse_file(summarise, module, section))):
            return Summary(0, 0, True, [])
        start, end, has_loop, rows = read
        summary = self._summaries[section] = Summary(start, end, has_loop, [Call(*e) for e in rows])
        self._calls |= {each.address: each for each in summary.calls}
        return summary
