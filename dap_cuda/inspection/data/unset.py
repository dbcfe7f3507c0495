"""The locals that hold nothing yet, whatever cuda-gdb finds in their place."""

import re
from collections import Counter
from collections.abc import Callable, Collection

from dap_cuda.cuda import dtypes
from dap_cuda.cuda.coordinates import ThreadKey
from dap_cuda.gdb import type_names
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.expressions import NAME
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.varobjs import Varobjs
from dap_cuda.inspection.data.source_names import placed
from dap_cuda.inspection.stacks import FrameRef
from dap_cuda.sources.compiled_lines import TEST, written_line
from dap_cuda.sources.unset import State, c_locals, python_locals

_NOT_READ = re.compile(r"(?:(?:^|[(,=)])\s*&|\b(?:sizeof|typeof))[\s(]*$")
_ASSIGNED = re.compile(r"(?:\[[^\]]*\]|\.\w+)*\s*=(?!=)")


class UnsetLocals:
    """Every method needs the frame selected."""

    def __init__(self, gdb: Gdb, varobjs: Varobjs, text_of: Callable[[str], str]) -> None:
        self._gdb = gdb
        self._varobjs = varobjs
        self._text_of = text_of
        # Those that the user has given a value, with their file.
        self._assigned: set[tuple[ThreadKey, str, str]] = set()

    async def among(self, frame: FrameRef, names: Collection[str]) -> set[str]:
        if not names:
            return set()
        frame = await placed(self._gdb, frame)
        text, line = self._text_of(frame.file), written_line(frame.line)
        if not (text and line):
            return set()
        if frame.file.endswith(".py"):
            early = late = python_locals(text, line)
        else:
            early, late = c_locals(text, line, False), c_locals(text, line, True)
        wanted = [
            name
            for name in names
            if set(early.get(name, ())) - {State.SET}
            and (frame.thread, frame.file, name) not in self._assigned
        ]
        is_same = all(early[name] == late[name] for name in wanted)
        states = late if is_same or await self._has_begun(frame) else early
        listed = (
            Counter(each.name for each in await self._varobjs.locals()) if wanted else Counter()
        )
        # An inner variable of the same name may be out of cuda-gdb's scope as yet. Or it may be
        # one that the source does not show, such as a macro's.
        found = {
            name: states[name][len(states[name]) - listed[name]]
            for name in wanted
            if 0 < listed[name] <= len(states[name])
        }
        unsure = [name for name in found if found[name] is State.UNSET_UNLESS_CONSTRUCTED]
        types = await self._gdb.types_of(unsure)
        return {name for name in found if found[name] is State.UNSET} | {
            name
            for name, type in zip(unsure, types, strict=True)
            if frame.file.endswith(".c") or _has_no_constructor(type)
        }

    async def check(self, frame: FrameRef, expression: str) -> None:
        """Refuses an expression that reads one."""
        read, assigned = set(), set()
        for match in re.finditer(NAME, expression):
            if match["name"] and _ASSIGNED.match(expression, match.end()):
                assigned.add(match["name"])
            elif match["name"] and not _NOT_READ.search(expression, 0, match.start()):
                read.add(match["name"])
        if unset := await self.among(frame, read):
            raise GdbError(f"{min(unset)} is not set yet on this line.")
        for name in assigned:
            await self.note_assigned(frame, name)

    async def note_assigned(self, frame: FrameRef, name: str) -> None:
        self._assigned.add((frame.thread, (await placed(self._gdb, frame)).file, name))

    async def _has_begun(self, frame: FrameRef) -> bool:
        if frame.line >= TEST:
            return False  # A compiled-in condition comes before its statement.
        return frame.level > 0 or not await self._gdb.is_at_start_of(frame.file, frame.line)


def _has_no_constructor(type: str) -> bool:
    name = re.sub(r" ?\[\d*\]", "", type_names.unqualified(type))
    is_number = dtypes.VECTOR.fullmatch(name) or dtypes.narrow_dtype(name)
    return (bool(is_number) and name != "dim3") or not re.search(
        r"\b(?:struct|class|union)\b[^*]*$", type
    )
