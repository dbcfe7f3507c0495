"""Decides which parts of a compiled text came from which literals.

A pattern counts only if all of it is there. Strong ones are placed first, the largest first.
"""

import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager

from dap_cuda.sources.alignment import Aligner, Placement
from dap_cuda.sources.catalog import Catalog, Entry
from dap_cuda.sources.claims import Claim, Claims, Fit
from dap_cuda.sources.compiled import Compiled
from dap_cuda.sources.ties import break_ties
from dap_cuda.sources.weak_fits import WeakFits

_BEFORE_NAME = re.compile(r"__global__\s+void\Z")
_DISTINCTIVE_WORDS = 6


@contextmanager
def _no_collection() -> Iterator[None]:
    """Matching makes many objects and no cycles. Each full collection would walk the catalog."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_no_collection()
def match(compiled: Compiled, catalog: Catalog) -> list[Claim]:
    """The claims, in the order of the text."""
    entries = catalog.entries_for(compiled.rows_with.keys())
    fits = [fit for entry in entries for fit in _fits(entry, compiled, None)]
    fits.sort(key=lambda fit: (not fit.placement.is_balanced, -fit.placement.pattern.size))
    claims = Claims(len(compiled.text))
    _place_strong([fit for fit in fits if fit.placement.pattern.is_strong], compiled, claims)
    _settle_doubts(compiled, claims)
    weak = [fit for fit in fits if not fit.placement.pattern.is_strong]
    WeakFits(compiled, catalog, claims).place(weak)
    if (
        claims.made
        and all(map(_is_bare_skeleton, claims.made))
        and not _is_named(compiled, catalog)
    ):
        return []
    ordered = sorted(claims.made, key=lambda claim: claim.placement.start)
    break_ties(ordered, catalog, compiled)
    return ordered


def _is_bare_skeleton(claim: Claim) -> bool:
    """A template for any kernel at all, which a library's own would fit too."""
    pattern = claim.placement.pattern
    is_nameless = any(_BEFORE_NAME.search(chunk.text) for chunk in pattern.chunks)
    return is_nameless and pattern.own_words < _DISTINCTIVE_WORDS


def _is_named(compiled: Compiled, catalog: Catalog) -> bool:
    """A name that is put together, such as `add_float`, counts if its first part is quoted."""
    starts = {name.partition("_")[0] for name in compiled.kernel_names}
    return any(
        compiled.is_named_by(file.names) or not starts.isdisjoint(file.names)
        for file in catalog.files.values()
    )


def _fits(entry: Entry, compiled: Compiled, taken: bytearray | None) -> list[Fit]:
    """Each place gets the first reading that fits there."""
    found: dict[int, Placement] = {}
    for is_balanced in (True, False):
        for pattern in entry.patterns:
            if is_balanced or (pattern.is_strong and len(pattern.chunks) > 1):
                for each in Aligner(compiled, pattern, is_balanced, taken).placements():
                    found.setdefault(compiled.row_at(each.start), each)
        if found:
            break
    return [Fit(entry, each, compiled) for each in found.values()]


def _place_strong(fits: list[Fit], compiled: Compiled, claims: Claims) -> None:
    retried: set[Entry] = set()
    for fit in fits:
        if not (claims.place(fit) or fit.entry in retried or len(fit.placement.starts) == 1):
            # It may have been aligned with text that belongs to the value of one of its holes.
            retried.add(fit.entry)
            for again in _fits(fit.entry, compiled, claims.taken):
                if again.placement.pattern.is_strong:
                    claims.place(again)


def _settle_doubts(compiled: Compiled, claims: Claims) -> None:
    """What stays in doubt is taken too, so that no weak pattern can settle it wrongly."""
    for claim in claims.made:
        for placement in (fit.placement for fit in claim.fits if fit.placement.doubts):
            pattern = placement.pattern
            Aligner(compiled, pattern, placement.is_balanced, claims.taken).settle(placement)
            claims.take(placement.sure_spans())
            for index, starts in placement.doubts.items():
                size = len(pattern.chunks[index].text)
                claims.take([(start, start + size) for start in starts])
