"""The array notation that C lacks: `x@1000`, `x@(4,6)`, `x[100:200]` and `x[2, 1:3]`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from dap_cuda.errors import UserError

_MOST_BRACKETS = 8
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

    @property
    def has_slice(self) -> bool:
        return any(len(each) > 1 for each in self.subscripts)


def parse(expression: str) -> Shaped | Subscripted | None:
    text = ungrouped(expression)
    base, *counts = split_outside_brackets(text, "@")
    # `x[0]@10` and `*x@10` keep cuda-gdb's meaning.
    if len(counts) == 1 and is_postfix(base) and not base.endswith("]"):
        # In `x@(4,6)[1]`, the subscript is of the shaped array.
        tokens = [token for _, token in _outermost(counts[0])]
        if tokens[:1] == ["("] and set(tokens[1:]) == {"["}:
            end = next(at for at, token in _outermost(counts[0]) if token == "[")
            return parse(f"({base}@{counts[0][:end]}){counts[0][end:]}")
        is_tuple = re.fullmatch(r"\(.*\)", counts[0]) and len(list(_outermost(counts[0]))) == 1
        return Shaped(base, split_outside_brackets(counts[0][1:-1], ",") if is_tuple else counts)
    position, last = [(0, ""), *_outermost(text)][-1]
    if last != "[" or not text.endswith("]") or not is_postfix(text[:position]):
        return None
    subscripts = [
        split_outside_brackets(each, ":")
        for each in split_outside_brackets(text[position + 1 : -1], ",")
    ]
    return Subscripted(text[:position].strip(), subscripts)


def ungrouped(expression: str) -> str:
    text = expression.strip()
    for _ in range(_MOST_BRACKETS):
        if not text.endswith(")") or [token for _, token in _outermost(text)] != ["("]:
            break
        text = text[1:-1].strip()
    return text


def too_many(rank: int) -> UserError:
    return UserError(f"Give up to {rank} subscripts, each an index or start:stop.")


def is_postfix(text: str) -> bool:
    """Whether a subscript after it would apply to all of it."""
    tokens = [token for _, token in _outermost(text)]
    return bool(tokens) and all(re.fullmatch(r"[\w$.(\[\s]|::|->", each) for each in tokens)


def split_outside_brackets(text: str, separator: str) -> list[str]:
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
