"""One time that a part of a literal is in a compiled text: its lines there, in both directions."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from dap_cuda.sources.alignment import Placement
from dap_cuda.sources.compiled import Compiled
from dap_cuda.sources.literals import Literal
from dap_cuda.sources.patterns import WORD, Reading, Section


@dataclass(frozen=True)
class Origin:
    literal: Literal
    line: int
    # False if the compiled line may as well be part of a value that was put into the literal.
    is_sure: bool = True


@dataclass(frozen=True)
class Use:
    compiled: Compiled
    section: Section
    placement: Placement

    @property
    def rows(self) -> range:
        """From its first row to its last, with the values of its holes."""
        first, last = map(self.compiled.row_at, (self.placement.start, self.placement.end - 1))
        return range(first, last + 1)

    def origin(self, row: int) -> Origin | None:
        literal, placement = self.section.literal, self.placement
        for index, written in enumerate(self.reading.rows):
            for start in placement.places_of(index):
                within = row - self.compiled.row_at(start)
                if 0 <= within < len(written):
                    line = literal.line_at(written[within].start)
                    return Origin(literal, line, index not in placement.doubts)
        return None

    def values(self) -> list[tuple[str, str]]:
        """The name of each hole, and what it was filled with."""
        placement, text = self.placement, self.compiled.text
        return [
            (name, text[placement.end_of(index) : placement.starts[index + 1]].strip())
            for index, name in enumerate(self.reading.holes)
            if not {index, index + 1} & placement.doubts.keys()
        ]

    def is_hole(self, offset: int) -> bool:
        """Whether the literal has nothing but holes from `offset` to the end of its line."""
        index, within = self._row_from(offset)
        if within or index == len(self.reading.rows) or offset < self.section.start:
            return False
        literal, start = self.section.literal, self.reading.rows[index][0].start
        return literal.line_at(start) > literal.line_at(offset)

    def rows_from(self, offset: int) -> Iterator[int]:
        """The rows that the literal's line begins at, given its first character."""
        rows, placement, literal = self.reading.rows, self.placement, self.section.literal
        index, within = self._row_from(offset)
        if index == len(rows):
            return
        yield from (self.compiled.row_at(start) + within for start in placement.places_of(index))
        # The line may go on after a hole of many lines, as in `"{" + body + "y = 1;"`.
        for later in range(index + 1, len(rows)):
            if literal.line_at(rows[later][0].start) != literal.line_at(offset):
                break
            before, after = self._rows_around(later)
            opening = placement.pattern.chunks[later].text.partition("\n")[0]
            if after > before + 1 and WORD.search(opening):
                yield after

    def rows_of_hole(self, offset: int) -> list[int] | None:
        """The row that a hole's value begins at, if it has any. None if that cannot be told."""
        index, _ = self._row_from(offset)
        if not index:
            return None
        before, after = self._rows_around(index)
        if after <= before + 1:
            return []
        lines, value = self.compiled.lines, self.section.literal.value
        start, end = self.reading.rows[index - 1][-1].stop, self.reading.rows[index][0].start
        if "\n" not in value[start:end].strip():
            return [before + 1]
        # Of several holes, one can be found only if those before it are sure to be a line each.
        row = self.compiled.row_of(lines[before] + value.count("\n", start, offset))
        if lines[after] - lines[before] == value.count("\n", start, end):
            return [] if row is None else [row]
        return None if row is None or value[start:offset].strip() else [row]

    @property
    def reading(self) -> Reading:
        return next(r for r in self.section.readings if r.pattern == self.placement.pattern)

    def _row_from(self, offset: int) -> tuple[int, int]:
        """The first chunk, and the first row of it, to end after an offset in the literal."""
        rows = self.reading.rows
        index = bisect_right(rows, offset, key=lambda written: written[-1].stop)
        written = rows[index] if index < len(rows) else ()
        return index, bisect_right(written, offset, key=lambda row: row.stop)

    def _rows_around(self, index: int) -> tuple[int, int]:
        """The rows on either side of the hole before a chunk."""
        placement, row_at = self.placement, self.compiled.row_at
        return row_at(placement.end_of(index - 1) - 1), row_at(placement.starts[index])
