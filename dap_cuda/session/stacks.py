"""Call stacks, as the user should see them."""

from collections.abc import Iterator
from dataclasses import dataclass

from dap_cuda.cuda import faults
from dap_cuda.cuda.coordinates import GpuKey, ThreadKey
from dap_cuda.cuda.driver import is_driver_frame, is_nameless_driver_frame
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.gdb.records import Frame
from dap_cuda.protocol.cuda import GpuThread
from dap_cuda.protocol.dap import StackFrame
from dap_cuda.session.editor import Editor
from dap_cuda.session.frame_names import frame_name
from dap_cuda.session.halt import Halt
from dap_cuda.session.handles import Handles
from dap_cuda.session.places import Place, Places
from dap_cuda.session.uncaptured import Uncaptured

# Runaway recursion has hundreds of thousands.
MAX_FRAMES = 10_000
_FIRST_READ = 128


@dataclass(frozen=True)
class FrameRef:
    """`level` is cuda-gdb's, or -1 for the function of a fault when it has since returned."""

    thread: ThreadKey
    level: int
    # True above a failed assert, whose handler keeps its callers' registers for itself.
    has_lost_registers: bool = False
    file: str = ""


class Stacks:
    def __init__(
        self,
        selector: Selector,
        grid: Grid,
        places: Places,
        uncaptured: Uncaptured,
        editor: Editor,
        numbers: Iterator[int],
    ) -> None:
        self._selector = selector
        self._grid = grid
        self._places = places
        self._uncaptured = uncaptured
        self._editor = editor
        self.handles: Handles[FrameRef] = Handles("Frame", numbers)
        self._ids: dict[FrameRef, int] = {}

    def clear(self) -> None:
        self.handles.clear()
        self._ids.clear()

    async def page(
        self, thread: ThreadKey, halt: Halt, start: int, count: int
    ) -> tuple[list[StackFrame], int | None]:
        """Returns the frames, and their total if the end of the stack was reached."""
        end = start + (count or MAX_FRAMES)
        wanted = _FIRST_READ
        while True:
            async with self._selector.at(thread) as gdb:
                raw = await gdb.frames(0, wanted)
            frames = await self._tidy(raw, thread, halt)
            is_whole = len(raw) < wanted or wanted == MAX_FRAMES
            if is_whole or len(frames) > end:
                break
            wanted = min(max(2 * wanted, end + 1), MAX_FRAMES)
        lost = raw[0].address != self._grid.assert_entry and await self._has_asserted(thread, halt)
        shown = []
        for frame in frames[start:end]:
            guess = (
                await self._uncaptured.locate(frame, frames) if isinstance(thread, GpuKey) else None
            )
            place = guess or self._places.locate(frame.file, frame.line, frame.function)
            shown.append(self._show(FrameRef(thread, frame.level, lost, frame.file), frame, place))
        return shown, len(frames) if is_whole else None

    async def top(self, thread: ThreadKey, halt: Halt) -> FrameRef:
        (frame,), _ = await self.page(thread, halt, 0, 1)
        return self.handles.get(frame.id)

    async def fault_site(self, row: GpuThread, halt: Halt) -> Frame | None:
        """Where the fault was, if this thread is one of those that may have caused it."""
        site = halt.fault.site if halt.fault else None
        if not (site and site.line and row.exception and isinstance(halt.thread, GpuKey)):
            return None
        origin = await self._grid.thread(halt.thread)
        warps = {(each.device, each.sm, each.warp) for each in (row, origin or row)}
        return site if len(warps) == 1 else None

    async def _tidy(self, frames: list[Frame], thread: ThreadKey, halt: Halt) -> list[Frame]:
        if not isinstance(thread, GpuKey):
            return _fold_driver_frames(frames)
        row = await self._grid.thread(thread) if halt.fault else None
        if row and (site := await self.fault_site(row, halt)):
            return faults.at_fault_site(frames, site)
        return faults.without_assert_machinery(frames)

    async def _has_asserted(self, thread: ThreadKey, halt: Halt) -> bool:
        if not (isinstance(thread, GpuKey) and halt.fault):
            return False
        row = await self._grid.thread(thread)
        return row is not None and row.exception == faults.ASSERT

    def _show(self, reference: FrameRef, frame: Frame, place: Place) -> StackFrame:
        if reference not in self._ids:
            self._ids[reference] = self.handles.add(reference)
        on_gpu = isinstance(reference.thread, GpuKey)
        if place.is_missing and on_gpu and not frame.file.startswith("/usr/"):
            self._editor.warn_once(
                f'The source of {frame.function} ({frame.file}) was not found. Set "cwd" to the '
                'folder that holds it, or use "sourceMap".'
            )
        is_subtle = place.source is None or is_driver_frame(frame)
        return StackFrame(
            id=self._ids[reference],
            name=frame_name(frame, place),
            line=self._editor.line_out(place.line),
            column=int(place.source is not None and self._editor.traits.columns_start_at1),
            source=place.source,
            presentation_hint="subtle" if is_subtle else None,
        )


def _fold_driver_frames(frames: list[Frame]) -> list[Frame]:
    return [
        frame
        for index, frame in enumerate(frames)
        if not (index and all(map(is_nameless_driver_frame, frames[index - 1 : index + 1])))
    ]
