"""The Python stacks at a stop of cuda-gdb's, when debugpy is frozen with the rest."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile
from typing import NamedTuple

from dap_cuda.agent import DOORBELL, MODULES_FILE
from dap_cuda.cuda.coordinates import GpuKey, HostKey
from dap_cuda.cuda.driver import is_driver_frame
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.editor.editor import Editor
from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Frame, HostThreadInfo
from dap_cuda.inspection.debugpy_files import is_in_debugpy
from dap_cuda.inspection.interpreter import Interpreter, runs_python
from dap_cuda.inspection.spy import PythonFrame, PythonThread, read_stacks
from dap_cuda.inspection.stop_info import PAUSES, StopInfo
from dap_cuda.linux import system
from dap_cuda.targets.base import Target

# Enough to get from the driver's depths, through a library, to the interpreter.
_TOP_FRAMES = 128
_OTHER_CALL = re.compile(r"cu(?:da)?(?:Mem|Module|Library|\w*Synchronize)")
_NOT_THE_LAUNCH = (
    "Launches are asynchronous in this run, so the Python stack shows where the host is now, and "
    "not where the kernel was launched. Start the program with CUDA_LAUNCH_BLOCKING=1 to see that."
)


class Process(NamedTuple):
    """What it takes to read the program's objects."""

    read: Callable[[int, int], bytes]
    minor: int
    # The address of `sys.modules`, which only the agent can tell.
    modules: int


@dataclass
class HostThread:
    key: HostKey
    python: PythonThread
    # The innermost native frames, read only while a kernel is resident.
    top: Sequence[Frame] = ()
    is_autograds: bool = False

    @property
    def name(self) -> str:
        if self.is_autograds:
            return "autograd thread"
        return self.python.thread_name or "thread"

    @property
    def is_users(self) -> bool:
        outermost = self.python.frames[-4:]
        return not any(each.filename.endswith("/pydevd_daemon_thread.py") for each in outermost)

    @property
    def is_run_by_debugpy(self) -> bool:
        """Whether it is stopped in debugpy, so that what it does is an evaluation."""
        return any(each.name.endswith("do_wait_suspend") for each in self.python.frames)

    @property
    def is_in_driver(self) -> bool:
        return any(map(is_driver_frame, self.top))


