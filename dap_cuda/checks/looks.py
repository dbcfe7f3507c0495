"""One look at the GPU: who waits, and whether anyone is left who could end the wait."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from dap_cuda.cuda import registers
from dap_cuda.cuda.coordinates import GpuKey, linear
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.inspection.waiting.positions import Kind
from dap_cuda.inspection.waiting.waits import Lanes, Waits
from dap_cuda.protocol.cuda import Coordinates, Dim3, Kernel, Warp
from dap_cuda.sass.spin_loops import KEPT_BY_CALLEE

_MOST_KERNELS = 32
# A stack costs a few milliseconds, and a full GPU has thousands of warps.
_MOST_WITH_STACKS = 16
_MOST_SAMPLES = 32
_VALUE = re.compile(r"U?R\d+")
_WITHIN_BLOCK = (Kind.WARP_SYNC, Kind.JOIN, Kind.BARRIER)

Block = list[Lanes]


class State(Enum):
    # Someone runs who may end the wait.
    BUSY = auto()
    # Every thread on the GPU waits, or every thread of a block waits for the others.
    ALL_WAIT = auto()
    BLOCK_WAITS = auto()
    # Lanes of a warp wait for each other, so that none can ever go on.
    DEADLOCK = auto()


@dataclass
class Look:
    state: State
    # The one to tell of, and all that were read.
    block: Block
    blocks: list[Block]
    # Of some of the threads, by frame and name.
    registers: dict[GpuKey, dict[tuple[int, str], str]] = field(default_factory=dict)

    @property
    def involved(self) -> list[Lanes]:
        blocks = self.blocks if self.state is State.ALL_WAIT else [self.block]
        return [lanes for block in blocks for lanes in block]

    @property
    def polls_memory(self) -> bool:
        """Whether the host, or a kernel that is yet to start, could end the wait."""
        spins = (each.position for each in self.involved if not each.position.library)
        return any(each.polls_memory for each in spins)

    @property
    def may_await_host(self) -> bool:
        everyone = [lanes.position for block in self.blocks for lanes in block]
        running = [each for each in everyone if each.kind is Kind.RUNNING]
        is_polling = self.state is State.BUSY and all(each.is_polling for each in running)
        return is_polling or (self.state is State.ALL_WAIT and self.polls_memory)

    def is_same_as(self, earlier: "Look") -> bool:
        return _places(self.involved) == _places(earlier.involved) and (
            self.state is earlier.state and self.registers == earlier.registers
        )


@dataclass
class Looks:
    selector: Selector
    grid: Grid
    waits: Waits
    # A thread that stands at a breakpoint is held by the debugger.
    is_breakpoint: Callable[[int], object]

    async def take(self, focus: GpuKey, kernels: list[Kernel]) -> Look | None:
        """Reads a block of each kernel, and the rest of the GPU only if all in those wait."""
        self.waits.is_on = True
        blocks = [await self.waits.in_block(focus.kernel, focus.block)]
        for kernel in [each for each in kernels if each.kernel != focus.kernel][:_MOST_KERNELS]:
            if found := await self.selector.find(Coordinates(kernel=kernel.kernel)):
                blocks.append(await self.waits.in_block(found.kernel, found.block))
        if not all(blocks):
            return None
        if not (self._stuck_block(blocks) or any(map(self._runs, blocks))):
            blocks += await self._rest(kernels, blocks)
        state = State.BUSY if any(map(self._runs, blocks)) else State.ALL_WAIT
        look = Look(*self._stuck_block(blocks) or (state, blocks[0]), blocks)
        if look.state in (State.ALL_WAIT, State.BLOCK_WAITS):
            look.registers = await self.registers_of(look.involved)
        return look

    def _runs(self, block: Block) -> bool:
        return any(e.position.kind is Kind.RUNNING or self.is_breakpoint(e.pc) for e in block)

    def _stuck_block(self, blocks: list[Block]) -> tuple[State, Block] | None:
        for block in blocks:
            if deadlocked(block):
                return State.DEADLOCK, block
        for block in blocks:
            if all(e.position.kind in _WITHIN_BLOCK for e in block) and not self._runs(block):
                return State.BLOCK_WAITS, block
        return None

    async def _rest(self, kernels: list[Kernel], known: list[Block]) -> list[Block]:
        """Up to the first in which someone runs."""
        warps: dict[tuple[int, Dim3], list[Warp]] = defaultdict(list)
        by_number = {each.kernel: each for each in kernels}
        for warp in await self.grid.warps():
            if warp.kernel in by_number:
                warps[warp.kernel, warp.block].append(warp)
        for block in known:
            warps.pop((block[0].kernel.kernel, block[0].block), None)
        # One that works while the others wait is at an address of its own.
        crowd = Counter(warp.pc for each in warps.values() for warp in each)
        blocks: list[Block] = []
        for own in sorted(warps.values(), key=lambda each: min(crowd[warp.pc] for warp in each)):
            is_quick = len(blocks) >= _MOST_WITH_STACKS
            blocks.append(await self.waits.among(by_number[own[0].kernel], own, is_quick))
            if self._runs(blocks[-1]):
                break
        return blocks

    async def registers_of(self, everyone: list[Lanes]) -> dict[GpuKey, dict[tuple[int, str], str]]:
        """A thread that has moved and come back to the same wait has a new count, or new data."""
        spins = [each.position.spin for each in everyone if each.position.spin]
        # All the lanes of a warp share these, wherever they are.
        shared = {name for each in spins for name in each.written if name.startswith("U")}
        has_calls = any(each.has_calls for each in spins)
        found: dict[GpuKey, dict[tuple[int, str], str]] = {}
        for lanes in _samples(everyone):
            spin, levels = lanes.position.spin, lanes.position.levels
            kept = found[lanes.first] = {}
            for depth, level in enumerate(levels):
                async with self.selector.at(lanes.first, level) as gdb:
                    values = await registers.values(gdb)
                names = set(filter(_VALUE.fullmatch, values)) - shared
                if depth or (spin and spin.has_calls):
                    names &= KEPT_BY_CALLEE
                names -= spin.written if spin and not depth else set()
                names -= {each for each in names if has_calls and each.startswith("U")}
                kept |= {(depth, name): values[name] for name in names}
        return found


def deadlocked(block: Block) -> list[Lanes]:
    """Two sets of lanes, each of which waits for the other at a sync of its own."""
    syncs = [each for each in block if each.position.kind is Kind.WARP_SYNC]
    for one in syncs:
        # Syncs at two addresses can match only if both are of the collective form.
        sync = one.position.instruction
        if not sync or sync.modifiers != ("ALL",) or sync.guard:
            continue
        for other in syncs:
            is_sure = other.position.instruction and not other.position.instruction.guard
            if is_sure and other.warp == one.warp and other.awaited & one.mask:
                return [one, other]
    return []


def _order(lanes: Lanes) -> tuple[int, int, int]:
    return lanes.kernel.kernel, linear(lanes.block, lanes.kernel.grid_dim), lanes.ranks[0]


def _places(everyone: Iterable[Lanes]) -> Counter[object]:
    """The mask of each warp's lanes at each wait. They may be apart within a spin loop."""
    masks: Counter[object] = Counter()
    for each in everyone:
        masks[each.kernel.kernel, each.block, each.warp, each.position.addresses] |= each.mask
    return masks


def _samples(everyone: list[Lanes]) -> list[Lanes]:
    """Some from each place, spread over the grid."""
    by_place: dict[tuple[int, ...], dict[object, Lanes]] = defaultdict(dict)
    for each in sorted(everyone, key=_order):
        warp = each.kernel.kernel, each.block, each.warp
        by_place[each.position.addresses].setdefault(warp, each)
    share = max(_MOST_SAMPLES // len(by_place), 1)
    groups = ([*each.values()] for each in by_place.values())
    return [each for alike in groups for each in alike[:: math.ceil(len(alike) / share)]]
