"""Reads a file that is not Python: a kernel in itself, or a C++ program with kernel strings."""

import re
from collections.abc import Iterator

from dap_cuda.sources.literals import Context, Literal, Piece, SourceFile, looks_like_code, name_in

HOST_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")

_TOKEN = re.compile(
    r"""(?P<blank>//[^\n]*|/\*.*?(?:\*/|\Z)|\\\n)"""
    r"""|(?:u8)?R"(?P<fence>[^\s()\\]{0,16})\((?P<raw>.*?)(?:\)(?P=fence)"|\Z)"""
    r"""|(?:u8)?"(?P<plain>(?:\\.|[^"\\\n])*)"?|'(?:\\.|[^'\\\n])'|\w+|\S""",
    re.DOTALL,
)
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\n": "", "0": ""}


def read_c(path: str, text: str) -> SourceFile:
    strings = list(_strings(text))
    values = ["".join(part for part, _ in pieces) for pieces, _ in strings]
    found = [each for each, value in zip(strings, values, strict=True) if looks_like_code(value)]
    if looks_like_code(text) and not path.endswith(HOST_SUFFIXES):
        found.insert(0, (_lines(text.replace("\0", ""), 1), Context(statement=-1)))
    return SourceFile(
        path,
        text,
        literals=tuple(Literal.of(path, number, *each) for number, each in enumerate(found)),
        names=frozenset(filter(None, map(name_in, values))),
    )


def is_whole_file(literal: Literal) -> bool:
    return literal.context.statement < 0


def _strings(text: str) -> Iterator[tuple[list[Piece], Context]]:
    pieces: list[Piece] = []
    line, counted_to, statement = 1, 0, 0
    for token in _TOKEN.finditer(text + "\n;"):
        if token["raw"] is not None or token["plain"] is not None:
            line += text.count("\n", counted_to, token.start())
            counted_to = token.start()
            pieces += _lines(token["raw"] or "", line)
            pieces += [(_unescape(part), at) for part, at in _lines(token["plain"] or "", line)]
        elif not token["blank"]:
            if pieces:
                yield pieces, Context(statement)
            pieces = []
            statement += token[0] == ";"


def _lines(text: str, first: int) -> list[Piece]:
    return [(part, line) for line, part in enumerate(_LINE.findall(text), first)]


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text, flags=re.DOTALL)
