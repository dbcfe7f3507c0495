"""A breakpoint's condition as a tree, as far as it is made of operands that are plain to see."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

from dap_cuda.gdb.expressions import TOKEN, arguments_at, has_effects
from dap_cuda.gdb.intrinsics import INTRINSICS
from dap_cuda.gdb.math_functions import function_named

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
NAME, NUMBER, CALL, SUBSCRIPT, UNKNOWN = "name", "number", "call", "subscript", "unknown"
_CALLED = "__dapcuda_call_"
# Loosest first.
_LEVELS = "||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %"
_MOST_TOKENS = 200
_TOKEN = re.compile(
    r"(?P<number>\.?\d(?:[eEpP][+-]|[\w.])*)|(?P<name>[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*)"
    r"|\|\||&&|[=!<>]=|<<|>>|->|\S",
    re.ASCII,
)
# These bind more loosely than `&&`, or can hide brackets and operators.
_UNREADABLE = re.compile(r"""[?,"'{}]|\bor\b|>\s*::""")
_METHOD = re.compile(
    r"size|stride|extent|numel|dim|length|empty|thread_rank|num_threads|meta_group_(?:rank|size)"
)


@dataclass(frozen=True)
class Term:
    """`kind` is an operator, or one of the kinds above. A name includes its members.

    A call has its function as its text. A subscript has the array and the index as its operands.
    """

    kind: str
    operands: tuple["Term", ...] = ()
    text: str = ""

    def parts(self) -> Iterator["Term"]:
        yield self
        for each in self.operands:
            yield from each.parts()

    @property
    def integer(self) -> int | None:
        """The value of a literal that is the same in every integer type it may be given."""
        match = re.fullmatch(r"(0|[1-9]\d{0,9}|0x[\da-f]{1,8})u?l{0,2}", self.text.lower())
        value = int(match[1], 0) if match and self.kind == NUMBER else None
        return value if value is not None and value < 1 << 31 else None


def parse_condition(condition: str) -> Term:
    """One with side effects is all UNKNOWN, as no part of it may be skipped."""
    condition = _without_pure_calls(condition)
    tokens = list(_TOKEN.finditer(condition))
    if len(tokens) > _MOST_TOKENS or _UNREADABLE.search(condition) or has_effects(condition):
        return Term(UNKNOWN)
    return _parse(tokens)


def needs_adapter(condition: str) -> bool:
    """Whether it has a call that cuda-gdb would get wrong, or a name that looks like a macro's."""
    has_macro = re.search(r"\b[A-Z][A-Z_\d]*\b", re.sub(r""""[^"]*"|'[^']*'""", "", condition))
    return bool(has_macro) or _without_pure_calls(condition) != condition.rstrip()


def is_maths(function: str) -> bool:
    return bool(function_named(function)) or f"#define {function}(" in INTRINSICS


def _without_pure_calls(condition: str) -> str:
    """Each call that the adapter works out is written with subscripts, which have no effects."""
    tokens = TOKEN.findall(condition)
    for at in reversed(range(len(tokens) if len(tokens) <= _MOST_TOKENS else 0)):
        name, is_member = tokens[at].strip(), at > 0 and tokens[at - 1].strip() in (".", "->")
        is_pure = _METHOD.fullmatch(name) if is_member else is_maths(name)
        if is_pure and (call := arguments_at(tokens, at + 1)):
            tokens[at : call[1]] = [f" {_CALLED}{name.replace(':', '_')}[{']['.join(call[0])}]"]
    return "".join(tokens)


def _parse(tokens: Sequence[re.Match[str]]) -> Term:
    words = [each[0] for each in tokens]
    if len(tokens) == 1:
        return Term(tokens[0].lastgroup or UNKNOWN, text=words[0])
    outer = _outside_brackets(words)
    binary = [at for at in outer if at and (tokens[at - 1].lastgroup or words[at - 1] in ")]")]
    for level in map(str.split, _LEVELS):
        if at := max((at for at in binary if words[at] in level), default=0):
            return Term(words[at], (_parse(tokens[:at]), _parse(tokens[at + 1 :])))
    if outer == [0] and words[0] == "(":
        return _parse(tokens[1:-1])
    if outer and words[0] in "!-~":
        return Term(words[0], (_parse(tokens[1:]),))
    if outer[1:] and tokens[0].lastgroup == NAME and all(words[at] == "[" for at in outer[1:]):
        indices = [
            _parse(tokens[at + 1 : end - 1]) for at, end in pairwise([*outer[1:], len(words)])
        ]
        if words[0].startswith(_CALLED):
            return Term(CALL, tuple(indices), words[0].removeprefix(_CALLED))
        return reduce(lambda *operands: Term(SUBSCRIPT, operands), indices, _parse(tokens[:1]))
    return Term(UNKNOWN)


def _outside_brackets(words: Sequence[str]) -> list[int]:
    """Their positions, with those of the outermost opening brackets. None if unbalanced."""
    found, depth = [], 0
    for at, word in enumerate(words):
        found += [at] * (depth == 0)
        depth += (word in "([") - (word in ")]")
        if depth < 0:
            return []
    return [] if depth else found
