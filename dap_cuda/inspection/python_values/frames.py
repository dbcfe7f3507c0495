"""Variables and expressions in a Triton program's frames, and in frozen Python frames.

This imports NumPy, so import it only when one of those is asked about.
"""

import contextlib
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy

from dap_cuda.cuda.coordinates import ProgramKey
from dap_cuda.cuda.focus import ThreadGone
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.memory import Memory
from dap_cuda.cuda.programs import Programs
from dap_cuda.errors import UserError
from dap_cuda.inspection.data.elements import ENDLESS, Elements
from dap_cuda.inspection.data.evaluator import WithLaunch
from dap_cuda.inspection.data.rows import GROUP, MAX_PAGE, Rows, read_only
from dap_cuda.inspection.python_values.evaluation import Evaluation
from dap_cuda.inspection.python_values.frozen_frames import Frozen, value_at
from dap_cuda.inspection.python_values.named_arrays import NamedArrays
from dap_cuda.inspection.python_values.objects import Unreadable
from dap_cuda.inspection.python_values.showing import PREVIEW, WHOLE, Showing
from dap_cuda.inspection.python_values.tensors import Opaque, Pointers, Tensor
from dap_cuda.inspection.python_values.triton_frames import variables_of
from dap_cuda.inspection.spy import PythonFrame
from dap_cuda.inspection.stacks import FrameRef
from dap_cuda.protocol.cuda import Coordinates
from dap_cuda.protocol.dap import Variable, VariablesArguments


