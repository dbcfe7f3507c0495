"""A block pointer's parts cannot be read from it, so in a probed build they travel beside it."""

from __future__ import annotations

from typing import Any, Callable

from ..wrapping import Arguments, Call, around


def install(is_probing: Callable[[], bool]) -> None:
    import triton.language as tl
    from triton.language.semantic import TritonSemantic

    if not hasattr(TritonSemantic, "make_block_ptr"):
        return

    class Type(tl.pointer_type):  # type: ignore[misc]
        def __init__(self, block: Any, parts: Any) -> None:
            super().__init__(block)
            self.parts = parts

        def _flatten_ir_types(self, builder: Any, out: list[Any]) -> None:
            out.append(self.to_ir(builder))
            self.parts._flatten_ir_types(builder, out)

        def _unflatten_ir(self, handles: list[Any], cursor: int) -> tuple[Any, int]:
            parts, end = self.parts._unflatten_ir(handles, cursor + 1)
            return Pointer(handles[cursor], self.element_ty, parts), end

    class Pointer(tl.tensor):  # type: ignore[misc]
        def __init__(self, handle: Any, block: Any, parts: Any) -> None:
            super().__init__(handle, Type(block, parts.type))
            self.parts = parts

        def _flatten_ir(self, handles: list[Any]) -> None:
            handles.append(self.handle)
            self.parts._flatten_ir(handles)

        def dap_cuda_members(self) -> dict[str, Any]:
            parts = dict(zip(("base", "shape", "strides", "offsets"), self.parts))
            return {**parts, "block_shape": self.type.element_ty.shape}

    def integers(semantic: Any, given: Any, dtype: Any) -> Any:
        handles = semantic._convert_to_ir_values(given, require_i64=dtype is tl.int64)
        return tl.tuple([tl.tensor(each, dtype) for each in handles])

    @around(TritonSemantic, "make_block_ptr", "self", "base", "shape", "strides", "offsets")
    def _(arguments: Arguments, call: Call) -> Any:
        made = call()
        if not is_probing():
            return made
        dtypes = {"shape": tl.int64, "strides": tl.int64, "offsets": tl.int32}
        parts = [integers(arguments["self"], arguments[name], dtypes[name]) for name in dtypes]
        return Pointer(made.handle, made.type.element_ty, tl.tuple([arguments["base"], *parts]))

    @around(TritonSemantic, "advance", "self", "base", "offsets")
    def _(arguments: Arguments, call: Call) -> Any:
        moved, semantic, old = call(), arguments["self"], arguments["base"]
        if not isinstance(old, Pointer):
            return moved
        *fixed, offsets = old.parts
        steps = integers(semantic, arguments["offsets"], tl.int32)
        offsets = tl.tuple([semantic.add(a, b, False) for a, b in zip(offsets, steps)])
        return Pointer(moved.handle, old.type.element_ty, tl.tuple([*fixed, offsets]))