class FrozenStacks:
    """Reads when first asked, and keeps what it read until the program resumes."""

    def __init__(
        self,
        gdb: Gdb,
        selector: Selector,
        grid: Grid,
        target: Target,
        editor: Editor,
    ) -> None:
        self._gdb = gdb
        self._selector = selector
        self._grid = grid
        self._target = target
        self._editor = editor
        self.shows_interpreter = False
        self._threads: dict[int, HostThread] | None = None
        self._interpreter: Interpreter | None = None
        self._kernel_count = 0
        self._problem = ""

    def clear(self) -> None:
        self._threads = self._interpreter = None

    @property
    def is_python(self) -> bool:
        return self._target.is_python

    @property
    def is_merging(self) -> bool:
        return self._target.is_python and not self.shows_interpreter

    @property
    def interpreter(self) -> Interpreter:
        target = self._target
        self._interpreter = self._interpreter or Interpreter(target.host_map(), target.running_file)
        return self._interpreter

    async def threads(self) -> dict[int, HostThread]:
        """Python's threads, by cuda-gdb's numbers."""
        if self._threads is None:
            self._threads = await self._read() if self._target.is_python else {}
        return self._threads

    def process(self) -> Process | None:
        target = self._target
        host_map = None if target.run_remotely or not target.is_python else target.host_map()
        files = " ".join(each.file for each in host_map.mappings) if host_map else ""
        # An interpreter with no GIL has a `t` there, and lays its objects out in another way.
        version = re.search(r"(?:/(?:lib)?python3\.|\.cpython-3)(\d+)(t?)", files)
        if not (version and target.pid) or version[2] or int(version[1]) not in range(8, 15):
            return None
        link = f"{target.agent_folder}/{MODULES_FILE}{target.pid}"
        modules = int((target.agent_folder and system.read_link(link)) or 0)
        return Process(partial(system.read_memory, target.pid), int(version[1]), modules)

    async def native_frames(self, thread: HostKey) -> list[Frame]:
        """The innermost ones. A stack that cannot be unwound must not spoil the GPU's."""
        async with self._selector.at(thread) as gdb:
            try:
                return await gdb.frames(0, _TOP_FRAMES)
            except GdbError:
                return []

    async def waiter(self) -> HostThread | None:
        """The Python thread that stands in the CUDA driver, if that is beyond doubt."""
        waiting = [each for each in (await self.threads()).values() if each.is_in_driver]
        launching = [each for each in waiting if any("Launch" in f.function for f in each.top)]
        return next((each[0] for each in (waiting, launching) if len(each) == 1), None)

    async def launcher(self) -> HostThread | None:
        """A blocking launch returns only when its kernel ends, so its thread is still in it."""
        waiter = await self.waiter()
        if not (waiter and self._target.blocks_launches and self._kernel_count == 1):
            return None
        return None if any(_OTHER_CALL.match(each.function) for each in waiter.top) else waiter

    async def launch_stack(self) -> list[PythonFrame]:
        """A backward pass goes on into the frames of the thread that has asked for it."""
        if (launcher := await self.launcher()) is None:
            return []
        others = (self.frames_of(e) for e in (await self.threads()).values() if e is not launcher)
        asking = [each for each in others if each and each[0].name == "_engine_run_backward"]
        is_theirs = launcher.is_autograds and len(asking) == 1
        return self.frames_of(launcher) + (asking[0] if is_theirs else [])

    async def describe(self, thread: HostThread) -> str:
        own = (each for each in self.frames_of(thread) if not is_library(each))
        if not self._kernel_count or (frame := next(own, None)) is None:
            return f"Python: {thread.name}"
        doing = "waiting" if thread.is_in_driver else "now"
        doing = "launched the kernel" if thread is await self.launcher() else doing
        return f"Python: {thread.name} ({doing} at {os.path.basename(frame.filename)}:{frame.line})"

    def frames_of(self, thread: HostThread) -> list[PythonFrame]:
        """Leaves out the agent's, and debugpy's with the library code that those have called."""
        shown = []
        is_debugpys = False
        for frame in reversed(thread.python.frames):
            # What the user has typed in the console runs as `<string>`.
            is_called = is_debugpys and is_library(frame) and frame.filename != "<string>"
            is_debugpys = is_called or is_in_debugpy(frame.filename)
            if not (is_debugpys or self._is_agents(frame)):
                shown.append(frame)
        return shown[::-1]

    async def merge(
        self, key: HostKey, frames: list[Frame], stop_info: StopInfo
    ) -> list[Frame | PythonFrame] | None:
        """None leaves the native frames as they are."""
        if not self.is_merging:
            return None
        if (thread := (await self.threads()).get(key.number)) is None:
            if self._problem and any(map(runs_python, frames)):
                self._editor.warn_once(f"The Python stack cannot be read. {self._problem}")
            return None
        if not thread.python.frames:
            return None
        shown = self.frames_of(thread)
        # A finding of the agent's is about Python's lines, as is a GPU fault with no GPU thread.
        is_agents = stop_info.is_finding and frames[0].function == DOORBELL
        if key == stop_info.thread and (is_agents or stop_info.is_fatal):
            return [*dropwhile(is_library, shown)] or [*shown] or None
        merged = self.interpreter.merge(frames, thread.python.frames)
        # A crash or a breakpoint in the interpreter or the C library is shown where it is.
        if key == stop_info.thread and stop_info.reason not in PAUSES and merged[:1] != frames[:1]:
            merged[:0] = self.interpreter.library_call(frames) or frames[:1]
        kept = set(map(id, shown))
        return [each for each in merged if isinstance(each, Frame) or id(each) in kept] or None

    def mention_asynchrony(self, stop_info: StopInfo) -> None:
        is_asynchronous = self._target.is_python and not self._target.blocks_launches
        if is_asynchronous and isinstance(stop_info.thread, GpuKey):
            self._editor.warn_once(_NOT_THE_LAUNCH)

    def _is_agents(self, frame: PythonFrame) -> bool:
        folder = self._target.agent_folder
        return folder is not None and frame.filename.startswith(str(folder))

    async def _read(self) -> dict[int, HostThread]:
        try:
            stacks, self._problem = (
                await read_stacks(self._target.pid or 0, self._target.run_remotely),
                "",
            )
        except UserError as error:
            stacks, self._problem = [], str(error)
        infos = await self._gdb.host_threads() if any(each.frames for each in stacks) else []
        threads = {
            number: HostThread(HostKey(number), stack)
            for number, stack in await self._match([e for e in stacks if e.frames], infos)
        }
        self._kernel_count = len(await self._grid.kernels())
        # PyTorch's own, which runs a backward pass, and has Python frames only in a custom op.
        for info in (each for each in infos if each.name.startswith("pt_autograd")):
            if self._kernel_count or info.number in threads:
                bare = HostThread(HostKey(info.number), PythonThread(0, []))
                threads.setdefault(info.number, bare).is_autograds = True
        for thread in threads.values():
            if self._kernel_count and thread.is_users:
                native = await self.native_frames(thread.key)
                thread.top = (
                    self.interpreter.called_code(native) if thread.python.frames else native
                )
        return threads

    async def _match(
        self, stacks: list[PythonThread], infos: list[HostThreadInfo]
    ) -> list[tuple[int, PythonThread]]:
        if all(each.os_thread_id for each in stacks):
            numbers = {int(each.system_id or 0): each.number for each in infos}
            found = [(numbers.get(each.os_thread_id or 0), each) for each in stacks]
        else:
            numbers = await self._gdb.threads_by_handle(infos)
            found = [(numbers.get(each.thread_id), each) for each in stacks]
        return [(number, stack) for number, stack in found if number]


def is_library(frame: PythonFrame) -> bool:
    return is_library_code(frame.filename)
