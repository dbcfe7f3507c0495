"""Step In on a Python line, for the case that the line launches a kernel."""

import math
import time

from dap_cuda.agent import is_installed
from dap_cuda.cuda.coordinates import ThreadKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.names import readable
from dap_cuda.debuginfo.places import Places
from dap_cuda.editor.editor import Editor
from dap_cuda.gdb.records import Frame
from dap_cuda.jit.kernels import Kernels
from dap_cuda.sources.compiled_lines import statement_line

# An asynchronous kernel can start after Python has ended its step.
_LATE_START_SECONDS = 1.0
# Lines of a library's making come before the user's first. Past this many, the stop is among them.
_MOST_OPENING_LINES = 12


class Entering:
    def __init__(
        self,
        selector: Selector,
        kernels: Kernels,
        places: Places,
        editor: Editor,
        just_my_code: bool,
    ) -> None:
        self._selector = selector
        self._kernels = kernels
        self._places = places
        self._editor = editor
        self._just_my_code = just_my_code
        self._until = 0.0
        self._steps_left = 0

    @property
    def awaits_launch(self) -> bool:
        return time.monotonic() < self._until

    def begin(self) -> None:
        self._until = math.inf

    def on_python_stop(self, blocks_launches: bool) -> None:
        late = 0 if blocks_launches else _LATE_START_SECONDS
        self._until = min(self._until, time.monotonic() + late)

    def end(self) -> None:
        self._until, self._steps_left = 0, 0

    async def takes(self, thread: ThreadKey) -> bool:
        """Whether the step goes into the kernel that this thread has just begun."""
        if not self.awaits_launch:
            return False
        frame = await self._top(thread)
        if self._just_my_code and not self._is_users(frame):
            self._editor.warn_once(
                f"Step In passed the kernel {readable(frame.function)}, which has no source of "
                'yours. To stop in such kernels, set "justMyCode" to false.'
            )
            return False
        self._until, self._steps_left = 0, _MOST_OPENING_LINES
        return True

    async def is_before_first_line(self, thread: ThreadKey) -> bool:
        if not self._steps_left:
            return False
        self._steps_left -= 1
        frame = await self._top(thread)
        source = (place := self._places.locate(frame.file, frame.line)).source
        if (program := self._places.program_at(frame.file)) is not None:
            return program.is_users and not program.origins(statement_line(frame.line))
        if not (source and source.path and source.path.endswith(".py")):
            return False
        functions = self._kernels.index.read(source.path).functions_at(place.line)
        return any(place.line < each.body <= each.lines[-1] for each in functions[:1])

    def _is_users(self, frame: Frame) -> bool:
        if (program := self._places.program_at(frame.file)) is not None:
            return program.is_users
        place = self._places.locate(frame.file, frame.line)
        path = place.source.path if place.source and not place.is_missing else None
        return path is not None and not is_installed(path)

    async def _top(self, thread: ThreadKey) -> Frame:
        (top,) = await self._selector.frames(thread, 1)
        return top
