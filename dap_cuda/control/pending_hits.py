"""GPU threads that stand at a breakpoint and have not been reported.

cuda-gdb reports one hit for a stop. On resuming it takes every other warp past its breakpoint
without a word, even when the stop was the host's. So before each resume, this looks for them.

A plain breakpoint counts once for all the threads that stand at it. One with a condition counts
for each thread in which the condition holds.
"""

import asyncio
from collections import deque
from contextlib import ExitStack
from typing import NamedTuple

from dap_cuda.breakpoints.logical import LogicalBreakpoint, LogicalBreakpoints
from dap_cuda.control.hits import Hits
from dap_cuda.cuda.arrivals import Arrival, Arrivals
from dap_cuda.cuda.coordinate_filter import CoordinateFilter
from dap_cuda.cuda.coordinates import GpuKey, ThreadKey, short
from dap_cuda.cuda.fence import Fence
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.index_variables import IndexVariables
from dap_cuda.cuda.programs import Programs
from dap_cuda.editor.editor import Editor
from dap_cuda.editor.progress import Progress
from dap_cuda.inspection.stop_info import StopInfo
from dap_cuda.linux import system
from dap_cuda.protocol.cuda import Coordinates, Kernel, Warp

# Requests wait for the lock at most this long while a condition is tested on thread after thread.
_SLICE_SECONDS = 0.05


class _Standing(NamedTuple):
    logical: LogicalBreakpoint
    warp: Warp
    kernel: Kernel


class _Test(NamedTuple):
    """A condition at one address."""

    in_c: str
    lane_filter: CoordinateFilter


