"""Evaluates C, the array notation and containers' elements. Needs the frame selected."""

import itertools
import math
import re
from dataclasses import replace
from functools import partial

from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.errors import UserError
from dap_cuda.gdb import type_names
from dap_cuda.gdb.commands import Gdb, evaluation
from dap_cuda.gdb.expressions import has_effects
from dap_cuda.gdb.math_functions import resolved
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.varobjs import Varobjs
from dap_cuda.inspection.data import subscripts
from dap_cuda.inspection.data.containers import Containers
from dap_cuda.inspection.data.describing import NO_PREVIEW, Describer
from dap_cuda.inspection.data.elements import Elements
from dap_cuda.inspection.data.enums import Reading
from dap_cuda.inspection.data.lowering import HasContainer, lower
from dap_cuda.inspection.data.misplaced import MisplacedLocals
from dap_cuda.inspection.data.objects import Objects
from dap_cuda.inspection.data.source_names import SourceNames
from dap_cuda.inspection.data.value import Value
from dap_cuda.inspection.stacks import FrameRef

RESULT = "$_dap"


class Expressions:
    def __init__(
        self, gdb: Gdb, varobjs: Varobjs, objects: Objects, describer: Describer, names: SourceNames
    ) -> None:
        self._gdb = gdb
        self._varobjs = varobjs
        self._objects = objects
        self._describer = describer
        self.names = names
        self.misplaced = MisplacedLocals(gdb)
        self._results = itertools.count(1)

    async def evaluate(self, frame: FrameRef, expression: str, depth: int = 0) -> Value:
        expanded = await self.names.expand(frame, expression)
        if value := await self._in_notation(frame, expanded, depth):
            value.name = expression
            return value
        in_c = await self._lowered(frame, expanded, self._containers(frame))
        (final,) = await resolved(self._gdb, in_c)
        value = await self._in_c(frame, final, depth)
        value.alias = value.alias if final == in_c else in_c
        repeated = re.fullmatch(r"([^@]+)@([^@]+)", expression)
        if repeated and value.varobj and value.text.startswith("<error"):
            # One by one, the elements that can be read are.
            return await self.evaluate(frame, f"(&({repeated[1]}))@{repeated[2]}", depth)
        value.name = expression
        return value

    async def readings(self, frame: FrameRef, expression: str) -> list[str]:
        """They read nothing, and so serve every thread at this place, once they are `resolved`.

        There are several if an enum's type is not known, and none if a container must be read.
        """
        expanded = await self.names.expand(frame, expression)
        try:
            return (await self._readings(frame, expanded, None))[0]
        except HasContainer:
            return []

    async def lowered(self, frame: FrameRef, expression: str) -> str:
        """As far as that needs no values. The rest is done when it is evaluated."""
        readings = await self.readings(frame, expression)
        return readings[0] if len(readings) == 1 else await self.names.expand(frame, expression)

    async def printed(self, frame: FrameRef, expression: str) -> str:
        """cuda-gdb's own text for its value."""
        expanded = await self.names.expand(frame, expression)
        in_c = await self._lowered(frame, expanded, self._containers(frame))
        return await self._gdb.evaluate(*await resolved(self._gdb, in_c))

    async def _readings(
        self, frame: FrameRef, text: str, containers: Containers | None
    ) -> tuple[list[str], Reading]:
        is_on_gpu = isinstance(frame.thread, GpuKey)
        text = await self.misplaced.mended(frame, text)
        read = partial(lower, self._gdb, self._varobjs, is_on_gpu, text, containers)
        first = Reading(self.names.enums, frame.file)
        texts = [await read(first)]
        # It could not be tried in each way.
        if first.unsure and has_effects(text) and has_effects(texts[0]):
            raise first.doubt()
        return texts + [await read(each) for each in first.others()], first

    async def _lowered(self, frame: FrameRef, text: str, containers: Containers) -> str:
        (in_c, *others), reading = await self._readings(frame, text, containers)
        if containers.failures:
            trial = [] if has_effects(in_c) else await resolved(self._gdb, in_c)
            replies = await self._gdb.send_all(map(evaluation, trial))
            if not replies or "Division by zero" in (replies[0].error or ""):
                raise containers.failures[0]
        if others:
            trial = [(await resolved(self._gdb, each))[0] for each in (in_c, *others)]
            replies = await self._gdb.send_all(map(evaluation, trial))
            if len({each.error or each.value for each in replies}) > 1:
                raise reading.doubt()
        return in_c

    def _containers(self, frame: FrameRef) -> Containers:
        integer, evaluate = partial(self._integer, frame), partial(self.evaluate, frame)
        return Containers(frame, self._objects, self._describer, integer, evaluate)

    async def elements(self, value: Value) -> Elements:
        """Of anything that is like an array."""
        if value.has_printer and not value.is_unset:
            value = await self._objects.raw(value)
            await self._describer.format(value)
        if value.is_unset or (value.elements is None and value.varobj is None):
            raise GdbError(f"{value.name} is {value.text}, which is not an array in memory.")
        return value.elements or await self._objects.elements(value)

    async def _in_notation(self, frame: FrameRef, expression: str, depth: int) -> Value | None:
        notation = subscripts.parse(expression)
        base = await self._base(frame, notation) if notation else None
        if notation is None or base is None:
            return None
        elements = await self.elements(base)
        if isinstance(notation, subscripts.Shaped):
            shape = tuple([await self._integer(frame, each) for each in notation.counts])
            if min(shape) < 0:
                raise UserError("A length cannot be negative.")
            elements = elements.sliced(0, math.prod(shape)).shaped(shape)
        else:
            elements = await self._subscripted(frame, elements, notation.subscripts)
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
            base = await self.evaluate(frame, notation.base, NO_PREVIEW)
            is_array = base.is_pointer or base.length is not None or base.has_printer
            is_ours = is_array or base.is_missing or isinstance(notation, subscripts.Subscripted)
            return base if is_ours else None
        if has_effects(notation.base):
            return None
        try:
            base = await self.evaluate(frame, notation.base, NO_PREVIEW)
        except GdbError:
            return None
        if base.has_printer:
            await self._describer.format(base := await self._objects.raw(base), NO_PREVIEW)
        # A container is indexed here, so that its `operator[]` is never called.
        is_container = base.elements is not None and not type_names.dimensions(base.type)
        return base if is_container or (base.varobj and self._objects.true_pointer(base)) else None

    async def _in_c(self, frame: FrameRef, expression: str, depth: int) -> Value:
        again = expression
        if has_effects(expression):
            # Evaluated exactly once, and kept in a convenience variable.
            again = f"{RESULT}{next(self._results)}"
            await self._gdb.evaluate(f"{again} = ({expression})")
            self._objects.invalidate()
        (value,) = await self._objects.roots(frame, [expression], [again])
        # A variable object hides why it failed or has no value; evaluating says.
        if value.varobj is None or not value.varobj.value:
            return Value(frame, expression, "", None, await self._gdb.evaluate(again))
        await self._describer.describe([value], depth)
        return value

    async def _subscripted(
        self, frame: FrameRef, elements: Elements, parts: list[list[str]]
    ) -> Elements:
        if len(parts) > len(elements.shape) or any(len(each) > 2 for each in parts):
            raise subscripts.too_many(len(elements.shape))
        # From the last axis, so that dropping one does not renumber those still to do.
        for axis, (start, *stop) in reversed(list(enumerate(parts))):
            if not stop:
                index = await self._integer(frame, start)
                elements = elements.at(index, axis)
            else:
                end = await self._integer(frame, stop[0]) if stop[0] else None
                elements = elements.sliced(await self._integer(frame, start or "0"), end, axis)
        return elements

    async def _integer(self, frame: FrameRef, expression: str) -> int:
        if re.fullmatch(r"-?[1-9][0-9]{0,17}|0", expression):
            return int(expression)
        return int(await self.printed(frame, f"(long long)({expression})"))
