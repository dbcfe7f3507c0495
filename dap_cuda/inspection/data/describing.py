"""The text beside a value's name. Needs the value's frame selected."""

import contextlib
import math
import re
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

from dap_cuda.cuda.memory import Memory
from dap_cuda.errors import UserError
from dap_cuda.gdb import type_names
from dap_cuda.gdb.commands import Gdb, evaluation
from dap_cuda.gdb.process import GdbError, GdbGone
from dap_cuda.gdb.varobjs import Varobj, Varobjs
from dap_cuda.inspection.data import whole
from dap_cuda.inspection.data.elements import Elements
from dap_cuda.inspection.data.formatters import formatter_for, formatters_for
from dap_cuda.inspection.data.objects import Objects
from dap_cuda.inspection.data.raw import Raw, Shown, Tools
from dap_cuda.inspection.data.text import preview, printed_value, tidy_value
from dap_cuda.inspection.data.value import Value

_PREVIEWED_MEMBERS = 16
_PREVIEWED_ELEMENTS = 8
_PREVIEWED_CHARACTERS = 4096
# The depth at which previews stop going into structs and arrays. Formatters go on a little.
NO_PREVIEW = 2
_FORMATTED_DEPTH = 6
_SHARED_MEMORY_LIMIT = 1 << 20
MOST_ENTRIES = 1000
# What a formatter may raise on a value that is not as it expects, or is not constructed yet.
_MISREAD = (UserError, LookupError, ValueError, ArithmeticError)


