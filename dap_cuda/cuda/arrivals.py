"""Tells a thread that has come to a breakpoint from one that has not yet left it.

When the GPU stops again at once, some warps have not moved, and no table of cuda-gdb's says which.
A thread with the same stack as before is taken for one of those, unless a loop can have brought it
back: it is better to report a thread twice than to miss it.
"""

from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.functions import Functions
from dap_cuda.gdb.process import GdbError

_DEEPEST = 64

Stack = tuple[int, ...]


class Arrivals:
    def __init__(self, selector: Selector) -> None:
        self._selector = selector
        # By breakpoint id and thread: since the GPU last ran freely, and the time before.
        self._seen: dict[tuple[int, GpuKey], Stack] = {}
        self._seen_before: dict[tuple[int, GpuKey], Stack] = {}
        self._is_in_loop: dict[tuple[int, Stack], bool] = {}

    def on_free_run(self) -> None:
        if self._seen:
            self._seen_before, self._seen = self._seen, {}

    async def is_new(self, breakpoint: int, thread: GpuKey) -> bool:
        stack = tuple(each.address for each in await self._selector.frames(thread, _DEEPEST))
        self._seen[breakpoint, thread] = stack
        if self._seen_before.get((breakpoint, thread)) != stack or len(stack) == _DEEPEST:
            return True
        if (thread.kernel, stack) not in self._is_in_loop:
            self._is_in_loop[thread.kernel, stack] = await self._can_return(thread, stack)
        return self._is_in_loop[thread.kernel, stack]

    async def _can_return(self, thread: GpuKey, stack: Stack) -> bool:
        async with self._selector.at(thread) as gdb:
            functions = Functions(gdb)
            try:
                return any([(await functions.around(at)).is_in_loop(at) for at in stack])
            except (GdbError, KeyError):
                return True
