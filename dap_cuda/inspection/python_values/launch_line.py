"""What the Python statement that launched a faulted kernel says about the fault."""

import ast
import os
import warnings
from dataclasses import dataclass

from dap_cuda.inspection.python_stacks import is_library
from dap_cuda.inspection.python_values.bad_arguments import BadArguments
from dap_cuda.inspection.python_values.frames import PythonFrames
from dap_cuda.inspection.spy import PythonFrame
from dap_cuda.jit.index import Index


@dataclass
class LaunchLine:
    frames: PythonFrames
    index: Index

    async def bad_argument(self) -> str:
        """For an assert in a library's kernel: the element that set it off, if that is found."""
        for frame in await self._launch_frames():
            if cause := await self._arguments_in(frame).explain(
                self._statement_at(frame, frame.line)
            ):
                return cause
        return ""

    async def bad_index(self, path: str, line: int, size: int) -> str:
        """The same for a kernel that was compiled from this line, and has an axis of this size."""
        await self.frames.arrays.look()
        for frame in self.frames.arrays.launch_stack:
            is_its = os.path.realpath(frame.filename) == path
            statement = self._statement_at(frame, line) if is_its else []
            if cause := await self._arguments_in(frame).explain(statement, size):
                return cause
        return ""

    async def tensor_arguments(self) -> str:
        for frame in await self._launch_frames():
            statement = self._statement_at(frame, frame.line)
            if found := await self._arguments_in(frame).tensors_in(statement):
                return found
        return ""

    async def _launch_frames(self) -> list[PythonFrame]:
        """From the innermost, down to the first of the user's."""
        await self.frames.arrays.look()
        stack = self.frames.arrays.launch_stack
        return stack[: next((at for at, e in enumerate(stack, 1) if not is_library(e)), None)]

    def _arguments_in(self, frame: PythonFrame) -> BadArguments:
        return BadArguments(self.frames.frozen_scope(frame)[1], self.frames.arrays)

    def _statement_at(self, frame: PythonFrame, line: int) -> list[ast.expr]:
        """Its own expressions. There are none if the frame is of another function."""
        file = self.index.read(frame.filename)
        function = next((each.name for each in file.functions_at(line)), "<module>")
        if line != frame.line and function not in frame.name:
            return []
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                nodes = ast.walk(ast.parse(file.text))
        except (SyntaxError, ValueError, RecursionError):
            return []
        statements = (each for each in nodes if isinstance(each, ast.stmt))
        around = [each for each in statements if each.lineno <= line <= (each.end_lineno or 0)]
        parts = ast.iter_child_nodes(around[-1]) if around else ()
        return [each for each in parts if isinstance(each, ast.expr)]
