"""What a literal looks like once compiled: fixed chunks of text, with holes between them.

No formatter is modelled. Whatever has the shape of a placeholder is a hole, and a hole may be
filled with anything, itself included. Indentation and blank lines do not count.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from typing import NamedTuple

from dap_cuda.sources.literals import Blocks, Literal
from dap_cuda.sources.template_tags import Part, split_at_tags

WORD = re.compile(r"\w+")

_FIELD = r"\0[^\0]*\0|[\udc80-\udcff]+"  # The second is a file's text in an unknown encoding.
PLACEHOLDER = (
    rf"{_FIELD}|\{{\{{[^;{{}}\n\0]+\}}\}}|\{{#[^\0]{{0,2000}}?#\}}"
    r"|\$\{\w+\}|\$[A-Za-z_]\w*|@\w+@"
    r"|\{(?:\w+(?:\.\w+|\[\w+\])*)?(?:![rsa])?(?::[^;{}\n\0]{0,20})?\}"
    r"|%(?:\(\w+\))?[-+#0]{0,4}\d*(?:\.\d+)?l{0,2}[sdiufgeExXr]"
)
_CAPITALS = r"(?<![A-Za-z0-9])_*[A-Z][A-Z0-9_]+(?![a-z])"
_CAPITALS_CALLED = rf"{_CAPITALS}(?:\((?:[^()\n]|\([^()\n]{{0,100}}\)){{0,200}}\))?"
_DOUBLED = (r"\{\{|\}\}", "%%", r"\$\$")
_ROW = re.compile(r"\S(?:[^\n]*\S)?")
_INNER_ROW = re.compile(r"(?<=\n)[^\n]+(?=\n)")
_NAMED_FUNCTION = re.compile(
    r"__global__[^;{]{0,200}?\bvoid\s+\w+\s*\("
    r"|(?:__device__|template ?<)[^;{(]{0,200}?[\s*&]\w+\s*\([^;{]{0,500}\{"
)
_MEMBER_OR_WORD = re.compile(r"\.\w+|(\w+)")
# These are in every kernel, and so say nothing about which one a text is.
_COMMONPLACE = frozenset(
    {"extern", "C", "__global__", "__device__", "__shared__", "__restrict__", "__syncthreads"}
    | {"blockIdx", "blockDim", "threadIdx", "gridDim", "template", "typename", "T", "static"}
    | {"void", "int", "unsigned", "long", "size_t", "float", "double", "const", "auto"}
    | {"if", "else", "for", "while", "return", "include", "define", "pragma", "unroll", "0", ""}
)


class Chunk(NamedTuple):
    """The flags say that a line break parts the chunk from the hole before it, or after it."""

    text: str
    starts_line: bool
    ends_line: bool
    # Whether it is written on the line right after the chunk before it.
    is_on_next_line: bool


@dataclass(frozen=True)
class Pattern:
    """An `open` end is one with a hole beyond it, on the same line."""

    chunks: tuple[Chunk, ...]
    open_start: bool
    open_end: bool

    @cached_property
    def size(self) -> int:
        return sum(len(chunk.text) for chunk in self.chunks)

    @cached_property
    def anchors(self) -> dict[str, tuple[int, int]]:
        """Words and rows that stay whole, each with a chunk and an offset that it is at."""
        found = {}
        last = len(self.chunks) - 1
        # More may have been joined to either end, which only a strong pattern can stand.
        has_start = not (self.is_strong or self.open_start)
        has_end = not (self.is_strong or self.open_end)
        for index, chunk in enumerate(self.chunks):
            is_closed_before = chunk.starts_line or (index == 0 and has_start)
            is_closed_after = chunk.ends_line or (index == last and has_end)
            for word in WORD.finditer(chunk.text):
                if (is_closed_before or word.start()) and (
                    is_closed_after or word.end() < len(chunk.text)
                ):
                    found[word[0]] = index, word.start()
            for row in _INNER_ROW.finditer(chunk.text):
                found[row[0]] = index, row.start()
        if not found and not last:
            found[self.chunks[0].text.partition("\n")[0]] = 0, 0
        return found

    @cached_property
    def own_words(self) -> int:
        found = {word for chunk in self.chunks for word in _MEMBER_OR_WORD.findall(chunk.text)}
        return len(found - _COMMONPLACE)

    @cached_property
    def declares_kernel(self) -> bool:
        return any("__global__" in chunk.text for chunk in self.chunks)

    @cached_property
    def is_strong(self) -> bool:
        """Whether finding it in a text is proof enough, with no other sign."""
        names_function = any(_NAMED_FUNCTION.search(chunk.text) for chunk in self.chunks)
        is_whole_function = any("{" in chunk.text for chunk in self.chunks) or self.size >= 80
        return names_function or (self.size >= 40 and self.own_words >= 3 and is_whole_function)


@dataclass(frozen=True, eq=False)
class Reading:
    """A pattern, with where in its literal each line of each chunk is, and each hole's name."""

    pattern: Pattern
    rows: tuple[tuple[range, ...], ...]
    holes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Section:
    """The part of a literal that is compiled whole or not at all. Mostly that is all of it.

    Its readings go from the one that takes the text as it stands to the most doubting one.
    """

    literal: Literal
    # The tag that comes before `start` is in `extent`.
    start: int
    extent: range
    blocks: Blocks
    readings: tuple[Reading, ...]


