"""Values in the program, and their members. Every method needs the value's frame selected."""

import itertools
import re
from dataclasses import dataclass

from dap_cuda.cuda.coordinates import GpuKey, HostKey
from dap_cuda.cuda.device_pointers import DevicePointers
from dap_cuda.gdb.commands import Gdb, evaluation
from dap_cuda.gdb.expressions import has_effects
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.varobjs import Varobj, Varobjs
from dap_cuda.session.stacks import FrameRef
from dap_cuda.session.value_text import as_expression, preview, tidy_value

# Listing any child of an array makes cuda-gdb read them all, so longer ones are indexed instead.
_LISTED_WHOLE = 256
_PREVIEWED_ELEMENTS = 16
_PREVIEWED_CHARACTERS = 4096
_LOST = "<lost: the failed assert overwrote its register>"
_NOT_YET = "<not in its register yet, at the function's first instruction>"


@dataclass
class Value:
    """`expression` gives the value again, and is empty when nothing safely does."""

    frame: FrameRef
    name: str
    expression: str
    varobj: Varobj | None
    text: str = ""
    # A member is found again as the child of its parent at this position.
    parent: "Value | None" = None
    position: int = 0
    generation: int = 0

    @property
    def length(self) -> int | None:
        return self.varobj.child_count if self.varobj and self.varobj.is_array else None

    @property
    def has_children(self) -> bool:
        if not self.varobj or not self.varobj.child_count:
            return False
        return not re.match(r"0x0$|<(optimized out|unavailable|error)", self.text)


