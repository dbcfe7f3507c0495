"""What a thread may be waiting at, going by its own stack and the code there."""

import os
import re
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import pairwise

from dap_cuda.cuda.names import qualified_name
from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.gdb.inline_chains import InlineChains
from dap_cuda.gdb.records import Frame
from dap_cuda.inspection.waiting.code import Code
from dap_cuda.sass.barriers import barrier_before
from dap_cuda.sass.flow import Function
from dap_cuda.sass.instructions import INSTRUCTION_BYTES, Instruction
from dap_cuda.sass.spin_loops import Polled, Spin

# The functions of libcu++ that return only when another thread has acted.
_LIBRARY_WAIT = re.compile(r"cuda::.*::(?:wait|wait_parity|consumer_wait|acquire)")
_BARRIER_HEADER = re.compile(r"/cuda/(?:std/)?(?:__barrier/|barrier$)")
# Tiles of several warps sync there too, but with no barrier, and only within their SM.
_GROUPS_HEADER = "/cooperative_groups/details/sync.h"
_COLLECTIVES = ("SHFL", "VOTE", "MATCH", "REDUX", "BAR")
_LONGEST_COLLECTIVE = 5


class Kind(Enum):
    RUNNING = auto()
    # It waits for the other lanes of its warp: at a shuffle, a vote or __syncwarp, or where the
    # compiler has them meet after a branch.
    WARP_SYNC = auto()
    JOIN = auto()
    # It waits for the other threads of its block.
    BARRIER = auto()
    # It may wait for anyone.
    CLUSTER_BARRIER = auto()
    SPIN = auto()


class Library(Enum):
    """A wait that the user knows by this name, and not by what it is made of."""

    BARRIER = "cuda::barrier"
    GRID_SYNC = "grid.sync"


@dataclass(frozen=True)
class Position:
    kind: Kind
    # The wait's own address, and those of the calls that led to it.
    addresses: tuple[int, ...]
    # The levels of the frames at those.
    levels: tuple[int, ...]
    # The user's innermost line there.
    site: Frame
    # The thread's top frame, as it should be shown.
    top: Frame
    library: Library | None = None
    # The barrier, or the instruction at which lanes meet, and what they then do together.
    instruction: Instruction | None = None
    collective: Instruction | None = None
    spin: Spin | None = None
    # It runs in a loop that looks for what another has done, but may give up by itself.
    is_polling: bool = False

    @property
    def polls_memory(self) -> bool:
        return self.spin is not None and self.spin.polled == "memory"


@dataclass
class Positions:
    """Needs the thread selected."""

    code: Code
    chains: InlineChains

    async def of(self, frames: list[Frame]) -> tuple[Position | None, Position]:
        """What it waits at if the others have not come, and what it does if they have."""
        if waiting := [e for e in frames if _LIBRARY_WAIT.fullmatch(qualified_name(e.function))]:
            # Its loop is in one of the frames within, and reads a clock to back off.
            outer = frames[frames.index(waiting[-1]) :]
            found = await self._position(Kind.SPIN, outer, outer[0])
            polled: Polled = "mbarrier" if found.library is Library.BARRIER else "memory"
            spin = Spin(polled, outer[0].address, frozenset(), has_calls=True)
            return None, replace(found, spin=spin, top=frames[0])
        return await self._blocked(frames), await self._moving(frames)

    async def _blocked(self, frames: list[Frame]) -> Position | None:
        function = await self.code.function_at(frames[0].address)
        here = function.at[frames[0].address]
        if last := barrier_before(function, here.address):
            kind, instruction = Kind.BARRIER if last.opcode == "BAR" else Kind.CLUSTER_BARRIER, last
        elif here.opcode == "UCGABAR_WAIT":
            kind, instruction = Kind.CLUSTER_BARRIER, here
        elif here.opcode in ("WARPSYNC", "BSYNC"):
            kind, instruction = Kind.WARP_SYNC if here.opcode == "WARPSYNC" else Kind.JOIN, here
        else:
            return None
        # Triton's spin loops have barriers in them.
        loop = function.loop_around(instruction.address)
        if loop and await self.code.spin_of(loop):
            return None
        wait = await self._at(frames[0], instruction.address)
        collective = await self._collective(function, wait) if kind is Kind.WARP_SYNC else None
        is_grids = (collective or instruction).waits_at_barrier
        found = await self._position(kind, frames, wait, is_grids)
        return replace(found, instruction=instruction, collective=collective)

    async def _collective(self, function: Function, sync: Frame) -> Instruction | None:
        for step in range(1, _LONGEST_COLLECTIVE):
            each = function.at.get(sync.address + step * INSTRUCTION_BYTES)
            if each is None or each.opcode == "ENDCOLLECTIVE":
                break
            # One on another line only happens to come after a __syncwarp.
            if each.opcode in _COLLECTIVES:
                return each if (await self._at(sync, each.address)).line == sync.line else None
        return None

    async def _moving(self, frames: list[Frame]) -> Position:
        """The innermost loop that it is in decides."""
        top = frames[0]
        for index, frame in enumerate(frames):
            function = await self.code.function_at(frame.address)
            address = frame.address - INSTRUCTION_BYTES * (frame.address != top.address)
            if not function.is_in_loop(address):
                continue
            loop = function.loop_around(address)
            if not (spin := loop and await self.code.spin_of(loop)):
                polls = any(each.polls for each in loop.code.values()) if loop else False
                return replace(await self._position(Kind.RUNNING, frames, top), is_polling=polls)
            poll = await self._at(frame, spin.address)
            is_grids = not {"GPU", "SYS"}.isdisjoint(function.at[spin.address].modifiers)
            found = await self._position(Kind.SPIN, frames[index:], poll, is_grids)
            is_clear = len(frames) > 1 or (top.line and not is_library_code(top.file))
            return replace(found, spin=spin, top=top if is_clear else found.top)
        return await self._position(Kind.RUNNING, frames, top)

    async def _at(self, frame: Frame, address: int) -> Frame:
        line = await self.code.regions.line_at(address)
        is_same = (line.file, line.number) == (frame.file, frame.line)
        file = (
            frame.file if os.path.basename(frame.file) == os.path.basename(line.file) else line.file
        )
        inlined = frame.inlined * is_same
        return replace(frame, address=address, file=file, line=line.number, inlined=inlined)

    async def _position(
        self, kind: Kind, frames: list[Frame], first: Frame, is_grids: bool = False
    ) -> Position:
        """`first` takes the place of the first frame."""
        chain = [first, *frames[1:]]
        # With line tables only, an inlined function has no frame, and hides its caller's line.
        if len(frames) == 1 and (is_library_code(first.file) or not first.line):
            chain = await self.chains.frames_at(first)
        site = next((e for e in chain if e.line and not is_library_code(e.file)), chain[-1])
        top = replace(site if len(frames) == 1 else first, address=frames[0].address)
        library = None
        if any(_BARRIER_HEADER.search(each.file) for each in chain):
            library = Library.BARRIER
        elif is_grids and any(each.file.endswith(_GROUPS_HEADER) for each in chain):
            library = Library.GRID_SYNC
        # Frames that are inlined into each other have the same address and registers.
        callers = [outer for inner, outer in pairwise(frames) if outer.address != inner.address]
        addresses = tuple(each.address for each in (first, *callers))
        levels = tuple(each.level for each in (first, *callers))
        return Position(kind, addresses, levels, site, top, library)
