"""A compiled text, mapped line by line to the literals that it was made of."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from dap_cuda.sources.alignment import Placement
from dap_cuda.sources.catalog import Catalog
from dap_cuda.sources.claims import Claim
from dap_cuda.sources.compiled import Compiled
from dap_cuda.sources.literals import Literal
from dap_cuda.sources.matching import match
from dap_cuda.sources.naming import program_name
from dap_cuda.sources.patterns import WORD, Reading, Section


@dataclass(frozen=True)
class Origin:
    literal: Literal
    line: int
    # False if the compiled line may as well be part of a value that was put into the literal.
    is_sure: bool = True


@dataclass(frozen=True)
class Use:
    """One time that a section of a literal is in the text."""

    section: Section
    placement: Placement

    @property
    def reading(self) -> Reading:
        return next(r for r in self.section.readings if r.pattern == self.placement.pattern)


class Program:
    def __init__(self, text: str, catalog: Catalog) -> None:
        self.text = text
        self.name = program_name(text)
        self.catalog = catalog
        self.compiled = Compiled(text)
        self._claims = match(self.compiled, catalog)
        # As against a library's own. Generated text is the user's if they launch it by name.
        self.is_users = self.is_mapped or any(
            self.compiled.is_named_by(catalog.files[path].names)
            for path, tier in catalog.tiers.items()
            if tier == 0
        )

    @property
    def is_mapped(self) -> bool:
        return bool(self._claims)

    def is_written(self, line: int) -> bool:
        """As against generated."""
        return bool(self.uses_at(line))

    def origins(self, line: int) -> list[Origin]:
        """Where a compiled line may have been written. It is known if there is one, and sure."""
        found = (self._origin(use, line) for use in self.uses_at(line))
        return list(dict.fromkeys(filter(None, found)))

    def uses_at(self, line: int) -> list[Use]:
        row = self.compiled.row_of(line)
        claim = None if row is None else self._owner(row)
        return list(_uses(claim)) if claim else []

    def uses_of(self, literal: Literal) -> list[Use]:
        return self._uses_by_literal.get(literal, [])

    def lines_for(self, literal: Literal, line: int) -> list[int]:
        """The compiled lines that a line of a literal became."""
        offset = literal.offset_of(line)
        uses = (use for use in self.uses_of(literal) if offset in use.section.extent)
        rows = (row for use in uses for row in self._rows(use, offset))
        return sorted({self._own_line(row, Origin(literal, line)) for row in rows})

    def landing(self, literal: Literal, line: int, compiled_line: int) -> int | None:
        """The line to show for a breakpoint that cuda-gdb put at `compiled_line`.

        None if it has slid out of the literal, as one on a line with no code can.
        """
        for origin in self.origins(compiled_line):
            if origin.literal is literal:
                return origin.line
        row = self.compiled.row_of(compiled_line)
        for use in self.uses_of(literal):
            first, last = map(self.compiled.row_at, (use.placement.start, use.placement.end - 1))
            if row is not None and first <= row <= last:
                return line
        return None

    def values(self, use: Use) -> list[tuple[str, str]]:
        """The name of each hole, and what it was filled with."""
        placement, text = use.placement, self.compiled.text
        return [
            (name, text[placement.end_of(index) : placement.starts[index + 1]].strip())
            for index, name in enumerate(use.reading.holes)
            if not {index, index + 1} & placement.doubts.keys()
        ]

    @cached_property
    def _uses_by_literal(self) -> dict[Literal, list[Use]]:
        uses = defaultdict(list)
        for use in (use for claim in self._claims for use in _uses(claim)):
            uses[use.section.literal].append(use)
        return uses

    @cached_property
    def _pieces(self) -> list[tuple[int, int, int]]:
        """The end, start and claim of each chunk, in order."""
        return sorted(
            (start + len(chunk.text), start, number)
            for number, claim in enumerate(self._claims)
            for index, chunk in enumerate(claim.placement.pattern.chunks)
            for start in _starts(claim.placement, index)
        )

    def _owner(self, row: int) -> Claim | None:
        """A row that several claims share goes to the first that has a word on it."""
        low, high = self.compiled.starts[row : row + 2]
        owner = None
        for index in range(bisect_left(self._pieces, (low + 1,)), len(self._pieces)):
            end, start, number = self._pieces[index]
            if start >= high:
                break
            if WORD.search(self.compiled.text, max(start, low), min(end, high)):
                return self._claims[number]
            owner = owner or self._claims[number]
        return owner

    def _own_line(self, row: int, wanted: Origin) -> int:
        """A line of the file may only finish one compiled line, as in `";\\n y = 1"`."""
        lines = self.compiled.lines[row : row + 2]
        return next((each for each in lines if wanted in self.origins(each)), lines[0])

    def _origin(self, use: Use, line: int) -> Origin | None:
        row, literal, placement = self.compiled.row_of(line), use.section.literal, use.placement
        for index, written in enumerate(use.reading.rows):
            for start in _starts(placement, index):
                within = (row or 0) - self.compiled.row_at(start)
                if 0 <= within < len(written):
                    at = literal.line_at(written[within].start)
                    return Origin(literal, at, index not in placement.doubts)
        return None

    def _rows(self, use: Use, offset: int) -> Iterator[int]:
        rows, placement = use.reading.rows, use.placement
        index = bisect_right(rows, offset, key=lambda written: written[-1].stop)
        if index == len(rows):
            return
        within = bisect_right(rows[index], offset, key=lambda written: written.stop)
        value = use.section.literal.value
        is_first_hole = index and not value[rows[index - 1][-1].stop : offset].strip()
        if is_first_hole and "\n" in value[offset : rows[index][0].start]:
            # The line is only a hole, whose value may be many lines.
            yield self.compiled.row_at(placement.end_of(index - 1)) + 1
        else:
            yield from (self.compiled.row_at(start) + within for start in _starts(placement, index))


def _uses(claim: Claim) -> Iterator[Use]:
    return (Use(section, fit.placement) for fit in claim.fits for section in fit.sections)


def _starts(placement: Placement, index: int) -> list[int]:
    return placement.doubts.get(index, [placement.starts[index]])
