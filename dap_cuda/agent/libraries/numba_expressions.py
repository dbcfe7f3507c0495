"""A recorded expression as Python that Numba compiles, which has no effects and no stray reads."""

from __future__ import annotations

import ast
import re
from importlib import import_module
from typing import Any

from .numba_terms import Unsupported

_PURE = re.compile(
    r"math\.\w+|cuda\.grid(?:size)?|abs|min|max|len|int|float|bool|round"
    r"|(?:\w+\.)?(?:u?int|float)(?:8|16|32|64)"
)
_EFFECTS = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await, ast.Lambda, ast.comprehension)
_DIVISIONS = (ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
_FLAG = "_dap_cuda_is_outside"


def parsed(text: str) -> ast.expr:
    try:
        return ast.parse(f"({text}\n)", mode="eval").body
    except SyntaxError:
        raise Unsupported(f"`{text}` is not an expression") from None


def check(text: str, raises: bool) -> None:
    """`raises` is for a function that ends at a division by zero."""
    for node in ast.walk(parsed(text)):
        is_call = isinstance(node, ast.Call) and not _PURE.fullmatch(_dotted(node.func))
        divides = isinstance(node, ast.BinOp) and isinstance(node.op, _DIVISIONS)
        divisor = getattr(node, "right", None)
        may_raise = raises and divides and not (isinstance(divisor, ast.Constant) and divisor.value)
        if is_call or may_raise or isinstance(node, _EFFECTS):
            raise Unsupported(f"`{text}` could change what the kernel does")
        if isinstance(node, ast.Slice):
            raise Unsupported(f"`{text}` has a slice. Name one element")


def with_safe_subscripts(tree: ast.stmt, added: dict[str, Any]) -> None:
    """Each becomes a call of a new global, which is put in `added`."""

    class Rewriter(ast.NodeTransformer):
        def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
            whole: Any = node
            indices: list[ast.expr] = []
            while isinstance(whole, ast.Subscript):
                index: Any = whole.slice
                index = index.value if type(index).__name__ == "Index" else index
                indices[:0], whole = getattr(index, "elts", [index]), whole.value
            name = f"_dapcuda_element_{len(added)}"
            added[name] = _element(getattr(indices[0], "value", None) if indices else None)
            arguments = [self.visit(whole), ast.Tuple(list(map(self.visit, indices)), ast.Load())]
            return ast.Call(ast.Name(name, ast.Load()), arguments, [])

    ast.fix_missing_locations(Rewriter().visit(tree))


def was_outside() -> Any:
    """A function for the kernel: whether a subscript was outside its array since its last call."""
    types, extending = map(import_module, ("numba.cuda.types", "numba.cuda.extending"))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = builder.load(flag := _flag(builder))
        builder.store(result.type(0), flag)
        return result

    def typed(context: Any) -> Any:
        return types.int64(), generate

    return extending.intrinsic(typed)


def _flag(builder: Any) -> Any:
    if not hasattr(builder.function, _FLAG):
        setattr(
            builder.function, _FLAG, _variable(builder, import_module("llvmlite.ir").IntType(64))
        )
    return getattr(builder.function, _FLAG)


def _variable(builder: Any, type: Any) -> Any:
    """It is zeroed in the prologue, on no line."""
    line, builder.debug_metadata = builder.debug_metadata, None
    with builder.goto_entry_block():
        builder.store(type(None), variable := builder.alloca(type))
    builder.debug_metadata = line
    return variable


def _element(constant: Any) -> Any:
    """`constant` is its first subscript, if that is a literal."""
    types, extending = map(import_module, ("numba.cuda.types", "numba.cuda.extending"))

    def of_tuple(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_value(arguments[0], constant)

    def typed(context: Any, whole: Any, indices: Any) -> Any:
        if isinstance(whole, types.BaseTuple) and len(indices) == 1:
            is_inside = constant in range(len(whole))
            return (whole[constant](whole, indices), of_tuple) if is_inside else None
        is_element = isinstance(whole, types.Array) and whole.ndim == len(indices)
        if is_element and all(isinstance(each, types.Integer) for each in indices):
            return whole.dtype(whole, indices), _of_array
        return None

    return extending.intrinsic(typed)


def _of_array(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (type, index_types), intp = signature.args, import_module("numba.cuda.types").intp
    array, word = (
        context.make_array(type)(context, builder, arguments[0]),
        context.get_value_type(intp),
    )
    address, is_outside = (
        builder.ptrtoint(array.data, word),
        import_module("llvmlite.ir").IntType(1)(0),
    )
    for axis, index_type in enumerate(index_types):
        index = context.cast(builder, builder.extract_value(arguments[1], axis), index_type, intp)
        length, stride = (builder.extract_value(e, axis) for e in (array.shape, array.strides))
        if index_type.signed:
            is_negative = builder.icmp_signed("<", index, word(0))
            index = builder.select(is_negative, builder.add(index, length), index)
        is_outside = builder.or_(is_outside, builder.icmp_unsigned(">=", index, length))
        address = builder.add(address, builder.mul(index, stride))
    flag = _flag(builder)
    builder.store(builder.or_(builder.load(flag), builder.zext(is_outside, word)), flag)
    # A thread that may not read the element reads a variable of its own.
    spare = _variable(builder, array.data.type.pointee)
    place = builder.select(is_outside, spare, builder.inttoptr(address, spare.type))
    return context.unpack_value(builder, type.dtype, place, None if type.aligned else 1)


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return getattr(node, "id", "")
