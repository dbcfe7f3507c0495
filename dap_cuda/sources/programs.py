"""A text given to NVRTC, and the literals that it was made of."""

import hashlib
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dap_cuda.sources.literals import Literal

# Core dumps and cached binaries hold these names, so the form and the hash must never change.
# A different scheme gets a different version number.
_NAME_PREFIX = "dapcuda1_"
_NAME = re.compile(rf"{_NAME_PREFIX}[0-9a-f]{{16}}\.cu")

# NVRTC's assert goes straight into the driver, which overwrites the thread's registers. This one
# first calls a function that can take a breakpoint, as nvcc's does.
ASSERT_HOOK = "__assert_dapcuda"
_ASSERT_PREAMBLE = f"""\
#line 1 "{_NAME_PREFIX}preamble"
#if defined(assert) && !defined(NDEBUG) && defined(__CUDACC_DEBUG__)
__attribute__((unused)) static __device__ __noinline__ void {ASSERT_HOOK}() {{}}
#undef assert
#define assert(e) ((e) ? static_cast<void>(0) : \\
  ({ASSERT_HOOK}(), __assertfail(#e, __FILE__, __LINE__, __PRETTY_FUNCTION__, sizeof(char))))
#endif
"""


def program_name(text: str) -> str:
    digest = hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()
    return f"{_NAME_PREFIX}{digest[:16]}.cu"


def is_program_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def tagged(text: str) -> str:
    """The text to compile in place of `text`: the same lines, under a name of their own."""
    preamble = _ASSERT_PREAMBLE if "assert" in text else ""
    return f'{preamble}#line 1 "{program_name(text)}"\n{text}'


def is_tagged(text: str) -> bool:
    return text.startswith(f'#line 1 "{_NAME_PREFIX}')


@dataclass(frozen=True)
class Span:
    """A part of a compiled text, and each literal that it may have come from."""

    start: int
    end: int
    literals: tuple[Literal, ...]


class Program:
    def __init__(self, text: str, tiers: Iterable[Iterable[Literal]]) -> None:
        """`tiers` lists literals from the likeliest origin to the least, to settle equal texts."""
        self.text = text
        self.name = program_name(text)
        self.spans = _match(text, tiers)
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def origins(self, line: int) -> list[tuple[Literal, int]]:
        """The literals, and lines in their files, that a compiled line may have been written at."""
        if not 1 <= line <= len(self._line_starts):
            return []
        offset = self._first_visible(self._line_starts[line - 1])
        return [
            (literal, literal.line_at(offset - span.start))
            for span in self.spans
            if span.start <= offset < span.end
            for literal in span.literals
        ]

    def lines_for(self, path: str, line: int) -> list[int]:
        """The compiled lines that a line of a Python file became."""
        return [
            bisect_right(self._line_starts, span.start + literal.offset_of(line))
            for span in self.spans
            for literal in span.literals
            if literal.path == path and literal.covers(line)
        ]

    def _first_visible(self, offset: int) -> int:
        while self.text[offset : offset + 1] in (" ", "\t"):
            offset += 1
        return offset


def _match(text: str, tiers: Iterable[Iterable[Literal]]) -> list[Span]:
    candidates: dict[str, list[Literal]] = {}
    for tier in tiers:
        settled = set(candidates)
        for literal in tier:
            if literal.text not in settled and literal.text in text:
                candidates.setdefault(literal.text, []).append(literal)
    spans: list[Span] = []
    # Longest first: a literal that is only a part of another must not claim that one's lines.
    for wanted in sorted(candidates, key=len, reverse=True):
        exact = [each for each in candidates[wanted] if each.value in text]
        for start in _occurrences(text, wanted):
            end = start + len(wanted)
            if all(end <= span.start or span.end <= start for span in spans):
                spans.append(Span(start, end, tuple(exact or candidates[wanted])))
    return spans


def _occurrences(text: str, wanted: str) -> Iterator[int]:
    # A lone keyword, as in `"__global__" in source`, is in every kernel and proves nothing.
    if "(" not in wanted and ";" not in wanted:
        return
    start = text.find(wanted)
    while start >= 0:
        yield start
        start = text.find(wanted, start + len(wanted))
