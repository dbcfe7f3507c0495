"""Cuts a literal at tags such as `{% if %}`, between which a template may repeat or drop text."""

import re
from dataclasses import dataclass

from dap_cuda.sources.literals import FIELD, Blocks

_TAG = re.compile(r"\{%[-+]?\s*(\w*)[^\0]{0,500}?%\}")
_OPENERS = frozenset({"if", "for", "macro", "block", "call"})
_REPEATING = frozenset({"for", "macro"})
# Keeps the numbers of blocks apart: from each other literal's, and from the Python code's.
_BLOCK_STRIDE = 1 << 40
_DEEPEST = 64


@dataclass(frozen=True)
class Part:
    """`extent` also takes in the tag before `start`. An open end shares its line with more text."""

    start: int
    extent: range
    blocks: Blocks
    open_start: bool
    open_end: bool


def split_at_tags(value: str, literal_number: int) -> tuple[str, list[Part]]:
    """Also returns the value with each construct that lies within a line of code as a field."""
    if "{%" in value:
        value = "\n".join(map(_without_inline_tags, value.split("\n")))
    parts = []
    blocks: Blocks = ()
    tag_start = start = 0
    for number, tag in enumerate([*_TAG.finditer(value), None]):
        end = tag.start() if tag else len(value)
        text = value[start:end]
        open_start = start > 0 and bool(text.partition("\n")[0].strip())
        open_end = tag is not None and bool(text.rpartition("\n")[2].strip())
        parts.append(Part(start, range(tag_start, end), blocks, open_start, open_end))
        if tag:
            tag_start, start = tag.span()
            own = (literal_number + 1) * _BLOCK_STRIDE + number
            if tag[1].startswith(("end", "el")):
                blocks = blocks[:-1]
            if (tag[1] in _OPENERS or tag[1].startswith("el")) and len(blocks) < _DEEPEST:
                blocks += (-own if tag[1] in _REPEATING else own,)
    return value, parts


def _without_inline_tags(line: str) -> str:
    spans, depth, start = [], 0, 0
    for tag in _TAG.finditer(line):
        start = start if depth else tag.start()
        depth += (tag[1] in _OPENERS) - tag[1].startswith("end")
        if depth < 0 or (not depth and tag[1].startswith("el")):
            return line
        if not depth:
            spans.append((start, tag.end()))
    characters = list(line)
    for start, end in spans:
        characters[start:end] = FIELD + " " * (end - start - 2) + FIELD
    hidden = "".join(characters)
    has_code = hidden.replace(FIELD, "").strip()
    return hidden if has_code and not depth else line
