"""Tells a thread that has come to a breakpoint from one that has not yet left it.

Part of a warp that waits at a barrier for the rest hits the breakpoint there once more, and a stop
can come before the other warps have moved. No table of cuda-gdb's says so. A thread with the same
stack as before has not left, unless a loop can have brought it back. In a loop not even equal
registers prove it, as the counter may be in memory, and it is better to report a thread twice than
to miss it.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from dap_cuda.cuda import registers
from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.functions import Functions
from dap_cuda.gdb.process import GdbError

_DEEPEST = 64

Stack = tuple[int, ...]


class _Place(NamedTuple):
    is_in_loop: bool
    joins_warp: bool


class _Sighting(NamedTuple):
    stack: Stack
    # Kept only while the thread may have to wait for the rest of its warp.
    registers: tuple[str, ...] | None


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

    async def is_new(self, breakpoint: int, thread: GpuKey, is_warp_split: bool) -> bool:
        stack = tuple(each.address for each in await self._selector.frames(thread, _DEEPEST))
        before = self._seen[thread.kernel].get((breakpoint, thread))
        if before and before.stack != stack:
            before = None
        place = (
            await self._place(thread, stack) if before else self._places[thread.kernel].get(stack)
        )
        may_wait = is_warp_split and (place is None or place.joins_warp)
        had_to_wait = bool(before and before.registers and place and place.joins_warp)
        held = await self._registers(thread) if may_wait or had_to_wait else None
        self._seen[thread.kernel][breakpoint, thread] = _Sighting(stack, held if may_wait else None)
        if not (before and place):
            return True
        return place.is_in_loop and not (had_to_wait and held == before.registers)

    async def _registers(self, thread: GpuKey) -> tuple[str, ...]:
        """The uniform ones are left out, as the warp's other lanes change them."""
        async with self._selector.at(thread) as gdb:
            held = await registers.values(gdb)
        return tuple(value for name, value in held.items() if name.startswith("R"))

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
