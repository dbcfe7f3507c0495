"""A compiled text, mapped line by line to the literals that it was made of."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from dap_cuda.sources.alignment import Placement
from dap_cuda.sources.catalog import Catalog
from dap_cuda.sources.compiled import Compiled
from dap_cuda.sources.literals import Literal
from dap_cuda.sources.matching import Claim, Matcher
from dap_cuda.sources.naming import program_name
from dap_cuda.sources.patterns import WORD, Reading, Section
from dap_cuda.sources.ties import break_ties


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
        matcher = Matcher(self.compiled, catalog)
        self._claims = matcher.run()
        break_ties(self._claims, catalog, self.compiled.kernel_names)
        # As against a library's own. Generated text is the user's if they launch it by name.
        self.is_users = bool(self._claims) or any(
            matcher.is_named_in(path) for path, tier in catalog.tiers.items() if tier == 0
        )

    @property
    def is_mapped(self) -> bool:
        return bool(self._claims)

    def origins(self, line: int) -> list[Origin]:
        """Where a compiled line may have been written. It is known if there is one, and sure."""
        found = (self._origin(use, line) for use in self.uses_at(line))
        return list(dict.fromkeys(filter(None, found)))

    def uses_at(self, line: int) -> list[Use]:
        row = self.compiled.row_of(line)
        claim = None if row is None else self._owners.get(row)
        return list(_uses(claim)) if claim else []

    def uses_of(self, literal: Literal) -> list[Use]:
        return self._uses_by_literal.get(literal, [])

    def lines_for(self, literal: Literal, line: int) -> list[int]:
        """The compiled lines that a line of a literal became."""
        offset = literal.offset_of(line)
        uses = (use for use in self.uses_of(literal) if offset in use.section.extent)
        return sorted({self.compiled.lines[row] for use in uses for row in self._rows(use, offset)})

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
    def _owners(self) -> dict[int, Claim]:
        """A row that several claims share goes to the first that has a word on it."""
        compiled = self.compiled
        pieces = sorted(
            (start, start + len(chunk.text), number)
            for number, claim in enumerate(self._claims)
            for index, chunk in enumerate(claim.placement.pattern.chunks)
            for start in _starts(claim.placement, index)
        )
        owners: dict[int, Claim] = {}
        has_word: set[int] = set()
        for start, end, number in pieces:
            first, last = compiled.row_at(start), compiled.row_at(end - 1)
            owners.update(dict.fromkeys(range(first + 1, last), self._claims[number]))
            for row in {first, last} - has_word:
                span = max(start, compiled.starts[row]), min(end, compiled.starts[row + 1])
                if WORD.search(compiled.text, *span):
                    has_word.add(row)
                    owners[row] = self._claims[number]
                owners.setdefault(row, self._claims[number])
        return owners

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
