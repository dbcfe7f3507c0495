"""What the views of C's values ask of `python_values`, which is built on them."""

from typing import Protocol

from dap_cuda.cuda.coordinates import ThreadKey
from dap_cuda.inspection.data.elements import Elements
from dap_cuda.inspection.data.value import Value
from dap_cuda.inspection.stacks import FrameRef
from dap_cuda.protocol.dap import Variable


class PythonFrames(Protocol):
    async def locals(self, frame: FrameRef) -> list[Variable]: ...

    async def evaluate(self, frame: FrameRef, expression: str) -> Variable: ...

    async def elements(self, frame: FrameRef, expression: str, has_shape: bool) -> Elements: ...


class PythonValues(Protocol):
    @property
    def frames(self) -> PythonFrames: ...

    async def look(self, frame: FrameRef) -> None: ...

    async def users_frames(self, thread: ThreadKey) -> list[FrameRef]: ...

    def whose(self, pointer: Value) -> str: ...

    def shaped(self, elements: Elements) -> Elements: ...
