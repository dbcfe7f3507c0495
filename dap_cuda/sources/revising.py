"""Carries an edit of a file's literals over to a text that was compiled from them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import combinations, pairwise
from pathlib import PurePosixPath

from dap_cuda.errors import UserError
from dap_cuda.sources.compiled import Compiled
from dap_cuda.sources.literals import FIELD, Literal, SourceFile
from dap_cuda.sources.programs import Program
from dap_cuda.sources.uses import Use

_DOUBLED = ("{{", "}}", "%%", "$$")
_LEAST_LIKENESS = 0.5


def revised(program: Program, files: Mapping[str, SourceFile]) -> str:
    """`files` are the new ones, by path. Each placeholder keeps the value that it had."""
    pieces: dict[tuple[int, int], str] = {}
    for path in sorted(files.keys() & program.catalog.files.keys()):
        for old, new in _changed(program.catalog.files[path], files[path]):
            for use in program.uses_of(old):
                if new is None or (text := _filled(use, new.value)) is None:
                    raise UserError(
                        f"The edit at {PurePosixPath(path).name}:{old.lines[0]} changes how Python "
                        "puts the kernel's text together. Restart the program to run it."
                    )
                ends = use.placement.start, use.placement.end
                pieces[_offset(program, ends[0]), _offset(program, ends[1] - 1) + 1] = text
    if any(first[1] > second[0] for first, second in pairwise(sorted(pieces))):
        raise UserError("Both a template and a text in it were edited. Restart the program.")
    text = program.text
    for (start, end), piece in sorted(pieces.items(), reverse=True):
        text = text[:start] + piece + text[end:]
    return text


@lru_cache(maxsize=8)
def same_lines(old: str, new: str) -> dict[int, int]:
    """For each line of `old` that is left, its number in `new`. Both count from 1."""
    blocks = SequenceMatcher(None, old.split("\n"), new.split("\n"), False).get_matching_blocks()
    return {a + at: b + at for a, b, size in blocks for at in range(1, size + 1)}


def _changed(old: SourceFile, new: SourceFile) -> Iterator[tuple[Literal, Literal | None]]:
    values = [[each.value for each in file.literals] for file in (old, new)]
    for tag, a, a_end, b, b_end in SequenceMatcher(None, values[0], values[1], False).get_opcodes():
        before, after = old.literals[a:a_end], new.literals[b:b_end]
        if tag == "equal":
            continue
        if len(before) == len(after):
            yield from zip(before, after, strict=True)
        elif not before:
            # It may be another piece of the kernel that its neighbours are pieces of.
            statements = {each.context.statement for each in after}
            for at, new_at in ((a - 1, b - 1), (a, b_end)):
                if (
                    0 <= at < len(old.literals)
                    and new.literals[new_at].context.statement in statements
                ):
                    yield from [(old.literals[at], None)] * (not old.literals[at].has_device_code)
        else:
            yield from ((each, _successor(each, after)) for each in before)


def _successor(old: Literal, candidates: tuple[Literal, ...]) -> Literal | None:
    """Only a whole kernel is sure to have lost or gained no other piece."""

    def is_like(new: Literal) -> bool:
        rows = old.value.split("\n"), new.value.split("\n")
        return SequenceMatcher(None, *rows).ratio() >= _LEAST_LIKENESS

    found = [each for each in candidates if old.has_device_code and is_like(each)]
    return found[0] if len(found) == 1 else None


def _filled(use: Use, value: str) -> str | None:
    """What takes the place of this use, or None if that cannot be told."""
    old, placement, rows = use.section.literal.value, use.placement, use.reading.rows
    start, end = rows[0][0].start, rows[-1][-1].stop
    opening, closing, value = old[:start].strip(), old[end:].strip(), value.strip()
    is_whole = use.section.extent == range(len(old))
    if placement.doubts or not (is_whole and value.startswith(opening) and value.endswith(closing)):
        return None
    value = value[len(opening) : len(value) - len(closing)].strip()
    holes: dict[str, list[str]] = defaultdict(list)
    for index, (before, after) in enumerate(pairwise(rows)):
        filling = use.compiled.text[placement.end_of(index) : placement.starts[index + 1]]
        holes[old[before[-1].stop : after[0].start].strip()].append(filling.strip())
    signs = {hole[0] for hole, found in holes.items() if hole != found[0]}
    likely = [each for each in _DOUBLED if each[0].replace("}", "{") in signs]
    others = (list(each) for count in range(5) for each in combinations(_DOUBLED, count))
    compiled = use.compiled.text[placement.start : placement.end].split()
    for doubled in (likely, *others):
        # The way that gives the old text is the one that the program has used.
        if (again := _render(old[start:end], holes, doubled)) and again.split() == compiled:
            return _render(value, holes, doubled)
    return None


def _render(template: str, holes: dict[str, list[str]], doubled: list[str]) -> str | None:
    def shape(hole: str) -> str:
        is_word = hole.isalnum() and len(hole) < 3
        return (
            rf"\b{hole}\b"
            if is_word
            else re.escape(hole) + r"\b" * bool(re.fullmatch(r"\$\w+", hole))
        )

    shapes = [*map(re.escape, doubled), *map(shape, sorted(holes, key=len, reverse=True))]
    counts: dict[str, int] = defaultdict(int)

    def fill(found: re.Match[str]) -> str:
        if found[0] in doubled:
            return found[0][0]
        counts[found[0]] += 1
        return holes[found[0]][min(counts[found[0]], len(holes[found[0]])) - 1]

    text = re.sub("|".join(shapes) or "(?!)", fill, template)
    # Placeholders such as `%d` go by their order.
    is_ordered = (
        hole for hole, found in holes.items() if len(set(found)) > 1 or hole in ("{}", "%s", "%d")
    )
    return None if FIELD in text or any(counts[e] != len(holes[e]) for e in is_ordered) else text


def _offset(program: Program, position: int) -> int:
    """Where a position in the joined rows is in the text itself."""
    compiled: Compiled = program.compiled
    row = compiled.row_at(position)
    *before, line = program.text.split("\n")[: compiled.lines[row]]
    indent = len(line) - len(line.lstrip())
    return sum(len(each) + 1 for each in before) + indent + position - compiled.starts[row]
