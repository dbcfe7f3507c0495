"""The arrays that the Python thread of a launch can name, found by their addresses."""

from collections.abc import Iterator
from dataclasses import dataclass

from dap_cuda.inspection.python_stacks import FrozenStacks, is_library
from dap_cuda.inspection.python_values.frozen_frames import FrozenFrames
from dap_cuda.inspection.python_values.objects import Heap
from dap_cuda.inspection.python_values.tensors import Tensor
from dap_cuda.inspection.spy import PythonFrame


@dataclass
class NamedArrays:
    stacks: FrozenStacks

    def __post_init__(self) -> None:
        self.frames: FrozenFrames | None = None
        # The innermost first.
        self.launch_stack: list[PythonFrame] = []
        self.users_frames: list[PythonFrame] = []
        self._threads: object = None
        self._found: list[tuple[str, Tensor]] | None = None

    async def look(self) -> None:
        """Call before any question. It reads nothing again until the program has run."""
        if (threads := await self.stacks.threads()) is self._threads:
            return
        self._threads, self._found = threads, None
        process = self.stacks.process()
        self.frames = process and FrozenFrames(Heap(process.read, process.minor), process.modules)
        self.launch_stack = await self.stacks.launch_stack()
        users = [each for each in threads.values() if each.is_users]
        others = [frame for each in users for frame in self.stacks.frames_of(each)]
        self.users_frames = [each for each in [*self.launch_stack, *others] if not is_library(each)]

    def starting_at(self, address: int) -> tuple[str, Tensor] | None:
        found = (each for each in self._all() if each[1].elements.location.address == address)
        return next(found, None)

    def holding(self, address: int) -> tuple[str, Tensor, tuple[int, ...]] | None:
        """With the index of the element there. One that starts there comes first."""
        for name, tensor in [*filter(None, [self.starting_at(address)]), *self._all()]:
            if (index := tensor.index_of(address)) is not None:
                return name, tensor, index
        return None

    def within(self, start: int, end: int) -> list[tuple[str, Tensor]]:
        return [each for each in self._all() if start <= each[1].elements.location.address < end]

    def _all(self) -> Iterator[tuple[str, Tensor]]:
        if self._found is None:
            found = self.frames.arrays(self.users_frames) if self.frames else ()
            filled = (each for each in found if each[1].elements.size)
            self._found = sorted(filled, key=lambda each: "[" in each[0])
        return iter(self._found)