class PendingHits:
    def __init__(
        self,
        breakpoints: LogicalBreakpoints,
        grid: Grid,
        selector: Selector,
        fence: Fence,
        hits: Hits,
        programs: Programs,
        indices: IndexVariables,
        editor: Editor,
    ) -> None:
        self._breakpoints = breakpoints
        self._grid = grid
        self._selector = selector
        self._fence = fence
        self._hits = hits
        self._programs = programs
        self._indices = indices
        self._editor = editor
        self._arrivals = Arrivals(selector)
        self._backlog: deque[_Standing] | None = None
        self._backlog_size = 0
        self.progress = Progress(editor, "condition")
        # What has been accounted for since the GPU last ran freely, by breakpoint id.
        self._settled: set[int] = set()
        self._tested_warps: set[tuple[int, GpuKey]] = set()
        self._tested_threads: set[tuple[int, ThreadKey]] = set()
        self._has_mentioned = False
        # By breakpoint id, kernel and address.
        self._tests: dict[tuple[int, int, str], _Test] = {}

    @property
    def has_backlog(self) -> bool:
        return bool(self._backlog)

    @property
    def expects_gpu(self) -> bool:
        return self._breakpoints.has_gpu_locations

    def on_free_run(self) -> None:
        self._settled.clear()
        self._tested_warps.clear()
        self._tested_threads.clear()
        self._has_mentioned = False
        self.look_again()

    def look_again(self) -> None:
        """Call when warps have moved, or breakpoints have changed."""
        self._backlog = None

    def settle(self, logical: LogicalBreakpoint, thread: ThreadKey | None = None) -> None:
        if not logical.tests_each_thread:
            self._settled.add(logical.user.id)
        elif thread:
            self._tested_threads.add((logical.user.id, thread))

    def is_settled(self, logical: LogicalBreakpoint) -> bool:
        return logical.user.id in self._settled

    async def next_stop(self) -> StopInfo | None:
        """Works for a moment. With no stop to show, ask again while `has_backlog`."""
        if not await self._indices.review():
            self._tests.clear()
        if self._backlog is None:
            self._backlog = deque(await self._find())
            self._backlog_size = len(self._backlog)
        deadline = system.now() + _SLICE_SECONDS
        # Raising the fence reads the host's memory map, so it stays up from one warp to the next.
        with ExitStack() as fence:
            while self._backlog and system.now() < deadline:
                logical, warp, _ = standing = self._backlog[0]
                if self._breakpoints.by_id.get(logical.user.id) and not self.is_settled(logical):
                    for thread in await self._candidates(standing, fence):
                        fence.close()
                        self.settle(logical, thread)
                        if info := await self._register(standing, thread):
                            return info
                        if self.is_settled(logical):
                            break
                    self._tested_warps.add((logical.user.id, GpuKey.first_in(warp)))
                self._backlog.popleft()
        self._show_progress()
        if self._backlog:
            # Warps that are ruled out ask cuda-gdb nothing, so nothing else would get a turn.
            await asyncio.sleep(0)
        return None

    async def mention(self) -> None:
        """For a step, which stays with its thread but may let the others move on."""
        if self._has_mentioned:
            return
        self._has_mentioned = True
        first: dict[int, Warp] = {}
        for logical, warp, _ in await self._find(only_plain=True):
            if first.setdefault(logical.user.id, warp) is warp:
                self._editor.say(
                    f"GPU {GpuKey.first_in(warp).describe()} is waiting at breakpoint "
                    f"{logical.spec}. Continue goes there, unless this stepping moves it on."
                )

    async def mention_untested(self, cause: str) -> None:
        """For a step that lets the whole GPU run."""
        if not any(each.logical.spec.condition for each in self._breakpoints.physicals.values()):
            return
        logicals = dict.fromkeys(each.logical for each in await self._find())
        for logical in (each for each in logicals if each.spec.condition):
            self._editor.warn_once(
                f"{cause} takes GPU threads past breakpoint {logical.spec} before its "
                "condition is tested on them. Use Continue to visit each match."
            )

    async def _find(self, only_plain: bool = False) -> list[_Standing]:
        physicals = [
            physical
            for physical in self._breakpoints.physicals.values()
            if physical.gpu_addresses
            and physical.is_meant
            and not physical.logical.suspended_by
            and not self.is_settled(physical.logical)
            and (physical.logical.spec.is_plain or not only_plain)
        ]
        if not physicals:
            return []
        probed = {each.kernel for each in await self._programs.resident()}
        kernels = [each for each in await self._grid.kernels() if each.kernel not in probed]
        self._arrivals.keep_only(resident := [each.kernel for each in kernels])
        self._tests = {k: test for k, test in self._tests.items() if k[1] in resident}
        filters = {
            (physical.logical, kernel.kernel): CoordinateFilter(
                physical.logical.spec.condition, kernel
            )
            for physical in physicals
            for kernel in kernels
        }
        blocks = []
        for kernel in kernels:
            blocks += await self._grid.blocks(Coordinates(kernel=kernel.kernel))
        admitted = {
            (logical, block.kernel, block.block)
            for (logical, kernel), lane_filter in filters.items()
            for block in blocks
            if block.kernel == kernel and lane_filter.admits(block.block)
        }
        wanted = {each[1:] for each in admitted}
        warps = await self._grid.warps_of([b for b in blocks if (b.kernel, b.block) in wanted])
        warps.sort(key=lambda warp: (warp.kernel, warp.block[::-1], warp.first_active_thread[::-1]))
        # Those that need no testing come first.
        physicals.sort(key=lambda physical: bool(physical.logical.spec.condition))
        by_id = {each.kernel: each for each in kernels}
        return [
            _Standing(physical.logical, warp, by_id[warp.kernel])
            for physical in physicals
            for warp in warps
            if int(warp.pc, 16) in physical.gpu_addresses
            and (physical.logical, warp.kernel, warp.block) in admitted
            and (physical.logical.user.id, GpuKey.first_in(warp)) not in self._tested_warps
        ]

    async def _candidates(self, standing: _Standing, fence: ExitStack) -> list[GpuKey]:
        logical, warp, _ = standing
        if not logical.spec.condition:
            return [GpuKey.first_in(warp)]
        if (place := (logical.user.id, warp.kernel, warp.pc)) not in self._tests:
            fence.close()
            self._tests[place] = await self._test_for(standing)
        in_c, lane_filter = self._tests[place]
        if not (lanes := lane_filter.lanes(warp)):
            return []
        fence.enter_context(self._fence.around_reservations())
        matches = await self._selector.lanes_where(warp, lanes, in_c)
        return [each for each in matches if (logical.user.id, each) not in self._tested_threads]

    async def _test_for(self, standing: _Standing) -> _Test:
        logical, warp, kernel = standing
        in_c = await self._hits.in_c(logical, GpuKey.first_in(warp))
        # One that cannot be evaluated is to stop at once, so that `register` says why.
        formulas = await self._indices.at(warp.kernel, int(warp.pc, 16)) if in_c else {}
        return _Test(in_c or "1", CoordinateFilter(logical.spec.condition, kernel, formulas))

    async def _register(self, standing: _Standing, thread: GpuKey) -> StopInfo | None:
        logical, warp, _ = standing
        if logical.spec.condition:
            is_split = int(warp.diverged_lanes_mask, 16) != 0
            arrival = await self._arrivals.note(logical.user.id, thread, is_split)
            if arrival is Arrival.OLD:
                return None
            # It is better to report a thread twice than to miss it.
            if arrival is Arrival.UNSURE:
                self._editor.warn_once(
                    f"Breakpoint {logical.spec} has found a GPU thread there again with the same "
                    "registers. cuda-gdb may not have moved it, so this can be one turn of the "
                    "loop reported twice."
                )
        return await self._hits.register([logical], thread)

    def _show_progress(self) -> None:
        if not self._backlog:
            self.progress.end()
            return
        logical, warp, _ = self._backlog[0]
        title = f"Testing the condition of {logical.spec}"
        done = 1 - len(self._backlog) / self._backlog_size
        if self.progress.report(title, f"at block {short(warp.block)}", done):
            self._editor.warn_once(
                f"{title} on each GPU thread in turn, which can take minutes on a large grid. You "
                "can pause, or change the breakpoint, meanwhile. A term on blockIdx or threadIdx, "
                "joined by &&, makes it faster. In a kernel string the condition is compiled in "
                "at the next launch, or at Restart Frame."
            )