@lru_cache(maxsize=1 << 15)
def sections(literal: Literal, markers: tuple[str, ...], any_capitals: bool) -> list[Section]:
    """`markers` are texts in the literal that the program may replace."""
    shapes = [_FIELD, PLACEHOLDER]
    if markers:
        shapes.append("|".join([PLACEHOLDER, *map(_marker_shape, markers)]))
    if any_capitals:
        shapes += [f"{shapes[-1]}|{each}" for each in (_CAPITALS, _CAPITALS_CALLED)]
    value, parts = split_at_tags(literal.value, literal.number)
    found = []
    for part in parts:
        if readings := {each.pattern: each for each in _readings(value, part, shapes)}:
            blocks = literal.context.blocks + part.blocks
            found.append(
                Section(literal, part.start, part.extent, blocks, tuple(readings.values()))
            )
    return found


def _marker_shape(marker: str) -> str:
    return rf"\b{marker}\b" if marker.isalnum() and len(marker) < 3 else re.escape(marker)


def _readings(value: str, part: Part, shapes: list[str]) -> Iterator[Reading]:
    start, end = part.start, part.extent.stop
    doubled = [each for each in _DOUBLED if re.search(each, value[start:end])]
    seen = set()
    for level, shape in enumerate(shapes):
        for count in range(len(doubled) + 1 if level else 1):
            for undoubled in map("|".join, combinations(doubled, count)):
                # Doubled signs are stepped over, so that the `d` of `%%d` is no placeholder's.
                search = re.compile(f"{undoubled or '(?!)'}|(?P<hole>{shape})")
                holes = tuple(
                    each.span() for each in search.finditer(value, start, end) if each["hole"]
                )
                if (holes, undoubled) not in seen:
                    seen.add((holes, undoubled))
                    if reading := _reading(value, part, holes, undoubled):
                        yield reading


def _reading(
    value: str, part: Part, holes: tuple[tuple[int, int], ...], undoubled: str
) -> Reading | None:
    start, end = part.start, part.extent.stop
    chunks: list[Chunk] = []
    rows: list[tuple[range, ...]] = []
    names = []
    passed: list[str] = []
    open_start = False
    last = len(holes)
    bounds = zip([(0, start), *holes], [*holes, (end, 0)], strict=True)
    for index, ((hole_start, first), (stop, _)) in enumerate(bounds):
        if index:
            passed.append(value[hole_start:first])
        lines = list(_ROW.finditer(value, first, stop))
        if not lines:
            continue
        text = "\n".join(line[0] for line in lines)
        if undoubled:
            text = re.sub(undoubled, lambda match: match[0][0], text)
        starts_line = index > 0 and "\n" in value[first : lines[0].start()]
        ends_line = index < last and "\n" in value[lines[-1].end() : stop]
        if chunks:
            names.append(_hole_name(passed))
        else:
            open_start = bool(passed) and not starts_line
        passed = []
        breaks = value.count("\n", rows[-1][-1].stop, lines[0].start()) if rows else 0
        chunks.append(Chunk(text, starts_line, ends_line, breaks == 1))
        rows.append(tuple(range(*line.span()) for line in lines))
    if not chunks:
        return None
    open_end = bool(passed) and not chunks[-1].ends_line
    pattern = Pattern(tuple(chunks), open_start or part.open_start, open_end or part.open_end)
    return Reading(pattern, tuple(rows), tuple(names))


def _hole_name(written: list[str]) -> str:
    """ "" for a hole that has no name, or is several."""
    named = re.fullmatch(r"(?:%\(|[\0{$@<_ ]*)([A-Za-z][\w.]*?)(?:\).*|[\0}@>_ ]*)", written[0])
    return named[1] if named and len(written) == 1 else ""
