"""Which lanes of a faulted warp made the bad access.

The GPU names the warp and the instruction, but stops some instructions later. So for each lane this
works out what it may have run since, and which registers still hold what they held then. From those
it computes the lane's address again, and tests whether the GPU has memory there.
"""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, replace

from dap_cuda.cuda.coordinates import GpuKey, linear
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.functions import Functions
from dap_cuda.cuda.grid import WARP_SIZE, Grid
from dap_cuda.cuda.lane_values import WINDOW, Constants, LaneValues
from dap_cuda.cuda.memory import Memory
from dap_cuda.cuda.verdicts import Evidence, Finding, LaneGroup, name_culprits
from dap_cuda.gdb.commands import Gdb, c_evaluation
from dap_cuda.protocol.cuda import Coordinates, GpuThread, Kernel
from dap_cuda.sass.flow import Route
from dap_cuda.sass.instructions import Access, Instruction
from dap_cuda.sass.trace import Term, Trace

Halves = tuple[Term, Term]
Stack = tuple[int, ...]

_DEEPEST_CALL = 8
_CALLERS_TRACED = 2
# No allocation has an address outside this range.
_POSSIBLE = range(1 << 16, 1 << 57)
# How many additions to look back through for the pointer that an address was made from.
_BASE_DEPTH = 3
_UNTRACEABLE = Route((Instruction.parse(0, "CALL"),), is_certain=False)


@dataclass(frozen=True)
class Report:
    kernel: Kernel
    access: Access
    culprits: tuple[Evidence, ...]
    # Whether every other lane of the warp is known to be innocent.
    is_complete: bool


