"""The parts of a compiled text that patterns have been found to explain."""

from dataclasses import dataclass

from dap_cuda.sources.alignment import Placement
from dap_cuda.sources.catalog import Entry
from dap_cuda.sources.compiled import Compiled
from dap_cuda.sources.patterns import Section

# A strong pattern that explains this much of what a larger one does is as likely.
_RIVAL_SHARE = 0.8


class Fit:
    """An entry at one place. `sections` are those of the entry that may be the origin.

    `before` and `after` are the rest of its first and last rows, unless its own holes hold that.
    """

    __slots__ = ("after", "before", "entry", "fills_lines", "placement", "rows", "sections")

    def __init__(self, entry: Entry, placement: Placement, compiled: Compiled) -> None:
        self.entry = entry
        self.placement = placement
        self.sections = entry.sections
        start, end, pattern = placement.start, placement.end, placement.pattern
        text, starts, first = compiled.text, compiled.starts, compiled.row_at(start)
        last = first if end < starts[first + 1] else compiled.row_at(end - 1)
        self.rows = first, last
        self.before = "" if pattern.open_start else text[starts[first] : start].rstrip()
        self.after = "" if pattern.open_end else text[end : starts[last + 1] - 1].lstrip()
        self.fills_lines = not self.before and not self.after.strip(";")


@dataclass(eq=False, slots=True)
class Claim:
    """A part of the text. It has several fits while it could have come from several patterns."""

    fits: list[Fit]

    @property
    def placement(self) -> Placement:
        return self.fits[0].placement

    @property
    def sure(self) -> Section | None:
        sections = self.fits[0].sections
        return sections[0] if len(self.fits) == len(sections) == 1 else None


class Claims:
    def __init__(self, size: int) -> None:
        self.made: list[Claim] = []
        # Nonzero at each character that a claim explains.
        self.taken = bytearray(size)
        self._by_rows: dict[tuple[int, int], Claim] = {}

    def place(self, fit: Fit) -> bool:
        spans = fit.placement.sure_spans()
        for start, end in spans:
            if self.taken.find(1, start, end) >= 0:
                return self.join(fit)
        if spans:
            self.take(spans)
            self.made.append(claim := Claim([fit]))
            self._by_rows.setdefault(fit.rows, claim)
        return bool(spans) or self.join(fit)

    def join(self, fit: Fit) -> bool:
        """Adds a fit to a claim on the same lines, if it explains them about as well."""
        claim = self._by_rows.get(fit.rows)
        if claim is None:
            return False
        best, pattern = claim.placement.pattern, fit.placement.pattern
        if any(each.entry is fit.entry for each in claim.fits):
            return True
        if best.is_strong:
            is_rival = pattern.size >= _RIVAL_SHARE * best.size
        else:
            is_rival = fit.fills_lines or pattern.size == best.size
        if is_rival:
            claim.fits.append(fit)
        return is_rival

    def take(self, spans: list[tuple[int, int]]) -> None:
        for start, end in spans:
            self.taken[start:end] = b"\1" * (end - start)
