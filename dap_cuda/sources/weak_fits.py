"""Places the weak patterns, such as a single statement, which could be in any kernel.

Each needs a second sign: a call that names the kernel, a file that the text is known to use, or a
neighbour in the text that is known to be the user's.
"""

from collections import defaultdict
from collections.abc import Iterable

from dap_cuda.sources.catalog import Catalog, Entry
from dap_cuda.sources.claims import Claim, Claims, Fit
from dap_cuda.sources.compiled import Compiled
from dap_cuda.sources.patterns import Pattern, Section

# A file, and a scope in it.
Home = tuple[str, int]


class WeakFits:
    def __init__(self, compiled: Compiled, catalog: Catalog, claims: Claims) -> None:
        self._compiled = compiled
        self._catalog = catalog
        self._claims = claims
        # Where the text is known to have come from, and the files that it may well use.
        self._homes = {_home(each) for claim in claims.made for each in claim.fits[0].sections}
        self._near = {path for path, _ in self._homes}
        # An entry can have as many fits as it has sections, so each verdict is kept.
        self._alone: dict[tuple[Entry, int, bool], bool] = {}
        self._vouched: dict[tuple[Entry, int, int], bool] = {}

    def place(self, fits: list[Fit]) -> None:
        fits = list(filter(self._is_delimited, fits))
        self._find_near_files(fits)
        waiting: dict[int, list[Fit]] = defaultdict(list)
        for fit in fits:
            if self._stands_alone(fit):
                self._claims.place(fit)
            else:
                first, last = fit.rows
                waiting[first].append(fit)
                if last > first:
                    waiting[last].append(fit)
        placed: set[Fit] = set()
        vouching: set[Entry] = set()
        # The list grows as it is read: each new claim can vouch for its own neighbours.
        for claim in self._claims.made if waiting else ():
            if (entry := claim.fits[0].entry) not in vouching:
                vouching.add(entry)
                if len(found := set(map(_home, entry.sections))) == 1:
                    self._homes |= found
            for row in self._rows_beside(claim):
                for fit in waiting.get(row, ()):
                    if fit not in placed and self._is_vouched_for(fit):
                        placed.add(fit)
                        self._claims.place(fit)
        for fit in (fit for fits in waiting.values() for fit in fits if fit not in placed):
            self._claims.join(fit)

    def _find_near_files(self, fits: list[Fit]) -> None:
        compiled, catalog = self._compiled, self._catalog
        files = {
            each.literal.path for entry in {fit.entry for fit in fits} for each in entry.sections
        }
        self._near |= {path for path in files if compiled.is_named_by(catalog.files[path].names)}
        # CuPy's default name is all that a call with its arguments in variables gives.
        if self._near or compiled.kernel_names == ["kernel"]:
            self._near |= {path for path in files if catalog.tiers[path] == 0}

    def _stands_alone(self, fit: Fit) -> bool:
        pattern = fit.placement.pattern
        key = fit.entry, id(pattern), fit.fills_lines
        if key not in self._alone:
            sections = filter(self._may_be_here, fit.entry.sections)
            self._alone[key] = any(self._is_sign(s, pattern, fit.fills_lines) for s in sections)
        return self._alone[key]

    def _is_sign(self, section: Section, pattern: Pattern, fills_lines: bool) -> bool:
        if section.literal.context.is_fragment:
            return self._compiled.is_wrapper or fills_lines
        if pattern.declares_kernel:
            return not (self._compiled.is_wrapper or self._compiled.has_library_names)
        return fills_lines and pattern.own_words >= 2 and section.literal.path in self._near

    def _is_vouched_for(self, fit: Fit) -> bool:
        """For a fit that touches a claim."""
        pattern = fit.placement.pattern
        key = fit.entry, id(pattern), len(self._homes)
        if key not in self._vouched:
            has_words, tiers = pattern.own_words > 0, self._catalog.tiers
            self._vouched[key] = (has_words or not self._compiled.is_wrapper) and any(
                _home(each) in self._homes or (has_words and tiers[each.literal.path] == 0)
                for each in filter(self._may_be_here, fit.entry.sections)
            )
        return self._vouched[key]

    def _may_be_here(self, section: Section) -> bool:
        context = section.literal.context
        if context.is_fragment and (context.names or self._compiled.has_library_names):
            return self._compiled.is_named_by(context.names)
        starts_kernel = section.readings[0].pattern.declares_kernel
        return not context.is_bound_to_scope or starts_kernel or _home(section) in self._homes

    def _rows_beside(self, claim: Claim) -> Iterable[int]:
        first, last = claim.fits[0].rows
        if last <= first + 1:
            return range(first - 1, last + 2)
        ends = (at for start, end in claim.placement.sure_spans() for at in (start, end - 1))
        return [self._compiled.row_at(at) + step for at in ends for step in (-1, 0, 1)]

    def _is_delimited(self, fit: Fit) -> bool:
        """So that `y = x` is not found in `y = x + 1`."""
        if fit.fills_lines:
            return True
        start, end, taken = fit.placement.start, fit.placement.end, self._claims.taken
        is_begun = (
            not fit.before or fit.before[-1] in "(;{}" or any(taken[max(start - 2, 0) : start])
        )
        is_ended = not fit.after or fit.after[0] in ");}" or self._compiled.text[end - 1] in ";{}"
        return is_begun and (is_ended or any(taken[end : end + 2]))


def _home(section: Section) -> Home:
    return section.literal.path, section.literal.context.scope
