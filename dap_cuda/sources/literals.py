"""The string literals of a Python file, with the line that each character was written on."""

import codecs
import io
import re
import tokenize
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

KERNEL_MARKERS = ("__global__", "__device__")

_OPENING = re.compile(r"""([A-Za-z]*)('''|\"\"\"|'|")""")
_ESCAPE = re.compile(r"\\(?:N\{[^}]*\}|[0-7]{1,3}|x..|u.{4}|U.{8}|[\n\\'\"abfnrtv])")
_BYTES_ESCAPE = re.compile(r"\\(?:[0-7]{1,3}|x..|[\n\\'\"abfnrtv])")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


@dataclass(frozen=True)
class Literal:
    """`text` is `value` stripped, and `text[offsets[n]:]` starts on line `lines[n]` of the file."""

    path: str
    value: str
    text: str
    offsets: tuple[int, ...]
    lines: tuple[int, ...]

    def covers(self, line: int) -> bool:
        return self.lines[0] <= line <= self.lines[-1]

    def line_at(self, offset: int) -> int:
        return self.lines[bisect_right(self.offsets, offset) - 1]

    def offset_of(self, line: int) -> int:
        """Where the text of `line`, or of the next line that has any, begins."""
        return next(
            offset for offset, at in zip(self.offsets, self.lines, strict=True) if at >= line
        )


def kernel_literals(path: str, content: bytes) -> list[Literal]:
    """The plain literals that hold CUDA code. Raises SyntaxError for a file that is not Python.

    Tokens are used, not a syntax tree, so that syntax newer than this interpreter does no harm.
    """
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
        reader = io.TextIOWrapper(io.BytesIO(content), encoding)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            runs = list(_adjacent_strings(tokenize.generate_tokens(reader.readline)))
            literals = [_join(path, run) for run in runs]
    except (tokenize.TokenError, UnicodeError) as error:
        raise SyntaxError(str(error)) from None
    return [each for each in literals if any(marker in each.text for marker in KERNEL_MARKERS)]


def _adjacent_strings(tokens: Iterator[tokenize.TokenInfo]) -> Iterator[list[tokenize.TokenInfo]]:
    run: list[tokenize.TokenInfo] = []
    for token in tokens:
        if token.type == tokenize.STRING and not re.match(r"[rR]?[fF]", token.string):
            run.append(token)
        elif run and token.type not in (tokenize.NL, tokenize.COMMENT):
            yield run
            run = []


def _join(path: str, run: list[tokenize.TokenInfo]) -> Literal:
    pieces = [piece for token in run for piece in _pieces(token)]
    texts = [text for text, _ in pieces]
    value = "".join(texts)
    text, dropped = value.strip(), len(value) - len(value.lstrip())
    starts = list(accumulate(map(len, texts), initial=-dropped))[:-1]
    offsets = tuple(min(max(start, 0), len(text)) for start in starts)
    return Literal(path, value, text, offsets, tuple(line for _, line in pieces))


def _pieces(token: tokenize.TokenInfo) -> Iterator[tuple[str, int]]:
    """The value that each physical line of a string token adds."""
    opening = _OPENING.match(token.string)
    assert opening
    prefix = opening[1].lower()
    escape = _BYTES_ESCAPE if "b" in prefix else _ESCAPE
    body = token.string[opening.end() : -len(opening[2])]
    for line, text in enumerate(_LINE.findall(body), token.start[0]):
        yield text if "r" in prefix else escape.sub(_decode_escape, text), line


def _decode_escape(match: re.Match[str]) -> str:
    return codecs.decode(match[0].encode(), "unicode_escape")
