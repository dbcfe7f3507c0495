"""Variable objects: cuda-gdb's handles on a value and its members.

One keeps the value of the thread that it was made in, so it is used only with that thread
selected, and never updated: after a change a new one is made.
"""

import re
from dataclasses import dataclass, replace

from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.process import GdbError
from dap_cuda.gdb.type_names import unqualified
from dap_cuda.mi.quoting import quote
from dap_cuda.mi.records import Results

# For the variables that the adapter compiles into a kernel.
HIDDEN_PREFIX = "__dapcuda"
_ACCESS_GROUPS = ("public", "protected", "private")


@dataclass(frozen=True)
class Varobj:
    name: str
    label: str
    value: str
    type: str
    child_count: int
    # One of the user's, in a cuda-gdb with Python. `child_count` then counts those listed so far.
    has_printer: bool = False
    is_map: bool = False
    is_base: bool = False

    @classmethod
    def parse(cls, fields: Results) -> "Varobj":
        return cls(
            name=fields["name"],
            label=fields.get("exp", ""),
            value=fields.get("value", ""),
            type=fields.get("type", ""),
            child_count=int(fields.get("numchild", 0)),
            has_printer=fields.get("dynamic") == "1",
            is_map=fields.get("displayhint") == "map",
        )

    @property
    def is_array(self) -> bool:
        return re.fullmatch(r"\[\d+\]", self.value) is not None

    @property
    def is_struct(self) -> bool:
        return self.value == "{...}"


@dataclass(frozen=True)
class Local:
    name: str
    is_argument: bool
    value: str


class Varobjs:
    def __init__(self, gdb: Gdb) -> None:
        self._gdb = gdb
        self._roots: list[str] = []

    async def locals(self, with_values: bool = False) -> list[Local]:
        """The selected frame's variables, from the innermost block outwards."""
        option = "--all-values" if with_values else "--no-values"
        reply = await self._gdb.send(f"-stack-list-variables {option}")
        return [
            Local(each["name"], "arg" in each, each.get("value", ""))
            for each in reply.results["variables"]
            if not each["name"].startswith(HIDDEN_PREFIX)
        ]

    async def create_all(self, expressions: list[str]) -> list[Varobj | GdbError]:
        # The parentheses keep an expression such as `-x` from being read as an option.
        replies = await self._gdb.send_all(
            f"-var-create - * {quote(f'({each})')}" for each in expressions
        )
        made = [
            Varobj.parse(reply.results) if reply.error is None else GdbError(reply.error)
            for reply in replies
        ]
        self._roots += [each.name for each in made if isinstance(each, Varobj)]
        return made

    async def create(self, expression: str) -> Varobj:
        (made,) = await self.create_all([expression])
        if isinstance(made, GdbError):
            raise made
        return made

    async def create_raw(self, expression: str) -> Varobj:
        made = await self.create(expression)
        if not made.has_printer:
            return made
        await self._gdb.send(f"-var-set-visualizer {made.name} None")
        count = (await self._gdb.send(f"-var-info-num-children {made.name}")).results["numchild"]
        return replace(made, value="{...}", child_count=int(count), has_printer=False, is_map=False)

    async def bits(self, name: str) -> int:
        """The value as it is stored, even if it is a float."""
        reply = await self._gdb.send(f"-var-evaluate-expression -f hexadecimal {quote(name)}")
        return int(reply.results["value"], 16)

    async def children(self, name: str, span: range | None = None) -> list[Varobj]:
        """Members or elements, without the `public` and `private` levels that C++ gets."""
        limits = f" {span.start} {span.stop}" if span is not None else ""
        reply = await self._gdb.send(f"-var-list-children --all-values {quote(name)}{limits}")
        found = []
        for child in map(Varobj.parse, reply.results.get("children", [])):
            is_group = not child.type and child.label in _ACCESS_GROUPS
            if is_group:
                found += [replace(each, is_base=False) for each in await self.children(child.name)]
            else:
                found.append(replace(child, is_base=child.label == unqualified(child.type)))
        return found

    async def assign(self, name: str, value: str) -> None:
        await self._gdb.send(f"-var-assign {quote(name)} {quote(value)}")

    def delete_all(self) -> None:
        roots, self._roots = self._roots, []
        # Not awaited, as cuda-gdb answers nothing while it steps on the GPU.
        for name in roots:
            self._gdb.post(f"-var-delete {name}")
