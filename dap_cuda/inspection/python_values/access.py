"""The way in to this package. The rest imports NumPy, so it is made when first needed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from dap_cuda.cuda import dtypes
from dap_cuda.cuda.coordinates import GpuKey, ThreadKey
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.memory import Memory
from dap_cuda.cuda.programs import Programs
from dap_cuda.gdb import type_names
from dap_cuda.inspection.data.elements import Elements
from dap_cuda.inspection.data.evaluator import WithLaunch
from dap_cuda.inspection.data.rows import Rows
from dap_cuda.inspection.data.value import Value
from dap_cuda.inspection.python_stacks import FrozenStacks
from dap_cuda.inspection.stacks import FrameRef
from dap_cuda.jit.index import Index

if TYPE_CHECKING:
    from dap_cuda.inspection.python_values.frames import PythonFrames
    from dap_cuda.inspection.python_values.launch_line import LaunchLine


@dataclass
class PythonValues:
    grid: Grid
    memory: Memory
    programs: Programs
    stacks: FrozenStacks
    index: Index
    keep: Callable[[Rows], int]
    with_launch: WithLaunch
    _knows_arrays: bool = False

    @cached_property
    def frames(self) -> "PythonFrames":
        from dap_cuda.inspection.python_values.frames import PythonFrames
        from dap_cuda.inspection.python_values.named_arrays import NamedArrays

        arrays = NamedArrays(self.stacks)
        return PythonFrames(
            self.grid, self.memory, self.programs, arrays, self.keep, self.with_launch
        )

    @cached_property
    def launch_line(self) -> "LaunchLine":
        from dap_cuda.inspection.python_values.launch_line import LaunchLine

        return LaunchLine(self.frames, self.index)

    async def look(self, frame: FrameRef) -> None:
        """Call before asking about the pointers of a frame, and before selecting it."""
        self._knows_arrays = isinstance(frame.thread, GpuKey) and self.stacks.is_python
        if self._knows_arrays:
            await self.frames.arrays.look()

    async def users_frames(self, thread: ThreadKey) -> list[FrameRef]:
        """Those of the launch come first, from the innermost."""
        if not self.stacks.is_python:
            return []
        await self.frames.arrays.look()
        return [FrameRef(thread, 0, python=each) for each in self.frames.arrays.users_frames]

    def whose(self, pointer: Value) -> str:
        """What to say after a pointer about the Python array that it points into."""
        place = pointer.location if self._knows_arrays else None
        found = place and self.frames.arrays.holding(place.address)
        if not found:
            return ""
        name, tensor, index = found
        return f", {f'at {name}{list(index)} in' if any(index) else 'into'} {name}: {tensor.title}"

    def shaped(self, elements: Elements) -> Elements:
        """A pointer to the start of a Python array of its type gets that array's shape."""
        found = self._knows_arrays and self.frames.arrays.starting_at(elements.location.address)
        own = dtypes.dtype_of(type_names.unqualified(elements.item_type), elements.item_size)
        if not (found and found[1].shape and own == (found[1].dtype, ())):
            return elements
        return replace(elements, shape=found[1].shape, strides=found[1].elements.strides)
