"""Decides which parts of a compiled text came from which patterns.

A pattern counts only if all of it is there. Strong ones are placed first, the largest first. A weak
one, such as a single statement, could be in any kernel, so it needs a second sign.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from dap_cuda.sources.alignment import Aligner, Placement
from dap_cuda.sources.catalog import Catalog, Entry
from dap_cuda.sources.compiled import Compiled
from dap_cuda.sources.literals import is_named
from dap_cuda.sources.patterns import Pattern, Section

# A strong pattern that explains this much of what a larger one does is as likely.
_RIVAL_SHARE = 0.8
_LIBRARY_KERNEL = re.compile(r"cupyx?_|DeviceReduce|DeviceSegmented")
# Words of the texts in which CuPy and PyTorch's jiterator wrap a user's fragment.
_WRAPPER_SIGNS = ("CUPY_FOR", "_type_reduce", "ERROR_UNSUPPORTED_CAST")
_HOMES_TRIED = 8

# A file, and a scope in it.
Home = tuple[str, int]


@dataclass(eq=False)
class Fit:
    """`sections` are those of the entry that may be the origin."""

    entry: Entry
    placement: Placement
    sections: list[Section]


@dataclass(eq=False)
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


class Matcher:
    def __init__(self, compiled: Compiled, catalog: Catalog) -> None:
        self._compiled = compiled
        self._catalog = catalog
        self._taken = bytearray(len(compiled.text))
        self._by_rows: dict[tuple[int, int], Claim] = {}
        self.claims: list[Claim] = []
        names = compiled.kernel_names
        self._is_librarys = bool(names) and all(map(_LIBRARY_KERNEL.match, names))
        self._is_wrapped = any(sign in compiled.rows_with for sign in _WRAPPER_SIGNS)
        self._naming: dict[str, bool] = {}

    def run(self) -> list[Claim]:
        entries = self._catalog.entries_for(self._compiled.rows_with.keys())
        fits = [fit for entry in entries for fit in self._fits(entry, None)]
        fits.sort(key=lambda fit: (not fit.placement.is_balanced, -fit.placement.pattern.size))
        self._place_strong([fit for fit in fits if fit.placement.pattern.is_strong])
        self._place_weak([fit for fit in fits if not fit.placement.pattern.is_strong])
        return sorted(self.claims, key=lambda claim: claim.placement.start)

    def is_named_in(self, path: str) -> bool:
        """Whether a file quotes a kernel's name, as it must to launch one."""
        if path not in self._naming:
            names = self._catalog.files[path].names
            kernels = self._compiled.kernel_names
            self._naming[path] = (
                not names.isdisjoint(kernels)
                if self._is_librarys or len(kernels) > len(names)
                else any(is_named(kernel, names) for kernel in kernels)
            )
        return self._naming[path]

    def _fits(self, entry: Entry, taken: bytearray | None) -> list[Fit]:
        """Each place gets the first reading that fits there."""
        found: dict[int, Placement] = {}
        for is_balanced in (True, False):
            for pattern in entry.patterns:
                if is_balanced or (pattern.is_strong and len(pattern.chunks) > 1):
                    for each in Aligner(self._compiled, pattern, is_balanced, taken).placements():
                        found.setdefault(self._compiled.row_at(each.start), each)
            if found:
                break
        return [Fit(entry, each, entry.sections) for each in found.values()]

    def _place_strong(self, fits: list[Fit]) -> None:
        retried: set[Entry] = set()
        for fit in fits:
            if not (self._place(fit) or fit.entry in retried or len(fit.placement.starts) == 1):
                # It may have been aligned with text that belongs to the value of one of its holes.
                retried.add(fit.entry)
                for again in self._fits(fit.entry, self._taken):
                    if again.placement.pattern.is_strong:
                        self._place(again)
        for claim in self.claims:
            for placement in (fit.placement for fit in claim.fits if fit.placement.doubts):
                pattern, is_balanced = placement.pattern, placement.is_balanced
                Aligner(self._compiled, pattern, is_balanced, self._taken).settle(placement)
            self._take(claim.placement.sure_spans())
            for index, starts in claim.placement.doubts.items():
                size = len(claim.placement.pattern.chunks[index].text)
                self._take([(start, start + size) for start in starts])

    def _place_weak(self, fits: list[Fit]) -> None:
        fits = [fit for fit in fits if self._is_delimited(fit.placement)]
        homes = {_home(each) for claim in self.claims for each in claim.fits[0].sections}
        entries = {fit.entry for fit in fits}
        files = {each.literal.path for entry in entries for each in entry.sections}
        near = {path for path, _ in homes} | set(filter(self.is_named_in, files))
        # CuPy's default name is all that a call with its arguments in variables gives.
        if near or self._compiled.kernel_names == ["kernel"]:
            near |= {path for path in files if self._catalog.tiers[path] == 0}
        waiting: dict[int, list[Fit]] = defaultdict(list)

        # An entry can have as many fits as sections, so each answer is kept.
        @cache
        def stands_alone(entry: Entry, pattern: Pattern, fills_lines: bool) -> bool:
            sections = (each for each in entry.sections if self._may_be_here(each, homes))
            return any(self._stands_alone(each, pattern, fills_lines, near) for each in sections)

        @cache
        def is_vouched_for(entry: Entry, pattern: Pattern, homes_known: int) -> bool:
            return self._is_vouched_for(entry, pattern, homes)

        for fit in fits:
            if stands_alone(fit.entry, fit.placement.pattern, self._fills_lines(fit.placement)):
                self._place(fit)
            else:
                for row in set(self._rows(fit.placement)):
                    waiting[row].append(fit)
        # The list grows as it is read: each new claim can vouch for its own neighbours.
        for claim in self.claims:
            if len(found := set(map(_home, claim.fits[0].sections[:_HOMES_TRIED]))) == 1:
                homes |= found
            for row in self._rows_beside(claim.placement):
                for fit in waiting.get(row, ()):
                    pattern = fit.placement.pattern
                    if not self._is_placed(fit) and is_vouched_for(fit.entry, pattern, len(homes)):
                        self._place(fit)
        for fit in (fit for fits in waiting.values() for fit in fits):
            if not self._is_placed(fit):
                self._join(fit)

    def _may_be_here(self, section: Section, homes: set[Home]) -> bool:
        context, kernels = section.literal.context, self._compiled.kernel_names
        if context.is_fragment and (context.names or self._is_librarys):
            return any(is_named(kernel, context.names) for kernel in kernels)
        starts_kernel = section.readings[0].pattern.declares_kernel
        return not context.is_bound_to_scope or starts_kernel or _home(section) in homes

    def _stands_alone(
        self, section: Section, pattern: Pattern, fills_lines: bool, near: set[str]
    ) -> bool:
        if section.literal.context.is_fragment:
            return self._is_wrapped or fills_lines
        if pattern.declares_kernel:
            return not (self._is_wrapped or self._is_librarys)
        return fills_lines and pattern.own_words >= 2 and section.literal.path in near

    def _is_vouched_for(self, entry: Entry, pattern: Pattern, homes: set[Home]) -> bool:
        """For a fit that touches a claim."""
        has_words = pattern.own_words > 0
        return (has_words or not self._is_wrapped) and any(
            _home(each) in homes or (has_words and self._catalog.tiers[each.literal.path] == 0)
            for each in entry.sections
            if self._may_be_here(each, homes)
        )

    def _place(self, fit: Fit) -> bool:
        spans = fit.placement.sure_spans()
        if not spans or any(self._taken.find(1, *span) >= 0 for span in spans):
            return self._join(fit)
        self._take(spans)
        self.claims.append(Claim([fit]))
        self._by_rows.setdefault(self._rows(fit.placement), self.claims[-1])
        return True

    def _join(self, fit: Fit) -> bool:
        """Adds a fit to a claim on the same lines, if it explains them about as well."""
        claim = self._by_rows.get(self._rows(fit.placement))
        if claim is None:
            return False
        best, pattern = claim.placement, fit.placement.pattern
        if any(each.entry is fit.entry for each in claim.fits):
            return True
        if best.pattern.is_strong:
            is_rival = pattern.size >= _RIVAL_SHARE * best.pattern.size
        else:
            is_rival = self._fills_lines(fit.placement) or pattern.size == best.pattern.size
        if is_rival:
            claim.fits.append(fit)
        return is_rival

    def _is_placed(self, fit: Fit) -> bool:
        claim = self._by_rows.get(self._rows(fit.placement))
        return claim is not None and fit in claim.fits

    def _take(self, spans: list[tuple[int, int]]) -> None:
        for start, end in spans:
            self._taken[start:end] = b"\1" * (end - start)

    def _rows(self, placement: Placement) -> tuple[int, int]:
        return self._compiled.row_at(placement.start), self._compiled.row_at(placement.end - 1)

    def _rows_beside(self, placement: Placement) -> Iterator[int]:
        for start, end in placement.sure_spans():
            first, last = self._compiled.row_at(start), self._compiled.row_at(end - 1)
            yield from (first - 1, first, last, last + 1)

    def _surroundings(self, placement: Placement) -> tuple[str, str]:
        """The text before and after it on its lines, unless that is the value of its own holes."""
        first, last = self._rows(placement)
        text, starts, pattern = self._compiled.text, self._compiled.starts, placement.pattern
        return (
            "" if pattern.open_start else text[starts[first] : placement.start].rstrip(),
            "" if pattern.open_end else text[placement.end : starts[last + 1] - 1].lstrip(),
        )

    def _is_delimited(self, placement: Placement) -> bool:
        """So that `y = x` is not found in `y = x + 1`."""
        before, after = self._surroundings(placement)
        text = self._compiled.text[placement.start : placement.end]
        is_begun = not before or before[-1] in "(;{}" or self._is_taken(placement.start - 2)
        is_ended = not after or after[0] in ");}" or text[-1] in ";{}"
        return is_begun and (is_ended or self._is_taken(placement.end))

    def _is_taken(self, position: int) -> bool:
        return self._taken.find(1, max(position, 0), position + 2) >= 0

    def _fills_lines(self, placement: Placement) -> bool:
        before, after = self._surroundings(placement)
        return not before and not after.strip(";")


def _home(section: Section) -> Home:
    return section.literal.path, section.literal.context.scope