class Values:
    def __init__(self, gdb: Gdb, varobjs: Varobjs, pointers: DevicePointers) -> None:
        self._gdb = gdb
        self._varobjs = varobjs
        self._pointers = pointers
        self._generation = 0
        self._results = itertools.count(1)

    def invalidate(self) -> None:
        """Call after anything that may have written to the program."""
        self._generation += 1

    async def locals(self, frame: FrameRef) -> list[Value]:
        listed = await self._varobjs.locals()
        names = list(dict.fromkeys(each.name for each in listed))
        lost = await self._lost(frame)
        kept = [name for name in names if name not in lost]
        values = await self._roots(frame, kept, kept)
        values += [Value(frame, name, "", None, lost[name]) for name in names if name in lost]
        arguments = {each.name for each in reversed(listed) if each.is_argument}
        values.sort(key=lambda value: value.name not in arguments)
        if len(names) < len(listed) and not frame.has_lost_registers:
            values += await self._shadowed(frame)
        return values

    async def evaluate(self, frame: FrameRef, expression: str) -> Value:
        lost = await self._lost(frame)
        if used := lost.keys() & re.findall(r"(?<![\w.>])\w+", expression):
            raise GdbError(f"{min(used)} is {lost[min(used)]}")
        again = expression
        if has_effects(expression):
            # Evaluated exactly once, and kept in a convenience variable.
            again = f"$_dap{next(self._results)}"
            await self._gdb.evaluate(f"{again} = ({expression})")
            self.invalidate()
        (made,) = await self._varobjs.create_all([again])
        # A variable object hides why it failed or has no value; evaluating says.
        if isinstance(made, GdbError) or not made.value:
            return Value(frame, expression, "", None, await self._gdb.evaluate(again))
        value = Value(frame, expression, again, made, generation=self._generation)
        await self._describe([value])
        return value

    async def children(self, value: Value, span: range | None) -> list[Value]:
        """`span` picks the elements of an array."""
        varobj = await self._current(value)
        if isinstance(value.frame.thread, HostKey) and (cast := self._pointers.cast(varobj)):
            varobj = await self._varobjs.create(cast)
            value = Value(value.frame, value.name, cast, varobj, generation=self._generation)
        if span is not None and varobj.child_count > _LISTED_WHOLE and value.expression:
            expressions = [f"({value.expression})[{index}]" for index in span]
            return await self._roots(value.frame, [f"[{index}]" for index in span], expressions)
        members = await self._varobjs.children(varobj.name, span)
        paths = await self._varobjs.paths(members) if value.expression else [""] * len(members)
        children = []
        for position, (member, path) in enumerate(
            zip(members, paths, strict=True), span.start if span else 0
        ):
            name = f"[{position}]" if span else member.label
            name = f"*{value.name}" if name.startswith("*") else name
            children.append(
                Value(value.frame, name, path, member, "", value, position, self._generation)
            )
        await self._describe(children)
        return children

    async def assign(self, value: Value, new: str) -> None:
        varobj = await self._current(value)
        if value.expression:
            await self._gdb.evaluate(f"({value.expression}) = {as_expression(new)}")
        else:
            await self._varobjs.assign(varobj.name, as_expression(new))
        self.invalidate()
        # Reading it back shows what the program now holds, not what was asked for.
        await self._current(value)
        await self._describe([value])

    async def _roots(
        self, frame: FrameRef, names: list[str], expressions: list[str]
    ) -> list[Value]:
        made = await self._varobjs.create_all(expressions)
        values = [
            Value(frame, name, expression, each, generation=self._generation)
            if isinstance(each, Varobj)
            else Value(frame, name, "", None, f"<error: {each}>")
            for name, expression, each in zip(names, expressions, made, strict=True)
        ]
        await self._describe(values)
        return values

    async def _lost(self, frame: FrameRef) -> dict[str, str]:
        """The locals for which cuda-gdb would show whatever their register holds now, and why."""
        if frame.has_lost_registers:
            reason = _LOST
        elif isinstance(frame.thread, GpuKey) and not frame.level and await self._gdb.is_at_entry():
            reason = _NOT_YET
        else:
            return {}
        names = [each.name for each in await self._varobjs.locals()]
        replies = await self._gdb.send_all(evaluation(f"&{name}") for name in names)
        return {name: reason for name, reply in zip(names, replies, strict=True) if reply.error}

    async def _shadowed(self, frame: FrameRef) -> list[Value]:
        """Variables hidden by an inner one of the same name, which is all that a name can reach."""
        depths: dict[str, int] = {}
        values = []
        for each in await self._varobjs.locals(with_values=True):
            depth = depths[each.name] = depths.get(each.name, -1) + 1
            if depth:
                name = f"{each.name} (outer{f' {depth}' if depth > 1 else ''})"
                values.append(Value(frame, name, "", None, preview(tidy_value(each.value))))
        return values

    async def _current(self, value: Value) -> Varobj:
        if value.varobj is None:
            raise GdbError(f"{value.name} cannot be changed.")
        if value.generation != self._generation:
            if value.parent is not None:
                parent = await self._current(value.parent)
                span = range(value.position, value.position + 1) if parent.is_array else None
                members = await self._varobjs.children(parent.name, span)
                if not span and value.position >= len(members):
                    raise GdbError(f"{value.name} no longer exists.")
                value.varobj = members[0 if span else value.position]
            elif value.expression:
                value.varobj = await self._varobjs.create(value.expression)
            value.generation = self._generation
        return value.varobj

    async def _describe(self, values: list[Value]) -> None:
        """Sets `text`: a preview for an aggregate, and the reason for a value that is missing."""
        wanting = []
        for value in values:
            if value.varobj:
                value.text = self._plain_text(value, value.varobj)
                if value.expression and _wants_evaluation(value.varobj):
                    wanting.append(value)
        replies = await self._gdb.send_all(evaluation(value.expression) for value in wanting)
        for value, reply in zip(wanting, replies, strict=True):
            if reply.error is None:
                value.text = preview(tidy_value(re.sub(r"^@0x\w+: ", "", reply.results["value"])))
            elif value.varobj and not value.varobj.value:
                value.text = f"<error: {reply.error}>"

    def _plain_text(self, value: Value, varobj: Varobj) -> str:
        if not varobj.value:
            return "<error: cannot be read>"
        on_host = isinstance(value.frame.thread, HostKey)
        if on_host and '"' in varobj.value and self._pointers.cast(varobj):
            return varobj.value.partition(" ")[0]  # Its text was read as zeros.
        return tidy_value(varobj.value)


def _wants_evaluation(varobj: Varobj) -> bool:
    if varobj.is_array:
        is_text = re.search(r"\bchar \[\d+\]$", varobj.type)
        return varobj.child_count <= (_PREVIEWED_CHARACTERS if is_text else _PREVIEWED_ELEMENTS)
    is_bare_reference = re.fullmatch(r"@0x\w+", varobj.value)
    return varobj.is_struct or bool(is_bare_reference) or not varobj.value
