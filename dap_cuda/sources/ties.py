"""Chooses among literals that could each have made a part of a text, where there is a sign."""

from collections.abc import Callable, Hashable
from itertools import islice, takewhile

from dap_cuda.sources.catalog import Catalog
from dap_cuda.sources.claims import Claim
from dap_cuda.sources.compiled import Compiled
from dap_cuda.sources.patterns import Section

_FARTHEST = 50

Key = Callable[[Section], Hashable]


def break_ties(claims: list[Claim], catalog: Catalog, compiled: Compiled) -> None:
    """`claims` are in the order of the text. A tie that no sign breaks is left as it is."""
    if _follow_neighbours(claims, catalog):
        return
    for tier in sorted(set(catalog.tiers.values())):
        _prefer(claims, lambda each: catalog.tiers[each.literal.path], set(range(tier + 1)))
    _prefer(claims, lambda each: compiled.is_named_by(each.literal.context.names), {True})
    for key in (_whole, _function, _file):
        used = {key(claim.sure) for claim in claims if claim.sure} - {None}
        # A kernel is often compiled with a preamble from a file that has a copy of it.
        tied = [each for each in claims if key is not _file or not _is_whole_kernel(each)]
        _prefer(tied, key, used)
        _follow_neighbours(claims, catalog)


def _whole(section: Section) -> Hashable:
    """The call or the template that it is a part of."""
    literal = section.literal
    if literal.context.is_fragment:
        return literal.path, literal.context.statement
    return literal if len(section.extent) < len(literal.value) else None


def _function(section: Section) -> Hashable:
    scope = section.literal.context.scope
    return (section.literal.path, scope) if scope else None


def _file(section: Section) -> Hashable:
    return section.literal.path


def _is_whole_kernel(claim: Claim) -> bool:
    pattern = claim.placement.pattern
    return pattern.declares_kernel and pattern.is_strong


def _prefer(claims: list[Claim], key: Key, wanted: set[Hashable]) -> None:
    """Narrows each claim to the sections whose key is wanted, unless it has none."""
    # Claims share their lists, which can be long. Holding each list keeps its id from reuse.
    narrowed: dict[int, tuple[list[Section], list[Section]]] = {}
    for claim in (each for each in claims if not each.sure):
        for fit in claim.fits:
            if id(fit.sections) not in narrowed:
                passed = [each for each in fit.sections if key(each) in wanted]
                narrowed[id(fit.sections)] = fit.sections, passed
        if kept := [fit for fit in claim.fits if narrowed[id(fit.sections)][1]]:
            claim.fits = kept
            for fit in kept:
                fit.sections = narrowed[id(fit.sections)][1]


def _follow_neighbours(claims: list[Claim], catalog: Catalog) -> bool:
    """Text that is built a piece at a time is written in the order in which it is compiled.

    Returns whether no tie is left.
    """
    for direction in (1, -1):
        previous, is_settled = None, True
        for claim in claims[::direction]:
            sure = claim.sure
            if previous and not sure and not _is_whole_kernel(claim):
                _follow(claim, _could_follow(previous, direction, catalog), catalog)
                sure = claim.sure
            previous, is_settled = sure, is_settled and sure is not None
        if is_settled:
            return True
    return False


def _follow(claim: Claim, possible: list[Section], catalog: Catalog) -> None:
    found = [
        (fit, section)
        for section in possible
        for fit in claim.fits
        if fit.entry is catalog.entry_of(section)
        and (fit.sections is fit.entry.sections or section in fit.sections)
    ]
    if len(found) == 1:
        ((fit, section),) = found
        claim.fits, fit.sections = [fit], [section]


def _could_follow(section: Section, direction: int, catalog: Catalog) -> list[Section]:
    """Each one up to the first that no branch can skip, and those of the loops that this leaves."""
    possible: list[Section] = []
    shared = 0
    for other in islice(catalog.beyond(section, direction), _FARTHEST):
        if other.literal.context.is_fragment and _whole(other) != _whole(section):
            break
        possible.append(other)
        if section.blocks[: len(other.blocks)] == other.blocks:
            shared = len(other.blocks)
            break
    if shared == len(section.blocks):
        return possible
    left = [depth for depth, block in enumerate(section.blocks, 1) if block < 0 and depth > shared]
    if left:
        loop = section.blocks[: left[0]]
        earlier = islice(catalog.beyond(section, -direction), _FARTHEST)
        possible += [section, *takewhile(lambda each: each.blocks[: len(loop)] == loop, earlier)]
    return possible
