"""Locals, expressions and their children. Every method needs the value's frame selected."""

import re
from collections.abc import Callable

from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.errors import UserError
from dap_cuda.gdb import type_names
from dap_cuda.gdb.commands import Gdb, evaluation
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.varobjs import Varobjs
from dap_cuda.inspection.data import subscripts
from dap_cuda.inspection.data.describing import Describer
from dap_cuda.inspection.data.expressions import Expressions
from dap_cuda.inspection.data.formatters import formatter_for
from dap_cuda.inspection.data.misplaced import NOT_KEPT
from dap_cuda.inspection.data.objects import Objects
from dap_cuda.inspection.data.source_names import SourceNames, has_names, placed
from dap_cuda.inspection.data.text import as_expression, preview, tidy_value
from dap_cuda.inspection.data.unset import UnsetLocals
from dap_cuda.inspection.data.value import NOT_SET, Value
from dap_cuda.inspection.stacks import FrameRef
from dap_cuda.sources.compiled_lines import written_line
from dap_cuda.sources.device_variables import dynamic_shared_arrays

# Listing any child of an array makes cuda-gdb read them all, so longer ones are indexed instead.
_LISTED_WHOLE = 256
_PART_OF_VARIABLE = re.compile(r"(?P<name>[A-Za-z_]\w*)(?P<steps>(?:\.\w+|\[\d+\])*)")
_LOST = "<lost: the failed assert overwrote its register>"
_NOT_YET = "<not in its register yet, at the function's first instruction>"


