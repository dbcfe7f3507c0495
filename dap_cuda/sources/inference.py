"""Guesses a kernel's literal from its name, for when the compiled text is not to be had."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath

from dap_cuda.sources.literals import Literal
from dap_cuda.sources.patterns import PLACEHOLDER

_DECLARATION = re.compile(
    r"__(?:global|device)__(?:\s*__launch_bounds__\s*\([^;{]{0,200}?\)|[\w\s:<>,*&]){1,200}?"
    r"\b(?!__launch_bounds__)(\w+)\s*\("
)
# Stands for each character of a hole, so that offsets stay as they are.
_HOLE = "\u01c2"
_LONG_HOLE = re.compile(rf"^[ \t]*{_HOLE}+;?[ \t]*$|\{{%", re.MULTILINE)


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

    @property
    def is_unshifted(self) -> bool:
        return self.literal.value.count("\n", 0, self.offset) + 1 == self.entry_line


def caller_stem(file: str, kernel: str) -> str | None:
    """The Python file's stem in cuda.core's `<stem>_<kernel>_<8 random>.cu`."""
    name = PurePath(file).name
    match = re.fullmatch(rf"(.+)_{re.escape(kernel)}_\w{{8}}\.cu", name)
    return match[1] if match else None


def guesses(literals: Iterable[Literal], function: str, entry_line: int, file: str) -> list[Guess]:
    """The likeliest literals to declare a function. With more than one, there is no telling."""
    texts = {each: _without_holes(each) for each in literals if each.has_device_code}
    found = [
        Guess(literal, declared.start(1), entry_line)
        for literal, text in texts.items()
        for declared in _DECLARATION.finditer(text)
        if _could_be(declared[1], function) and _has_body(text, declared.end())
    ]
    name = PurePath(file).name
    for is_likelier in (
        lambda each: name.startswith(f"{PurePath(each.literal.path).stem}_"),
        lambda each: each.literal.value.startswith(function, each.offset),
        lambda each: each.is_unshifted,
    ):
        found = list(filter(is_likelier, found)) or found
    return found


def _could_be(declared: str, function: str) -> bool:
    parts = re.split(f"{_HOLE}+", declared)
    return any(parts) and re.fullmatch(r"\w+".join(parts), function) is not None


def _has_body(text: str, start: int) -> bool:
    end = re.compile("[;{]").search(text, start)
    return end is not None and end[0] == "{"


def _without_holes(literal: Literal) -> str:
    return re.sub(PLACEHOLDER, lambda hole: re.sub("[^\n]", _HOLE, hole[0]), literal.value)
