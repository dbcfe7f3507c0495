"""A compiled text, mapped line by line to the literals that it was made of."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from dap_cuda.sources.catalog import Catalog
from dap_cuda.sources.claims import Claim
from dap_cuda.sources.compiled import Compiled
from dap_cuda.sources.literals import Literal, SourceFile
from dap_cuda.sources.matching import match
from dap_cuda.sources.naming import original_of, program_name
from dap_cuda.sources.patterns import WORD
from dap_cuda.sources.uses import Origin, Use


class Program:
    def __init__(self, text: str, catalog: Catalog) -> None:
        self.text = text
        self.name = program_name(text)
        self.catalog = catalog
        # Another than `name` for a twin.
        self.original_name = program_name(original_of(text))
        self.compiled = Compiled(original_of(text))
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
        row = self.compiled.row_of(line)
        found = (use.origin(row or 0) for use in self.uses_at(line))
        return list(dict.fromkeys(filter(None, found)))

    def uses_at(self, line: int) -> list[Use]:
        row = self.compiled.row_of(line)
        owners = [] if row is None else self._owners(row)
        return [use for claim in owners for use in self._uses(claim)]

    def files_used(self) -> list[SourceFile]:
        """Those that have a literal which went into it."""
        files = self.catalog.files.values()
        return [each for each in files if any(map(self.uses_of, each.literals))]

    def uses_of(self, literal: Literal) -> list[Use]:
        return self._uses_by_literal.get(literal, [])

    def lines_for(self, literal: Literal, line: int) -> list[int]:
        """The compiled lines that a line of a literal became."""
        wanted = Origin(literal, line)
        rows = (row for rows in self._rows_for(literal, line) for row in rows or [])
        return sorted({self._own_line(row, wanted) for row in rows})

    def has_lost(self, literal: Literal, line: int) -> bool:
        """Whether the line is a placeholder whose text cannot be told from its neighbours'."""
        return None in self._rows_for(literal, line)

    def landing(self, literal: Literal, line: int, compiled_line: int) -> int | None:
        """The line to show for a breakpoint that cuda-gdb put at `compiled_line`.

        None if it has slid out of the literal, as one on a line with no code can.
        """
        for origin in self.origins(compiled_line):
            if origin.literal is literal:
                return origin.line
        row = self.compiled.row_of(compiled_line)
        return line if any(row in use.rows for use in self.uses_of(literal)) else None

    def _rows_for(self, literal: Literal, line: int) -> Iterator[list[int] | None]:
        offset = literal.offset_of(line)
        for use in (each for each in self.uses_of(literal) if offset in each.section.extent):
            if not use.is_hole(offset):
                yield list(use.rows_from(offset))
            # A string that is written on the same line is the hole's value, and has its own place.
            elif len(self.catalog.files[literal.path].literals_at(line)) == 1:
                yield use.rows_of_hole(offset)

    def _own_line(self, row: int, wanted: Origin) -> int:
        """A line of the file may only finish one compiled line, as in `";\\n y = 1"`."""
        lines = self.compiled.lines[row : row + 2]
        return next((each for each in lines if wanted in self.origins(each)), lines[0])

    def _uses(self, claim: Claim) -> Iterator[Use]:
        fits = claim.fits
        return (Use(self.compiled, each, fit.placement) for fit in fits for each in fit.sections)

    @cached_property
    def _uses_by_literal(self) -> dict[Literal, list[Use]]:
        uses = defaultdict(list)
        for use in (use for claim in self._claims for use in self._uses(claim)):
            uses[use.section.literal].append(use)
        return uses

    @cached_property
    def _pieces(self) -> list[tuple[int, int, int]]:
        """The end, start and claim of each chunk, in order. Only those in doubt overlap."""
        return sorted(
            (start + len(chunk.text), start, number)
            for number, claim in enumerate(self._claims)
            for index, chunk in enumerate(claim.placement.pattern.chunks)
            for start in claim.placement.places_of(index)
        )

    def _owners(self, row: int) -> list[Claim]:
        """A row that several claims share goes to the first that has a word on it."""
        low, high = self.compiled.starts[row : row + 2]
        here = []
        for index in range(bisect_left(self._pieces, (low + 1,)), len(self._pieces)):
            end, start, number = self._pieces[index]
            if start >= high:
                break
            here.append((max(start, low), min(end, high), number))
        worded = [each for each in here if WORD.search(self.compiled.text, *each[:2])]
        first, last, _ = min(worded or here, default=(0, 0, 0))
        numbers = (number for start, end, number in here if start < last and first < end)
        return [self._claims[number] for number in dict.fromkeys(numbers)]
