"""The macros in force on a line of C, which only `-g3` on the host puts in debug information."""

import operator
import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from dap_cuda.sources.syntax import text_of, tree

if TYPE_CHECKING:
    from tree_sitter import Node

_MOST_HEADERS = 64
_DEEPEST = 16
_LONGEST = 512
_UNKNOWN = "_unknown"
_NAME = re.compile(r"\bdefined\s*(?:\(\s*(\w+)\s*\)|(\w+))|\b(?!true\b)[A-Za-z_]\w*")
_PIECE = re.compile(
    r"""(?P<blank>//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|\\\r?\n"""
    r"""|\bR"(?P<fence>\w*)\(.*?(?:\)(?P=fence)"|\Z))|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])'|\n""",
    re.DOTALL,
)
_DEFINITION = re.compile(r"(\w+)(?:\(([^)]*)\))?(.*)")
_INTEGER = re.compile(r"(0x[\da-f]+|[1-9]\d*|0)l{0,2}", re.IGNORECASE)
_OPERATORS: dict[str, Callable[[int, int], int | None]] = {
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le},
    **{">": operator.gt, ">=": operator.ge, "&": operator.and_, "|": operator.or_},
    **{"+": operator.add, "-": operator.sub, "*": operator.mul},
    "/": lambda left, right: left // right if left >= 0 < right else None,
    "%": lambda left, right: left % right if left >= 0 < right else None,
}


@dataclass(frozen=True)
class Macro:
    body: str
    parameters: tuple[str, ...] | None = None
    # The directive that it depends on, if that cannot be decided.
    doubt: str = ""


@dataclass(frozen=True)
class _Directive:
    line: int
    word: str
    rest: str


def macros_at(
    file: str,
    text: str,
    line: int,
    read: Callable[[str], str],
    given: Mapping[str, Macro | None],
    has_all_options: bool,
) -> dict[str, Macro]:
    """`read` gives a header or "". `given` is what the compiler defines, or with None does not."""
    reader = _Reader(read, dict(given), has_all_options)
    reader.run(file, [each for each in _directives(text) if each.line < line], "")
    return {name: each for name, each in reader.macros.items() if each}


def defined_by(text: str) -> dict[str, Macro]:
    """For a text that has only `#define` lines."""
    return dict(filter(None, (_definition(each.rest) for each in _directives(text))))


