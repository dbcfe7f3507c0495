"""The variables of a frozen Python frame, and the names that the program has for its arrays."""

import contextlib
import os
import struct
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dap_cuda.errors import UserError
from dap_cuda.inspection.python_values.array_objects import array_at
from dap_cuda.inspection.python_values.objects import Heap, Unreadable
from dap_cuda.inspection.python_values.tensors import Opaque, Tensor
from dap_cuda.inspection.spy import PythonFrame

# A PyTorch module keeps these attributes in dicts of their own.
_MODULE_PARTS = ("_parameters", "_buffers", "_modules")
_HOLDS_NO_DATA = {"module", "type", "function", "builtin_function_or_method", "method"}
# How far arrays are looked for: objects in all, and items of each list or dict.
_MOST_OBJECTS, _MOST_ITEMS = 20_000, 256


@dataclass(frozen=True)
class Frozen:
    """An object that is no number, string or array."""

    heap: Heap
    address: int

    @property
    def type_name(self) -> str:
        return self.heap.type_of(self.address).names[0].rpartition(".")[2]

    @property
    def kind(self) -> str:
        return self.heap.type_of(self.address).kind

    @property
    def is_data(self) -> bool:
        return _HOLDS_NO_DATA.isdisjoint(self.heap.type_of(self.address).names)

    def item(self, key: object) -> Any:
        items = self._items()
        if self.kind != "dict" and isinstance(key, int):
            key = key % len(items) if -len(items) <= key < 0 else key
        if key not in items:
            raise UserError(f"This {self.type_name} has no item {key!r} that can be read.")
        return value_at(self.heap, items[key])

    def attribute(self, name: str) -> Any:
        if (address := self._attributes().get(name)) is None:
            raise UserError(
                f"This {self.type_name} stores no attribute {name}, and no property can run while "
                "Python is frozen."
            )
        return value_at(self.heap, address)

    def children(self) -> dict[str, int]:
        """By what follows the object's name to get each."""
        if self.kind:
            return {f"[{key!r}]": each for key, each in self._items().items()}
        is_module = "Module" in self.heap.type_of(self.address).names
        return {
            f"[{name}]" if name.isdecimal() else f".{name}": each
            for name, each in self._attributes().items()
            if not name.startswith("_" if is_module else "__")
        }

    def _items(self) -> dict[object, int]:
        heap = self.heap
        if self.kind == "dict":
            keyed = (
                (value_at(heap, key), each) for key, each in heap.entries(self.address).items()
            )
            return {key: each for key, each in keyed if isinstance(key, str | int | float)}
        if self.kind:
            return dict(enumerate(heap.items(self.address)))
        # A Sequential, or a ModuleList.
        return {int(name): each for name, each in self._attributes().items() if name.isdecimal()}

    def _attributes(self) -> dict[str, int]:
        own = self.heap.attributes(self.address)
        if "Module" in self.heap.type_of(self.address).names:
            for part in (own[each] for each in _MODULE_PARTS if each in own):
                own = own | self.heap.named(part)
        return own


def value_at(heap: Heap, address: int) -> Any:
    type = heap.type_of(address)
    if type.kind in ("int", "bool"):
        return heap.integer(address) if type.kind == "int" else bool(heap.integer(address))
    if type.kind == "float":
        return struct.unpack("<d", struct.pack("<q", heap.word(address + 16)))[0]
    if type.kind in ("str", "NoneType"):
        return heap.text(address) if type.kind == "str" else None
    if "cell" in type.names and (held := heap.word(address + 16)):
        return value_at(heap, held)
    try:
        return array_at(heap, address) or Frozen(heap, address)
    except Unreadable:
        return Opaque(f"<{type.names[0]} at {address:#x}, in a layout that is not known>")


@dataclass
class FrozenFrames:
    heap: Heap
    # The address of `sys.modules`, or 0.
    modules: int

    def locals_of(self, frame: PythonFrame) -> dict[str, int]:
        return {each.name: each.addr for each in frame.locals or () if each.addr}

    def globals_of(self, frame: PythonFrame) -> dict[str, int]:
        folder, file = os.path.split(frame.filename.removesuffix(".py"))
        own = os.path.basename(folder) if file == "__init__" else file
        # `python -c`, or a notebook's cell.
        is_typed = frame.filename == "<string>" or os.path.basename(folder).startswith("ipykernel_")
        for name, module in self._modules.items():
            if name.rpartition(".")[2] in (own, "__main__"):
                with contextlib.suppress(Unreadable):
                    found = self.heap.attributes(module)
                    path = value_at(self.heap, found["__file__"]) if "__file__" in found else None
                    is_code = path is None and name == "__main__" and is_typed
                    if is_code or (isinstance(path, str) and _is_same(path, frame.filename)):
                        return found
        return {}

    def arrays(self, frames: Iterable[PythonFrame]) -> Iterator[tuple[str, Tensor]]:
        """With their names: those of the first frame first, and the shortest first."""
        seen: set[tuple[int, bool]] = set()
        for frame in frames:
            pending = deque([*self.locals_of(frame).items(), *self.globals_of(frame).items()])
            while pending and len(seen) < _MOST_OBJECTS:
                name, address = pending.popleft()
                # An array that is an item here may have a name of its own further out.
                if (key := (address, "[" in name)) in seen or name.startswith("__"):
                    continue
                seen.add(key)
                with contextlib.suppress(Unreadable):
                    value = value_at(self.heap, address)
                    if isinstance(value, Tensor):
                        yield name, value
                    elif isinstance(value, Frozen) and value.is_data:
                        children = list(value.children().items())[:_MOST_ITEMS]
                        pending += [(name + step, each) for step, each in children]

    @cached_property
    def _modules(self) -> dict[str, int]:
        try:
            return self.heap.named(self.modules) if self.modules else {}
        except Unreadable:
            return {}


def _is_same(path: str, other: str) -> bool:
    """One of them can be relative, to a folder that the program has since left."""
    return f"/{path}".endswith(f"/{other}") or f"/{other}".endswith(f"/{path}")
