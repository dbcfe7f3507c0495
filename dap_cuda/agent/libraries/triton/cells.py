"""Where a probed program keeps its values, and how the layout describes each."""

from __future__ import annotations

import contextlib
import math
from typing import Any, Dict, Iterator, NamedTuple

from . import ptx

_ALIGNMENT = 16
_DTYPES = {
    **{"int1": "bool", "fp16": "float16", "bf16": "bfloat16", "fp32": "float32"},
    **{"fp64": "float64", "fp8e4nv": "float8_e4m3fn", "fp8e5": "float8_e5m2"},
}


class Cell(NamedTuple):
    offset: int
    size: int
    # Keeps its id from being used again.
    handle: Any


# By the id of the value in Triton's IR. Such a value never changes, so it is stored once.
Stored = Dict[int, Cell]


class Cells:
    def __init__(self) -> None:
        self.size = _ALIGNMENT
        self.arguments: dict[str, Any] = {}
        # For each enclosing body, what is sure to have been stored by now.
        self._regions: list[Stored] = [{}]

    @contextlib.contextmanager
    def region(self) -> Iterator[Stored]:
        self._regions.append(stored := dict(self._regions[-1]))
        try:
            yield stored
        finally:
            self._regions.pop()

    def keep_arguments(self, generator: Any) -> list[str]:
        """The kernel's pointers, which it may assign to later."""
        import triton.language as tl

        pointers = {
            name: value
            for name, value in generator.lscope.items()
            if isinstance(value, tl.tensor) and value.dtype.is_ptr()
        }
        self.arguments, _ = self.store(generator, 0, pointers, {}, self._regions[0])
        return list(pointers)

    def store(
        self,
        generator: Any,
        site: int,
        variables: dict[str, Any],
        origins: dict[str, str],
        stored: Stored,
    ) -> tuple[dict[str, Any], list[tuple[int, int]]]:
        """Returns the description of each variable, and the offsets and sizes that are written."""
        tensors: list[tuple[Any, dict[str, Any]]] = []
        described = {
            name: _describe(value, origins.get(name, ""), tensors)
            for name, value in variables.items()
        }
        written: list[tuple[int, int]] = []
        for tensor, description in tensors:
            if id(tensor.handle) not in stored:
                if not written:
                    ptx.begin_storing(generator, site)
                size = ptx.item_size(tensor.dtype) * math.prod(description["shape"])
                cell = stored[id(tensor.handle)] = Cell(self._room_for(size), size, tensor.handle)
                ptx.store(generator, tensor, cell.offset)
                written.append((cell.offset, size))
            description["offset"] = stored[id(tensor.handle)].offset
        for key in stored.keys() - {id(tensor.handle) for tensor, _ in tensors}:
            del stored[key]
        return described, written

    def _room_for(self, size: int) -> int:
        offset = 0
        for start, length in sorted({c[:2] for each in self._regions for c in each.values()}):
            if offset + size <= start:
                break
            offset = max(offset, _aligned(start + length))
        self.size = max(self.size, _aligned(offset + size))
        return offset


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _describe(value: Any, origin: str, tensors: list[tuple[Any, dict[str, Any]]]) -> dict[str, Any]:
    """Adds the tensors in it to the list, each with a description that still lacks its offset."""
    import triton.language as tl

    def record(kind: str, members: dict[str, Any]) -> dict[str, Any]:
        described = {name: _describe(each, origin, tensors) for name, each in members.items()}
        return {"kind": kind, "members": described}

    value = value.value if isinstance(value, tl.constexpr) else value
    if hasattr(type(value), "dap_cuda_members"):
        return record("block pointer", value.dap_cuda_members())
    if isinstance(value, tl.tensor):
        is_pointer = value.dtype.is_ptr()
        item = value.dtype.element_ty if is_pointer else value.dtype
        description = {
            "dtype": _DTYPES.get(str(item), str(item)),
            "shape": list(value.type.shape) if value.type.is_block() else [],
            "origin": origin if is_pointer else None,
        }
        tensors.append((value, description))
        return description
    if isinstance(value, (tl.tuple, tuple, list)):
        names = getattr(getattr(value, "type", None), "fields", None)
        names = names if names and all(names) else map(str, range(len(value)))
        return record("tuple", dict(zip(names, value)))
    if isinstance(value, tl.core.tensor_descriptor):
        members = {name: getattr(value, name) for name in ("shape", "strides", "block_shape")}
        return record("tensor descriptor", members)
    if getattr(type(value), "__triton_aggregate__", False):
        return record(type(value).__name__, vars(value))
    is_number = isinstance(value, (bool, int, float))
    return {"constant": repr(value) if is_number else str(value), "is_number": is_number}
