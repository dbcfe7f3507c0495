"""The variables tree: scopes, handles and paging."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from dap_cuda.cuda.coordinates import GpuKey, full
from dap_cuda.cuda.focus import Selector, ThreadGone
from dap_cuda.cuda.grid import Grid
from dap_cuda.cuda.window import thread_state
from dap_cuda.errors import UserError
from dap_cuda.gdb.expressions import assigns
from dap_cuda.protocol.cuda import Coordinates
from dap_cuda.protocol.dap import Scope, Variable, VariableHint, VariablesArguments
from dap_cuda.session.evaluator import Evaluator
from dap_cuda.session.handles import Handles
from dap_cuda.session.stacks import FrameRef
from dap_cuda.session.value_text import tidy_type
from dap_cuda.session.values import Value, Values

# An array that is asked for whole comes in groups of this many, since nvim-dap does not page.
GROUP = 100
MAX_PAGE = 10_000
# Rows of the CUDA scope that move the focus when they are set.
FOCUS_ROWS = {
    "blockIdx": "block",
    "threadIdx": "thread",
    "sm": "sm",
    "warp": "warp",
    "lane": "lane",
}

_READ_ONLY = VariableHint(["readOnly"])
_FROZEN = (
    "Python is frozen while cuda-gdb has the program stopped, so only the locals listed for this "
    "frame can be read. Step Out, or continue to a Python breakpoint, to run Python."
)
_NO_PYTHON_LOCALS = "Only a function's own locals can be read while Python is frozen."


@dataclass
class Node:
    """The locals of a frame, or with `value` its members, or with `span` some of its elements."""

    frame: FrameRef
    value: Value | None = None
    span: range | None = None
    listed: dict[str, Value] = field(default_factory=dict)


@dataclass(frozen=True)
class CudaScope:
    thread: GpuKey


@dataclass(frozen=True)
class RegisterScope:
    thread: GpuKey


class Variables:
    def __init__(
        self,
        selector: Selector,
        grid: Grid,
        values: Values,
        evaluator: Evaluator,
        numbers: Iterator[int],
        why_no_variables: Callable[[str], str],
    ) -> None:
        """`why_no_variables` is given the file of a GPU frame that has none."""
        self._why_no_variables = why_no_variables
        self._selector = selector
        self._grid = grid
        self._values = values
        self._evaluator = evaluator
        self.handles: Handles[Node | CudaScope | RegisterScope] = Handles(
            "Variable reference", numbers
        )

    def scopes(self, frame: FrameRef) -> list[Scope]:
        if frame.python and not frame.python.filename:
            return []
        scopes = [Scope("Locals", self.handles.add(Node(frame)), False, "locals")]
        if isinstance(frame.thread, GpuKey) and not frame.python:
            scopes.append(Scope("CUDA", self.handles.add(CudaScope(frame.thread)), False))
            registers = self.handles.add(RegisterScope(frame.thread))
            scopes.append(Scope("Registers", registers, True, "registers"))
        return scopes

    async def expand(self, arguments: VariablesArguments) -> list[Variable]:
        node = self.handles.get(arguments.variables_reference)
        page = slice(
            arguments.start, arguments.start + arguments.count if arguments.count else None
        )
        is_array = isinstance(node, Node) and node.span is not None
        if arguments.filter == ("named" if is_array else "indexed"):
            return []
        if isinstance(node, CudaScope):
            return (await self._cuda_rows(node.thread))[page]
        if isinstance(node, RegisterScope):
            async with self._selector.at(node.thread) as gdb:
                return [_row(name, text) for name, text in await gdb.registers()][page]
        if node.frame.python:
            rows = [_row(each.name, each.text) for each in node.frame.python.locals or ()]
            return (rows or [_row("(none)", _NO_PYTHON_LOCALS)])[page]
        if node.frame.level < 0:
            reason = "The function returned before the GPU stopped, so its variables are gone."
            return [_row("(none)", reason)]
        if node.span is None:
            values = await self._list(node, None)
            if not (values or node.value) and isinstance(node.frame.thread, GpuKey):
                return [_row("(none)", self._why_no_variables(node.frame.file))][page]
            return [self._show(value) for value in values[page]]
        span = node.span[page]
        if len(span) > (MAX_PAGE if arguments.count else GROUP):
            return self._groups(node, span)
        return [self._show(value) for value in await self._list(node, span)] if span else []

    async def evaluate(self, frame: FrameRef, expression: str, may_call: bool) -> Variable:
        if not expression.strip():
            raise UserError("The expression is empty.")
        if frame.python:
            known = {each.name: each.text for each in frame.python.locals or ()}
            if expression.strip() not in known:
                raise UserError(_FROZEN)
            return _row(expression, known[expression.strip()])
        if frame.level < 0:
            raise UserError("This function has returned. Choose its caller's frame.")
        if not may_call and assigns(expression):
            raise UserError("Hovering does not change the program.")
        action = partial(self._values.evaluate, frame)
        value = await self._evaluator.run(frame.thread, frame.level, expression, action, may_call)
        return self._show(value)

    async def assign(self, node: Node, name: str, new: str) -> Variable:
        if node.frame.python:
            raise UserError(_FROZEN)
        if name not in node.listed and node.frame.level >= 0:
            await self._list(node, _element(node.span, name))
        if name not in node.listed:
            raise UserError(f"There is no variable named '{name}' here.")
        if not new.strip():
            raise UserError("The new value is empty.")
        value = node.listed[name]
        action = partial(self._values.assign, value)
        await self._evaluator.run(node.frame.thread, node.frame.level, new, action)
        return self._show(value)

    async def _list(self, node: Node, span: range | None) -> list[Value]:
        async with self._selector.at(node.frame.thread, node.frame.level):
            if node.value is None:
                values = await self._values.locals(node.frame)
            else:
                values = await self._values.children(node.value, span)
        node.listed.update((value.name, value) for value in values)
        return values

    def _show(self, value: Value) -> Variable:
        span = None if value.length is None else range(value.length)
        node = Node(value.frame, value, span)
        return Variable(
            name=value.name,
            value=value.text,
            variables_reference=self.handles.add(node) if value.has_children else 0,
            type=tidy_type(value.varobj.type) if value.varobj else None,
            evaluate_name=value.expression or None,
            indexed_variables=value.length,
            presentation_hint=None if value.varobj else _READ_ONLY,
        )

    def _groups(self, node: Node, span: range) -> list[Variable]:
        size = GROUP
        while len(span) > size * GROUP:
            size *= GROUP
        parts = [span[start : start + size] for start in range(0, len(span), size)]
        return [
            Variable(
                f"[{part[0]}..{part[-1]}]", "", self.handles.add(Node(node.frame, node.value, part))
            )
            for part in parts
        ]

    async def _cuda_rows(self, thread: GpuKey) -> list[Variable]:
        row = await self._grid.thread(thread)
        kernels = await self._grid.kernels(Coordinates(kernel=thread.kernel))
        if row is None or not kernels:
            raise ThreadGone(f"GPU {thread.describe()} has finished.")
        rows = {
            "kernel": kernels[0].name,
            "blockIdx": full(row.block),
            "threadIdx": full(row.thread),
            "gridDim": full(kernels[0].grid_dim),
            "blockDim": full(kernels[0].block_dim),
            "state": thread_state(row),
            **{part: str(getattr(row, part)) for part in ("device", "sm", "warp", "lane")},
        }
        return [
            Variable(name, text, 0, presentation_hint=None if name in FOCUS_ROWS else _READ_ONLY)
            for name, text in rows.items()
        ]


def _row(name: str, text: str) -> Variable:
    return Variable(name, text, 0, presentation_hint=_READ_ONLY)


def _element(span: range | None, name: str) -> range | None:
    if span is None:
        return None
    digits = name.strip("[]")
    if not (digits.isdecimal() and int(digits) in span):
        raise UserError(f"The array has no element {name}.")
    return range(int(digits), int(digits) + 1)
