"""Compiles a breakpoint's expression into a kernel, with what the console adds to Triton's own."""

from __future__ import annotations

import ast
import copy
import math
import re
from typing import Any

from ..rebuilds.texts import called_name
from . import ptx, reads

_LAUNCH = "_dapcuda_launch"
_MODULES = ("tl", "torch", "np", "numpy", "cp", "cupy", "math", "libdevice")
_FORMS = {
    "isnan": "{0} != {0}",
    "isinf": "_dapcuda_tl.abs({0}) == 1e999",
    "isfinite": "_dapcuda_tl.abs({0}) < 1e999",
    "any": "_dapcuda_tl.max(({0} != 0).to(_dapcuda_tl.int32)) != 0",
    "all": "_dapcuda_tl.min(({0} != 0).to(_dapcuda_tl.int32)) != 0",
    **{
        name: f"_dapcuda_tl.{name}({{0}})"
        for name in "abs exp exp2 log log2 sqrt sin cos floor ceil sum max min".split()  # noqa: SIM905
    },
}
_ACTS = re.compile(r"store|scatter|atomic_\w+|device_\w+|print|debug_barrier|inline_asm\w*")


def value_of(generator: Any, text: str, unread: list[Any] | None = None) -> Any:
    """As a tensor. It may load only if `unread` is given, which gets what `reads.spread` does."""
    import triton.language as tl

    written = ast.parse(f"({text.replace('$launch', _LAUNCH)}\n)", mode="eval").body
    before, generator.lscope = generator.lscope, {**generator.lscope, "_dapcuda_tl": tl}
    try:
        generator.gscope.setdefault("tl", tl)
        if "$launch" in text:
            generator.lscope[_LAUNCH] = ptx.launch_number(generator)
        with reads.watched(generator, unread):
            tree = ast.fix_missing_locations(_Lowering(generator).visit(copy.deepcopy(written)))
            value = generator.semantic.to_tensor(generator.visit(tree))
        if unread:
            unread[:] = reads.spread(generator, written, unread)
        return value
    finally:
        generator.lscope = before


def reason_of(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    message = getattr(error, "error_message", None) or getattr(error, "msg", None) or str(error)
    plain = re.fullmatch(r"\w+\((['\"])(.*)\1\)", message := str(message).strip() or repr(error))
    return plain[2] if plain else message.splitlines()[0]


class _Lowering(ast.NodeTransformer):
    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        raise ValueError("it would change the program")

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if reads.has_load(node.body) or reads.has_load(node.orelse):
            raise ValueError("give the load a mask, in place of the `if`")
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        if self._is_module(node.value) and node.attr == "inf":
            return ast.Constant(math.inf)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> Any:
        name, owner = called_name(node), getattr(node.func, "value", None)
        if _ACTS.fullmatch(name):
            raise ValueError("it would change the program")
        is_method = owner is not None and not self._is_module(owner)
        scope = {**self._generator.gscope, **self._generator.lscope}
        module = scope.get(getattr(owner, "id", "")) if not is_method else None
        is_tritons = getattr(module, "__name__", "").startswith("triton") and hasattr(module, name)
        is_own = is_tritons or (owner is None and name in scope)
        operands = [*[owner] * is_method, *node.args]
        if name not in _FORMS or is_own or node.keywords or len(operands) != 1:
            return self.generic_visit(node)
        operand = self._named(self._generator.visit(self._lowered(operands[0])))
        return ast.parse(_FORMS[name].format(operand.id), mode="eval").body

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        """Triton has no way to name one element of a block."""
        import triton.language as tl

        index = node.slice.value if type(node.slice).__name__ == "Index" else node.slice  # type: ignore[attr-defined]
        parts = index.elts if isinstance(index, ast.Tuple) else [index]
        if any(isinstance(e, ast.Slice) or getattr(e, "value", 0) is None for e in parts):
            return self.generic_visit(node)
        whole = self._generator.visit(self._lowered(node.value))
        if not isinstance(whole, tl.tensor):
            node.value = self._named(whole)
            return node
        indices = [self._generator.visit(self._lowered(each)) for each in parts]
        return self._named(self._element(whole, [getattr(e, "value", e) for e in indices]))

    def _element(self, block: Any, indices: list[Any]) -> Any:
        import triton.language as tl

        shape, position = block.type.shape if block.type.is_block() else [], 0
        if len(shape) != len(indices) or block.dtype.is_ptr():
            raise ValueError("give a block of numbers one subscript for each axis")
        for index, length in zip(indices, shape):
            if not (isinstance(index, int) and -length <= index < length):
                raise ValueError("a block's subscript must be a constant within its shape")
            position = position * length + index % length
        semantic = self._generator.semantic
        integer = getattr(tl, f"int{8 * ptx.item_size(block.dtype)}")
        convert = semantic.bitcast if block.dtype.is_floating() else semantic.cast
        is_it = semantic.equal(ptx.positions(semantic, block), semantic.to_tensor(position))
        alone = semantic.where(is_it, convert(block, integer), semantic.full([], 0, integer))
        total = self._generator.call_JitFunction(tl.sum, [alone], {})
        return convert(semantic.cast(total, integer), block.dtype)

    def _lowered(self, node: Any) -> Any:
        return ast.fix_missing_locations(self.visit(node))

    def _named(self, value: Any) -> ast.Name:
        scope = self._generator.lscope
        name = f"_dapcuda_{len(scope)}"
        scope[name] = value
        return ast.Name(name, ast.Load())

    def _is_module(self, node: ast.expr) -> bool:
        return getattr(node, "id", "") in set(_MODULES) - self._generator.lscope.keys()
