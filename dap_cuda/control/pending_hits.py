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

from dap_cuda.breakpoints.logical import Binder, Binding
from dap_cuda.control.hits import Hits
from dap_cuda.cuda.arrivals import Arrival, Arrivals
from dap_cuda.cuda.coordinate_filter import Sieve
from dap_cuda.cuda.coordinates import GpuKey, ThreadKey, short
from dap_cuda.cuda.fence import Fence
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.editor.editor import Editor
from dap_cuda.editor.progress import Progress
from dap_cuda.inspection.stop_info import Halt
from dap_cuda.linux import system
from dap_cuda.protocol.cuda import Coordinates, Warp

# Requests wait for the lock at most this long while a condition is tested on thread after thread.
_SLICE_SECONDS = 0.05


class _Standing(NamedTuple):
    binding: Binding
    warp: Warp
    sieve: Sieve


class Waiting:
    def __init__(
        self,
        binder: Binder,
        grid: Grid,
        selector: Selector,
        fence: Fence,
        hits: Hits,
        editor: Editor,
    ) -> None:
        self._binder = binder
        self._grid = grid
        self._selector = selector
        self._fence = fence
        self._hits = hits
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
        # As cuda-gdb is to test them, by breakpoint id, kernel and address.
        self._conditions: dict[tuple[int, int, str], str] = {}

    @property
    def has_backlog(self) -> bool:
        return bool(self._backlog)

    @property
    def expects_gpu(self) -> bool:
        return self._binder.has_gpu_sites

    def on_free_run(self) -> None:
        self._settled.clear()
        self._tested_warps.clear()
        self._tested_threads.clear()
        self._has_mentioned = False
        self.look_again()

    def look_again(self) -> None:
        """Call when warps have moved, or breakpoints have changed."""
        self._backlog = None

    def settle(self, binding: Binding, thread: ThreadKey | None = None) -> None:
        if not binding.tests_each_thread:
            self._settled.add(binding.user.id)
        elif thread:
            self._tested_threads.add((binding.user.id, thread))

    def is_settled(self, binding: Binding) -> bool:
        return binding.user.id in self._settled

    async def next_halt(self) -> Halt | None:
        """Works for a moment. With no halt to show, ask again while `has_backlog`."""
        if self._backlog is None:
            self._backlog = deque(await self._find())
            self._backlog_size = len(self._backlog)
        deadline = system.now() + _SLICE_SECONDS
        # Raising the fence reads the host's memory map, so it stays up from one warp to the next.
        with ExitStack() as fence:
            while self._backlog and system.now() < deadline:
                binding, warp, _ = standing = self._backlog[0]
                if self._binder.bindings.get(binding.user.id) and not self.is_settled(binding):
                    for thread in await self._candidates(standing, fence):
                        fence.close()
                        self.settle(binding, thread)
                        if halt := await self._register(standing, thread):
                            return halt
                        if self.is_settled(binding):
                            break
                    self._tested_warps.add((binding.user.id, GpuKey.first_in(warp)))
                self._backlog.popleft()
        self._show_progress()
        if self._backlog:
            # Warps that the sieve rules out ask cuda-gdb nothing, so nothing else would get a turn.
            await asyncio.sleep(0)
        return None

    async def mention(self) -> None:
        """For a step, which stays with its thread but may let the others move on."""
        if self._has_mentioned:
            return
        self._has_mentioned = True
        first: dict[int, Warp] = {}
        for binding, warp, _ in await self._find(only_plain=True):
            if first.setdefault(binding.user.id, warp) is warp:
                self._editor.say(
                    f"GPU {GpuKey.first_in(warp).describe()} is waiting at breakpoint "
                    f"{binding.wish}. Continue goes there, unless this stepping moves it on."
                )

    async def mention_untested(self) -> None:
        """For a step of a host thread, which lets the whole GPU run."""
        bindings = dict.fromkeys(each.binding for each in await self._find())
        for binding in (each for each in bindings if each.wish.condition):
            self._editor.warn_once(
                f"Stepping the host takes GPU threads past breakpoint {binding.wish} before its "
                "condition is tested on them. Use Continue to visit each match."
            )

    async def _find(self, only_plain: bool = False) -> list[_Standing]:
        sites = [
            site
            for site in self._binder.sites.values()
            if site.gpu_addresses
            and site.is_meant
            and not self.is_settled(site.binding)
            and (site.binding.wish.is_plain or not only_plain)
        ]
        if not sites:
            return []
        kernels = await self._grid.kernels()
        self._arrivals.keep_only(resident := [each.kernel for each in kernels])
        self._conditions = {k: text for k, text in self._conditions.items() if k[1] in resident}
        sieves = {
            (site.binding, kernel.kernel): Sieve(site.binding.wish.condition, kernel)
            for site in sites
            for kernel in kernels
        }
        blocks = []
        for kernel in kernels:
            blocks += await self._grid.blocks(Coordinates(kernel=kernel.kernel))
        admitted = {
            (binding, block.kernel, block.block)
            for (binding, kernel), sieve in sieves.items()
            for block in blocks
            if block.kernel == kernel and sieve.admits(block.block)
        }
        wanted = {each[1:] for each in admitted}
        warps = await self._grid.warps_of([b for b in blocks if (b.kernel, b.block) in wanted])
        warps.sort(key=lambda warp: (warp.kernel, warp.block[::-1], warp.first_active_thread[::-1]))
        # Those that need no testing come first.
        sites.sort(key=lambda site: bool(site.binding.wish.condition))
        return [
            _Standing(site.binding, warp, sieves[site.binding, warp.kernel])
            for site in sites
            for warp in warps
            if int(warp.pc, 16) in site.gpu_addresses
            and (site.binding, warp.kernel, warp.block) in admitted
            and (site.binding.user.id, GpuKey.first_in(warp)) not in self._tested_warps
        ]

    async def _candidates(self, standing: _Standing, fence: ExitStack) -> list[GpuKey]:
        binding, warp, sieve = standing
        if not binding.wish.condition:
            return [GpuKey.first_in(warp)]
        if not (lanes := sieve.lanes(warp)):
            return []
        if (place := (binding.user.id, warp.kernel, warp.pc)) not in self._conditions:
            fence.close()
            self._conditions[place] = await self._hits.in_c(binding, GpuKey.first_in(warp))
        fence.enter_context(self._fence.around_reservations())
        matches = await self._selector.lanes_where(warp, lanes, self._conditions[place])
        return [each for each in matches if (binding.user.id, each) not in self._tested_threads]

    async def _register(self, standing: _Standing, thread: GpuKey) -> Halt | None:
        binding, warp, _ = standing
        if binding.wish.condition:
            is_split = int(warp.diverged_lanes_mask, 16) != 0
            arrival = await self._arrivals.note(binding.user.id, thread, is_split)
            if arrival is Arrival.OLD:
                return None
            # It is better to report a thread twice than to miss it.
            if arrival is Arrival.UNSURE:
                self._editor.warn_once(
                    f"Breakpoint {binding.wish} has found a GPU thread there again with the same "
                    "registers. cuda-gdb may not have moved it, so this can be one turn of the "
                    "loop reported twice."
                )
        return await self._hits.register([binding], thread)

    def _show_progress(self) -> None:
        if not self._backlog:
            self.progress.end()
            return
        binding, warp, _ = self._backlog[0]
        title = f"Testing the condition of {binding.wish}"
        done = 1 - len(self._backlog) / self._backlog_size
        if self.progress.report(title, f"at block {short(warp.block)}", done):
            self._editor.warn_once(
                f"{title} on each GPU thread in turn, which can take minutes on a large grid. You "
                "can pause, or change the breakpoint, meanwhile. A term on blockIdx or threadIdx, "
                "joined by &&, makes it faster."
            )
