"""Values as cuda-gdb has them, before any formatting. Every method needs their frame selected."""

import re
from collections.abc import Sequence
from dataclasses import replace

from dap_cuda.cuda import device_pointers
from dap_cuda.cuda.coordinates import GpuKey, HostKey
from dap_cuda.cuda.device_pointers import DevicePointers
from dap_cuda.cuda.memory import THREAD_SPACES, Location
from dap_cuda.gdb import type_names
from dap_cuda.gdb.commands import Gdb, evaluation
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.records import parse_address
from dap_cuda.gdb.varobjs import Varobj, Varobjs
from dap_cuda.inspection.data import subscripts
from dap_cuda.inspection.data.elements import ENDLESS, Elements
from dap_cuda.inspection.data.value import Value
from dap_cuda.inspection.stacks import FrameRef

# cuda-gdb keeps the space of some addresses in their top bits.
_WITHOUT_SPACE = (1 << 56) - 1
_NARROW_BITS = {
    **dict.fromkeys(["__half", "__nv_bfloat16"], "unsigned short"),
    **dict.fromkeys(["__nv_fp8_e4m3", "__nv_fp8_e5m2"], "unsigned char"),
}


class Objects:
    def __init__(self, gdb: Gdb, varobjs: Varobjs, pointers: DevicePointers) -> None:
        self._gdb = gdb
        self._varobjs = varobjs
        self._pointers = pointers
        self.generation = 0

    def invalidate(self) -> None:
        """Call after anything that may have written to the program."""
        self.generation += 1

    async def roots(
        self, frame: FrameRef, names: Sequence[str], expressions: list[str], type: str = ""
    ) -> list[Value]:
        """`type` is that of them all, if it is known."""
        made = await self._varobjs.create_all(expressions)
        values = [
            Value(frame, name, expression, each, generation=self.generation, type=type)
            if isinstance(each, Varobj)
            else Value(frame, name, "", None, f"<error: {each}>")
            for name, expression, each in zip(names, expressions, made, strict=True)
        ]
        return await self._typed(values)

    async def raw(self, value: Value) -> Value:
        """The same value, with no formatter or printer."""
        varobj = await self.current(value)
        if varobj.has_printer and value.expression:
            varobj = await self._varobjs.create_raw(value.expression)
        return Value(
            *(value.frame, "[raw]", value.expression, varobj, "", value.parent, value.position),
            generation=self.generation,
            type=value.type,
            hidden_space=value.hidden_space,
            is_raw=True,
        )

    async def members(self, value: Value, span: range | None = None) -> list[Value]:
        """`span` picks the elements of an array, or the children that a printer gives."""
        members = await self._varobjs.children((await self.current(value)).name, span)
        value.labels = frozenset(each.label for each in members)
        children = []
        for position, member in enumerate(members, span.start if span else 0):
            path = _path(value, member)
            name = f"[{position}]" if span and not value.has_printer else member.label
            name = f"*{value.name}" if name.startswith("*") else name
            if value.has_printer and member.child_count and not member.value:
                # An aggregate that a printer gives comes with no text.
                is_array = bool(type_names.dimensions(member.type))
                member = replace(member, value=f"[{member.child_count}]" if is_array else "{...}")
            if name.startswith("__b_"):
                name = type_names.unqualified(member.type)  # nvcc's member for a base class
            children.append(
                Value(value.frame, name, path, member, "", value, position, self.generation)
            )
        outer = type_names.pointee_space if value.is_pointer else type_names.own_space
        return await self._typed(children, outer(value.type) or value.hidden_space)

    async def items(self, frame: FrameRef, elements: Elements, span: range) -> list[Value]:
        names = [f"[{elements.first + index}]" for index in span]
        parts = [elements.at(index) for index in span]
        if len(elements.shape) == 1:
            expressions = [each.expression for each in parts]
            return await self.roots(frame, names, expressions, elements.item_type)
        return [
            Value(frame, name, "", None, elements=part)
            for name, part in zip(names, parts, strict=True)
        ]

    async def elements(self, value: Value) -> Elements:
        """Of a C array, or the endless ones of a pointer."""
        if (dimensions := type_names.dimensions(value.type)) and value.expression:
            (first,) = await self.roots(value.frame, [value.name], [f"({value.expression}) + 0"])
            if first.varobj is None or not first.varobj.value:
                raise GdbError(f"{value.name} is not in memory.")
            return (await self.elements(first)).shaped((dimensions[0] or ENDLESS,))
        varobj = await self.current(value)
        if not value.is_pointer or (address := parse_address(varobj.value)) is None:
            what = f"is {varobj.value}" if value.is_pointer else "is not an array or a pointer"
            raise GdbError(f"{value.name} {what}.")
        pointer = self.true_pointer(value) or _grouped(value.expression)
        try:
            return await self._pointed_at(value, pointer, address)
        except GdbError:
            # The path to a member of a base class may name a type that cuda-gdb cannot parse.
            return await self._pointed_at(value, f"(({varobj.type}){address:#x})", address)

    def true_pointer(self, pointer: Value) -> str | None:
        """Another expression for a pointer that cuda-gdb would follow into the wrong memory."""
        assert pointer.varobj
        address = parse_address(pointer.varobj.value)
        if address is None or not pointer.is_pointer:
            return None
        if not isinstance(pointer.frame.thread, GpuKey):
            return self._pointers.cast(pointer.type, address)
        if type_names.pointee_space(pointer.type):
            return None
        return f"((@generic {type_names.unqualified(pointer.type)}){address:#x})"

    async def locate(self, values: list[Value]) -> None:
        """Sets `location`."""
        in_memory = []
        for value in values:
            if value.elements:
                value.location = value.elements.location
            elif value.varobj is None or value.is_missing:
                value.location = None
            elif value.is_pointer or "(*)(" in value.type:
                space = type_names.pointee_space(value.type)
                value.location = _location(value.frame, value.varobj.value, space)
            elif value.expression and type_names.own_space(value.type) != "register":
                in_memory.append(value)
        replies = await self._gdb.send_all(
            evaluation(f"&({each.expression})") for each in in_memory
        )
        for value, reply in zip(in_memory, replies, strict=True):
            space = type_names.own_space(value.type) or value.hidden_space
            value.location = _location(value.frame, reply.results.get("value", ""), space)

    async def current(self, value: Value) -> Varobj:
        if value.varobj is None:
            raise GdbError(f"{value.name} cannot be changed.")
        if value.generation != self.generation:
            if value.is_raw and value.expression:
                value.varobj = await self._varobjs.create_raw(value.expression)
            elif value.parent is not None:
                parent = await self.current(value.parent)
                is_paged = parent.is_array or parent.has_printer
                span = range(value.position, value.position + 1) if is_paged else None
                members = await self._varobjs.children(parent.name, span)
                if (0 if span else value.position) >= len(members):
                    raise GdbError(f"{value.name} no longer exists.")
                value.varobj = members[0 if span else value.position]
            elif value.expression:
                value.varobj = await self._varobjs.create(value.expression)
            if value.is_pointer and value.expression and isinstance(value.frame.thread, HostKey):
                (value.real_type,) = await self._gdb.real_types([value.expression])
            value.generation = self.generation
        return value.varobj

    async def reread_as_global(self, value: Value) -> bool:
        """In a dump, older versions find constant and managed memory only under that name."""
        if type_names.own_space(value.type) not in ("constant", "managed") or value.alias:
            return False
        (address,) = await self._pointers.addresses([value.expression])
        leaf = device_pointers.leaf(type_names.unqualified(value.type), hex(address), "global")
        await self._replace({value: leaf} if address and leaf else {})
        return bool(value.alias)

    async def _pointed_at(self, value: Value, pointer: str, address: int) -> Elements:
        (item_type,) = await self._gdb.types_of([f"*{pointer}"])
        if type_names.unqualified(item_type) == "void":
            raise GdbError(f"{value.name} is a void pointer. Cast it: ((float*){value.name})@100.")
        rows = type_names.dimensions(item_type)
        for _ in rows:
            pointer = f"(*{pointer} + 0)"
        (item_type,) = await self._gdb.types_of([f"*{pointer}"])
        size = int(await self._gdb.evaluate(f"sizeof(*{pointer})"))
        if not size:
            raise GdbError(f"The type that {value.name} points at has no known size.")
        origin = _location(value.frame, hex(address), type_names.pointee_space(value.type))
        assert origin
        return Elements(pointer, origin, item_type, size, (1,), (size,)).shaped((ENDLESS, *rows))

    async def _typed(self, values: list[Value], outer_space: str = "") -> list[Value]:
        """`outer_space` is that of whatever they are the members of."""
        unsure = []
        for value in values:
            if value.varobj and not value.type:
                value.type = value.varobj.type
                is_inherited = value.parent is not None and not value.parent.expression
                if value.expression and (is_inherited or not type_names.is_built_in(value.type)):
                    unsure.append(value)
        await self._see_through(values, unsure)
        found = await self._gdb.types_of([each.expression for each in unsure])
        for value, name in zip(unsure, found, strict=True):
            value.type = name or value.type
            if not name and _is_in_base(value):
                value.expression = ""
        for value in values:
            value.type = _with_space_of_cast(type_names.referent(value.type), value.expression)
        if values and isinstance(values[0].frame.thread, HostKey):
            outer_space = "global" if self._pointers.may_exist else ""
        if outer_space in (*THREAD_SPACES, "global"):
            await self._restore_space(values, outer_space)
        return values

    async def _see_through(self, values: list[Value], unsure: list[Value]) -> None:
        """Turns a reference into what it refers to, and finds the true class of what is there."""
        references = [
            each
            for each in values
            if each.expression and each.varobj and type_names.referent(each.type) != each.type
        ]
        pointers = [each for each in unsure if type_names.is_pointer(each.type)]
        ways = [each.expression for each in references + pointers]
        on_host = bool(values) and isinstance(values[0].frame.thread, HostKey)
        real_types = await self._gdb.real_types(ways) if on_host else [""] * len(ways)
        replacements = {}
        for value, way, real in zip(references + pointers, ways, real_types, strict=True):
            if value in references:
                cast = f"({type_names.referent(real)} *)" if real else ""
                replacements[value] = f"(*{cast}&({way}))"
            else:
                value.real_type = real
        await self._replace(replacements)

    async def _restore_space(self, values: list[Value], space: str) -> None:
        """A member does not inherit the space that a pointer to its struct was cast to."""
        unplaced = [
            each
            for each in values
            if each.varobj and each.expression and "@" not in each.varobj.type
        ]
        addresses = await self._pointers.addresses([each.expression for each in unplaced])
        leaves = {}
        for value, address in zip(unplaced, addresses, strict=True):
            if isinstance(value.frame.thread, HostKey):
                address *= self._pointers.is_device_memory(address)
            # Some versions cannot name a narrow float in a cast, so its bits are read instead.
            bits = _NARROW_BITS.get(type_names.unqualified(value.type))
            value.hidden_space = space if address else ""
            if address and (leaf := device_pointers.leaf(bits or value.type, hex(address), space)):
                leaves[value], value.holds_bits = leaf, bits is not None
        await self._replace(leaves)

    async def _replace(self, expressions: dict[Value, str]) -> None:
        made = await self._varobjs.create_all(list(expressions.values()))
        for (value, expression), varobj in zip(expressions.items(), made, strict=True):
            if isinstance(varobj, Varobj) and value.varobj:
                value.varobj = replace(varobj, label=value.varobj.label, type=value.varobj.type)
                value.alias = value.alias or value.expression
                value.expression, value.parent = expression, None


