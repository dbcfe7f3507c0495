"""Call stacks, as the user should see them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dap_cuda.cuda import faults
from dap_cuda.cuda.coordinates import GpuKey, HostKey, ThreadKey
from dap_cuda.cuda.driver import from_launch, is_driver_frame, is_nameless_driver_frame
from dap_cuda.cuda.failed_at import failed_at
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.programs import Program, Programs
from dap_cuda.debuginfo.places import Place, Places
from dap_cuda.debuginfo.uncaptured import Uncaptured
from dap_cuda.editor.editor import Editor
from dap_cuda.editor.handles import Handles
from dap_cuda.gdb.inline_chains import InlineChains
from dap_cuda.gdb.records import Frame
from dap_cuda.inspection.frame_names import frame_name
from dap_cuda.inspection.python_stacks import FrozenStacks, is_library
from dap_cuda.inspection.spy import PythonFrame
from dap_cuda.inspection.stop_info import StopInfo
from dap_cuda.inspection.waiting.waits import Waits
from dap_cuda.protocol.cuda import GpuThread
from dap_cuda.protocol.dap import StackFrame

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
    line: int = 0
    # A Python frame that was read from outside, and its place in the stack that is shown.
    python: PythonFrame | None = None
    position: int = 0
    # In a probed Triton kernel, the statement that it is at.
    site: int = 0

    @property
    def speaks_python(self) -> bool:
        return bool(self.python or self.site)


class Stacks:
    def __init__(
        self,
        selector: Selector,
        grid: Grid,
        places: Places,
        uncaptured: Uncaptured,
        frozen: FrozenStacks,
        programs: Programs,
        chains: InlineChains,
        waits: Waits,
        editor: Editor,
        numbers: Iterator[int],
    ) -> None:
        self._selector = selector
        self._grid = grid
        self._places = places
        self._uncaptured = uncaptured
        self._frozen = frozen
        self._programs = programs
        self._chains = chains
        self._waits = waits
        self._editor = editor
        self.handles: Handles[FrameRef] = Handles("Frame", numbers)
        self._ids: dict[FrameRef, int] = {}
        # By kernel and address, as a whole block may have failed one assert.
        self._failures: dict[tuple[int, str], Frame | None] = {}

    def clear(self) -> None:
        self.handles.clear()
        self._ids.clear()
        self._failures.clear()

    async def page(
        self, thread: ThreadKey, stop_info: StopInfo, start: int, count: int
    ) -> tuple[list[StackFrame], int | None]:
        """Returns the frames, and their total if the end of the stack was reached."""
        end = start + (count or MAX_FRAMES)
        if (program := await self._programs.of(thread)) and program.stack:
            whole = await self._program_stack(thread, program)
            return whole[start:end], len(whole)
        is_gone = isinstance(thread, HostKey) and stop_info.is_fatal
        if is_gone and (site := _host_site(thread, stop_info)):
            # All that a dump knows of a GPU thread that has ended.
            place = self._places.locate(site.file, site.line, site.function)
            reference = FrameRef(thread, site.level, file=site.file, line=site.line)
            return [self._show(reference, site, place)][start:end], 1
        # Python's frames can be placed only in a whole stack.
        is_merged = isinstance(thread, HostKey) and self._frozen.is_merging
        wanted = MAX_FRAMES if is_merged else _FIRST_READ
        while True:
            raw = await self._selector.frames(thread, wanted)
            frames = await self._tidy(raw, thread, stop_info)
            is_whole = len(raw) < wanted or wanted == MAX_FRAMES
            if is_whole or len(frames) > end:
                break
            wanted = min(max(2 * wanted, end + 1), MAX_FRAMES)
        lost = raw[0].address != self._grid.assert_entry and await self._has_asserted(
            thread, stop_info
        )
        rows: list[Frame | PythonFrame | str] = [*frames]
        if isinstance(thread, HostKey):
            rows = [*(await self._frozen.merge(thread, frames, stop_info) or frames)]
            if (site := _host_site(thread, stop_info)) and site.level < 0:
                made = PythonFrame(site.function, site.file, site.line, has_returned=True)
                rows = [made, *(each for each in rows if not isinstance(each, Frame))]
        elif is_whole and self._frozen.is_merging:
            is_whole = end > len(frames)
            rows += await self._launch_rows() if is_whole else []
        shown = []
        for position, frame in enumerate(rows[start:end], start):
            if not isinstance(frame, Frame):
                shown.append(self._show_python(thread, position, frame))
                continue
            guess = (
                await self._uncaptured.locate(frame, frames) if isinstance(thread, GpuKey) else None
            )
            place = guess or self._places.locate(frame.file, frame.line, frame.function)
            reference = FrameRef(thread, frame.level, lost, frame.file, frame.line)
            shown.append(self._show(reference, frame, place))
        return shown, len(rows) if is_whole else None

    async def top(self, thread: ThreadKey, stop_info: StopInfo) -> FrameRef:
        (frame,), _ = await self.page(thread, stop_info, 0, 1)
        return self.handles.get(frame.id)

    async def fault_site(self, row: GpuThread, stop_info: StopInfo) -> Frame | None:
        """Where the fault was, if this thread is one of those that may have caused it."""
        site = stop_info.fault.site if stop_info.fault else None
        if stop_info.is_finding:
            return site if GpuKey.of(row) == stop_info.thread else None
        if await self._is_past_failure(row, stop_info):
            if (key := (row.kernel, row.pc)) not in self._failures:
                self._failures[key] = await failed_at(self._selector, GpuKey.of(row))
            return self._failures[key]
        is_known = site and site.line and row.exception
        return site if is_known and await self._is_in_stops_warp(row, stop_info) else None

    async def _is_past_failure(self, row: GpuThread, stop_info: StopInfo) -> bool:
        if not (row.line and stop_info.fault):
            return False
        if row.exception == faults.ASSERT:
            return int(row.pc, 16) != self._grid.assert_entry
        may_have_trapped = stop_info.fault.kind == "trap" and row.state == "active"
        return may_have_trapped and await self._is_in_stops_warp(row, stop_info)

    async def _is_in_stops_warp(self, row: GpuThread, stop_info: StopInfo) -> bool:
        if not isinstance(stop_info.thread, GpuKey):
            return False
        origin = await self._grid.thread(stop_info.thread)
        return len({(each.device, each.sm, each.warp) for each in (row, origin or row)}) == 1

    async def _program_stack(self, thread: ThreadKey, program: Program) -> list[StackFrame]:
        layout, shown = program.build.layout, []
        for number, site in ((each, layout.sites[each]) for each in program.stack):
            place = self._places.locate(site.path, site.line)
            place = replace(place, function=site.function, note=layout.note * (site.depth == 1))
            reference = FrameRef(thread, 0, file=site.path, line=site.line, site=number)
            shown.append(self._show(reference, Frame(0, 0, site.function, site.path, 0), place))
        rows = await self._launch_rows() if self._frozen.is_merging else []
        return shown + [self._show_python(thread, *each) for each in enumerate(rows, len(shown))]

    async def _launch_rows(self) -> list[PythonFrame | str]:
        if (launcher := await self._frozen.launcher()) is None:
            return []
        return [f"[Launched by Python's {launcher.name}]", *await self._frozen.launch_stack()]

    async def _tidy(
        self, frames: list[Frame], thread: ThreadKey, stop_info: StopInfo
    ) -> list[Frame]:
        if not isinstance(thread, GpuKey):
            # A bad launch is shown on its line, without the runtime's frames.
            site = _host_site(thread, stop_info)
            frames = (
                from_launch(frames) if stop_info.is_fatal and thread == stop_info.thread else frames
            )
            return _fold_driver_frames([e for e in frames if not site or e.level >= site.level])
        row = await self._grid.thread(thread) if stop_info.fault else None
        if row and (site := await self.fault_site(row, stop_info)):
            frames = faults.at_fault_site(frames, site)
        elif top := await self._waits.top_frame(thread):
            frames = [top, *frames[1:]]
        else:
            frames = faults.without_assert_machinery(frames)
        if len(frames) > 1 or not frames[0].file.endswith(".py"):
            return frames
        async with self._selector.at(thread):
            return await self._chains.frames_at(frames[0])

    async def _has_asserted(self, thread: ThreadKey, stop_info: StopInfo) -> bool:
        if not (isinstance(thread, GpuKey) and stop_info.fault):
            return False
        row = await self._grid.thread(thread)
        return row is not None and row.exception == faults.ASSERT

    def _id_of(self, reference: FrameRef) -> int:
        if reference not in self._ids:
            self._ids[reference] = self.handles.add(reference)
        return self._ids[reference]

    def _show_python(self, thread: ThreadKey, position: int, row: PythonFrame | str) -> StackFrame:
        frame = PythonFrame(row, "", 0) if isinstance(row, str) else row
        id = self._id_of(FrameRef(thread, 0, python=frame, position=position))
        if isinstance(row, str):
            return StackFrame(id, row, 0, 0, presentation_hint="label")
        source = self._places.python_source(frame.filename)
        line = self._places.python_line(frame.filename, frame.line)
        return StackFrame(
            id=id,
            name=frame.name.rpartition(".")[2],
            line=self._editor.line_out(line) if source else 0,
            column=int(source is not None and self._editor.traits.columns_start_at1),
            source=source,
            presentation_hint="subtle" if is_library(frame) else None,
            can_restart=False,
        )

    def _show(self, reference: FrameRef, frame: Frame, place: Place) -> StackFrame:
        on_gpu = isinstance(reference.thread, GpuKey)
        is_lost = place.is_missing and place.source and place.source.path
        if is_lost and on_gpu and not frame.file.startswith("/usr/"):
            self._editor.warn_once(
                f'The source {frame.file} was not found. Set "cwd" to the folder that holds it, '
                'or use "sourceMap".'
            )
        is_subtle = place.source is None or is_driver_frame(frame)
        return StackFrame(
            id=self._id_of(reference),
            name=frame_name(frame, place),
            line=self._editor.line_out(place.line),
            column=int(place.source is not None and self._editor.traits.columns_start_at1),
            source=place.source,
            presentation_hint="subtle" if is_subtle else None,
            instruction_pointer_reference=None if reference.site else f"{frame.address:#x}",
            can_restart=on_gpu,
        )


def _host_site(thread: ThreadKey, stop_info: StopInfo) -> Frame | None:
    return stop_info.fault.site if stop_info.fault and thread == stop_info.thread else None


def _fold_driver_frames(frames: list[Frame]) -> list[Frame]:
    return [
        frame
        for index, frame in enumerate(frames)
        if not (index and all(map(is_nameless_driver_frame, frames[index - 1 : index + 1])))
    ]
