"""Has the host wait for each kernel, by loading the shim as the program starts CUDA.

If the host has an event of its own (a library loaded, a fork, a signal) while the GPU stands at a
breakpoint or an assert, cuda-gdb drops the GPU's. A thread that waits has none. Where launches do
not wait, such events are made hidden stops, and each of those ends with a look at the GPU.

For a fork the stop comes just before. At the fork itself, cuda-gdb would show the GPU as it was at
the stop before.
"""

import asyncio
import importlib
from dataclasses import dataclass

from dap_cuda.checks.hang import Hangs
from dap_cuda.checks.running import Checks
from dap_cuda.cuda.coordinates import HostKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.editor.editor import Editor
from dap_cuda.gdb.breakpoints import at_symbol
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Stop
from dap_cuda.launches.following import Launches
from dap_cuda.shim import loader
from dap_cuda.targets.base import Target

WAIT_SECONDS = 5
# cuda-gdb passes these on with no stop.
_QUIET_SIGNALS = ("SIGCHLD", "SIGALRM", "SIGWINCH", "SIGIO", "SIGPIPE")
_FORKING = ("fork", "vfork", "posix_spawn", "posix_spawnp")


@dataclass
class LaunchBlocking:
    gdb: Gdb
    selector: Selector
    target: Target
    hangs: Hangs
    editor: Editor
    is_wanted: bool
    # Their shims go around this one, in this order.
    checks: Checks
    following: Launches

    def __post_init__(self) -> None:
        self.watched_signals: tuple[str, ...] = ()
        self._is_loaded = False
        # The addresses of the shim's variables.
        self.shim: dict[str, int] = {}
        self._suspended_limit = b""
        self._before_cuda: int | None = None
        self._time_out: int | None = None
        self._before_forks: list[int] = []
        # The CUDA error of a fault that has ended a wait, with no stop on the GPU.
        self.fault_error = 0

    async def install(self) -> None:
        """A program that was only attached to is left as it is."""
        if not (self.target.is_at_start or self.target.is_worker):
            return
        await self.gdb.breakpoints.internal(at_symbol("__libc_start_main"), self._on_exec)
        await self._await_cuda()
        host_map = self.target.host_map() if self.target.is_worker else None
        if host_map and any("/libcuda.so" in each.file for each in host_map.mappings):
            await self._load()

    async def sync(self) -> None:
        """Needs the program stopped. With no breakpoint set, cuda-gdb can still drop an assert."""
        is_exposed = self._is_loaded and not self.target.blocks_launches
        if is_exposed == bool(self.watched_signals):
            return
        self.watched_signals = _QUIET_SIGNALS * is_exposed
        action = "stop" if is_exposed else "noprint"
        await self.gdb.console(f"handle {' '.join(_QUIET_SIGNALS)} {action}")
        while self._before_forks:
            await self.gdb.breakpoints.delete(self._before_forks.pop())
        for name in _FORKING * is_exposed:
            self._before_forks.append(await self.gdb.breakpoints.internal(at_symbol(name)))

    async def suspend(self, is_on: bool) -> None:
        if (address := self.shim.get("wait_limit")) and is_on != bool(self._suspended_limit):
            limit = self._suspended_limit or bytes(8)
            self._suspended_limit = await self.gdb.read_host_memory(address, 8) if is_on else b""
            await self.gdb.write_host_memory(address, limit)

    async def _on_exec(self, stop: Stop) -> None:
        if self._is_loaded:
            self._is_loaded, self.shim = False, {}
            self.checks.on_exec()
            self.following.on_exec()
            self.target.undo_at_detach([])
            await loader.forget(self.gdb)
            await self._await_cuda()

    async def _await_cuda(self) -> None:
        self._before_cuda = await self.gdb.breakpoints.internal(at_symbol("cuInit"), self._on_cuda)

    async def _on_cuda(self, stop: Stop) -> None:
        self.target.has_called_driver = True
        async with self.selector.at(HostKey(stop.host_thread)):
            await self._load()
        if self.target.is_python:
            # The first stop needs it for Python's arrays, and CUDA's start leaves time for it.
            asyncio.get_running_loop().run_in_executor(None, importlib.import_module, "numpy")

    async def _load(self) -> None:
        assert self._before_cuda
        await self.gdb.breakpoints.delete(self._before_cuda)
        self._before_cuda, self._is_loaded = None, True
        waits = self.is_wanted and not self.target.sets_launch_blocking
        try:
            (signal,) = await loader.addresses_of(self.gdb, [loader.TIME_OUT_SIGNAL])
            values = {"wait_limit": WAIT_SECONDS * waits * 10**9, "on_time_out": signal}
            self.shim = await loader.load(
                self.gdb, loader.IMAGE, values, self.target.undo_at_detach
            )
        except GdbError as error:
            waits = False
            self.editor.warn_once(
                f"dap-cuda cannot have launches wait, or round up allocations: {error} To see "
                "where each kernel was launched, start the program with CUDA_LAUNCH_BLOCKING=1."
            )
        await self.checks.load()
        await self.following.load()
        await self.target.survey(self.gdb, again=True)
        self.target.blocks_launches |= waits
        # Loading a kernel turns `catch load` off, and symbols are read on demand at these stops.
        await self.gdb.send("-gdb-set stop-on-solib-events 1")
        if waits and self._time_out is None:
            place = at_symbol(loader.TIME_OUT_SIGNAL)
            self._time_out = await self.gdb.breakpoints.internal(place, self._on_time_out)

    async def _on_time_out(self, stop: Stop) -> None:
        error = await self.gdb.read_host_memory(self.shim["fault"], 4)
        self.fault_error = int.from_bytes(error, "little")
        if self.fault_error:
            return
        self.target.blocks_launches = False
        if remark := await self.hangs.at_time_out(HostKey(stop.host_thread), WAIT_SECONDS):
            self.editor.warn_once(remark)
