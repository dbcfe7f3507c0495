"""Who waits where in a block. A thread at a barrier waits only if someone has not come."""

import contextlib
import re
from dataclasses import dataclass, replace

import msgspec

from dap_cuda.cuda.coordinates import GpuKey, linear, pad, unlinear
from dap_cuda.cuda.focus import Selector, ThreadGone
from dap_cuda.cuda.grid import WARP_SIZE, Grid
from dap_cuda.cuda.regions import Regions
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.inline_chains import InlineChains
from dap_cuda.gdb.listings import Listings
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Frame
from dap_cuda.inspection.waiting.code import Code
from dap_cuda.inspection.waiting.positions import Kind, Position, Positions
from dap_cuda.protocol.cuda import Coordinates, Dim3, Kernel, Warp

ALL_LANES = (1 << WARP_SIZE) - 1
_DEEPEST = 64
# Where constant bank 0 has blockDim and then gridDim: up to Hopper, and from Blackwell.
_DIMENSIONS = (0, 0x360)

Choice = tuple[Position | None, Position]


@dataclass(frozen=True)
class Lanes:
    """Those of one warp that are at one place."""

    kernel: Kernel
    block: Dim3
    # Its number in the block, which is not the one in the SM.
    warp: int
    mask: int
    pc: int
    position: Position
    # The lanes that they wait for, at a sync of the warp.
    awaited: int = 0

    @property
    def ranks(self) -> list[int]:
        return [self.warp * WARP_SIZE + lane for lane in lanes_in(self.mask)]

    @property
    def first(self) -> GpuKey:
        return _thread(self.kernel, self.block, self.warp, lanes_in(self.mask)[0])