class Values:
    def __init__(
        self,
        gdb: Gdb,
        varobjs: Varobjs,
        objects: Objects,
        describer: Describer,
        text_of: Callable[[str], str],
        options_of: Callable[[str], list[list[str]]],
    ) -> None:
        """`text_of` gives the source of a file in the debug information, or ""."""
        self._gdb = gdb
        self._varobjs = varobjs
        self.objects = objects
        self._describer = describer
        self.text_of = text_of
        names = SourceNames(gdb, text_of, options_of)
        self.expressions = Expressions(gdb, varobjs, objects, describer, names)
        self._unset = UnsetLocals(gdb, varobjs, text_of)

    async def locals(self, frame: FrameRef) -> list[Value]:
        listed = await self._varobjs.locals()
        names = list(dict.fromkeys(each.name for each in listed))
        lost = await self._lost(frame)
        moved = await self.expressions.misplaced.among(frame, names)
        lost = {name: NOT_KEPT for name in moved if not moved[name]} | lost
        kept = [name for name in names if name not in lost]
        values = await self.objects.roots(frame, kept, [moved.get(each, each) for each in kept])
        for value in (each for each in values if each.name in moved):
            value.alias = value.name
        values += await self._dynamic_shared(frame, names)
        await self._describe_locals(frame, values)
        values += [Value(frame, name, "", None, lost[name]) for name in names if name in lost]
        arguments = {each.name for each in reversed(listed) if each.is_argument}
        values.sort(key=lambda value: value.name not in arguments)
        if len(names) < len(listed) and not frame.has_lost_registers:
            values += await self._shadowed(frame)
        return values

    async def evaluate(self, frame: FrameRef, expression: str) -> Value:
        path = _PART_OF_VARIABLE.fullmatch(expression.strip())
        if path and await self._unset.among(frame, [path["name"]]):
            (type,) = await self._gdb.types_of([path["name"]])
            if not (path["steps"] and type_names.is_pointer(type)):
                (value,) = await self.objects.roots(frame, [path[0]], [path[0]])
                return _as_unset(value)
        value = await self.expressions.evaluate(await self.check(frame, expression), expression)
        await self._describer.spell_out(value)
        return value

    async def check(self, frame: FrameRef, expression: str) -> FrameRef:
        """Refuses an expression that reads a local for which cuda-gdb would give a false value.

        Returns the frame with its line, on which the meaning of a name depends.
        """
        lost = await self._lost(frame)
        frame = await placed(self._gdb, frame) if has_names(expression) else frame
        expression = await self.expressions.names.expand(frame, expression)
        if used := lost.keys() & re.findall(r"(?<![\w.>])\w+", expression):
            raise GdbError(f"{min(used)} is {lost[min(used)]}")
        await self._unset.check(frame, expression)
        return frame

    async def in_c(self, frame: FrameRef, condition: str) -> str:
        """For cuda-gdb to test by itself, in any thread that stands at the same place.

        It may hold too often, but not if it has effects. It is "" if there is no such form.
        """
        readings = await self.expressions.readings(await self.check(frame, condition), condition)
        return readings[0] if len(readings) == 1 else " || ".join(f"({each})" for each in readings)

    async def printed(self, frame: FrameRef, expression: str) -> str:
        """cuda-gdb's own text for its value."""
        return await self.expressions.printed(await self.check(frame, expression), expression)

    async def members(self, value: Value, span: range | None = None) -> list[Value]:
        """The named children. `span` picks among those that a printer gives."""
        await self._refresh(value)
        if value.has_printer:
            found = await self._described(await self.objects.members(value, span))
            if value.is_map:
                for key, each in zip(found[::2], found[1::2], strict=False):
                    each.name = f"[{key.text}]"
            return found[1::2] if value.is_map else found
        if value.is_formatted or value.varobj is None:
            await self._describer.list_entries(value)
            found = list(value.members or ())
        elif value.is_pointer and formatter_for(type_names.pointee(value.type)):
            found = await self.objects.items(
                value.frame, await self.expressions.elements(value), range(1)
            )
            found[0].name = f"*{value.name}"
        else:
            if pointer := self.objects.true_pointer(value):
                (value,) = await self.objects.roots(value.frame, [value.name], [pointer])
            found = await self.objects.members(value)
        return await self._described(found)

    async def raw(self, value: Value) -> Value:
        (raw,) = await self._described([await self.objects.raw(value)])
        return raw

    async def items(self, value: Value, span: range) -> list[Value]:
        await self._refresh(value)
        if value.elements or value.is_pointer:
            found = await self.objects.items(
                value.frame, await self.expressions.elements(value), span
            )
            whole = value.alias or value.expression
            for index, each in zip(span, found, strict=True):
                each.alias = f"{whole}[{index}]" if whole and subscripts.is_postfix(whole) else ""
        elif (value.length or 0) > _LISTED_WHOLE and value.expression:
            expressions = [f"({value.expression})[{index}]" for index in span]
            found = await self.objects.roots(value.frame, [f"[{at}]" for at in span], expressions)
        else:
            found = await self.objects.members(value, span)
        return await self._described(found)

    async def assign(self, value: Value, new: str) -> None:
        varobj = await self.objects.current(value)
        if varobj.is_struct and not await self._is_record(new):
            # cuda-gdb would copy the number's bits over the struct.
            if [each.name for each in value.members or ()] != ["value"]:
                raise UserError(f"{value.name} has members. Expand it, and set one of those.")
            await self.assign((value.members or [])[0], new)
            await self._refresh(value)
            return
        if value.holds_bits:
            raise UserError("Here a half or fp8 value can be changed only in the hex view.")
        target = value.expression
        if type_names.own_space(value.type) == "constant" and target:
            # cuda-gdb refuses to write it under that name, though the GPU allows it.
            address = await self._gdb.evaluate_integer(f"&({target})")
            target = f"*(@global {type_names.unqualified(value.type)} *){address:#x}"
        if target:
            assignment = f"({target}) = {as_expression(new)}"
            await self._unset.check(value.frame, new)
            await self.expressions.printed(value.frame, assignment)
        else:
            await self._varobjs.assign(varobj.name, as_expression(new))
        await self._unset.note_assigned(value.frame, value.expression)
        self.objects.invalidate()
        # Reading it back shows what the program now holds, not what was asked for.
        await self._refresh(value)

    def forget(self) -> None:
        """Call when no value that has been made is needed any more."""
        self._varobjs.delete_all()

    async def _describe_locals(self, frame: FrameRef, values: list[Value]) -> None:
        unset = await self._unset.among(frame, [each.name for each in values])
        for value in (each for each in values if each.name in unset):
            _as_unset(value)
        await self._describer.describe([each for each in values if each.name not in unset])

    async def _is_record(self, expression: str) -> bool:
        (type,) = await self._gdb.types_of([expression])
        return type_names.is_record(type) or expression.lstrip().startswith("{")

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

    async def _dynamic_shared(self, frame: FrameRef, taken: list[str]) -> list[Value]:
        """To cuda-gdb an `extern __shared__` array is a global, of no length."""
        if not isinstance(frame.thread, GpuKey):
            return []
        declared = dynamic_shared_arrays(self.text_of(frame.file), written_line(frame.line))
        names = [name for name in dict.fromkeys(declared) if name not in taken]
        found = await self.objects.roots(frame, names, names)
        return [each for each in found if type_names.own_space(each.type) == "shared"]

    async def _refresh(self, value: Value) -> None:
        if value.varobj and value.described_in != self.objects.generation:
            await self.objects.current(value)
            await self._describer.describe([value])

    async def _described(self, values: list[Value]) -> list[Value]:
        await self._describer.describe(values)
        return values


def _as_unset(value: Value) -> Value:
    """It keeps its variable object, so that it can be set and watched."""
    value.text, value.described_in, value.is_plain = NOT_SET, value.generation, False
    return value
