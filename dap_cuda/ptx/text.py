"""The functions and instructions of PTX, each with its place in the text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

_FUNCTION = re.compile(
    r"^[ \t]*(?:\.(?:visible|weak|extern)\s+)?\.(entry|func)\s+(?:\.attribute\s*\(.*\)\s*)?"
    r"(?:\([^)]*\)\s*)?([\w$%]+)(?:[^{;/]|//[^\n]*|\.pragma[^;]*;)*\{",
    re.MULTILINE,
)
_ITEM = re.compile(
    r"\s*(?://[^\n]*|/\*.*?\*/|(?P<brace>[{}])|(?P<loc>\.loc\b[^\n]*)"
    r"|(?P<label>[\w$%]+)\s*:(?!:)|(?P<statement>[^;]*);)",
    re.DOTALL,
)
_STATEMENT = re.compile(r"(?:@(!?[\w$%]+)\s+)?([\w.:]*)(.*)", re.DOTALL)
_OPERAND = re.compile(r"(?:[^,{(\[]|\{[^}]*\}|\([^)]*\)|\[[^\]]*\])+")
# A register or a symbol, and an offset.
ADDRESS = re.compile(r"\[\s*([\w$%]+)\s*(?:\+\s*(-?\w+)\s*)?\]")
_NAME = re.compile(r"(?<![\w.])[%$A-Za-z_][\w$]*")
_READ_ONLY = frozenset({"bra", "brx", "call", "bar", "barrier", "nanosleep", "pmevent"})
_LEAVING = frozenset({"bra", "brx", "ret", "exit", "trap"})


@dataclass(frozen=True)
class Instruction:
    start: int
    end: int
    # The predicate that it runs under, such as `!%p1`, or "".
    guard: str
    # The opcode and its modifiers.
    words: tuple[str, ...]
    operands: tuple[str, ...]
    # Those that lead to it.
    labels: tuple[str, ...]
    # The file's number and the line in it, innermost first. Empty if no line is known.
    places: tuple[tuple[int, int], ...]

    @property
    def opcode(self) -> str:
        return self.words[0]

    @property
    def written(self) -> list[str]:
        is_read = self.opcode in _READ_ONLY and "red" not in self.words
        first = "".join(self.operands[:1])
        return [] if is_read or first.startswith("[") else names_in(first)

    @property
    def may_leave(self) -> bool:
        return self.opcode in _LEAVING


@dataclass
class Function:
    name: str
    is_kernel: bool
    # Where its declaration begins, and where its `{` is.
    start: int
    brace: int
    instructions: list[Instruction] = field(default_factory=list)
    # Where its `}` ends.
    end: int = 0

    @cached_property
    def blocks(self) -> list[range]:
        """Its basic blocks, as indices of instructions."""
        code = self.instructions
        starts = [at for at, e in enumerate(code) if not at or e.labels or code[at - 1].may_leave]
        return [range(*each) for each in zip(starts, [*starts[1:], len(code)], strict=False)]

    @cached_property
    def successors(self) -> list[list[int]]:
        named: dict[str, list[int]] = {}
        for number, block in enumerate(self.blocks):
            for label in self.instructions[block[0]].labels:
                named.setdefault(label, []).append(number)
        found = []
        for number, block in enumerate(self.blocks):
            last = self.instructions[block[-1]]
            targets = named.get(last.operands[0], []) if last.opcode == "bra" else []
            if last.opcode == "brx":
                targets = sorted({each for numbers in named.values() for each in numbers})
            goes_on = (last.guard or not last.may_leave) and number + 1 < len(self.blocks)
            found.append([*targets, number + 1] if goes_on else targets)
        return found


def names_in(operand: str) -> list[str]:
    return [each for each in _NAME.findall(operand) if each != "_"]


def functions(text: str, position: int = 0) -> Iterator[Function]:
    """Those that have a body."""
    while found := _FUNCTION.search(text, position):
        function = Function(found[2], found[1] == "entry", found.start(), found.end() - 1)
        _read_body(text, function)
        position = function.end
        yield function


def _read_body(text: str, function: Function) -> None:
    depth, position = 1, function.brace + 1
    labels: list[str] = []
    places: tuple[tuple[int, int], ...] = ()
    callers: dict[tuple[str, ...], tuple[tuple[int, int], ...]] = {}
    while depth and (item := _ITEM.match(text, position)):
        position = item.end()
        if item["brace"]:
            depth += 1 if item["brace"] == "{" else -1
        elif item["label"]:
            labels.append(item["label"])
        elif item["loc"]:
            own, *caller = re.findall(r"(\d+)\s+(\d+)\s+(\d+)", item["loc"].partition("//")[0])
            outer = callers.get(caller[0], (_place(caller[0]),)) if caller else ()
            callers[own] = (_place(own), *outer)
            places = callers[own] if int(own[1]) else places
        elif (statement := item["statement"]) and not statement.startswith("."):
            parts = _STATEMENT.match(re.sub(r"//[^\n]*", "", statement))
            assert parts
            operands = tuple(filter(None, map(str.strip, _OPERAND.findall(parts[3]))))
            shape = parts[1] or "", tuple(parts[2].split(".")), operands, tuple(labels), places
            function.instructions.append(Instruction(item.start("statement"), position, *shape))
            labels = []
    function.end = position


def _place(numbers: tuple[str, ...]) -> tuple[int, int]:
    return int(numbers[0]), int(numbers[1])