class Waits:
    """At a breakpoint or after a step, a thread after a barrier has passed it. So this is off
    but at a pause, which finds threads wherever they are."""

    def __init__(
        self, gdb: Gdb, selector: Selector, grid: Grid, chains: InlineChains, listings: Listings
    ) -> None:
        self._gdb = gdb
        self._selector = selector
        self._grid = grid
        self._chains = chains
        self._listings = listings
        self._positions: dict[int, Positions] = {}
        self.is_on = False
        self._kernels: dict[int, Kernel] = {}
        self._blocks: dict[tuple[int, Dim3], list[Lanes]] = {}
        self._choices: dict[tuple[int, tuple[int, ...]], Choice] = {}

    def clear(self) -> None:
        """Call when the program is to move."""
        self.is_on, self._blocks = False, {}

    async def kernels(self) -> list[Kernel]:
        """Those on the GPU. What was read of the others is dropped."""
        kernels = [await self._with_true_grid(each) for each in await self._grid.kernels()]
        numbers = self._kernels = {each.kernel: each for each in kernels}
        self._positions = {k: v for k, v in self._positions.items() if k in numbers}
        self._choices = {k: v for k, v in self._choices.items() if k[0] in numbers}
        return kernels

    async def top_frame(self, thread: GpuKey) -> Frame | None:
        """That of a thread which waits, on the line of its wait."""
        position = await self.position_of(thread)
        return position.top if position and position.kind is not Kind.RUNNING else None

    async def position_of(self, thread: GpuKey) -> Position | None:
        with contextlib.suppress(GdbError, ThreadGone):
            for lanes in await self.in_block(thread.kernel, thread.block) if self.is_on else ():
                warp, lane = divmod(linear(thread.thread, lanes.kernel.block_dim), WARP_SIZE)
                if lanes.warp == warp and lanes.mask >> lane & 1:
                    return lanes.position
        return None

    async def in_block(self, kernel: int, block: Dim3) -> list[Lanes]:
        if (kernel, block) not in self._blocks:
            self._blocks[kernel, block] = []
            warps = await self._grid.warps(Coordinates(kernel, list(block)))
            if warps and kernel in self._kernels:
                self._blocks[kernel, block] = await self.among(self._kernels[kernel], warps)
        return self._blocks[kernel, block]

    async def among(self, kernel: Kernel, warps: list[Warp], is_quick: bool = False) -> list[Lanes]:
        """`warps` are all those of one block. If it is to be quick, an address that has been
        reached from only one place so far is taken to have been reached from there again."""
        choices: list[tuple[Lanes, Position]] = []
        for warp, masks in zip(warps, await self._grid.lanes_by_pc(warps), strict=True):
            number = linear(warp.first_active_thread, kernel.block_dim) // WARP_SIZE
            for pc, mask in masks.items():
                seen = self._seen_at(kernel.kernel, pc) if is_quick else []
                parts = [(mask, seen[0])] if len(seen) == 1 else None
                parts = parts or await self._by_stack(kernel, warp.block, number, mask, pc)
                for part, (blocked, moving) in parts:
                    lanes = Lanes(kernel, warp.block, number, part, pc, blocked or moving)
                    choices.append((lanes, moving))
        choices.sort(key=lambda each: (each[0].warp, each[0].mask & -each[0].mask))
        everyone = [lanes for lanes, _ in choices]
        return [
            await self._waiting(lanes, everyone) or replace(lanes, position=moving)
            for lanes, moving in choices
        ]

    async def _with_true_grid(self, kernel: Kernel) -> Kernel:
        """cuda-gdb says that the grid of a cooperative launch has one block."""
        if kernel.grid_dim != (1, 1, 1) or not await self._selector.find(
            Coordinates(kernel.kernel)
        ):
            return kernel
        for offset in _DIMENSIONS:
            with contextlib.suppress(GdbError):
                bank = f"(@global unsigned*)$_cuda_const_bank(0, {offset})"
                words = re.findall(r"\d+", await self._gdb.evaluate(f"*{bank}@6"))
                if tuple(map(int, words[:3])) == kernel.block_dim:
                    return msgspec.structs.replace(kernel, grid_dim=pad([*map(int, words[3:])]))
        return kernel

    def _seen_at(self, kernel: int, pc: int) -> list[Choice]:
        return [
            v for (number, stack), v in self._choices.items() if (number, stack[0]) == (kernel, pc)
        ]

    async def _by_stack(
        self, kernel: Kernel, block: Dim3, warp: int, mask: int, pc: int
    ) -> list[tuple[int, Choice]]:
        """In a function such as __syncwarp, each lane may have come from another line."""

        async def choice_of(lane: int) -> Choice:
            return await self._choice(_thread(kernel, block, warp, lane), pc)

        lanes = lanes_in(mask)
        if (first := await choice_of(lanes[0])) is await choice_of(lanes[-1]):
            return [(mask, first)]
        choices = {lane: await choice_of(lane) for lane in lanes}
        distinct = {id(each): each for each in choices.values()}.values()
        return [(sum(1 << k for k, v in choices.items() if v is each), each) for each in distinct]

    async def _choice(self, thread: GpuKey, pc: int) -> Choice:
        # In the kernel's own function, the address decides the whole stack.
        if known := self._choices.get((thread.kernel, (pc,))):
            return known
        async with self._selector.at(thread) as gdb:
            frames = await gdb.frames(0, _DEEPEST)
            key = thread.kernel, tuple(dict.fromkeys(each.address for each in frames))
            if key not in self._choices:
                self._choices[key] = await self._positions_in(thread.kernel).of(frames)
        return self._choices[key]

    def _positions_in(self, kernel: int) -> Positions:
        if kernel not in self._positions:
            code = Code(self._gdb, Regions(self._gdb, self._grid, kernel), self._listings)
            self._positions[kernel] = Positions(code, self._chains)
        return self._positions[kernel]

    async def _waiting(self, lanes: Lanes, everyone: list[Lanes]) -> Lanes | None:
        """None if they are free to go on."""
        position = lanes.position
        elsewhere = [each for each in everyone if each.position.addresses != position.addresses]
        if position.kind in (Kind.WARP_SYNC, Kind.JOIN):
            # They meet at an instruction, whoever called its function.
            apart = sum(e.mask for e in everyone if e.warp == lanes.warp and e.pc != lanes.pc)
            awaited = apart and apart & await self._mask(lanes)
            return replace(lanes, awaited=awaited) if awaited else None
        if position.kind is not Kind.BARRIER or (barrier := position.instruction) is None:
            return lanes
        if not barrier.is_block_barrier:
            return lanes
        # One that has been released stands at the same address until it is next scheduled.
        function = await self._positions_in(lanes.kernel.kernel).code.function_at(barrier.address)
        others = _in_same_call(position, elsewhere)
        is_released = all(map(_is_at_block_barrier, elsewhere)) or any(
            function.shows_past(barrier.address, each) for each in others
        )
        return None if is_released else lanes

    async def _mask(self, lanes: Lanes) -> int:
        sync = lanes.position.instruction
        if not sync or sync.opcode != "WARPSYNC" or "ALL" in sync.modifiers:
            return ALL_LANES
        if sync.operands[0].startswith("0x"):
            return int(sync.operands[0], 16)
        async with self._selector.at(lanes.first) as gdb:
            return await gdb.evaluate_integer(f"${sync.operands[0]}") & ALL_LANES


def lanes_in(mask: int) -> list[int]:
    return [lane for lane in range(WARP_SIZE) if mask >> lane & 1]


def _thread(kernel: Kernel, block: Dim3, warp: int, lane: int) -> GpuKey:
    return GpuKey(kernel.kernel, block, unlinear(warp * WARP_SIZE + lane, kernel.block_dim))


def _is_at_block_barrier(lanes: Lanes) -> bool:
    return bool(lanes.position.instruction and lanes.position.instruction.is_block_barrier)


def _in_same_call(position: Position, others: list[Lanes]) -> set[int]:
    """Where each of the others is in the function of that position, if it is in that call."""
    depth = len(position.addresses)
    tails = (each.position.addresses[-depth:] for each in others)
    return {each[0] for each in tails if each[1:] == position.addresses[1:]}