class _Reader:
    """A truth value of None is one that is not known."""

    def __init__(
        self, read: Callable[[str], str], macros: dict[str, Macro | None], has_all_options: bool
    ) -> None:
        self._read = read
        self.macros = macros
        self._has_all_options = has_all_options
        self._has_all_headers = True
        self._included: set[str] = set()

    def run(self, file: str, directives: list[_Directive], outer_doubt: str) -> None:
        forced = _open_branches(directives)
        # For each `#if`: whether this branch is compiled, whether one before was, and its text.
        groups: list[tuple[bool | None, bool | None, str]] = []
        for at, each in enumerate(directives):
            if each.word.startswith("if") or (each.word.startswith("el") and groups):
                earlier: bool | None = False
                opening = f"#{each.word} {each.rest}"
                if each.word.startswith("el"):
                    last, earlier, opening = groups.pop()
                    earlier = _either(earlier, last)
                holds = self._holds(each, directives[at + 1 : at + 2])
                is_compiled = forced.get(at, _not(_either(earlier, _not(holds))))
                groups.append((is_compiled, earlier, opening))
            elif each.word == "endif":
                del groups[-1:]
            elif all(group[0] is not False for group in groups):
                doubt = next((group[2] for group in groups if group[0] is None), outer_doubt)
                self._obey(file, each, doubt)

    def _obey(self, file: str, directive: _Directive, doubt: str) -> None:
        if directive.word in ("define", "undef") and (found := _definition(directive.rest)):
            name, macro = found
            plain = macro if directive.word == "define" else None
            self.macros[name] = Macro("", doubt=doubt) if doubt else plain
        elif directive.word == "include":
            quoted = re.match(r'"([^"]+)"', directive.rest)
            path = quoted and posixpath.normpath(posixpath.join(file, "..", quoted[1]))
            if path in self._included:
                return
            if path and len(self._included) < _MOST_HEADERS and (text := self._read(path)):
                self._included.add(path)
                self.run(path, _directives(text), doubt)
            else:
                self._has_all_headers = False
                # One of the user's may set what an option could.
                self._has_all_options &= not quoted

    def _holds(self, directive: _Directive, following: list[_Directive]) -> bool | None:
        name = directive.rest
        if directive.word == "else":
            return True
        if not directive.word.endswith("def"):
            value = self._value(directive.rest)
            return None if value is None else bool(value)
        defined = [_definition(each.rest) for each in following if each.word == "define"]
        if directive.word == "ifndef" and name not in self.macros:
            for _, macro in (each for each in defined if each and each[0] == name):
                # An include guard, or a default that no option has replaced.
                if not macro.body or re.search(r"_(?:H|HPP|CUH)_*$", name) or self._has_all_options:
                    return True
        is_defined = self._is_defined(name)
        return _not(is_defined) if directive.word.endswith("ndef") else is_defined

    def _is_defined(self, name: str) -> bool | None:
        if name in self.macros:
            macro = self.macros[name]
            return None if macro and macro.doubt else macro is not None
        is_known = self._has_all_options and self._has_all_headers and not name.startswith("_")
        return False if is_known else None

    def _value(self, condition: str) -> int | None:
        def replaced(match: re.Match[str]) -> str:
            is_defined = self._is_defined(match[1] or match[2] or match[0])
            macro = self.macros.get(match[0])
            if is_defined is None or (macro and macro.parameters is not None):
                return _UNKNOWN
            return f" {macro.body} " if macro else str(int(is_defined))

        # A name that is left after that is of a macro that refers to itself, and has no value.
        for _ in range(_DEEPEST):
            condition = _NAME.sub(replaced, condition) if len(condition) < _LONGEST else _UNKNOWN
        root = tree(f"int _ = ({condition});")
        declarator = None if root.has_error else root.children[0].child_by_field_name("declarator")
        return _evaluated(declarator and declarator.child_by_field_name("value"))


def _evaluated(node: "Node | None") -> int | None:
    if node is None or not node.named_children:
        number = _INTEGER.fullmatch(text_of(node).replace("true", "1"))
        return int(number[1], 0) if number else None
    sign = text_of(node.child_by_field_name("operator"))
    values = [_evaluated(each) for each in node.named_children]
    truths = [None if each is None else bool(each) for each in values]
    if node.type == "parenthesized_expression":
        return values[0]
    if sign == "!":
        return _not(truths[0])
    if sign in ("||", "&&") and len(values) == 2:
        return _either(*truths) if sign == "||" else _not(_either(*map(_not, truths)))
    left, right = values if len(values) == 2 else (None, None)
    is_known = left is not None and right is not None and sign in _OPERATORS
    return _OPERATORS[sign](left or 0, right or 0) if is_known else None


def _not(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def _either(*truths: bool | None) -> bool | None:
    return True if True in truths else None if None in truths else False


def _open_branches(directives: list[_Directive]) -> dict[int, bool]:
    """The program is in the branches that are still open, so those were compiled."""
    groups: list[list[int]] = []
    for at, each in enumerate(directives):
        if each.word.startswith("if"):
            groups.append([at])
        elif each.word.startswith("el") and groups:
            groups[-1].append(at)
        elif each.word == "endif":
            del groups[-1:]
    return {at: at == group[-1] for group in groups for at in group}


def _definition(text: str) -> tuple[str, Macro] | None:
    if not (match := _DEFINITION.fullmatch(text)):
        return None
    parameters = None if match[2] is None else tuple(re.findall(r"[\w.]+", match[2]))
    return match[1], Macro(match[3].strip(), parameters)


@lru_cache(maxsize=2 * _MOST_HEADERS)
def _directives(text: str) -> list[_Directive]:
    found, code, first, line, position = [], "", 1, 1, 0
    for piece in _PIECE.finditer(text + "\n"):
        code += text[position : piece.start()] + (" " if piece["blank"] else piece[0])
        line, position = line + piece[0].count("\n"), piece.end()
        if piece[0] == "\n":
            if match := re.match(r"[\s\ufeff]*#\s*(\w+)(.*)", code):
                found.append(_Directive(first, match[1], match[2].strip()))
            code, first = "", line
    return found
