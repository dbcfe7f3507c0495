"""Adds to a GPU fault what only the Python program can tell: the bad element, or a graph's line."""

import os
import re
from dataclasses import dataclass, replace

import msgspec

from dap_cuda.agent import GRAPH_LOG
from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.cuda.failed_at import failed_at
from dap_cuda.cuda.faults import Fault
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.memory import Location, Memory
from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.debuginfo.places import Places
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import Frame
from dap_cuda.inspection.python_stacks import FrozenStacks
from dap_cuda.inspection.python_values.access import PythonValues
from dap_cuda.linux import system
from dap_cuda.protocol.cuda import Coordinates
from dap_cuda.protocol.report import Related
from dap_cuda.targets.base import Target

_MOST_FRAMES = 64
_MOST_PLACES = 3
# A kernel's parameters come after the driver's own, in constant bank 0.
_MOST_BEFORE_PARAMETERS = 0x400


class _Recorded(msgspec.Struct):
    name: str
    shape: list[int]
    parameters: list[tuple[int, str]]
    path: str
    line: int

    def has_parameters_in(self, bank: bytes) -> bool:
        values = [(offset, bytes.fromhex(text)) for offset, text in self.parameters]
        starts = range(0, _MOST_BEFORE_PARAMETERS, 4)
        return any(all(bank.startswith(v, start + at) for at, v in values) for start in starts)


@dataclass
class FaultCauses:
    target: Target
    selector: Selector
    grid: Grid
    memory: Memory
    places: Places
    stacks: FrozenStacks
    python: PythonValues

    async def add_to(self, fault: Fault, thread: GpuKey) -> Fault:
        if not self.target.is_python:
            return fault
        self.stacks.clear()
        if (launcher := await self.stacks.launcher()) is None:
            return fault
        frames = await self.selector.frames(thread, _MOST_FRAMES)
        if any("GraphLaunch" in each.function for each in launcher.top):
            return await self._in_graph(fault, thread, frames[-1])
        if fault.kind == "assert" and frames[0].address != self.grid.assert_entry:
            frames = [await failed_at(self.selector, thread) or frames[0], *frames[1:]]
        generated = [e for e in frames if self.places.origin_of(e.file, e.line)]
        if fault.kind == "assert" and generated:
            return await self._in_compiled(fault, generated[-1])
        if any(each.line and not is_library_code(each.file) for each in frames):
            return fault
        cause = await self.python.launch_line.bad_argument() if fault.kind == "assert" else ""
        if cause:
            return replace(fault, explanation=cause, more=fault.explanation)
        tensors = await self.python.launch_line.tensor_arguments()
        said = f" In the line that launched it, {tensors}." * bool(tensors)
        return replace(fault, explanation=fault.explanation + said)

    async def _in_compiled(self, fault: Fault, frame: Frame) -> Fault:
        line = self.places.text_of(frame.file).splitlines()[frame.line - 1 : frame.line]
        size = re.search(r'out of bounds: .*< (\d+)"', "".join(line))
        origin = self.places.origin_of(frame.file, frame.line)
        cause = size and origin and await self.python.launch_line.bad_index(*origin, int(size[1]))
        return replace(fault, explanation=cause, more=fault.explanation) if cause else fault

    async def _in_graph(self, fault: Fault, thread: GpuKey, outermost: Frame) -> Fault:
        log = system.read_file(f"{self.target.agent_folder}/{GRAPH_LOG}{self.target.pid}")
        (kernel,) = await self.grid.kernels(Coordinates(kernel=thread.kernel))
        async with self.selector.at(thread) as gdb:
            section, _ = await gdb.section_at(outermost.address) or ("", "")
            alike = [
                each
                for each in msgspec.json.Decoder(_Recorded).decode_lines(log)
                if f".text.{each.name}" == section
                and each.shape == [*kernel.grid_dim, *kernel.block_dim]
            ]
            if len({(each.path, each.line) for each in alike}) > 1:
                bank = await self._constant_bank(thread)
                alike = [each for each in alike if each.has_parameters_in(bank)] or alike
        places = list(dict.fromkeys((each.path, each.line) for each in alike))
        if not 0 < len(places) <= _MOST_PLACES:
            said = "This kernel is part of a CUDA graph. Run without the graph to see its line."
            return replace(fault, explanation=f"{said} {fault.explanation}")
        names = " or ".join(f"{os.path.basename(path)}:{line}" for path, line in places)
        explanation = (
            f"This kernel was recorded into a CUDA graph at {names}. {fault.explanation} "
            "A graph keeps the addresses that it was recorded with, so its tensors must stay alive."
        )
        related = tuple(Related("recorded", *each) for each in places)
        return replace(fault, explanation=explanation, related=related + fault.related)

    async def _constant_bank(self, thread: GpuKey) -> bytes:
        try:
            async with self.selector.at(thread) as gdb:
                start = await gdb.evaluate_integer("$_cuda_const_bank(0, 0)")
        except GdbError:
            return b""
        return await self.memory.read(Location(start), _MOST_BEFORE_PARAMETERS + (4 << 10))
