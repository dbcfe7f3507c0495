"""Finds where a statement can be put in front of a line of C++, and change nothing else.

This reads tokens, not C++. It may offer a place that the compiler then refuses, but none that
would give the text another meaning.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

# Comments, directives and literals.
NOT_CODE = (
    r"""(?P<comment>//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z))"""
    r"""|^[ \t]*\#[ \t]*(?P<directive>\w*)(?:\\\n|[^\n])*"""
    r"""|R"(?P<fence>\w*)\(.*?(?:\)(?P=fence)"|\Z)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])'"""
)
_TOKEN = re.compile(NOT_CODE + r"|\w+|::|\S", re.DOTALL | re.MULTILINE)
_HEADS = ("if", "constexpr", "for", "while")
# A breakpoint on one of these is not simply before the line's code.
_NO_STARTS = (
    *("for", "while", "do", "else", "case", "default", "typedef", "using", "static_assert"),
    *("struct", "class", "union", "enum", "constexpr", "static", "extern", "__shared__"),
)
_ACTS = ("return", "break", "continue", "goto", "=", "(", "+", "-")


@dataclass(frozen=True)
class Statement:
    line: int
    start: int
    # Whether it is the whole body of an `if`, `else` or loop, with no braces around it.
    is_lone: bool


@dataclass(frozen=True)
class _Token:
    word: str
    start: int
    line: int
    is_conditional: bool


def statement_at(text: str, line: int) -> Statement | None:
    """The one that begins this line of a function's body, or the next line that has any code."""
    tokens = list(_tokens(text))
    at = next((at for at, each in enumerate(tokens) if each.line >= line), 0)
    if not at or tokens[at].is_conditional:
        return None
    first, words = tokens[at], [each.word for each in tokens]
    if first.word in _NO_STARTS or not re.match(r"[A-Za-z_*(+-]", first.word):
        return None
    has_code = any(each in _ACTS for each in takewhile(";".__ne__, words[at:]))
    if words[at + 1 : at + 2] == [":"] or not (has_code and (place := _place_after(words[:at]))):
        return None
    return Statement(first.line, first.start, place == "body")


def _tokens(text: str) -> Iterator[_Token]:
    line, counted, conditionals = 1, 0, 0
    for match in _TOKEN.finditer(text):
        line += text.count("\n", counted, match.start())
        counted = match.start()
        if (directive := match["directive"]) is not None:
            conditionals += directive.startswith("if") - (directive == "endif")
            yield _Token("#", match.start(), line, True)
        elif not match["comment"]:
            yield _Token(match[0], match.start(), line, conditionals > 0)


def _place_after(words: Sequence[str]) -> str:
    """What comes next is in a "block" of statements, is a lone "body", or is neither."""
    # For each open bracket, the place that follows its partner.
    after_closing: list[str] = []
    in_block, parentheses = [False], 0
    place = previous = opener = ""
    for word in words:
        opener = word if place else opener
        if word in "([{":
            is_block = word == "{" and (bool(place) or previous in (")", "const", "noexcept"))
            is_block &= in_block[-1] or not parentheses
            is_head = word == "(" and previous in _HEADS and in_block[-1]
            after_closing.append("block" if is_block else "body" if is_head else word)
            parentheses += after_closing[-1] == "("
            in_block.append(is_block)
            place = "block" if is_block else ""
        elif word in ")]}" and after_closing:
            in_block.pop()
            place = after_closing.pop()
            parentheses -= place == "("
            place = place if in_block[-1] and place in ("block", "body") else ""
        elif not in_block[-1]:
            place = ""
        elif word == ";" or (word == ":" and opener in ("case", "default")):
            place = "block"
        else:
            place = "body" if word in ("else", "do") else ""
        previous = word
    return place
