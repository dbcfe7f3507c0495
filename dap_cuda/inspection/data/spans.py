"""Where in the GPU's memory an element or a part of an array is, in any kind of frame."""

import ast
import re
from dataclasses import dataclass, replace
from typing import Protocol

from dap_cuda.cuda import dtypes
from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.cuda.memory import Memory
from dap_cuda.errors import UserError
from dap_cuda.gdb import type_names
from dap_cuda.inspection.data.arrays import Arrays, reshaped
from dap_cuda.inspection.data.elements import Elements
from dap_cuda.inspection.data.value import Value
from dap_cuda.inspection.data.variables import Variables
from dap_cuda.inspection.stacks import FrameRef

_INDEXED = re.compile(r"(.+)\[\s*(-?\d+(?:\s*,\s*-?\d+)*)\s*\]", re.DOTALL)
_NOT_GLOBAL = (
    "Only global memory can be watched on the GPU, and {} is not there. Use a condition on the "
    "line that writes it, or a `record:` logpoint."
)


class LivePython(Protocol):
    async def in_place(self, expression: str) -> Elements: ...

    async def text(self, expression: str) -> str: ...


@dataclass
class Spans:
    arrays: Arrays
    variables: Variables
    memory: Memory

    async def of_value(self, value: Value) -> Elements | None:
        """None for one in the host's memory."""
        elements = value.elements
        if elements is None and value.expression:
            try:
                pointer = await self.variables.value_of(
                    value.frame, f"&({value.expression})", False
                )
                elements = (await self.arrays.elements(value.frame, pointer.expression, True)).at(0)
            except UserError:
                elements = None
        if not isinstance(value.frame.thread, GpuKey):
            is_reserved = elements and self.memory.is_reserved(elements.location.address)
            return elements if is_reserved else None
        if elements is None:
            raise UserError(_NOT_GLOBAL.format(value.name))
        return elements

    async def of_expression(
        self, frame: FrameRef | LivePython, text: str, shape: tuple[int, ...] | None = None
    ) -> Elements | None:
        """With a `shape`, the array before the last brackets is taken to have it."""
        base, index = await self._split(frame, text.strip())
        if isinstance(frame, FrameRef) and not (frame.speaks_python or shape or len(index) > 1):
            return await self.of_value(await self.variables.value_of(frame, text, False))
        if isinstance(frame, FrameRef):
            # A pointer takes one index, whatever its array's shape.
            elements = await self.arrays.elements(frame, base, bool(shape) or len(index) == 1)
        else:
            elements = await frame.in_place(base)
        if elements.data is not None:
            raise UserError(f"{text} is a value, and not a place in the GPU's memory.")
        elements = reshaped(elements, shape) if shape else elements
        # A vector's part is watched with the rest of it.
        for each in index[: len(elements.shape)]:
            elements = elements.at(
                each + elements.shape[0] * (each < 0 and not elements.is_endless)
            )
        return elements

    async def require_global(self, name: str, elements: Elements) -> None:
        address = elements.location.address
        is_global = elements.location.space in ("", "generic")
        if not (is_global and all(await self.memory.are_readable("global", [address]))):
            raise UserError(_NOT_GLOBAL.format(name))

    @staticmethod
    def extent(name: str, elements: Elements) -> tuple[int, int, str, tuple[int, ...]]:
        """Its address, its size, its dtype or "", and its shape."""
        if elements.is_endless or not elements.size or not _has_no_gaps(elements):
            raise UserError(f"{name} is not one run of memory. Choose an element or a row.")
        item_type = type_names.unqualified(elements.item_type)
        found = dtypes.dtype_of(item_type, elements.item_size) or ("", ())
        dtype, parts = (item_type, ()) if item_type in dtypes.ALL else found
        return (
            elements.location.address,
            elements.size * elements.item_size,
            dtype,
            elements.shape + parts,
        )

    async def _split(self, frame: FrameRef | LivePython, text: str) -> tuple[str, tuple[int, ...]]:
        if found := _INDEXED.fullmatch(text):
            return found[1], tuple(map(int, found[2].split(",")))
        if isinstance(frame, FrameRef) and not frame.speaks_python:
            return text, ()
        try:
            node = ast.parse(text, mode="eval").body
        except (SyntaxError, ValueError):
            return text, ()
        if not isinstance(node, ast.Subscript) or any(
            isinstance(e, ast.Slice) for e in ast.walk(node.slice)
        ):
            return text, ()
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        texts = [await self._text_of(frame, f"int({ast.unparse(each)})") for each in parts]
        return ast.unparse(node.value), tuple(map(int, texts))

    async def _text_of(self, frame: FrameRef | LivePython, expression: str) -> str:
        if isinstance(frame, FrameRef):
            return (await self.variables.evaluate(frame, expression, False)).value
        return await frame.text(expression)


def _has_no_gaps(elements: Elements) -> bool:
    axes = [each for each in zip(elements.shape, elements.strides, strict=True) if each[0] > 1]
    shape, strides = tuple(each[0] for each in axes), tuple(each[1] for each in axes)
    return replace(elements, shape=shape, strides=strides).is_contiguous
