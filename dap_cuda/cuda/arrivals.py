"""Tells a thread that has come to a breakpoint from one that has not yet left it.

A resume can leave a warp where it stood: it may turn to its other lanes first, or wait for them at
a barrier, or the next stop may come before it has moved. No table of cuda-gdb's says so. A thread
with the same stack as before has not left, unless a loop can have brought it back. In a loop not
even equal registers prove it, as the counter may be in memory.
"""

from collections import defaultdict
from collections.abc import Collection
from enum import Enum, auto
from typing import NamedTuple

from dap_cuda.cuda import registers
from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.functions import Functions
from dap_cuda.gdb.process import GdbError

_DEEPEST = 64

Stack = tuple[int, ...]


class Arrival(Enum):
    NEW = auto()
    OLD = auto()
    UNSURE = auto()


class _Place(NamedTuple):
    is_in_loop: bool
    joins_warp: bool


class _Sighting(NamedTuple):
    stack: Stack
    registers_hash: int
    is_warp_split: bool


class Arrivals:
    def __init__(self, selector: Selector) -> None:
        self._selector = selector
        # By kernel, then by breakpoint id and thread.
        self._seen: dict[int, dict[tuple[int, GpuKey], _Sighting]] = defaultdict(dict)
        self._places: dict[int, dict[Stack, _Place]] = defaultdict(dict)

    def keep_only(self, kernels: Collection[int]) -> None:
        for table in (self._seen, self._places):
            for ended in table.keys() - kernels:
                del table[ended]

    async def note(self, breakpoint: int, thread: GpuKey, is_warp_split: bool) -> Arrival:
        stack = tuple(each.address for each in await self._selector.frames(thread, _DEEPEST))
        now = _Sighting(stack, await self._registers_hash(thread), is_warp_split)
        seen = self._seen[thread.kernel]
        before, seen[breakpoint, thread] = seen.get((breakpoint, thread)), now
        if before is None or before.stack != stack:
            return Arrival.NEW
        place = await self._place(thread, stack)
        if not place.is_in_loop:
            return Arrival.OLD
        if before.registers_hash != now.registers_hash:
            return Arrival.NEW
        return Arrival.OLD if place.joins_warp and before.is_warp_split else Arrival.UNSURE

    async def _registers_hash(self, thread: GpuKey) -> int:
        """The uniform ones are left out, as the warp's other lanes change them."""
        async with self._selector.at(thread) as gdb:
            held = await registers.values(gdb)
        return hash(tuple(value for name, value in held.items() if name.startswith("R")))

    async def _place(self, thread: GpuKey, stack: Stack) -> _Place:
        known = self._places[thread.kernel]
        if stack not in known:
            async with self._selector.at(thread) as gdb:
                known[stack] = await _read_place(Functions(gdb), stack)
        return known[stack]


async def _read_place(functions: Functions, stack: Stack) -> _Place:
    try:
        in_loops = [(await functions.around(at)).is_in_loop(at) for at in stack]
        instruction = (await functions.around(stack[0])).at[stack[0]]
    except (GdbError, LookupError):
        return _Place(is_in_loop=True, joins_warp=False)
    return _Place(any(in_loops) or len(stack) == _DEEPEST, instruction.joins_warp)
