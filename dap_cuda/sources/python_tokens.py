"""Python's tokens, with each string's value by the line that it was written on.

`ast` and `tokenize` know only the syntax of the interpreter that runs the adapter, which may be
older than the program's, and before 3.12 neither says where the parts of an f-string are.
"""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

from dap_cuda.sources.literals import FIELD, Piece

_OPENING = r"""(?P<prefix>(?i:[bft]r|r[bft]|[bftru])?)(?P<quote>'''|\"\"\"|'|")"""
_TOKEN = re.compile(rf"{_OPENING}|#[^\n]*|\\\n|(?P<newline>\n[ \t\f]*)|(?P<other>\w+|\S)")
_IN_FIELD = re.compile(rf"{_OPENING}|\w+|#[^\n]*|[()\[\]{{}}:]")
_BYTES_ESCAPE = r"""\\(?:[0-7]{1,3}|x..|[\\'"abfnrtv])"""
_TEXT_ESCAPE = rf"{_BYTES_ESCAPE}|\\N\{{[\w -]*\}}|\\u.{{4}}|\\U.{{8}}"
_DEEPEST_FIELD = 50


class Token(NamedTuple):
    """A string has `pieces` and no `text`. A line break is "\\n" and the next line's indent."""

    text: str
    line: int
    pieces: list[Piece] | None = None
    # The strings in the fields of an f-string.
    inner: list[list[Piece]] | None = None


def tokens(text: str) -> Iterator[Token]:
    """Raises SyntaxError for a string that is malformed or never ends."""
    position, line = 0, 1
    while match := _TOKEN.search(text, position):
        position = match.end()
        if match["quote"]:
            inner: list[list[Piece]] = []
            pieces, position = _string(text, match, line, inner, 0)
            yield Token("", line, pieces, inner)
            line += text.count("\n", match.start(), position)
        elif match["other"]:
            yield Token(match[0], line)
        elif match["newline"]:
            yield Token(match[0], line)
            line += 1
        elif match[0] == "\\\n":
            line += 1


def _string(
    text: str, opening: re.Match[str], line: int, inner: list[list[Piece]], depth: int
) -> tuple[list[Piece], int]:
    """Returns the pieces, and the position after the closing quote. Adds to `inner`."""
    prefix, quote, first_line = opening["prefix"].lower(), opening["quote"], line
    special = _special(prefix, quote)
    pieces: list[Piece] = []
    parts: list[str] = []
    position = opening.end()
    while match := special.search(text, position):
        parts.append(text[position : match.start()])
        found, position = match[0], match.end()
        if found == quote:
            last = "".join(parts)
            return [*pieces, (last, line)] if last or not pieces else pieces, position
        if found == "\n" and len(quote) == 1:
            break
        breaks = found.count("\n")
        if found == "{":
            position = _end_of_field(text, position, line, inner, depth)
            expression = text[match.end() : position - 1]
            parts.append(FIELD + " ".join(expression.split()) + FIELD)
            breaks = expression.count("\n")
        elif found in ("{{", "}}"):
            parts.append(found[0])
        elif "r" in prefix or found == "\n":
            parts.append(found)
        elif found != "\\\n":
            parts.append(_unescape(found, line))
        if breaks:
            pieces.append(("".join(parts), line))
            parts, line = [], line + breaks
    raise SyntaxError(f"the string on line {first_line} does not end")


def _special(prefix: str, quote: str) -> re.Pattern[str]:
    escapes = r"""\\[\\'"]""" if "r" in prefix else _BYTES_ESCAPE if "b" in prefix else _TEXT_ESCAPE
    braces = r"|\{\{|\}\}|\{" if "f" in prefix or "t" in prefix else ""
    return re.compile(rf"{quote}|\\?\n|{escapes}{braces}")


def _unescape(escape: str, line: int) -> str:
    try:
        # An octal escape above 0o377 draws a warning from the codec.
        is_octal = escape[1] in "01234567"
        value = chr(int(escape[1:], 8)) if is_octal else codecs.decode(escape, "unicode_escape")
    except UnicodeError:
        raise SyntaxError(f"the escape on line {line} is malformed") from None
    return value.replace(FIELD, "")


def _end_of_field(text: str, position: int, line: int, inner: list[list[Piece]], depth: int) -> int:
    brackets, start = 0, position
    while depth < _DEEPEST_FIELD and (match := _IN_FIELD.search(text, position)):
        position = match.end()
        if match["quote"]:
            at = line + text.count("\n", start, match.start())
            pieces, position = _string(text, match, at, inner, depth + 1)
            inner.append(pieces)
        elif match[0] in "([{":
            brackets += 1
        elif match[0] in ")]}" and brackets:
            brackets -= 1
        elif match[0] == "}":
            return position
        elif match[0] == ":" and not brackets:
            return _end_of_format(text, position, line, depth)
    raise SyntaxError(f"the f-string field on line {line} does not end")


def _end_of_format(text: str, position: int, line: int, depth: int) -> int:
    while brace := re.compile("[{}]").search(text, position):
        if brace[0] == "}":
            return brace.end()
        position = _end_of_field(text, brace.end(), line, [], depth + 1)
    raise SyntaxError(f"the f-string field on line {line} does not end")
