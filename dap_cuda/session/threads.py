"""The threads that the editor sees: their ids, their order, and which one has the focus."""

import itertools

from dap_cuda.cuda.coordinates import GpuKey, HostKey, ThreadKey
from dap_cuda.cuda.driver import is_driver_name, is_driver_stack
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.window import choose_window, thread_name
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.protocol.cuda import Coordinates, GpuThread, Kernel
from dap_cuda.protocol.dap import Thread

MAIN = HostKey(1)
_REMEMBERED_VISITS = 12
# The driver's own threads have short stacks.
_DRIVER_STACK_DEPTH = 16


class Threads:
    def __init__(
        self, gdb: Gdb, grid: Grid, selector: Selector, limit: int, has_host: bool
    ) -> None:
        self._gdb = gdb
        self._grid = grid
        self._selector = selector
        self._limit = limit
        self._has_host = has_host
        self._numbers = itertools.count(1)
        self._ids: dict[ThreadKey, int] = {}
        self._keys: dict[int, ThreadKey] = {}
        self._visited: list[GpuKey] = []
        self._is_driver: dict[int, bool] = {}
        self.focus: ThreadKey = MAIN
        # What is listed while the program runs: enough for the editor to offer Pause.
        self.last_host = [Thread(self.id_of(MAIN), "main")] if has_host else []

    def id_of(self, key: ThreadKey) -> int:
        if key not in self._ids:
            self._ids[key] = next(self._numbers)
            self._keys[self._ids[key]] = key
        return self._ids[key]

    def key_of(self, thread_id: int) -> ThreadKey:
        if thread_id not in self._keys:
            raise UserError(f"There is no thread {thread_id}: it has finished, or never existed.")
        return self._keys[thread_id]

    def visit(self, key: ThreadKey) -> None:
        if isinstance(key, GpuKey):
            others = [each for each in self._visited if each != key]
            self._visited = [key, *others][:_REMEMBERED_VISITS]

    async def at_stop(self) -> list[Thread]:
        kernels = {each.kernel: each for each in await self._grid.kernels()}
        self._forget_kernels_except(kernels)
        gpu = [
            Thread(self.id_of(GpuKey.of(row)), thread_name(row, kernels.get(row.kernel)))
            for row in await self._window(kernels)
        ]
        if self._has_host:
            self.last_host = await self._host_threads()
        focused = self.id_of(self.focus)
        return sorted(gpu + self.last_host, key=lambda thread: thread.id != focused)

    async def _window(self, kernels: dict[int, Kernel]) -> list[GpuThread]:
        anchors = [self.focus] if isinstance(self.focus, GpuKey) else []
        # Kernels without the focus, such as one that runs on while the host is stopped, get a row.
        for number in list(kernels)[: self._limit]:
            is_listed = any(each.kernel == number for each in anchors)
            if not is_listed and (found := await self._selector.find(Coordinates(kernel=number))):
                anchors.append(GpuKey.of(found))
        if not anchors:
            return []
        anchor = anchors[0]
        block = await self._grid.threads(Coordinates(anchor.kernel, list(anchor.block)))
        rows = {GpuKey.of(row): row for row in block}
        others = [
            rows.get(key) or await self._grid.thread(key) for key in self._visited + anchors[1:]
        ]
        return choose_window(anchor, block, [row for row in others if row], self._limit)

    async def _host_threads(self) -> list[Thread]:
        infos = await self._gdb.host_threads()
        known = {info.number: self._is_driver.get(info.number) for info in infos}
        self._is_driver = {
            info.number: bool(known[info.number]) or is_driver_name(info.name) for info in infos
        }
        self._is_driver[MAIN.number] = False
        # One of the driver's threads has the program's name, so only its stack gives it away.
        unsure = [number for number, was in known.items() if was is None and number != MAIN.number]
        unsure = [number for number in unsure if not self._is_driver[number]]
        if any(self._is_driver.values()):
            stacks = await self._gdb.host_stacks(unsure, _DRIVER_STACK_DEPTH)
            for number, stack in zip(unsure, stacks, strict=True):
                self._is_driver[number] = len(stack) < _DRIVER_STACK_DEPTH and is_driver_stack(
                    stack
                )
        threads = []
        for info in sorted(infos, key=lambda each: self._is_driver[each.number]):
            owner = "CUDA driver" if self._is_driver[info.number] else "Host"
            name = f"{owner}: {info.name or 'thread'} ({info.system_id})"
            threads.append(Thread(self.id_of(HostKey(info.number)), name))
        return threads

    def _forget_kernels_except(self, resident: dict[int, Kernel]) -> None:
        for key in list(self._ids):
            if isinstance(key, GpuKey) and key.kernel not in resident and key != self.focus:
                del self._keys[self._ids.pop(key)]
        self._visited = [key for key in self._visited if key.kernel in resident]