def _path(parent: Value, member: Varobj) -> str:
    """cuda-gdb's own goes through a copy of a base class, and forgets an object's real type."""
    if parent.has_printer:
        return ""
    if parent.name.startswith("<anonymous") and parent.parent and parent.varobj:
        return _path(parent.parent, member)
    if not parent.expression:
        # Some versions cannot name a template in a cast, but find an inherited member by itself.
        derived = parent.parent if parent.varobj and parent.varobj.is_base else None
        return _path(derived, member) if derived and member.label not in derived.labels else ""
    whole = _grouped(parent.expression)
    whole = f"(({parent.real_type}){whole})" if parent.real_type else whole
    if parent.varobj and parent.varobj.is_array:
        return f"{whole}[{member.label}]"
    if member.is_base:
        return f"(*({member.label} *){'' if parent.is_pointer else '&'}{whole})"
    if member.label.startswith("*"):
        return f"(*{whole})"
    step = "->" if parent.is_pointer else "."
    return f"{whole}{step}{member.label}" if member.label.isidentifier() else ""


def _is_in_base(value: Value) -> bool:
    """Whether it is a base class, or a member of one."""
    return any(each and each.varobj and each.varobj.is_base for each in (value, value.parent))


def _with_space_of_cast(type: str, expression: str) -> str:
    """If a cast names one of the host's types, cuda-gdb obeys its space but does not print it."""
    cast = re.match(r"(?P<before>[(*]*)\(@(?P<space>\w+) [^()*]+\*\)", expression)
    if cast is None or "@" in type:
        return type
    is_followed = "*" in cast["before"] or expression.rstrip(")").endswith("]")
    return f"@{cast['space']} {type}" if is_followed != type_names.is_pointer(type) else type


def _grouped(expression: str) -> str:
    return (
        expression
        if subscripts.is_postfix(expression) and "(" not in expression
        else f"({expression})"
    )


def _location(frame: FrameRef, text: str, space: str) -> Location | None:
    if (address := parse_address(text)) is None:
        return None
    if not isinstance(frame.thread, GpuKey) or space not in (*THREAD_SPACES, "", "register"):
        return Location(address)
    if space in ("", "register", "generic"):
        return Location(address, "generic", frame.thread)
    return Location(address & _WITHOUT_SPACE, space, frame.thread)