class Describer:
    def __init__(self, gdb: Gdb, varobjs: Varobjs, objects: Objects, memory: Memory) -> None:
        self._gdb = gdb
        self._varobjs = varobjs
        self._objects = objects
        self._memory = memory
        # The aggregate types that hold nothing with a formatter, and how deep that was looked for.
        self._plain: set[tuple[str, int]] = set()
        # Of the containers whose entries are listed one by one.
        self._lengths: WeakKeyDictionary[Value, int] = WeakKeyDictionary()

    async def describe(self, values: list[Value], depth: int = 0) -> None:
        """Sets `text`, and what a formatter shows as children."""
        wanting = [each for each in values if not await self._describe(each, depth)]
        replies = await self._gdb.send_all(evaluation(value.expression) for value in wanting)
        for value, reply in zip(wanting, replies, strict=True):
            if reply.error is None:
                value.text = preview(printed_value(reply.value))
            elif await self._objects.reread_as_global(value):
                await self.describe([value], depth)
            elif value.varobj and (not value.varobj.value or "access memory" in reply.error):
                value.text = f"<error: {await self._memory.explained(reply.error)}>"

    async def format(self, value: Value, depth: int = 0, most: int = _PREVIEWED_ELEMENTS) -> bool:
        """Returns whether a formatter has taken it. `most` limits the entries that are listed."""
        if (shown := await self.shown(value, depth)) is None:
            return False
        text, members = shown.text, list((shown.members or {}).items())
        if shown.entries:
            try:
                members = [each async for each in shown.entries(most * (depth < NO_PREVIEW))]
                texts = [f"{name} = " * shown.is_keyed + await e.text() for name, e in members]
            except GdbGone:
                raise
            except _MISREAD:
                return False
            rest = ["..."] * (len(members) < (shown.length or 0))
            listed = f"{{{', '.join(texts + rest)}}}"
            text = f"size={shown.length} {listed if most == MOST_ENTRIES else preview(listed)}"
        value.text, value.elements = preview(text), shown.elements
        if shown.members is not None or shown.entries:
            value.members = [each.value for _, each in members]
            for name, member in members:
                member.value.name = name
        if shown.entries and value.members is not None:
            self._lengths[value] = length = shown.length or 0
            if left := length - len(members):
                value.members.append(Value(value.frame, "[...]", "", None, f"{left:,} more"))
        if shown.elements and not shown.elements.shape:
            value.elements = shown.elements.shaped((1,), (0,))
        if value.elements and (shown.text or (shown.elements and shown.elements.shape)):
            value.text = await self._array_text(value, value.elements, shown.text, depth)
        return True

    async def shown(self, value: Value, depth: int) -> Shown | None:
        describe = partial(self.describe, depth=depth + 1)
        raw = Raw(value, Tools(self._objects, self._varobjs, self._memory, describe))
        for formatter in formatters_for(value.type) if depth <= _FORMATTED_DEPTH else ():
            try:
                return await formatter(raw)
            except GdbGone:
                raise
            except _MISREAD:
                continue
        return None

    async def list_entries(self, value: Value) -> None:
        """A preview has listed only the first few."""
        if value in self._lengths:
            await self.format(value, 0, MOST_ENTRIES)

    async def spell_out(self, value: Value) -> None:
        """For a value that was asked for: all that it holds, unless that is very much."""
        if 0 < self._lengths.get(value, 0) <= MOST_ENTRIES:
            await self.list_entries(value)
        elements, (head, _, shown) = value.elements, value.text.partition(" {")
        is_cut = elements and (shown.endswith("...}") or len(elements.shape) > 1)
        if (
            value.varobj
            and value.varobj.is_array
            and re.fullmatch(r"\[\d+\]|\{.*\.\.\.\}", value.text)
        ):
            # One that is in registers has no elements to read.
            with contextlib.suppress(GdbError):
                is_short = math.prod(type_names.dimensions(value.type)) <= whole.LONGEST
                elements = await self._objects.elements(value) if is_short else None
                head, is_cut = "", True
        if not (elements and is_cut and 0 < elements.size <= whole.LONGEST):
            return
        try:
            texts = await whole.numbers(self._memory, elements)
        except GdbGone:
            raise
        except UserError:
            texts = None  # One by one, those that can be read are.
        if texts is None:
            places = (elements.offset + each for each in whole.offsets(elements))
            paths = [replace(elements, offset=each).expression for each in places]
            items = await self._objects.roots(value.frame, paths, paths, elements.item_type)
            await self.describe(items, 1)
            texts = [each.text for each in items]
        value.text = f"{head} {whole.nested(texts, elements.shape)}".strip()

    async def _describe(self, value: Value, depth: int) -> bool:
        """Returns False if cuda-gdb's own text for its expression is still to be fetched."""
        if (varobj := value.varobj) is None:
            if value.elements:
                value.text = await self._array_text(value, value.elements, "", depth)
            return True
        value.described_in = value.generation
        value.text, value.elements, value.members = self._first_text(value, varobj), None, None
        value.is_plain = value.is_raw or formatter_for(value.type) is None
        if value.is_missing or varobj.has_printer:
            return not value.expression or bool(varobj.value and not varobj.is_struct)
        if value.is_raw:
            return True
        if not value.is_plain and await self.format(value, depth):
            return True
        if varobj.value == "[0]" and type_names.own_space(value.type) == "shared":
            with contextlib.suppress(UserError):
                await self._measure_dynamic_shared(value, depth)
            return True
        if not _has_preview(value, varobj):
            return not (value.expression and _is_text(varobj))
        if await self._compose(value, varobj, depth):
            return True
        return not value.expression

    async def _compose(self, value: Value, varobj: Varobj, depth: int) -> bool:
        """Makes the preview from those of the members, where cuda-gdb's own would not do."""
        kind = type_names.unqualified(value.type), depth
        # cuda-gdb prints bytes as text, or worse.
        is_bytes = re.search(r"signed char \[\d+\]$", value.type) is not None
        if type_names.is_built_in(value.type) and not is_bytes:
            return False
        if depth >= NO_PREVIEW or (kind in self._plain and not value.hidden_space):
            return bool(value.hidden_space)
        span = range(varobj.child_count) if varobj.is_array else None
        members = await self._objects.members(value, span)
        shown = members[:_PREVIEWED_MEMBERS]
        await self.describe(shown, depth + 1)
        if all(each.is_plain for each in shown) and not (value.hidden_space or is_bytes):
            if not any(each.is_missing for each in shown) and "{" not in kind[0]:
                self._plain.add(kind)
            return False
        texts = [each.text if span else f"{each.name} = {each.text}" for each in shown]
        texts = [text.partition(" '")[0] for text in texts] if is_bytes else texts
        value.text = preview(f"{{{', '.join(texts + ['...'] * (len(shown) < len(members)))}}}")
        value.is_plain = False
        return True

    async def _array_text(self, value: Value, elements: Elements, text: str, depth: int) -> str:
        value.is_plain = False
        if len(elements.shape) > 1:
            return text or f"shape={elements.shape}"
        count = min(elements.size, _PREVIEWED_ELEMENTS if depth < NO_PREVIEW else 0)
        items = await self._objects.items(value.frame, elements, range(count))
        await self.describe(items, depth + 1)
        texts = [each.text for each in items] + ["..."] * (count < elements.size)
        shown = texts[0] if items and items[0].is_missing else preview(f"{{{', '.join(texts)}}}")
        return f"{text or f'size={elements.size}'} {shown}"

    async def _measure_dynamic_shared(self, value: Value, depth: int) -> None:
        """Its length is not recorded, but it runs to the end of the block's shared memory."""
        endless = await self._objects.elements(value)
        size = len(await self._memory.read(endless.location, _SHARED_MEMORY_LIMIT))
        value.elements = endless.shaped((size // endless.strides[0],))
        text = f"size<={value.elements.shape[0]}"
        value.text = await self._array_text(value, value.elements, text, depth)

    def _first_text(self, value: Value, varobj: Varobj) -> str:
        if not varobj.value:
            return "<error: cannot be read>"
        if " " in varobj.value and self._objects.true_pointer(value):
            return varobj.value.partition(" ")[0]  # Its text was looked for in the wrong memory.
        return tidy_value(varobj.value)


def _has_preview(value: Value, varobj: Varobj) -> bool:
    if varobj.is_array:
        return varobj.child_count <= _PREVIEWED_MEMBERS and not _is_text(varobj)
    return varobj.is_struct or re.fullmatch(r"@0x\w+", varobj.value) is not None


def _is_text(varobj: Varobj) -> bool:
    is_characters = (
        varobj.is_array and re.search(r"(?<!signed )\bchar \[\d+\]$", varobj.type) is not None
    )
    return is_characters and varobj.child_count <= _PREVIEWED_CHARACTERS
