"""The array notation that C lacks: `x@1000`, `x@(4,6)`, `x[100:200]` and `x[2, 1:3]`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|::|->|.""", re.DOTALL)


@dataclass(frozen=True)
class Shaped:
    base: str
    counts: list[str]


@dataclass(frozen=True)
class Subscripted:
    """Each subscript is an index, or two bounds that may be empty."""

    base: str
    subscripts: list[list[str]]

    @property
    def is_plain_c(self) -> bool:
        return len(self.subscripts) == len(self.subscripts[0]) == 1


def parse(expression: str) -> Shaped | Subscripted | None:
    text = expression.strip()
    base, *counts = _split(text, "@")
    # `x[0]@10` and `*x@10` keep cuda-gdb's meaning.
    if len(counts) == 1 and is_postfix(base) and not base.endswith("]"):
        is_tuple = re.fullmatch(r"\(.*\)", counts[0]) and len(list(_outermost(counts[0]))) == 1
        return Shaped(base, _split(counts[0][1:-1], ",") if is_tuple else counts)
    position, last = [(0, ""), *_outermost(text)][-1]
    if last != "[" or not text.endswith("]") or not is_postfix(text[:position]):
        return None
    subscripts = [_split(each, ":") for each in _split(text[position + 1 : -1], ",")]
    return Subscripted(text[:position].strip(), subscripts)


def is_postfix(text: str) -> bool:
    """Whether a subscript after it would apply to all of it."""
    tokens = [token for _, token in _outermost(text)]
    return bool(tokens) and all(re.fullmatch(r"[\w$.(\[\s]|::|->", each) for each in tokens)


def _split(text: str, separator: str) -> list[str]:
    parts, start, conditionals = [], 0, 0
    for position, token in _outermost(text):
        if token == separator and not conditionals:
            parts.append(text[start:position].strip())
            start = position + 1
        else:
            conditionals += (token == "?") - (token == ":" and conditionals > 0)
    return [*parts, text[start:].strip()]


def _outermost(text: str) -> Iterator[tuple[int, str]]:
    """The tokens outside brackets. A bracketed part is there as its opening bracket."""
    depth = 0
    for token in _TOKEN.finditer(text):
        if depth == 0:
            yield token.start(), token[0]
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
