"""The threads that the editor sees: their ids, their order, and which one has the focus."""

import itertools

from dap_cuda.cuda.coordinates import GpuKey, HostKey, ProgramKey, ThreadKey
from dap_cuda.cuda.driver import is_driver_name, is_driver_stack
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.programs import Programs
from dap_cuda.cuda.window import choose_window, thread_state
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.records import HostThreadInfo
from dap_cuda.inspection.python_stacks import FrozenStacks
from dap_cuda.inspection.thread_names import gpu_thread_name
from dap_cuda.protocol.cuda import Coordinates, GpuThread, Kernel
from dap_cuda.protocol.dap import Thread
from dap_cuda.targets.base import Target

MAIN = HostKey(1)
_REMEMBERED_VISITS = 12
# The driver's own threads have short stacks.
_DRIVER_STACK_DEPTH = 16


class Threads:
    def __init__(
        self,
        gdb: Gdb,
        target: Target,
        grid: Grid,
        selector: Selector,
        frozen: FrozenStacks,
        programs: Programs,
        editor: Editor,
        limit: int,
    ) -> None:
        self._editor = editor
        self._gdb = gdb
        self._grid = grid
        self._selector = selector
        self._limit = limit
        self._target = target
        self._frozen = frozen
        self._programs = programs
        self._numbers = itertools.count(1)
        self._ids: dict[ThreadKey, int] = {}
        self._keys: dict[int, ThreadKey] = {}
        # A host thread has one id, whichever debugger names it first.
        self._system_ids: dict[int, int] = {}
        self._visited: list[GpuKey] = []
        self._is_driver: dict[int, bool] = {}
        self.focus: ThreadKey = MAIN
        # What is listed while the program runs: enough for the editor to offer Pause.
        self.last_host = [Thread(self.id_of(MAIN), "main")] if target.is_live else []

    def id_of(self, key: ThreadKey) -> int:
        if key not in self._ids:
            self._ids[key] = next(self._numbers)
            self._keys[self._ids[key]] = key
        return self._ids[key]

    def id_of_system_thread(self, system_id: int) -> int:
        if system_id == self._target.pid:
            return self.id_of(MAIN)
        if system_id not in self._system_ids:
            self._system_ids[system_id] = next(self._numbers)
        return self._system_ids[system_id]

    async def move_focus(self, key: ThreadKey) -> None:
        if isinstance(key, HostKey) and key not in self._ids:
            await self._read_host_threads()
        self.focus = key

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
        programs = await self._programs.resident()
        probed = {each.kernel for each in programs}
        window = await self._window({k: v for k, v in kernels.items() if k not in probed})
        window = [e for e in window if e.kernel not in probed or GpuKey.of(e) in self._chosen]
        self._selector.expect(window)
        states = [(GpuKey.of(row), thread_state(row)) for row in window]
        for key in sorted(programs, key=lambda each: each not in self._chosen)[: self._limit]:
            states.append((key, "active" if programs[key].is_waiting else "running"))
        gpu = [self._named(key, kernels.get(key.kernel), state) for key, state in states]
        if self._target.is_live:
            self.last_host = await self._host_threads()
        elif isinstance(self.focus, HostKey):
            # A dump has no host threads. cuda-gdb's stand-in for one carries the stop.
            self.last_host = [Thread(self.id_of(self.focus), "Ended GPU thread")]
        focused = self.id_of(self.focus)
        return sorted(gpu + self.last_host, key=lambda thread: thread.id != focused)

    def _named(self, key: GpuKey, kernel: Kernel | None, state: str) -> Thread:
        parts = kernel.name if kernel else "kernel", key.describe(kernel)
        name = gpu_thread_name(self._editor, *parts, "" if state == "active" else state)
        return Thread(self.id_of(key), name)

    @property
    def _chosen(self) -> list[ThreadKey]:
        return [self.focus, *self._visited]

    async def _window(self, kernels: dict[int, Kernel]) -> list[GpuThread]:
        anchors = [self.focus] if type(self.focus) is GpuKey else []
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
        visited = [each for each in self._visited if not isinstance(each, ProgramKey)]
        others = [rows.get(key) or await self._grid.thread(key) for key in visited + anchors[1:]]
        return choose_window(anchor, block, [row for row in others if row], self._limit)

    async def _read_host_threads(self) -> list[HostThreadInfo]:
        infos = await self._gdb.host_threads()
        for info in infos:
            if (key := HostKey(info.number)) not in self._ids and info.system_id:
                self._ids[key] = self.id_of_system_thread(int(info.system_id))
                self._keys[self._ids[key]] = key
        return infos

    async def _host_threads(self) -> list[Thread]:
        infos = await self._read_host_threads()
        in_python = await self._frozen.threads()
        pythons = [
            Thread(self.id_of(each.key), await self._frozen.describe(each))
            for _, each in sorted(in_python.items())
            if each.key == self.focus or each.is_users
        ]
        return pythons + await self._native_threads([i for i in infos if i.number not in in_python])

    async def _native_threads(self, infos: list[HostThreadInfo]) -> list[Thread]:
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
