"""Guesses a kernel's literal from its name, for when the compiled text is not to be had."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath

from dap_cuda.sources.built_from import without_comments
from dap_cuda.sources.literals import Literal
from dap_cuda.sources.patterns import PLACEHOLDER

_DECLARATION = re.compile(
    r"__(global|device)__(?:\s*__launch_bounds__\s*\([^;{]{0,200}?\)|[\w\s:<>,*&]){1,200}?"
    r"\b(?!__launch_bounds__)(\w+)\s*\("
)
# Stands for each character of a hole, so that offsets stay as they are.
_HOLE = "\u01c2"
_LONG_HOLE = re.compile(rf"^[ \t]*{_HOLE}+;?[ \t]*$|\{{%", re.MULTILINE)
_PARAMETER = re.compile(r"[\w>][\s*&]+(\w+)\s*(?:\[[^\]]*\]\s*)*(?:=|$)")
_TYPE_WORD = re.compile(r"const|char|short|int|long|float|double|bool|__restrict(?:__)?")
_MAY_NOT_RETURN = re.compile(r"\b(?:while|for|goto|asm|__trap|assert)\b")


@dataclass(frozen=True)
class Evidence:
    """What the debug information says of a function. Any but the name and first line may lack."""

    name: str
    entry_line: int
    is_kernel: bool
    # Its parameters, among other variables. Code that has line tables only has none.
    variables: frozenset[str] = frozenset()
    lines: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Guess:
    """The name of a function is at `offset` in the literal, and was compiled on `entry_line`."""

    literal: Literal
    offset: int
    entry_line: int

    def line_for(self, compiled_line: int) -> int | None:
        """None for a line that is outside the literal, or beyond a hole of unknown length."""
        text = _without_holes(self.literal)
        lines = text.split("\n")
        anchor = text.count("\n", 0, self.offset)
        index = anchor + compiled_line - self.entry_line
        if not 0 <= index < len(lines) or not lines[index].strip():
            return None
        if _LONG_HOLE.search("\n".join(lines[min(anchor, index) : max(anchor, index) + 1])):
            return None
        indent = len(lines[index]) - len(lines[index].lstrip())
        return self.literal.line_at(sum(len(each) + 1 for each in lines[:index]) + indent)

    def fits(self, evidence: Evidence) -> bool:
        """Whether the signature, the extent and the lines with code are the function's."""
        text = _code_of(self.literal)
        opening = text.find("{", self.offset)
        closing = _closing_brace(text, opening)
        names = _parameter_names(text[self.offset : opening])
        if evidence.variables and not names <= evidence.variables:
            return False
        body = text[self.offset : closing + 1]
        known = _LONG_HOLE.split(body)[0].split("\n")
        rows = {line - self.entry_line for line in evidence.lines}
        if any(not known[row].strip() for row in rows if 0 <= row < len(known) - 1):
            return False
        if _LONG_HOLE.search(body) or not rows:
            return True
        last = len(known) - 1
        # Optimised code also has the lines of the functions that were inlined into it.
        if last in rows:
            return not evidence.variables or max(rows) == last or "__forceinline__" in text
        return max(rows) < last and _MAY_NOT_RETURN.search(body) is not None

    @property
    def is_unshifted(self) -> bool:
        return self.literal.value.count("\n", 0, self.offset) + 1 == self.entry_line


def caller_stem(file: str, kernel: str) -> str | None:
    """The Python file's stem in cuda.core's `<stem>_<kernel>_<8 random>.cu`."""
    name = PurePath(file).name
    match = re.fullmatch(rf"(.+)_{re.escape(kernel)}_\w{{8}}\.cu", name)
    return match[1] if match else None


def guesses(literals: Iterable[Literal], evidence: Evidence, file: str) -> list[Guess]:
    """The likeliest literals to declare a function. With more than one, there is no telling."""
    found = [each for each in _namesakes(literals, evidence) if each.fits(evidence)]
    name, function = PurePath(file).name, evidence.name
    for is_likelier in (
        lambda each: name.startswith(f"{PurePath(each.literal.path).stem}_"),
        lambda each: each.literal.value.startswith(function, each.offset),
        lambda each: each.is_unshifted,
    ):
        found = list(filter(is_likelier, found)) or found
    return found


def contradicts(file: Literal, evidence: Evidence) -> bool:
    """Whether a whole file defines a function of that name, but not the one that was compiled."""
    declared = _DECLARATION.finditer(_code_of(file))
    fitting = (each.is_unshifted and each.fits(evidence) for each in _namesakes([file], evidence))
    return any(each[2] == evidence.name for each in declared) and not any(fitting)


def _namesakes(literals: Iterable[Literal], evidence: Evidence) -> list[Guess]:
    texts = {each: _code_of(each) for each in literals if each.has_device_code}
    return [
        Guess(literal, declared.start(2), evidence.entry_line)
        for literal, text in texts.items()
        for declared in _DECLARATION.finditer(text)
        if _could_be(declared[2], evidence.name)
        and _has_body(text, declared.end())
        and (declared[1] == "global") == evidence.is_kernel
    ]


def _closing_brace(text: str, opening: int) -> int:
    depth = 0
    for brace in re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|[{}]""").finditer(
        text, opening
    ):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return brace.start()
    return len(text)


def _parameter_names(signature: str) -> set[str]:
    inside = signature.partition("(")[2].rpartition(")")[0]
    plain = re.sub(r"<[^<>]*>|\([^()]*\)|\bconst\b", " ", inside)
    found = (_PARAMETER.search(each.strip()) for each in plain.split(","))
    names = {each[1] for each in found if each}
    return {each for each in names if _HOLE not in each and not _TYPE_WORD.fullmatch(each)}


def _code_of(literal: Literal) -> str:
    """Without holes or comments, and with the same offsets."""
    text = _without_holes(literal)
    code = without_comments(text.encode("ascii", "replace")).decode()
    return "".join(" " if new == " " else old for old, new in zip(text, code, strict=True))


def _could_be(declared: str, function: str) -> bool:
    parts = re.split(f"{_HOLE}+", declared)
    return any(parts) and re.fullmatch(r"\w+".join(parts), function) is not None


def _has_body(text: str, start: int) -> bool:
    end = re.compile("[;{]").search(text, start)
    return end is not None and end[0] == "{"


def _without_holes(literal: Literal) -> str:
    return re.sub(PLACEHOLDER, lambda hole: re.sub("[^\n]", _HOLE, hole[0]), literal.value)
