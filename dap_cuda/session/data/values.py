"""Locals, expressions and their children. Every method needs the value's frame selected."""

import itertools
import math
import re
from collections.abc import Callable
from dataclasses import replace

from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.errors import UserError
from dap_cuda.gdb import type_names
from dap_cuda.gdb.commands import Gdb, evaluation
from dap_cuda.gdb.expressions import has_effects
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.varobjs import Varobjs
from dap_cuda.session.data import subscripts
from dap_cuda.session.data.describing import NO_PREVIEW, Describer
from dap_cuda.session.data.elements import Elements
from dap_cuda.session.data.formatters import formatter_for
from dap_cuda.session.data.objects import Objects
from dap_cuda.session.data.text import as_expression, preview, tidy_value
from dap_cuda.session.data.value import Value
from dap_cuda.session.stacks import FrameRef
from dap_cuda.sources.device_variables import dynamic_shared_arrays

RESULT = "$_dap"
# Listing any child of an array makes cuda-gdb read them all, so longer ones are indexed instead.
_LISTED_WHOLE = 256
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
    ) -> None:
        """`text_of` gives the source of a file in the debug information, or ""."""
        self._gdb = gdb
        self._varobjs = varobjs
        self.objects = objects
        self._describer = describer
        self.text_of = text_of
        self._results = itertools.count(1)

    async def locals(self, frame: FrameRef) -> list[Value]:
        listed = await self._varobjs.locals()
        names = list(dict.fromkeys(each.name for each in listed))
        lost = await self._lost(frame)
        kept = [name for name in names if name not in lost]
        values = await self.objects.roots(frame, kept, kept)
        values += await self._dynamic_shared(frame, names)
        await self._describer.describe(values)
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
        return await self._evaluate(frame, expression)

    async def elements(self, value: Value) -> Elements:
        """Of anything that is like an array."""
        if value.has_printer:
            value = await self.objects.raw(value)
            await self._describer.format(value)
        if value.elements is None and value.varobj is None:
            raise GdbError(f"{value.name} is {value.text}, which is not an array in memory.")
        return value.elements or await self.objects.elements(value)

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
            found = list(value.members or ())
        elif value.is_pointer and formatter_for(type_names.pointee(value.type)):
            found = await self.objects.items(value.frame, await self.elements(value), range(1))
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
            found = await self.objects.items(value.frame, await self.elements(value), span)
        elif (value.length or 0) > _LISTED_WHOLE and value.expression:
            expressions = [f"({value.expression})[{index}]" for index in span]
            found = await self.objects.roots(value.frame, [f"[{at}]" for at in span], expressions)
        else:
            found = await self.objects.members(value, span)
        return await self._described(found)

    async def assign(self, value: Value, new: str) -> None:
        varobj = await self.objects.current(value)
        if value.holds_bits:
            raise UserError(
                "From the host, a narrow float on the GPU is set with writeMemory only."
            )
        target = value.expression
        if type_names.own_space(value.type) == "constant" and target:
            # cuda-gdb refuses to write it under that name, though the GPU allows it.
            address = await self._gdb.evaluate_integer(f"&({target})")
            target = f"*(@global {type_names.unqualified(value.type)} *){address:#x}"
        if target:
            await self._gdb.evaluate(f"({target}) = {as_expression(new)}")
        else:
            await self._varobjs.assign(varobj.name, as_expression(new))
        self.objects.invalidate()
        # Reading it back shows what the program now holds, not what was asked for.
        await self._refresh(value)

    async def forget(self) -> None:
        """Call when no value that has been made is needed any more."""
        await self._varobjs.delete_all()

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

    async def _evaluate(self, frame: FrameRef, expression: str, depth: int = 0) -> Value:
        notation = subscripts.parse(expression)
        base = await self._base(frame, notation) if notation else None
        if notation is None or base is None:
            value = await self._in_c(frame, expression, depth)
            repeated = re.fullmatch(r"([^@]+)@([^@]+)", expression)
            if repeated and value.varobj and value.text.startswith("<error"):
                # One by one, the elements that can be read are.
                return await self._evaluate(frame, f"(&({repeated[1]}))@{repeated[2]}", depth)
            return value
        elements = await self.elements(base)
        if isinstance(notation, subscripts.Shaped):
            shape = tuple([await self._integer(each) for each in notation.counts])
            if min(shape) < 0:
                raise UserError("A length cannot be negative.")
            elements = elements.sliced(0, math.prod(shape)).shaped(shape)
        else:
            elements = await self._subscripted(elements, notation.subscripts)
        if not elements.shape:
            return replace(await self._in_c(frame, elements.expression, depth), name=expression)
        value = Value(frame, expression, "", None, elements=elements)
        await self._describer.describe([value], depth)
        return value

    async def _base(
        self, frame: FrameRef, notation: subscripts.Shaped | subscripts.Subscripted
    ) -> Value | None:
        """None if the expression is cuda-gdb's to evaluate after all, as `scalar@4` is."""
        if isinstance(notation, subscripts.Shaped) or not notation.is_plain_c:
            base = await self._evaluate(frame, notation.base, NO_PREVIEW)
            is_array = base.is_pointer or base.length is not None or base.has_printer
            is_ours = is_array or base.is_missing or isinstance(notation, subscripts.Subscripted)
            return base if is_ours else None
        if has_effects(notation.base):
            return None
        try:
            base = await self._evaluate(frame, notation.base, NO_PREVIEW)
        except GdbError:
            return None
        if base.has_printer:
            await self._describer.format(base := await self.objects.raw(base), NO_PREVIEW)
        # A container is indexed here, so that its `operator[]` is never called.
        is_container = base.elements is not None and not type_names.dimensions(base.type)
        return base if is_container or (base.varobj and self.objects.true_pointer(base)) else None

    async def _in_c(self, frame: FrameRef, expression: str, depth: int) -> Value:
        again = expression
        if has_effects(expression):
            # Evaluated exactly once, and kept in a convenience variable.
            again = f"{RESULT}{next(self._results)}"
            await self._gdb.evaluate(f"{again} = ({expression})")
            self.objects.invalidate()
        (value,) = await self.objects.roots(frame, [expression], [again])
        # A variable object hides why it failed or has no value; evaluating says.
        if value.varobj is None or not value.varobj.value:
            return Value(frame, expression, "", None, await self._gdb.evaluate(again))
        await self._describer.describe([value], depth)
        return value

    async def _subscripted(self, elements: Elements, parts: list[list[str]]) -> Elements:
        if len(parts) > len(elements.shape) or any(len(each) > 2 for each in parts):
            raise UserError(
                f"Give up to {len(elements.shape)} subscripts, each an index or start:stop."
            )
        # From the last axis, so that dropping one does not renumber those still to do.
        for axis, (start, *stop) in reversed(list(enumerate(parts))):
            if not stop:
                index = await self._integer(start)
                elements = elements.at(index, axis)
            else:
                end = await self._integer(stop[0]) if stop[0] else None
                elements = elements.sliced(await self._integer(start or "0"), end, axis)
        return elements

    async def _integer(self, expression: str) -> int:
        if re.fullmatch(r"-?[1-9][0-9]{0,17}|0", expression):
            return int(expression)
        return int(await self._gdb.evaluate(f"(long long)({expression})"))

    async def _dynamic_shared(self, frame: FrameRef, taken: list[str]) -> list[Value]:
        """To cuda-gdb an `extern __shared__` array is a global, of no length."""
        if not isinstance(frame.thread, GpuKey):
            return []
        declared = dynamic_shared_arrays(self.text_of(frame.file), frame.line)
        names = [name for name in dict.fromkeys(declared) if name not in taken]
        found = await self.objects.roots(frame, names, names)
        return [each for each in found if type_names.own_space(each.type) == "shared"]

    async def _refresh(self, value: Value) -> None:
        if value.varobj and value.generation != self.objects.generation:
            await self.objects.current(value)
            await self._describer.describe([value])

    async def _described(self, values: list[Value]) -> list[Value]:
        await self._describer.describe(values)
        return values