@dataclass
class PythonFrames:
    grid: Grid
    memory: Memory
    programs: Programs
    arrays: NamedArrays
    keep: Callable[["Children"], int]
    with_launch: WithLaunch

    def __post_init__(self) -> None:
        self._showing = Showing(self.memory, self.arrays.starting_at)

    def as_array(self, value: Any) -> Tensor | None:
        return self._showing.as_array(value)

    async def locals(self, frame: FrameRef) -> list[Variable]:
        await self.arrays.look()
        values = (await self._scope(frame))[0]
        return [await self._row(name, name, each) for name, each in values.items()]

    async def evaluate(self, frame: FrameRef, expression: str) -> Variable:
        value = await self.value_of(frame, expression)
        return await self._row(expression, expression, value, WHOLE)

    async def value_of(self, frame: FrameRef, expression: str) -> Any:
        await self.arrays.look()
        expression = await self.with_launch(frame.thread, expression)
        return await (await self._scope(frame))[1].of(expression)

    async def holds(self, program: ProgramKey, condition: str) -> bool:
        """For a block, in any element."""
        _, evaluation = await self._scope(await self._top_of(program))
        condition = await self.with_launch(program, condition)
        return bool(numpy.any(await evaluation.of(f"({condition}\n) != 0")))

    async def formatted(self, program: ProgramKey, expression: str) -> str:
        return (await self.evaluate(await self._top_of(program), expression)).value

    async def elements(self, frame: FrameRef, expression: str, has_shape: bool) -> Elements:
        value = await self.value_of(frame, expression)
        tensor = self._showing.as_array(value)
        if isinstance(value, Pointers) and not value.addresses.shape and (has_shape or not tensor):
            return Tensor.at(int(value.addresses), value.dtype, (ENDLESS,), None).elements
        if tensor is None:
            raise UserError(f"{expression} is {await self._showing.text(value)}, and no array.")
        return (tensor if tensor.shape else tensor.view((None,))).elements

    async def _top_of(self, key: ProgramKey) -> FrameRef:
        program = await self.programs.of(key)
        return FrameRef(key, 0, site=program.site if program else 0)

    async def _scope(self, frame: FrameRef) -> tuple[dict[str, Any], Evaluation]:
        """The values to list, and a way to evaluate among them."""
        if frame.python:
            await self.arrays.look()
            return self.frozen_scope(frame.python)
        if (program := await self.programs.of(frame.thread)) is None:
            raise ThreadGone("That program has finished.")
        values = await variables_of(program, frame.site, self.memory)
        (kernel,) = await self.grid.kernels(Coordinates(kernel=program.key.kernel))
        place = program.key.block, kernel.grid_dim
        return values, Evaluation(values.__getitem__, self.memory, place)

    def frozen_scope(self, python: PythonFrame) -> tuple[dict[str, Any], Evaluation]:
        frames = self.arrays.frames
        listed: dict[str, Any] = {each.name: Opaque(each.text) for each in python.locals or ()}
        if frames is None:
            return listed, Evaluation(listed.__getitem__, self.memory)
        own, shared = frames.locals_of(python), frames.globals_of(python)
        for name, address in (shared if python.name == "<module>" else own).items():
            with contextlib.suppress(Unreadable):
                value = value_at(frames.heap, address)
                is_code = isinstance(value, Frozen) and not value.is_data
                if name in listed or not (is_code or name.startswith("__")):
                    listed[name] = value
        names = ChainMap(own, shared)
        return listed, Evaluation(lambda name: value_at(frames.heap, names[name]), self.memory)

    async def _row(self, name: str, expression: str, value: Any, limit: int = PREVIEW) -> Variable:
        showing = self._showing
        row = read_only(name, await showing.text(value, limit))
        row.type, row.evaluate_name = showing.type_name(value), expression
        if length := showing.length(value):
            is_through_pointer = isinstance(value, Pointers) and not value.addresses.shape
            children = Children(
                self, "" if is_through_pointer else expression, value, range(length)
            )
            row.variables_reference = self.keep(children)
            row.indexed_variables, row.menu_context = length, "array"
        elif showing.has_members(value):
            row.variables_reference = self.keep(Children(self, expression, value))
        if isinstance(value, Pointers) and not value.addresses.shape:
            row.memory_reference, row.menu_context = f"{int(value.addresses):#x}", "array"
        elif isinstance(value, Tensor) and value.elements.data is None:
            row.memory_reference = value.elements.location.reference
        row.evaluate_name = row.evaluate_name or None
        return row

    async def children(self, node: "Children", arguments: VariablesArguments) -> list[Variable]:
        start, count = arguments.start, arguments.count
        page, whole = slice(start, start + count if count else None), node.expression
        whole = whole if whole.replace(".", "_").isidentifier() or not whole else f"({whole})"
        if arguments.filter == ("indexed" if node.span is None else "named"):
            return []
        if node.span is None:
            members = list(self._showing.members(node.value).items())[page]
            return [await self._row(k.lstrip("."), whole + k, each) for k, each in members]
        span = node.span[page]
        if len(span) <= (MAX_PAGE if count else GROUP):
            items = zip(span, await self._showing.items(node.value, span), strict=True)
            return [await self._row(f"[{at}]", whole and f"{whole}[{at}]", e) for at, e in items]
        size = GROUP
        while len(span) > size * GROUP:
            size *= GROUP
        rows = []
        for part in (span[at : at + size] for at in range(0, len(span), size)):
            rows.append(row := read_only(f"[{part[0]}..{part[-1]}]", ""))
            row.variables_reference = self.keep(Children(self, node.expression, node.value, part))
        return rows


@dataclass
class Children(Rows):
    """With `span`, some of an array's elements, and else a value's members."""

    frames: PythonFrames
    expression: str
    value: Any
    span: range | None = None

    def place_of(self, name: str) -> tuple[str, Elements] | None:
        """The name and the memory of a row such as `[3]`, if it is an array's."""
        tensor, index = self.frames.as_array(self.value), name.strip("[]")
        if not (tensor and tensor.elements.data is None and index.isdecimal()):
            return None
        return self.expression + name, tensor.elements.at(int(index))

    async def expand(self, arguments: VariablesArguments) -> list[Variable]:
        return await self.frames.children(self, arguments)
