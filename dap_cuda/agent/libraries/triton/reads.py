"""Keeps a breakpoint's expression from writing to memory, and from a load that could fault."""

from __future__ import annotations

import ast
import contextlib
import math
import threading
from dataclasses import dataclass
from typing import Any, Iterator

from ..rebuilds.texts import called_name
from ..wrapping import Arguments, Call, around
from . import ptx

_ACTS = ("store", "atomic_", "descriptor_store", "descriptor_atomic_", "descriptor_scatter")
# In these, each element comes from the operands' elements in the same place.
_BY_ELEMENT = frozenset(
    "load to cast where abs exp exp2 log log2 sqrt sin cos floor ceil minimum maximum "  # noqa: SIM905
    "isnan isinf isfinite arange program_id num_programs make_block_ptr advance".split()
)


@dataclass
class _Expression:
    generator: Any
    # For each load, the elements that could not be read. None if it may not load.
    unread: list[Any] | None


class _Current(threading.local):
    expression: _Expression | None = None


_current = _Current()


def is_in_expression() -> bool:
    return _current.expression is not None


@contextlib.contextmanager
def watched(generator: Any, unread: list[Any] | None) -> Iterator[None]:
    _current.expression = _Expression(generator, unread)
    try:
        yield
    finally:
        _current.expression = None


def spread(generator: Any, tree: ast.expr, unread: list[Any]) -> list[Any]:
    """Makes tensors that broadcast to the value's shape. A sum, say, is lost with any element."""
    import triton.language as tl

    def is_by_element(node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            return called_name(node) in _BY_ELEMENT
        return not (isinstance(node, (ast.Subscript, ast.Attribute)) and _moves_loaded(node))

    if all(map(is_by_element, ast.walk(tree))):
        return unread
    return [generator.call_JitFunction(tl.max, [e], {}) if e.shape else e for e in unread]


def has_load(node: ast.AST) -> bool:
    return any(isinstance(e, ast.Call) and called_name(e) == "load" for e in ast.walk(node))


def _moves_loaded(node: ast.Subscript | ast.Attribute) -> bool:
    return getattr(node, "attr", "") not in _BY_ELEMENT and has_load(node.value)


def install() -> None:
    from triton.language.semantic import TritonSemantic

    def refuse(arguments: Arguments, call: Call) -> Any:
        if _current.expression:
            raise ValueError("it would change the program")
        return call()

    for name in [e for e in vars(TritonSemantic) if e.startswith(_ACTS)]:
        around(TritonSemantic, name)(refuse)

    # With Triton's `debug`, each sum has one, for overflow.
    @around(TritonSemantic, "device_assert")
    def _(arguments: Arguments, call: Call) -> Any:
        return None if _current.expression else call()

    @around(TritonSemantic, "load", "self", "ptr", "mask", "other", "boundary_check")
    def _(arguments: Arguments, call: Call) -> Any:
        if (expression := _current.expression) is None:
            return call()
        semantic = arguments["self"]
        if expression.unread is None:
            raise ValueError("only a launch that records is told which memory it can read")
        if semantic is not expression.generator.semantic:
            raise ValueError("a function that it calls has a load. Write that in the logpoint")
        if hasattr(arguments["ptr"], "dap_cuda_members"):
            _as_pointers(semantic, arguments)
        expression.unread.append(_mask_unreadable(semantic, arguments))
        return call()


def _mask_unreadable(semantic: Any, load: Arguments) -> Any:
    """Returns 1 for each element that the load has lost."""
    import triton.language as tl

    if not (load["ptr"].dtype.is_ptr() and not load["ptr"].dtype.element_ty.is_block()):
        raise ValueError("a load needs pointers")
    wanted = semantic.to_tensor(True) if load["mask"] is None else load["mask"]
    load["ptr"], wanted = semantic.broadcast_impl_value(load["ptr"], wanted)
    is_readable = ptx.is_readable(semantic, load["ptr"])
    load["mask"] = semantic.and_(wanted, is_readable)
    return semantic.cast(semantic.xor_(wanted, load["mask"]), tl.int32)


def _as_pointers(semantic: Any, load: Arguments) -> None:
    """A block pointer's load takes no mask."""
    import triton.language as tl

    parts, mask = load["ptr"].dap_cuda_members(), semantic.to_tensor(True)
    pointers, shape = parts["base"], [int(each) for each in parts["block_shape"]]
    checked = load["boundary_check"]
    checked = [int(each) for each in (checked if hasattr(checked, "__iter__") else [checked])]
    for axis, length in enumerate(shape):
        index = semantic.add(semantic.arange(0, length), parts["offsets"][axis], False)
        index = semantic.cast(index, tl.int64)
        for other in range(len(shape)):
            index = index if other == axis else semantic.expand_dims(index, other)
        pointers = semantic.add(pointers, semantic.mul(index, parts["strides"][axis], False), False)
        if axis in checked:
            mask = semantic.and_(mask, semantic.greater_equal(index, semantic.to_tensor(0)))
            mask = semantic.and_(mask, semantic.less_than(index, parts["shape"][axis]))
    padding = semantic.to_tensor(math.nan if load["padding_option"] == "nan" else 0)
    load.update(ptr=pointers, mask=mask, other=padding, boundary_check=(), padding_option="")
