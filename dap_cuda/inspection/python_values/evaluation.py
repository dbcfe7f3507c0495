"""Evaluates an expression in Python's syntax, with NumPy. No code of the program's runs."""

import ast
import builtins
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy

from dap_cuda.cuda import dtypes
from dap_cuda.cuda.memory import Memory
from dap_cuda.errors import UserError
from dap_cuda.inspection.python_values.frozen_frames import Frozen
from dap_cuda.inspection.python_values.functions import (
    FUNCTIONS,
    MODULES,
    Library,
    dtype_named,
    leaves_unread,
)
from dap_cuda.inspection.python_values.tensors import Opaque, Pointers, Record, Tensor
from dap_cuda.protocol.cuda import Dim3

_OPERATORS: dict[type, Callable[..., Any]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul},
    **{ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod},
    **{ast.Pow: numpy.power, ast.LShift: numpy.left_shift, ast.RShift: operator.rshift},
    **{ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor},
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le},
    **{ast.Gt: operator.gt, ast.GtE: operator.ge, ast.MatMult: operator.matmul},
    **{ast.Is: operator.is_, ast.IsNot: operator.is_not, ast.Not: numpy.logical_not},
    **{ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Invert: operator.invert},
    **{ast.And: numpy.logical_and, ast.Or: numpy.logical_or},
}
# On its own values, Triton divides as C does.
_IN_TRITON: dict[type, Callable[..., Any]] = {
    ast.Mod: numpy.fmod,
    ast.FloorDiv: lambda a, b: (a - numpy.fmod(a, b)) // b,
}


