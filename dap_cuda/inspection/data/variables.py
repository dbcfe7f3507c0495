"""The variables tree: scopes, handles and paging."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from dap_cuda.cuda.coordinates import GpuKey, ProgramKey
from dap_cuda.cuda.focus import Selector
from dap_cuda.cuda.grid import Grid
from dap_cuda.editor.handles import Handles
from dap_cuda.errors import UserError
from dap_cuda.gdb import type_names
from dap_cuda.inspection.data import warp_view
from dap_cuda.inspection.data.across import Across
from dap_cuda.inspection.data.elements import ENDLESS
from dap_cuda.inspection.data.evaluator import COPIES, FROZEN, Evaluator
from dap_cuda.inspection.data.formatters import formatter_for, narrow_float, vector_type
from dap_cuda.inspection.data.in_python import PythonValues
from dap_cuda.inspection.data.rows import GROUP, MAX_PAGE, READ_ONLY, Rows, read_only
from dap_cuda.inspection.data.text import tidy_type
from dap_cuda.inspection.data.thread_scopes import CudaScope, RegisterScope
from dap_cuda.inspection.data.value import Value
from dap_cuda.inspection.data.values import Values
from dap_cuda.inspection.stacks import FrameRef
from dap_cuda.protocol.dap import Scope, Variable, VariablesArguments

_NO_PYTHON_LOCALS = "No variable can be read here while Python is frozen."
_RETURNED = "The function returned before the GPU stopped, so its variables are gone."


@dataclass
class Node:
    """The locals of a frame, or with `value` its members, or with `span` some of its elements."""

    frame: FrameRef
    value: Value | None = None
    span: range | None = None
    # True for one of the groups that an array's elements are put in.
    is_part: bool = False
    listed: dict[str, Value] = field(default_factory=dict)


@dataclass(frozen=True)
class WarpScope:
    frame: FrameRef


Parent = Node | CudaScope | RegisterScope | WarpScope | Rows | list[Variable]


class Variables:
    def __init__(
        self,
        selector: Selector,
        grid: Grid,
        values: Values,
        evaluator: Evaluator,
        across: Across,
        python: PythonValues,
        handles: Handles[Parent],
        why_no_variables: Callable[[str], str],
    ) -> None:
        """`why_no_variables` is given the file of a GPU frame that has none."""
        self._why_no_variables = why_no_variables
        self._selector = selector
        self._grid = grid
        self._values = values
        self._evaluator = evaluator
        self._python = python
        self.handles = handles
        self._warp = warp_view.WarpView(across, values, evaluator, self.handles.add)

    def scopes(self, frame: FrameRef) -> list[Scope]:
        if frame.python and (frame.python.has_returned or not frame.python.filename):
            return []
        scopes = [Scope("Locals", self.handles.add(Node(frame)), False, "locals")]
        if frame.python or isinstance(frame.thread, ProgramKey):
            return scopes
        if isinstance(frame.thread, GpuKey):
            scopes.append(Scope("CUDA", self.handles.add(CudaScope(frame.thread)), False))
            scopes.append(Scope("Warp", self.handles.add(WarpScope(frame)), True))
        registers = self.handles.add(RegisterScope(frame.thread))
        return [*scopes, Scope("Registers", registers, True, "registers")]

    async def expand(self, arguments: VariablesArguments) -> list[Variable]:
        node = self.handles.get(arguments.variables_reference)
        if isinstance(node, Rows):
            return await node.expand(arguments)
        start, count = arguments.start, arguments.count
        page = slice(start, start + count if count else None)
        if not isinstance(node, Node) or node.span is None:
            return [] if arguments.filter == "indexed" else (await self._named(node))[page]
        assert node.value
        rows = (
            [] if arguments.filter == "named" else await self._indexed(node, node.span[page], count)
        )
        wants_named = arguments.filter == "named" or not (arguments.filter or start or count)
        if wants_named and node.value.is_formatted and not node.is_part:
            async with self._evaluator.reading(node.frame.thread, node.frame.level):
                rows.append(self._show(await self._values.raw(node.value)))
        return rows

    async def evaluate(self, frame: FrameRef, expression: str, may_call: bool) -> Variable:
        if command := warp_view.COMMAND.fullmatch(expression):
            return await self._warp.command(frame, command)
        if frame.speaks_python:
            try:
                return await self._python.frames.evaluate(frame, expression)
            except UserError:
                # A hardware thread also has registers, and its coordinates.
                if frame.python or isinstance(frame.thread, ProgramKey):
                    raise
        await self._python.look(frame)
        return self._show(await self.value_of(frame, expression, may_call))

    async def value_of(self, frame: FrameRef, expression: str, may_call: bool) -> Value:
        async def evaluate(expression: str) -> Value:
            value = await self._values.evaluate(frame, expression)
            await self._values.objects.locate([value])
            return value

        return await self._evaluator.run(frame, expression, evaluate, may_call)

    async def texts(self, frame: FrameRef) -> dict[str, str]:
        """Of the locals that have a value."""
        if frame.speaks_python:
            return {each.name: each.value for each in await self._python.frames.locals(frame)}
        values = await self._list(Node(frame), None)
        return {each.name: each.text for each in values if not each.is_missing}

    async def child(self, node: Node, name: str) -> Value:
        if node.frame.speaks_python:
            raise UserError(FROZEN if node.frame.python else COPIES)
        if name not in node.listed and node.frame.level >= 0:
            await self._list(node, _element(node, name))
        if name not in node.listed:
            raise UserError(f"There is no variable named '{name}' here.")
        return node.listed[name]

    async def assign(self, value: Value, new: str) -> Variable:
        if not new.strip():
            raise UserError("The new value is empty.")
        await self._evaluator.run(value.frame, new, partial(self._values.assign, value))
        return self._show(value)

    async def _named(self, node: Parent) -> list[Variable]:
        assert not isinstance(node, Rows)
        if isinstance(node, list):
            return node
        if isinstance(node, CudaScope):
            return await node.rows(self._grid)
        if isinstance(node, RegisterScope):
            return await node.rows(self._selector, self.handles.add)
        frame = node.frame
        if frame.speaks_python and isinstance(node, Node):
            rows = await self._python.frames.locals(frame)
            return rows or [read_only("(none)", _NO_PYTHON_LOCALS)] * bool(frame.python)
        await self._python.look(frame)
        if frame.level < 0:
            return [read_only("(none)", _RETURNED)]
        if isinstance(node, WarpScope):
            rows = await self._warp.locals(frame)
        else:
            rows = [self._show(value) for value in await self._list(node, None)]
            if node.value and node.value.is_pointer and node.value.name != "this":
                rows.append(self._part(node, range(ENDLESS), "as an array"))
            if node.value:
                return rows
        if not rows and isinstance(frame.thread, GpuKey):
            return [read_only("(none)", self._why_no_variables(frame.file))]
        return rows

    async def _indexed(self, node: Node, span: range, count: int) -> list[Variable]:
        if span.stop == ENDLESS:
            return await self._first_page(node, span)
        if len(span) <= (MAX_PAGE if count else GROUP):
            return [self._show(value) for value in await self._list(node, span)] if span else []
        size = GROUP
        while len(span) > size * GROUP:
            size *= GROUP
        return [self._part(node, span[start : start + size]) for start in range(0, len(span), size)]

    async def _first_page(self, node: Node, span: range) -> list[Variable]:
        """Of something with no known end. It ends at the first element that cannot be read."""
        values = await self._list(node, span[:GROUP])
        for position, value in enumerate(values):
            if value.text.startswith("<error") and node.value and node.value.is_pointer:
                return [self._show(each) for each in values[: position + 1]]
        rows = [self._show(value) for value in values]
        # A map's printer gives two children for each row.
        if len(rows) * (2 if node.value and node.value.is_map else 1) == GROUP:
            rows.append(self._part(node, span[GROUP:]))
        return rows

    async def _list(self, node: Node, span: range | None) -> list[Value]:
        async with self._evaluator.reading(node.frame.thread, node.frame.level):
            if node.value is None:
                values = await self._values.locals(node.frame)
            elif span is None or node.value.has_printer:
                values = await self._values.members(node.value, span)
                if node.value.is_formatted and span is None:
                    values.append(await self._values.raw(node.value))
            else:
                values = await self._values.items(node.value, span)
            await self._values.objects.locate(values)
        node.listed.update((value.name, value) for value in values)
        return values

    def _show(self, value: Value) -> Variable:
        length = value.length
        is_endless = length is None and (value.has_printer or _points_at_numbers(value))
        span = range(ENDLESS) if is_endless else None if length is None else range(length)
        declared = value.varobj.type if value.varobj else ""
        if value.varobj is None and value.elements:
            extents = "".join(f"[{each}]" for each in value.elements.shape)
            declared = f"{value.elements.item_type} {extents}"
        node = Node(value.frame, value, span)
        return Variable(
            name=value.name,
            value=value.text + (self._python.whose(value) if value.is_pointer else ""),
            variables_reference=self.handles.add(node) if value.has_children else 0,
            type=tidy_type(declared) or None,
            evaluate_name=value.alias or value.expression or None,
            indexed_variables=length,
            named_variables=1 if length and value.is_formatted else None,
            memory_reference=value.location.reference if value.location else None,
            presentation_hint=None if value.varobj else READ_ONLY,
            menu_context="array" if span and value.has_children and not value.is_map else None,
        )

    def _part(self, node: Node, span: range, text: str = "") -> Variable:
        first = node.value.elements.first if node.value and node.value.elements else 0
        last = "" if span.stop == ENDLESS else first + span[-1]
        row = read_only(f"[{first + span.start}..{last}]", text)
        row.variables_reference = self.handles.add(
            replace(node, span=span, is_part=True, listed={})
        )
        return row


def _points_at_numbers(value: Value) -> bool:
    """Or at anything else that has no members to show in the pointer's place."""
    if not value.is_pointer:
        return False
    target = type_names.pointee(value.type)
    return formatter_for(target) in (vector_type, narrow_float) or not type_names.is_record(target)


def _element(node: Node, name: str) -> range | None:
    if node.span is None or node.value is None:
        return None
    if node.value.has_printer:
        return node.span[:GROUP]
    first = node.value.elements.first if node.value.elements else 0
    index = int(match[1]) - first if (match := re.fullmatch(r"\[(-?\d{1,18})\]", name)) else -1
    if index not in node.span:
        raise UserError(f"The array has no element {name}.")
    return range(index, index + 1)
