"""One block, ready to draw: the state of each lane, and the lines that its threads stand at."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from dap_cuda.cuda.coordinates import GpuKey, linear, listed, short, unlinear
from dap_cuda.cuda.faults import ASSERT
from dap_cuda.cuda.grid import WARP_SIZE
from dap_cuda.inspection.data.folding import name_positions
from dap_cuda.inspection.stop_info import StopInfo
from dap_cuda.protocol.cuda import Coordinates, Dim3, GpuThread
from dap_cuda.protocol.dap import StackFrame
from dap_cuda.protocol.views import BlockMap, MapLane, MapPlace, MapState
from dap_cuda.session.debuggee import Debuggee

_DEEPEST_CALLER = 16
_LIBRARY_HEADER = re.compile(r"/(?:cuda(?:-[\d.]+)?|targets/[\w-]+|\w+-packages/.+|usr)/include/")

Group = tuple[StackFrame, list[GpuThread]]


async def map_block(debuggee: Debuggee, info: StopInfo, number: int, block: Dim3) -> BlockMap:
    (kernel,) = await debuggee.grid.kernels(Coordinates(kernel=number))
    extent = kernel.block_dim
    rows = await debuggee.grid.threads(Coordinates(number, list(block)))
    physicals = debuggee.breakpoints.physicals.values()
    breakpoints = {
        address for physical in physicals if physical.is_meant for address in physical.gpu_addresses
    }
    threads = (unlinear(rank, extent) for rank in range(math.prod(extent)))
    lanes = [MapLane(thread, short(thread, extent), "exited") for thread in threads]
    places: list[MapPlace] = []
    related = info.fault.related if info.fault else ()
    found = [info.thread, *(GpuKey.of(e.focus) for e in related if e.focus)] * info.is_finding
    for frame, there in await _by_line(debuggee, info, rows):
        for row in there:
            lane = lanes[linear(row.thread, extent)]
            lane.state = "finding" if GpuKey.of(row) in found else _state(row, breakpoints)
            lane.place = len(places)
        places.append(_place(frame, there, extent))
    warps = [lanes[first : first + WARP_SIZE] for first in range(0, len(lanes), WARP_SIZE)]
    return BlockMap(kernel, block, short(block, kernel.grid_dim), warps, places)


async def _by_line(debuggee: Debuggee, info: StopInfo, rows: list[GpuThread]) -> list[Group]:
    """The stack of one thread speaks for its like, so that a map agrees with the stacks."""
    # A fault is shown at the line that made it, which is not where its warp has got to.
    places = ((row.path or row.pc, row.line, row.warp if row.exception else -1) for row in rows)
    groups: list[Group] = []
    for alike in _grouped(rows, places):
        (top,), _ = await debuggee.stacks.page(GpuKey.of(alike[0]), info, 0, 1)
        groups += [(top, alike)] if _is_users(top) else await _by_caller(debuggee, info, alike)
    lines: dict[tuple[str, int, str], Group] = {}
    for frame, alike in groups:
        file = (frame.source.path or frame.source.name or "") if frame.source else ""
        lines.setdefault((file, frame.line, frame.name), (frame, []))[1].extend(alike)
    return [lines[key] for key in sorted(lines)]


async def _by_caller(debuggee: Debuggee, info: StopInfo, rows: list[GpuThread]) -> list[Group]:
    """For threads in a function such as __syncwarp, which each may have called from elsewhere."""
    question = [f"-stack-list-frames 1 {_DEEPEST_CALLER}"]
    replies = await debuggee.selector.ask_each([(row, 0) for row in rows], question)
    groups = []
    for alike in _grouped(rows, (reply.record.text for (reply,) in replies)):
        frames, _ = await debuggee.stacks.page(GpuKey.of(alike[0]), info, 0, _DEEPEST_CALLER)
        # Python's frames follow the GPU's.
        on_gpu = (each for each in frames if each.instruction_pointer_reference)
        frame = frames[0]
        if caller := next(filter(_is_users, on_gpu), None):
            frame = msgspec.structs.replace(caller, name=f"{caller.name}, in {frame.name}")
        groups.append((frame, alike))
    return groups


def _grouped(rows: list[GpuThread], keys: Iterable[object]) -> Iterable[list[GpuThread]]:
    groups: dict[object, list[GpuThread]] = defaultdict(list)
    for row, key in zip(rows, keys, strict=True):
        groups[key].append(row)
    return groups.values()


def _is_users(frame: StackFrame) -> bool:
    return frame.source is not None and not _LIBRARY_HEADER.search(frame.source.path or "")


def _state(row: GpuThread, breakpoints: set[int]) -> MapState:
    if row.faulted or row.exception == ASSERT:
        return "faulted"
    if row.exception:
        return "warpFaulted"
    return "breakpoint" if row.state == "active" and int(row.pc, 16) in breakpoints else row.state


def _place(frame: StackFrame, rows: list[GpuThread], extent: Dim3) -> MapPlace:
    ranks = sorted(linear(row.thread, extent) for row in rows)
    first = min(rows, key=lambda row: (not row.faulted, row.state, row.thread[::-1]))
    return MapPlace(
        function=frame.name,
        count=len(rows),
        threads=name_positions(ranks, "thread", lambda at: listed(unlinear(at, extent), extent)),
        first=first.thread,
        source=frame.source,
        line=frame.line if frame.source else None,
    )