@dataclass
class Evaluation:
    # Raises KeyError for a name that is not there.
    lookup: Callable[[str], Any]
    memory: Memory
    # A Triton program's index, and the size of its grid.
    program: tuple[Dim3, Dim3] | None = None

    async def of(self, expression: str | ast.expr) -> Any:
        try:
            node = expression
            if isinstance(node, str):
                node = ast.parse(f"({node}\n)", mode="eval").body
            with numpy.errstate(all="ignore"):
                return await self._value(node)
        except SyntaxError as error:
            example = ", such as tl.program_id(0) == 3 and k > 0" if self.program else ""
            raise UserError(f"Here an expression is Python{example}: {error.msg}.") from None
        except (
            ArithmeticError,
            AttributeError,
            LookupError,
            TypeError,
            ValueError,
            MemoryError,
        ) as error:
            raise UserError(f"{type(error).__name__}: {error}") from None
        except RecursionError:
            raise UserError("That expression is nested too deeply.") from None

    async def numbers(self, value: Any) -> Any:
        """What NumPy can work with."""
        if isinstance(value, Tensor):
            return await value.load(self.memory)
        if isinstance(value, Record) and value.kind == "tuple":
            value = tuple(value.members.values())
        if isinstance(value, Frozen) and value.kind in ("list", "tuple"):
            value = tuple(value.item(at) for at in range(len(value.children())))
        if isinstance(value, tuple):
            return tuple([await self.numbers(each) for each in value])
        if isinstance(value, Opaque | Record | Frozen):
            raise UserError(f"{getattr(value, 'text', 'That')} is no number or array.")
        return value

    async def _value(self, node: ast.expr | None) -> Any:
        match node:
            case None:
                return None
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return self._named(name)
            case ast.Tuple(items) | ast.List(items):
                return tuple([await self._value(each) for each in items])
            case ast.Slice(start, stop, step):
                return slice(*[_plain(await self._number(each)) for each in (start, stop, step)])
            case ast.Attribute(owner, name):
                return await self._attribute(await self._value(owner), name)
            case ast.Subscript(owner, index):
                return await self._item(await self._value(owner), await self._number(index))
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](await self._number(operand))
            case ast.BinOp(left, op, right):
                return self._apply(op, await self._number(left), await self._number(right))
            case ast.BoolOp(op, [first, *rest]):
                return await self._chain(op, await self._number(first), rest)
            case ast.Compare(left, [op, *ops], [right, *others]) if type(op) in _OPERATORS:
                result = self._apply(op, await self._number(left), await self._number(right))
                rest = [ast.Compare(right, ops, others)] if ops else []
                return await self._chain(ast.And(), result, [*rest])
            case ast.IfExp(test, then, otherwise):
                return await self._value(then if await self._number(test) else otherwise)
            case ast.Call():
                return await self._call(node)
        raise UserError(f"`{ast.unparse(node)}` is not a kind of expression that works here.")

    async def _number(self, node: ast.expr | None) -> Any:
        return await self.numbers(await self._value(node))

    async def _chain(self, op: ast.boolop, result: Any, rest: list[ast.expr]) -> Any:
        for each in rest:
            if not numpy.ndim(result) and bool(result) == isinstance(op, ast.Or):
                break
            result = _OPERATORS[type(op)](result, await self._number(each))
        return result

    def _named(self, name: str) -> Any:
        try:
            value = self.lookup(name)
        except KeyError:
            if name in MODULES or name in FUNCTIONS:
                return Library(name)
            if hasattr(builtins, name):
                raise UserError(f"Python is frozen, so {name} cannot be called here.") from None
            raise UserError(f"There is no variable named {name} here.") from None
        is_module = isinstance(value, Frozen) and value.type_name == "module"
        return Library(name) if is_module and name in MODULES else value

    def _apply(self, op: ast.AST, left: Any, right: Any) -> Any:
        if isinstance(right, Pointers) and isinstance(op, ast.Add):
            left, right = right, left
        if isinstance(left, Pointers):
            if not isinstance(right, Pointers) and isinstance(op, ast.Add | ast.Sub):
                return left.moved(right if isinstance(op, ast.Add) else -numpy.asarray(right, "i8"))
            result = _OPERATORS[type(op)](left.addresses, getattr(right, "addresses", right))
            return result // dtypes.size_of(left.dtype) if isinstance(op, ast.Sub) else result
        if isinstance(left, str | tuple) and isinstance(op, ast.operator):
            raise UserError("Only numbers and arrays can be calculated with here.")
        is_tritons = self.program and any(hasattr(each, "dtype") for each in (left, right))
        return (_OPERATORS | (_IN_TRITON if is_tritons else {}))[type(op)](left, right)

    async def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Library):
            return dtype_named(name) or {"inf": math.inf, "nan": math.nan}.get(name, Library(name))
        if isinstance(owner, Frozen):
            return owner.attribute(name)
        if isinstance(owner, Record) and name in owner.members:
            return owner.members[name]
        if isinstance(owner, Pointers) and name in ("shape", "dtype"):
            return owner.addresses.shape if name == "shape" else f"pointer<{owner.dtype}>"
        if isinstance(owner, numpy.ndarray | numpy.generic):
            owner = Tensor.of(owner)
        if isinstance(owner, Tensor):
            if name == "T":
                turned = {"shape": owner.shape[::-1], "strides": owner.elements.strides[::-1]}
                return replace(owner, elements=replace(owner.elements, **turned))  # type: ignore[arg-type]
            facts = {"shape": owner.shape, "dtype": owner.dtype, "device": owner.device}
            facts |= {"ndim": len(owner.shape), "data": owner}  # type: ignore[dict-item]
            if name in facts:
                return facts[name]
        raise UserError(f"That has no attribute {name} that can be read here.")

    async def _item(self, owner: Any, index: Any) -> Any:
        index = tuple(map(_plain, index)) if isinstance(index, tuple) else _plain(index)
        parts = index if isinstance(index, tuple) else (index,)
        if isinstance(owner, Frozen) and not isinstance(index, slice):
            return owner.item(index)
        if isinstance(owner, Record) and owner.kind == "tuple":
            return tuple(owner.members.values())[index]
        if isinstance(owner, Pointers):
            return replace(owner, addresses=numpy.asarray(owner.addresses[index]))
        is_basic = all(type(each) in (int, slice, type(None), type(...)) for each in parts)
        if isinstance(owner, Tensor) and is_basic:
            return owner.view(parts)
        return (await self.numbers(owner))[index]

    async def _call(self, node: ast.Call) -> Any:
        function, values = node.func, []
        if not isinstance(function, ast.Attribute | ast.Name):
            raise UserError("No function of the program's can run here.")
        name = function.attr if isinstance(function, ast.Attribute) else function.id
        if isinstance(function, ast.Attribute):
            owner = await self._value(function.value)
            values = [] if isinstance(owner, Library) else [owner]
        elif not isinstance(self._named(name), Library):
            raise UserError(f"{name} is the program's own, and cannot run here.")
        values += [await self._value(each) for each in node.args]
        named = {str(each.arg): _plain(await self._number(each.value)) for each in node.keywords}
        if self.program and name in ("program_id", "num_programs"):
            (axis,) = [*[_plain(await self.numbers(each)) for each in values], *named.values()]
            return numpy.int32(self.program[name == "num_programs"][axis])
        if values and isinstance(values[0], Pointers) and name == "load":
            rest = [await self.numbers(each) for each in values[1:]]
            return await values[0].load(self.memory, *rest, **named)
        if name not in FUNCTIONS:
            raise UserError(f"{name} cannot be called here. These can: {', '.join(FUNCTIONS)}.")
        first = [e if leaves_unread(name, e) else await self.numbers(e) for e in values[:1]]
        rest = [_plain(await self.numbers(each)) for each in values[1:]]
        return FUNCTIONS[name](*first, *rest, **named)


def _plain(value: Any) -> Any:
    """An index is Python's own integer."""
    is_integer = hasattr(value, "dtype") and value.shape == () and value.dtype != bool
    return value.item() if is_integer and value.dtype.kind in "iu" else value
