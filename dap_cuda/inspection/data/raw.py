"""What a formatter is given, and what it gives back."""

import contextlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from dap_cuda.cuda.memory import Location, Memory
from dap_cuda.gdb import type_names
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.varobjs import Varobjs
from dap_cuda.inspection.data.elements import Elements
from dap_cuda.inspection.data.objects import Objects
from dap_cuda.inspection.data.value import Value

# Library types nest their fields deeply, but have few.
_DEEPEST = 12
_INTERNAL = ("_", "m_", "<anonymous")


class Unexpected(GdbError):
    """The value is not laid out as the formatter knows it, and so is shown raw."""


@dataclass(frozen=True)
class Tools:
    objects: Objects
    varobjs: Varobjs
    memory: Memory
    describe: Callable[[list[Value]], Awaitable[None]]


@dataclass
class Raw:
    """A value's fields. Nothing here runs code in the program."""

    value: Value
    tools: Tools
    _members: "list[Raw] | None" = field(default=None, repr=False)

    @property
    def type(self) -> str:
        return type_names.unqualified(self.value.type)

    @property
    def arguments(self) -> list[str]:
        return type_names.template_arguments(self.type)

    @property
    def label(self) -> str:
        """As the compiler named it, which for nvcc's base classes is a mangled type."""
        return self.value.varobj.label if self.value.varobj else ""

    @property
    def is_aggregate(self) -> bool:
        return self.value.varobj is not None and self.value.varobj.is_struct

    @property
    def integer(self) -> int:
        text = self.value.varobj.value if self.value.varobj else ""
        if text in ("true", "false"):
            return text == "true"
        if not (number := re.match(r"0x[0-9a-f]+|-?\d+", text)):
            raise Unexpected(text)
        return int(number[0], 0)

    async def bits(self) -> int:
        assert self.value.varobj
        return await self.tools.varobjs.bits(self.value.varobj.name)

    async def text(self) -> str:
        await self.tools.describe([self.value])
        return self.value.text

    async def members(self) -> list["Raw"]:
        if self._members is None:
            length = self.value.length
            found = await self.tools.objects.members(self.value, range(length) if length else None)
            self._members = [Raw(each, self.tools) for each in found]
        return self._members

    async def walk(self, depth: int = _DEEPEST) -> AsyncIterator["Raw"]:
        """Its fields, and those of its bases and internal members, but not of the user's."""
        for member in await self.members():
            yield member
            is_base = member.value.varobj is not None and member.value.varobj.is_base
            if member.is_aggregate and depth and (is_base or member.label.startswith(_INTERNAL)):
                async for each in member.walk(depth - 1):
                    yield each

    async def find(self, *names: str) -> "Raw":
        """A field that `walk` reaches, then a field of that, and so on."""
        async for each in self.walk():
            if each.label == names[0]:
                return await each.find(*names[1:]) if names[1:] else each
        raise Unexpected(f"no field {names[0]}")

    async def innermost(self, name: str) -> "Raw":
        """Unwraps a field that holds another of the same name."""
        found = await self.find(name)
        while found.is_aggregate and name in [each.label async for each in found.walk(2)]:
            found = await found.find(name)
        return found

    async def integers(self, count: int = 0) -> tuple[int, ...]:
        """Its members, or the first `count` that it points at."""
        if self.value.is_pointer:
            return tuple([(await self.item(index)).integer for index in range(count)])
        return tuple(each.integer for each in await self.members())

    async def item(self, index: int) -> "Raw":
        """Of those that it points at."""
        objects = self.tools.objects
        elements = await objects.elements(self.value)
        (found,) = await objects.items(self.value.frame, elements, range(index, index + 1))
        return Raw(found, self.tools)

    async def pointer(self, type: str, address: int) -> "Raw":
        """One of the host's, to a type that is named as cuda-gdb prints it."""
        # Before 13.2, it finds a type only without its namespace, and so may find a namesake.
        bare = re.sub(r"^(?:\w+::)+", "", type)
        for spelling in dict.fromkeys([type, f"'{type}'", f"struct '{bare}'", bare]):
            with contextlib.suppress(Unexpected):
                found = await self.evaluated(f"(({spelling} *){address:#x})")
                if type.removesuffix(bare) in found.type:
                    return found
        raise Unexpected(f"no type {type}")

    async def evaluated(self, expression: str) -> "Raw":
        (value,) = await self.tools.objects.roots(self.value.frame, [""], [expression])
        if value.varobj is None:
            raise Unexpected(value.text)
        return Raw(value, self.tools)

    async def read(self, address: int, size: int = 8) -> int:
        """An unsigned number, from memory."""
        data = await self.tools.memory.read_exactly(Location(address), size)
        return int.from_bytes(data, "little")

    async def array(self, *shape: int, strides: Sequence[int] | None = None) -> Elements:
        """What it points at, or its own elements. `strides` are in bytes."""
        if any(not 0 <= each < 1 << 40 for each in shape):
            raise Unexpected("a length that cannot be true")
        elements = await self.tools.objects.elements(self.value)
        return elements.shaped(shape, None if strides is None else tuple(strides))


@dataclass(frozen=True)
class Shown:
    """Any `elements`, `members` or `entries` are its children, with its fields under `[raw]`."""

    text: str = ""
    elements: Elements | None = None
    members: dict[str, Raw] | None = None
    # For a container whose items are not an array: gives up to so many, each with its name.
    entries: Callable[[int], AsyncIterator[tuple[str, Raw]]] | None = None
    length: int | None = None
    # Whether the names of the entries are keys.
    is_keyed: bool = False
    # What those with no arguments return: a part of it, or an expression.
    methods: Mapping[str, Raw | str] = field(default_factory=dict)


Formatter = Callable[[Raw], Awaitable[Shown]]


async def optional_of(held: Raw | None) -> Shown:
    if held is None:
        return Shown("nullopt", members={}, methods={"has_value": "false"})
    methods: dict[str, Raw | str] = {"has_value": "true", "value": held, "operator*": held}
    return Shown(await held.text(), members={"value": held}, methods=methods)


def number_in(argument: str) -> int:
    """For a template's argument."""
    if not (digits := re.fullmatch(r"(?:\([\w ]+\))?(\d+)[uUlL]*", argument)):
        raise Unexpected(argument)
    return int(digits[1])