class LaneAnalysis:
    """One fault's. It leaves the selected thread changed."""

    def __init__(
        self, gdb: Gdb, selector: Selector, grid: Grid, memory: Memory, is_live: bool
    ) -> None:
        self._gdb = gdb
        self._selector = selector
        self._grid = grid
        self._memory = memory
        self._is_live = is_live
        self._constants = Constants(gdb)
        self._functions = Functions(gdb)

    async def run(self, focus: GpuKey, address: int) -> Report | None:
        """None if the instruction at `address` is not a plain access to memory."""
        (kernel,) = await self._grid.kernels(Coordinates(kernel=focus.kernel))
        block = await self._grid.threads(Coordinates(focus.kernel, list(focus.block)))
        warp = linear(focus.thread, kernel.block_dim) // WARP_SIZE
        lanes = [row for row in block if linear(row.thread, kernel.block_dim) // WARP_SIZE == warp]
        async with self._selector.at(focus):
            self._function = await self._functions.around(address)
            (clusters,) = await self._gdb.send_all([c_evaluation("$cluster_nctarank > 1")])
        instruction = self._function.at.get(address)
        if not (instruction and instruction.access):
            return None
        self._instruction, self._access = instruction, instruction.access
        self._has_clusters = clusters.results.get("value") in ("1", "true")
        lane_groups, may_have_parted = await self._lane_groups(lanes)
        born = min(math.prod(kernel.block_dim) - warp * WARP_SIZE, WARP_SIZE)
        culprits = name_culprits(lane_groups, may_have_left=may_have_parted and len(lanes) < born)
        culprits.sort(key=lambda each: each.thread.thread[::-1])
        is_complete = all(each in culprits for group in lane_groups for each in group.suspects)
        return Report(kernel, self._access, tuple(culprits), is_complete)

    async def _lane_groups(self, lanes: list[GpuThread]) -> tuple[list[LaneGroup], bool]:
        """And whether the lanes can have gone different ways since the fault."""
        groups: dict[tuple[Stack, str], list[GpuThread]] = defaultdict(list)
        for lane in lanes:
            async with self._selector.at(GpuKey.of(lane)) as gdb:
                frames = await gdb.frames(0, _DEEPEST_CALL)
            # Inlined frames repeat an address.
            groups[tuple(dict.fromkeys(each.address for each in frames)), lane.state].append(lane)
        lane_groups, may_have_parted = [], len(groups) > 1
        for (stack, activity), group in groups.items():
            if (route := await self._route(self._instruction.address, stack)) is None:
                continue
            may_have_parted |= route.may_part or not route.is_certain
            for callers in range(_CALLERS_TRACED + 1 if route.is_certain else 1):
                trace = Trace(await self._history(stack, callers))
                found = [
                    await self._examine(each, trace, route, len(groups) == 1) for each in group
                ]
                if all(each.finding in (Finding.HARMLESS, Finding.BAD) for each in found):
                    break
            if route.is_certain or (activity == "active" and not route.may_rejoin):
                lane_groups.append(LaneGroup(found, route.is_certain))
            else:
                lane_groups += [LaneGroup([each], False) for each in found]
        return lane_groups, may_have_parted

    async def _history(self, stack: Stack, callers: int) -> list[Instruction]:
        """With -G an atomic is a call, and only the caller's registers still hold its address."""
        function, address = self._function, self._instruction.address
        history = function.history(address)
        level = next((level for level, at in enumerate(stack) if at in function.at), len(stack))
        for return_address in stack[level + 1 :][:callers]:
            if (history[0].address if history else address) != function.entry:
                break
            function = await self._functions.around(return_address)
            address = function.previous(return_address)
            history = function.history(address) + history
        return history

    async def _route(self, origin: int, stack: Stack) -> Route | None:
        """None if a lane with this stack cannot have run the instruction."""
        function = self._function
        inside = [level for level, address in enumerate(stack) if address in function.at]
        if not inside:
            return _UNTRACEABLE
        level = inside[0]
        # Under the top frame, an address is that of the instruction after a call.
        position = function.previous(stack[level]) if level else stack[0]
        if position == origin:
            return _UNTRACEABLE if function.is_in_loop(origin) else Route((), False)
        if (route := function.route(origin, position)) is None:
            return _UNTRACEABLE if len(inside) > 1 or function.leads_to(origin, "RET") else None
        passed = list(route.passed)
        for depth, address in enumerate(stack[:level] if route.is_certain else ()):
            callee = await self._functions.around(address)
            passed += callee.leading_to(callee.previous(address) if depth else address)
        return (
            replace(route, passed=tuple(passed)) if route.is_certain or not level else _UNTRACEABLE
        )

    async def _examine(
        self, lane: GpuThread, trace: Trace, route: Route, is_converged: bool
    ) -> Evidence:
        key = GpuKey.of(lane)
        guard, halves = trace.guard(self._instruction), trace.address(self._instruction)
        async with self._selector.at(key):
            state = await self._state(lane, trace, route, is_converged)
            if not await state.fits():
                # In a lane that is sure to have run the code, the mistake is this module's.
                return Evidence(key, Finding.UNKNOWN if route.is_certain else Finding.ELSEWHERE)
            if (holds := await state.value(guard)) == 0 and await state.fits():
                return Evidence(key, Finding.HARMLESS)
            address = await state.address(halves)
            if address is None or not await state.fits():
                return Evidence(key, Finding.UNKNOWN)
            finding = await self._judge(state, halves, address)
        if finding is not Finding.HARMLESS and not holds:
            finding = Finding.DOUBTFUL
        elif finding is not Finding.HARMLESS and state.has_reread:
            finding = (
                finding if await _is_borne_out(state, halves[1], address) else Finding.DOUBTFUL
            )
        return Evidence(key, finding, address, state.has_reread)

    async def _state(
        self, lane: GpuThread, trace: Trace, route: Route, is_converged: bool
    ) -> LaneValues:
        lost, own = route.overwritten, self._instruction.writes
        kept = set() if lost is None or own is None else trace.registers.keys() - lost - set(own)
        # The uniform registers are the whole warp's, so another branch may have changed them.
        names = [name for name in sorted(kept) if is_converged or not name.startswith("U")]
        replies = await self._gdb.send_all(c_evaluation(f"${name}") for name in names)
        observed = [
            (trace.registers[name], int(text))
            for name, reply in zip(names, replies, strict=True)
            if re.fullmatch(r"\d+", text := reply.results.get("value", ""))
        ]
        stores = trace.stores + route.stores
        return LaneValues(lane, observed, stores, self._memory, self._constants)

    async def _judge(self, state: LaneValues, halves: Halves, address: int) -> Finding:
        space, are_readable = self._access.space, self._memory.are_readable
        if address % self._access.size:
            return Finding.BAD
        if space in ("shared", "local"):
            if any(await are_readable(space, [address, address % WINDOW])):
                return Finding.HARMLESS
            # cuda-gdb cannot read the shared memory of the other blocks in a cluster.
            return Finding.DOUBTFUL if self._has_clusters and space == "shared" else Finding.BAD
        if address not in _POSSIBLE:
            return Finding.BAD
        for each in dict.fromkeys(["global", space]):
            if all(await are_readable(each, [address])):
                return Finding.HARMLESS
        if await self._memory.is_hidden(address):
            return Finding.HARMLESS
        if self._memory.is_host_memory(address):
            return Finding.HOST_MEMORY
        if self._has_clusters and space == "generic":
            return Finding.DOUBTFUL
        # A dump need not hold all memory, but an index that leaves what it does hold is bad.
        is_sure = self._is_live or await self._has_good_base(state, [halves])
        return Finding.BAD if is_sure else Finding.DOUBTFUL

    async def _has_good_base(self, state: LaneValues, pairs: list[Halves]) -> bool:
        for _ in range(_BASE_DEPTH):
            pairs = [
                (low, high)
                for lower, upper in pairs
                if all(each.formula and not each.is_choice for each in (lower, upper))
                for low in lower.inputs
                for high in upper.inputs
            ]
            bases = {await state.address(each) or 0 for each in pairs}
            if any(await self._memory.are_readable("global", [at for at in bases if at >> 32])):
                return True
        return False


async def _is_borne_out(state: LaneValues, high: Term, address: int) -> bool:
    """Whether the upper half of the address is still in its register, and bad by itself."""
    if not state.is_observed(high):
        return False
    # An index that leaves the 4 GiB around its pointer changes that half.
    summands = {await state.value(each) for each in high.inputs}
    return address >> 32 == 0 or (high.formula is not None and address >> 32 not in summands)
