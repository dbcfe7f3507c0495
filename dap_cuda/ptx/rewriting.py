"""The one way to add code to PTX: pieces of text go around instructions, and may stop there.

What is added has no lines or variables of its own, so a stop in it is on the user's line.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from importlib import resources
from string import Template

from dap_cuda.ptx.floats import Floats
from dap_cuda.ptx.text import Function, Instruction, functions

# A site's number, and two words that its check gives a meaning. The debugger sets the number to 0.
FINDING = "dapcuda_finding"
_HEADER = re.compile(r"^\s*\.address_size\s+64\b.*$", re.MULTILINE)
_DEBUG = re.compile(r"^\s*\.target\b.*\bdebug\b", re.MULTILINE)
_HELPER = re.compile(r"^\.func (?:\(\.reg (\.b\d+) \w+\) )?(\w+)\((.*)\)$", re.MULTILINE)
_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"([^"]*)"', re.MULTILINE)


@dataclass(frozen=True)
class Site:
    """A place where added code can report."""

    check: str
    function: Function
    index: int
    # What the check needs to put it in words.
    detail: object

    @property
    def instruction(self) -> Instruction:
        return self.function.instructions[self.index]


class Rewriter:
    def __init__(self, text: str, first_site: int) -> None:
        self.text = text
        self.functions = list(functions(text))
        self.files = files_in(text)
        self.sites: dict[int, Site] = {}
        self._first_site = first_site
        self._helpers: list[str] = []
        self._pieces: list[tuple[int, str]] = []
        # Where each part of the text that is left out begins and ends.
        self._dropped: dict[int, int] = {}
        self._lines: dict[object, int] = {}
        self._signatures: dict[str, tuple[str, list[str]]] = {}
        self._called: set[str] = set()
        self._labels = itertools.count()
        self._calls = {each: span for f in self.functions for each, span in _call_spans(f)}

    @property
    def users_functions(self) -> list[Function]:
        """Not those that a probe or a logpoint has added."""
        return [each for each in self.functions if "dapcuda" not in each.name]

    @property
    def is_changed(self) -> bool:
        return bool(self._pieces)

    def include(self, name: str, **values: object) -> None:
        """Adds the functions of a file in this package."""
        text = resources.files(__package__).joinpath(name).read_text()
        self.include_text(Template(text).substitute(values))

    def include_text(self, text: str) -> None:
        self._helpers.append(text)
        for result, helper, parameters in _HELPER.findall(text):
            self._signatures[helper] = result, re.findall(r"\.b\d+", parameters)

    def call(self, predicate: str, result: str, helper: str, *arguments: object) -> list[str]:
        """Calls an included function, if the predicate holds. `result` may be empty."""
        result_type, types = self._signatures[helper]
        if helper not in self._called:
            self._called.add(helper)
            self._helpers.append(_not_inlined(helper, result_type, types))
        skip = f"$dapcuda_skip{next(self._labels)}"
        names = [f"dapcuda_in{at}" for at in range(len(types))]
        lines = [f"@!{predicate} bra {skip};", "{"]
        for name, type, argument in zip(names, types, arguments, strict=True):
            lines += [f".param {type} {name};", f"st.param{type} [{name}], {argument};"]
        lines += [f".param {result_type} dapcuda_out;"] * bool(result)
        lines += [f"call {'(dapcuda_out), ' * bool(result)}{helper}_call, ({', '.join(names)});"]
        lines += [f"ld.param{result_type} {result}, [dapcuda_out];"] * bool(result)
        return [*lines, "}", f"{skip}:"]

    def declare(self, function: Function, lines: Iterable[str]) -> None:
        self._add(function.brace + 1, lines, scoped=False)

    def before(self, instruction: Instruction, lines: Iterable[str]) -> None:
        self._add(self._calls.get(instruction, instruction).start, lines, scoped=True)

    def after(self, instruction: Instruction, lines: Iterable[str]) -> None:
        self._add(self._calls.get(instruction, instruction).end, lines, scoped=True)

    def instead(self, instruction: Instruction, label: str, lines: Iterable[str]) -> None:
        """They come last before it, and may skip it with a branch to `label`."""
        self.before(instruction, lines)
        self._pieces.insert(0, (instruction.end, f"\n{label}:\n"))

    def replace(self, instruction: Instruction, lines: Iterable[str]) -> None:
        self._add(instruction.start, lines, scoped=False)
        self.drop(instruction.start, instruction.end)

    def append(self, function: Function, lines: Iterable[str]) -> None:
        self._add(function.end - 1, lines, scoped=False)

    def drop(self, start: int, end: int) -> None:
        self._dropped[start] = end
        self._pieces.append((start, ""))

    def site(self, check: str, function: Function, index: int, detail: object) -> int:
        number = self._first_site + len(self.sites)
        self.sites[number] = Site(check, function, index, detail)
        return number

    def stop_if(self, predicate: str, site: int, helper: str, *arguments: object) -> list[str]:
        """Calls `helper(site, line, ...)`, which returns what `dapcuda_claim` does, or 0.

        Only the first thread to report on a line stops. It stops again and again until the
        debugger has seen it, since cuda-gdb reports just one of the warps that stop together.
        """
        own = self.sites[site]
        where = own.check, own.instruction.places or (own.function.name, own.index)
        line = self._lines.setdefault(where, len(self._lines))
        return [
            ".reg .b32 %dapcuda_owner;",
            ".reg .pred %dapcuda_stops;",
            f"@!{predicate} bra $dapcuda_done{site};",
            *self.call(predicate, "%dapcuda_owner", helper, site, line, *arguments),
            f"$dapcuda_again{site}:",
            f"setp.eq.u32 %dapcuda_stops, %dapcuda_owner, {site};",
            f"@!%dapcuda_stops bra $dapcuda_done{site};",
            "brkpt;",
            f"ld.volatile.global.u32 %dapcuda_owner, [{FINDING}];",
            f"bra $dapcuda_again{site};",
            f"$dapcuda_done{site}:",
        ]

    def finish(self) -> str:
        helpers, self._helpers = self._helpers, []
        self.include("findings.ptx", lines=len(self._lines) + 1)
        header = _HEADER.search(self.text)
        if header is None:
            raise ValueError("it is not 64-bit PTX")
        self._helpers += helpers
        return self.joined(header.end())

    def joined(self, helpers_at: int) -> str:
        """For code that never stops."""
        pieces = [(helpers_at, "\n".join(["", *self._helpers, ""])), *self._pieces]
        # Added branches must not come between a product and its sum, or the result would change.
        moved = dict(self._dropped)
        for function in () if _DEBUG.search(self.text) else self.functions:
            for product, sum in sorted(Floats(function).fused_pairs(), key=lambda e: e[0].start):
                moved[product.start] = product.end
                pieces += (product.start, ""), (sum.start, self.text[product.start : product.end])
        parts: list[str] = []
        position = 0
        for at, piece in sorted(pieces, key=lambda each: each[0]):
            parts += self.text[position:at], piece
            position = max(position, moved.get(at, at))
        return "".join([*parts, self.text[position:]])

    def _add(self, position: int, lines: Iterable[str], scoped: bool) -> None:
        if text := "\n".join(lines):
            self._pieces.append((position, f"\n{{\n{text}\n}}\n" if scoped else f"\n{text}\n"))


def files_in(text: str) -> dict[int, str]:
    return {int(number): path for number, path in _FILE.findall(text)}


def _call_spans(function: Function) -> Iterator[tuple[Instruction, Instruction]]:
    """Nothing may come between a call and the moves of its arguments and results."""
    code = function.instructions
    for at in (at for at, each in enumerate(code) if each.opcode == "call"):
        first = last = at
        while first and code[first - 1].words[:2] == ("st", "param"):
            first -= 1
        while last + 1 < len(code) and code[last + 1].words[:2] == ("ld", "param"):
            last += 1
        span = replace(code[at], start=code[first].start, end=code[last].end)
        yield from ((each, span) for each in code[first : last + 1])


def _not_inlined(helper: str, result: str, types: list[str]) -> str:
    """ptxas copies a function into each caller, unless its arguments are in `.param`."""
    numbered = list(enumerate(types))
    head = f".func {f'(.param {result} out)' * bool(result)} {helper}_call"
    lines = [f"{head}({', '.join(f'.param {type} in{at}' for at, type in numbered)})", "{"]
    lines += [f".reg {type} r{at}; ld.param{type} r{at}, [in{at}];" for at, type in numbered]
    call = f"{helper}, ({', '.join(f'r{at}' for at, _ in numbered)});"
    if result:
        call = f".reg {result} r; call (r), {call} st.param{result} [out], r;"
    return "\n".join([*lines, call if result else f"call {call}", "ret;", "}"])


def guarded(instruction: Instruction) -> str:
    """What makes an added instruction run only if this one does."""
    return f"@{instruction.guard} " if instruction.guard else ""


def only_if_run(instruction: Instruction, predicate: str) -> list[str]:
    guard = instruction.guard
    negated = guard[1:] if guard.startswith("!") else f"!{guard}"
    return [f"@{negated} mov.pred {predicate}, 0;"] if guard else []
