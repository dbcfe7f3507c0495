"""A logpoint's rows in a few lines, for the console."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy

from dap_cuda.cuda.coordinates import pad, short
from dap_cuda.launches.records.rows import Array, Rows

# Names the thread of a row, from its block and its index there.
Naming = Callable[[str, str], str]


def summary_of(parts: Sequence[Rows], naming: Naming) -> str:
    spec, count = parts[0].spec, sum(map(len, parts))
    launches = set().union(*(each.launches() for each in parts))
    head = f"Logpoint {spec} has recorded {counted(count, 'row')} in {_listed(launches)}."
    if unfinished := [each for each in parts if each.is_unfinished]:
        running = _listed(set().union(*(each.launches() for each in unfinished)))
        so_far = counted(sum(map(len, unfinished)), "row")
        head += f" That includes {so_far} so far of {running}, which has not ended."
    lines = (f"  {name}: {facts_of(parts, at, naming)}" for at, name in enumerate(spec.recorded))
    return "\n".join([head, *lines])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def number_text(value: Any) -> str:
    """For one of NumPy's scalars. It is the shortest that tells the value from its neighbours."""
    return str(value).lower().removesuffix(".0")


def _listed(launches: set[tuple[int, int]]) -> str:
    numbers = sorted(number for _, number in launches)
    if not numbers[0]:
        return f"{len(numbers):,} launch{'es' * (len(numbers) > 1)}"
    if len(numbers) == 1:
        return f"launch {numbers[0]}"
    return f"{len(numbers):,} launches, from {numbers[0]} to {numbers[-1]}"


def facts_of(parts: Sequence[Rows], at: int, naming: Naming) -> str:
    facts = _about_values([each.where(each.has(at)) for each in parts], at, naming)
    unread = [~each.has(at) for each in parts]
    if count := sum(int(each.sum()) for each in unread):
        facts.append(f"{count:,} not readable{_place_of_first(parts, unread, count, naming)}")
    return ", ".join(facts)


def _about_values(parts: Sequence[Rows], at: int, naming: Naming) -> list[str]:
    columns = [each.values[at] for each in parts]
    values = columns[0] if len(columns) == 1 else numpy.concatenate(columns)
    if values.dtype == bool and len(values):
        return [f"true in {int(values.sum()):,}", f"false in {int((~values).sum()):,}"]
    is_nan = numpy.isnan(values)
    nans = int(is_nan.sum())
    facts: list[str] = []
    if len(numbers := values[~is_nan] if nans else values):
        with numpy.errstate(all="ignore"):
            mean = numbers.mean(dtype="f8")
        low, high = number_text(numbers.min()), number_text(numbers.max())
        facts += f"min {low}", f"max {high}", f"mean {mean:.6g}"
    if nans:
        chosen = [numpy.isnan(each) for each in columns]
        facts.append(counted(nans, "NaN") + _place_of_first(parts, chosen, nans, naming))
    return facts


def _place_of_first(parts: Sequence[Rows], chosen: list[Array], count: int, naming: Naming) -> str:
    _, launch, *indices = min(filter(None, map(_first, parts, chosen)))
    place = naming(short(pad(indices[2::-1])), short(pad(indices[:2:-1])))
    return f"{', the first' * (count > 1)} in {f'launch {launch}, ' * bool(launch)}{place}"


def _first(rows: Rows, chosen: Array) -> list[int]:
    """Its keys of `Rows.order`. Threads write in no order, and sorting them all takes longer."""
    left, found = numpy.flatnonzero(chosen), []
    for key in rows.order if len(left) else ():
        values = key[left]
        found.append(int(values.min()))
        left = left[values == found[-1]]
    return found
