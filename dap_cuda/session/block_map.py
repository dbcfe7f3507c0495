"""One block, ready to draw: the state of each lane, and the lines that its threads stand at."""

import math
from collections import defaultdict

from dap_cuda.cuda.coordinates import GpuKey, linear, listed, short, unlinear
from dap_cuda.cuda.faults import ASSERT
from dap_cuda.cuda.grid import WARP_SIZE
from dap_cuda.protocol.cuda import Coordinates, Dim3, GpuThread
from dap_cuda.protocol.dap import StackFrame
from dap_cuda.protocol.views import BlockMap, MapLane, MapPlace, MapState
from dap_cuda.session.data.folding import name_positions
from dap_cuda.session.debuggee import Debuggee
from dap_cuda.session.halt import Halt


async def map_block(debuggee: Debuggee, halt: Halt, number: int, block: Dim3) -> BlockMap:
    (kernel,) = await debuggee.grid.kernels(Coordinates(kernel=number))
    extent = kernel.block_dim
    rows = await debuggee.grid.threads(Coordinates(number, list(block)))
    sites = debuggee.binder.sites.values()
    breakpoints = {address for site in sites if site.is_meant for address in site.gpu_addresses}
    threads = (unlinear(rank, extent) for rank in range(math.prod(extent)))
    lanes = [MapLane(thread, short(thread, extent), "exited") for thread in threads]
    places: list[MapPlace] = []
    for frame, there in await _by_line(debuggee, halt, rows):
        for row in there:
            lane = lanes[linear(row.thread, extent)]
            lane.state, lane.place = _state(row, breakpoints), len(places)
        places.append(_place(frame, there, extent))
    warps = [lanes[first : first + WARP_SIZE] for first in range(0, len(lanes), WARP_SIZE)]
    return BlockMap(kernel, block, short(block, kernel.grid_dim), warps, places)


async def _by_line(
    debuggee: Debuggee, halt: Halt, rows: list[GpuThread]
) -> list[tuple[StackFrame, list[GpuThread]]]:
    """The top frame of one thread speaks for its like, so that a map agrees with the stacks."""
    alike: dict[object, list[GpuThread]] = defaultdict(list)
    for row in rows:
        # A fault is shown at the line that made it, which is not where its warp has got to.
        alike[row.path or row.pc, row.line, row.warp if row.exception else None].append(row)
    lines: dict[tuple[str, int, str], tuple[StackFrame, list[GpuThread]]] = {}
    for group in alike.values():
        (frame,), _ = await debuggee.stacks.page(GpuKey.of(group[0]), halt, 0, 1)
        file = (frame.source.path or frame.source.name or "") if frame.source else ""
        lines.setdefault((file, frame.line, frame.name), (frame, []))[1].extend(group)
    return [lines[key] for key in sorted(lines)]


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
