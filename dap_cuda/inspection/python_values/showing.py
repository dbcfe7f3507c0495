"""The text and the children of a value that an expression in Python has given."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy

from dap_cuda.cuda.memory import Memory
from dap_cuda.errors import UserError
from dap_cuda.gdb.process import GdbGone
from dap_cuda.inspection.data.text import PREVIEW_LENGTH, quoted
from dap_cuda.inspection.python_values.frozen_frames import Frozen, value_at
from dap_cuda.inspection.python_values.functions import Library
from dap_cuda.inspection.python_values.objects import Unreadable
from dap_cuda.inspection.python_values.tensors import Opaque, Pointers, Record, Tensor

# How many elements a row of a list shows, and an expression that was asked for.
PREVIEW, WHOLE = 8, 1024


@dataclass
class Showing:
    memory: Memory
    # For an address: the name of the array that starts there, and the array.
    array_at: Callable[[int], tuple[str, Tensor] | None]

    def as_array(self, value: Any) -> Tensor | None:
        """A pointer to the start of an array stands for it, and a block of them for its offsets."""
        if isinstance(value, Pointers) and not value.addresses.shape:
            found = self.array_at(int(value.addresses))
            return found[1] if found and found[1].dtype == value.dtype else None
        if isinstance(value, Pointers):
            return Tensor.of(value.offsets)
        if isinstance(value, numpy.ndarray | numpy.generic):
            return Tensor.of(value)
        return value if isinstance(value, Tensor) else None

    async def text(self, value: Any, limit: int = PREVIEW) -> str:
        try:
            return await self._text(value, limit)
        except GdbGone:
            raise
        except UserError as error:
            return f"<error: {error}>"

    def type_name(self, value: Any) -> str | None:
        if isinstance(value, Pointers):
            return f"pointer<{value.dtype}>{list(value.addresses.shape) or ''}"
        if tensor := self.as_array(value):
            return f"{tensor.dtype}{list(tensor.shape) or ''}"
        return getattr(value, "type_name", None) if isinstance(value, Frozen) else None

    def length(self, value: Any) -> int | None:
        tensor = self.as_array(value)
        return tensor.shape[0] if tensor and tensor.shape else None

    async def items(self, value: Any, span: range) -> list[Any]:
        if isinstance(value, Pointers) and value.addresses.shape:
            rows = value.addresses[span.start : span.stop]
            return [Pointers(numpy.asarray(e), value.dtype, value.origin, value.base) for e in rows]
        tensor = self.as_array(value)
        assert tensor
        if len(tensor.shape) > 1:
            return [tensor.view((at,)) for at in span]
        return list(await tensor.view((slice(span.start, span.stop),)).load(self.memory))

    def members(self, value: Any) -> dict[str, Any]:
        """By what follows the value's name to get each."""
        if isinstance(value, Record):
            return {f"[{k}]" if k.isdecimal() else f".{k}": v for k, v in value.members.items()}
        if isinstance(value, Frozen) and value.is_data:
            children = itertools.islice(value.children().items(), 1000)
            return {step: value_at(value.heap, each) for step, each in children}
        return {f"[{at}]": e for at, e in enumerate(value)} if isinstance(value, tuple) else {}

    def has_members(self, value: Any) -> bool:
        try:
            return bool(
                value.is_data and value.children()
                if isinstance(value, Frozen)
                else self.members(value)
            )
        except Unreadable:
            return False

    async def _text(self, value: Any, limit: int) -> str:
        if isinstance(value, Pointers):
            return await self._pointers(value, limit)
        if tensor := self.as_array(value):
            data = await self._elements(tensor, limit)
            device = f" {tensor.device}" if tensor.device and tensor.shape else ""
            return f"{tensor.title}{device} {data}" if tensor.shape else data
        if isinstance(value, Frozen) and not value.kind:
            return f"<{value.type_name} at {value.address:#x}>"
        if isinstance(value, Record | Frozen | tuple):
            return await self._container(value, limit)
        if isinstance(value, Library):
            raise UserError(f"{value.name} is a function or a module, and has no value to show.")
        if isinstance(value, str):
            is_cut = limit <= PREVIEW and len(value) > PREVIEW_LENGTH
            return (
                quoted(value[: PREVIEW_LENGTH if is_cut else None].encode("utf-8", "replace"))
                + "..." * is_cut
            )
        return value.text if isinstance(value, Opaque) else repr(value)

    async def _container(self, value: Any, limit: int) -> str:
        members, kind = self.members(value), getattr(value, "kind", "tuple")
        texts = []
        for step, each in itertools.islice(members.items(), limit):
            is_deep = isinstance(each, Frozen) and each.kind
            text = "..." if is_deep else await self.text(each, min(limit, PREVIEW // 2))
            label = f"{step[1:-1]}: " if kind == "dict" else f"{step[1:]}=" * (step[0] == ".")
            texts.append(label + text)
        inside = ", ".join(texts + ["..."] * (len(members) > limit))
        forms = {"list": "[{}]", "dict": "{{{}}}", "tuple": "({},)" if len(texts) == 1 else "({})"}
        return forms.get(kind, f"{kind}({{}})").format(inside)

    async def _pointers(self, value: Pointers, limit: int) -> str:
        if shape := value.addresses.shape:
            show = str if value.origin else hex
            offsets = await self._elements(Tensor.of(value.offsets), limit, show)
            return (
                f"pointer<{value.dtype}> {shape} {value.origin and f'{value.origin} + '}{offsets}"
            )
        address, offset = int(value.addresses), int(value.offsets)
        place = f"{value.origin} {'-+'[offset >= 0]} {abs(offset)}"
        place = place if value.origin and offset else f"{address:#x}"
        found = self.array_at(value.base or address)
        if found and (index := found[1].index_of(address)) is not None and any(index):
            return f"{place}, at {found[0]}[{', '.join(map(str, index))}]"
        return f"{place}, into {found[0]}: {found[1].title}" if found else place

    async def _elements(self, tensor: Tensor, limit: int, show: Callable[..., str] = str) -> str:
        """The first of them, with as many rows as fit whole."""
        counts: list[int] = []
        for size in reversed(tensor.shape):
            counts.insert(0, min(size, limit))
            limit = max(limit // max(size, 1), 1)
        numbers = await tensor.view(tuple(map(slice, counts))).load(self.memory)

        def nested(part: Any, shape: tuple[int, ...]) -> str:
            if not shape:
                return show(part[()] if isinstance(part, numpy.ndarray) else part)
            texts = [nested(each, shape[1:]) for each in part]
            return f"[{', '.join(texts + ['...'] * (len(texts) < shape[0]))}]"

        return nested(numbers, tensor.shape)
