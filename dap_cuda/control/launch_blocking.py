"""Has the host wait for each kernel, by loading the shim as the program starts CUDA.

If the host has an event of its own (a library loaded, a fork, a signal) while the GPU stands at a
breakpoint or an assert, cuda-gdb drops the GPU's. A thread that waits has none. Where launches do
not wait, such events are made hidden stops, at which the GPU is checked.
"""

from dap_cuda.cuda.coordinates import HostKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.editor.editor import Editor
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.hooks import Hooks
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Stop
from dap_cuda.shim import loader
from dap_cuda.targets.base import Target

WAIT_SECONDS = 5
# The signals are those that cuda-gdb passes on with no stop.
_HOST_EVENTS = ("load", "unload", "signal SIGCHLD SIGALRM SIGWINCH SIGIO SIGPIPE")


class LaunchBlocking:
    def __init__(
        self,
        gdb: Gdb,
        selector: Selector,
        hooks: Hooks,
        target: Target,
        editor: Editor,
        is_wanted: bool,
    ) -> None:
        self._gdb = gdb
        self._selector = selector
        self._hooks = hooks
        self._target = target
        self._editor = editor
        self._is_wanted = is_wanted
        self._is_loaded = False
        self._before_cuda: int | None = None
        self._time_out: int | None = None
        self._catchpoints: list[int] = []

    async def install(self) -> None:
        """A program that was only attached to is left as it is."""
        if not (self._target.is_at_start or self._target.is_worker):
            return
        self._hooks.add(
            (await self._gdb.break_at_symbol("__libc_start_main")).number, self._on_exec
        )
        await self._await_cuda()
        host_map = self._target.host_map() if self._target.is_worker else None
        if host_map and any("/libcuda.so" in each.file for each in host_map.mappings):
            await self._load()

    async def sync(self, has_breakpoints: bool) -> None:
        """Needs the program stopped."""
        is_exposed = self._is_loaded and has_breakpoints and not self._target.blocks_launches
        if is_exposed and not self._catchpoints:
            # cuda-gdbserver sees no forks.
            events = _HOST_EVENTS + (() if self._target.run_remotely else ("fork", "vfork"))
            self._catchpoints = [await self._gdb.catch(each) for each in events]
            for number in self._catchpoints:
                self._hooks.add(number, _look_at_gpu)
        while self._catchpoints and not is_exposed:
            await self._hooks.remove(self._catchpoints.pop())

    async def _on_exec(self, stop: Stop) -> None:
        if self._is_loaded:
            self._is_loaded = False
            await loader.forget(self._gdb)
            await self._await_cuda()

    async def _await_cuda(self) -> None:
        self._before_cuda = (await self._gdb.break_at_symbol("cuInit")).number
        self._hooks.add(self._before_cuda, self._on_cuda)

    async def _on_cuda(self, stop: Stop) -> None:
        self._target.has_called_driver = True
        async with self._selector.at(HostKey(stop.host_thread)):
            await self._load()

    async def _load(self) -> None:
        assert self._before_cuda
        await self._hooks.remove(self._before_cuda)
        self._before_cuda, self._is_loaded = None, True
        waits = self._is_wanted and not self._target.sets_launch_blocking
        try:
            await loader.load(self._gdb, WAIT_SECONDS * waits)
        except GdbError as error:
            waits = False
            self._editor.warn_once(
                f"dap-cuda cannot have launches wait, or round up allocations: {error} To see "
                "where each kernel was launched, start the program with CUDA_LAUNCH_BLOCKING=1."
            )
        await self._target.survey(self._gdb, again=True)
        self._target.blocks_launches |= waits
        if waits and self._time_out is None:
            self._time_out = (await self._gdb.break_at_symbol(loader.TIME_OUT_SIGNAL)).number
            self._hooks.add(self._time_out, self._on_time_out)

    async def _on_time_out(self, stop: Stop) -> None:
        self._target.blocks_launches = False
        self._editor.warn_once(
            f"A kernel has run for {WAIT_SECONDS} s, and may be waiting for the host or for a "
            "later kernel. So the host goes on, and does not wait for that kernel again."
        )


async def _look_at_gpu(stop: Stop) -> None:
    """Every hidden stop ends with that."""
