"""Groups the ranks by their stacks, and tells the one that failed from those that followed."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.protocol.ranks import Ending, Record
from dap_cuda.protocol.report import Frame, Group, Stop
from dap_cuda.ranks import collectives
from dap_cuda.ranks.reading import Ranks
from dap_cuda.ranks.words import agreeing, at, counted, named, sentence

# Such an end may be a rank's own failure, or its answer to another's. The likelier cause is first.
UNEXPLAINED = ("status", "gone")
_MOST_CLAUSES = 4
_NO_ENDING = Ending("gone", "still running, or killed with its watcher")
_is_library = functools.cache(is_library_code)


@dataclass(frozen=True)
class Merged:
    groups: list[Group]
    # The ranks whose failure was their own, and no other's is known to be earlier.
    first: list[int]
    missing: list[int]
    summary: list[str]


def merge(ranks: Ranks) -> Merged:
    records = ranks.records
    causes = _causes(records)
    alike: dict[object, Group] = {}
    for rank, record in sorted(records.items()):
        inner, frames = split_stack(record.stop)
        call = collectives.call_in(record.stop, inner) if record.stop else None
        ending = record.ending or _NO_ENDING
        # With a stack, how a rank followed is of no interest.
        state = ending.text if rank in causes or not frames else ""
        state += "; its stack is from an earlier look" * bool(state and record.is_stop_earlier)
        stack = tuple((each.name, each.path, each.line) for each in frames)
        key = stack, call, state and (ending.kind if frames else state)
        alike.setdefault(key, Group([], frames, call, state)).ranks.append(rank)
    groups = sorted(
        alike.values(),
        key=lambda each: (len(each.ranks), each.ranks[0] not in causes, bool(each.collective)),
    )
    claimed = [rank for rank in causes if records[rank].is_first]
    first = sorted(claimed if len(claimed) == 1 else causes)
    missing = [rank for rank in range(ranks.size) if rank not in records]
    summary = [
        *_failures(records, causes, first),
        *_places([each for each in groups if each.ranks[0] not in causes], records),
        *collectives.from_flight_recorder(records),
        *[sentence([f"{named(missing)} left nothing"])] * bool(missing),
    ]
    return Merged(groups, first, missing, summary)


def split_stack(stop: Stop | None) -> tuple[list[Frame], list[Frame]]:
    """The frames that the user's innermost one has called, and the rest."""
    frames = [*stop.frames, *stop.python_stack] if stop else []
    start = next((at for at, each in enumerate(frames) if is_users(each)), 0)
    return frames[:start], frames[start:]


def is_on_gpu(stop: Stop) -> bool:
    """The thread of a fault may have ended, and has no focus then."""
    return bool(stop.focus or (stop.is_fault and stop.frames))


def is_users(frame: Frame) -> bool:
    # The C library's debug information has relative paths.
    return frame.path is not None and not frame.path.startswith(".") and not _is_library(frame.path)


def _causes(records: dict[int, Record]) -> set[int]:
    endings = {rank: each.ending for rank, each in records.items() if each.ending}
    own = {rank for rank, each in endings.items() if each.is_own}
    gone = {rank for rank, each in endings.items() if each.kind == "gone"}
    statuses = {each.text for each in endings.values() if each.kind == "status"}
    failed = [{rank for rank, each in endings.items() if each.text == e} for e in statuses]
    # Ray kills all of its workers, and a scheduler's signal has all ranks exit alike.
    odd = (each for ranks in (gone, *failed) if len(ranks) < len(records) for each in ranks)
    return own | {rank for rank in odd if records[rank].is_first}


def _failures(records: dict[int, Record], causes: set[int], first: list[int]) -> Iterator[str]:
    if not first:
        return
    record = records[first[0]]
    assert record.ending
    frames = [] if record.is_stop_earlier else split_stack(record.stop)[1]
    what = f"{at(next(iter(frames), None))}: {record.ending.text}"
    if first[1:]:
        yield sentence([f"{named(first)} failed, in no known order. Rank {first[0]} did{what}"])
        return
    yield sentence([f"rank {first[0]} failed first{what}"])
    if later := sorted(causes - {first[0]}):
        its = agreeing(later, "its", "their")
        yield sentence([f"{named(later)} also failed for reasons of {its} own"])


def _places(groups: list[Group], records: dict[int, Record]) -> Iterator[str]:
    # The many first, and then the odd ones.
    shown = [*groups[-1:], *groups[:-1][: _MOST_CLAUSES - 1]]
    shown.sort(key=lambda each: not each.collective)
    clauses = [_clause(each, records[each.ranks[0]].ending) for each in shown]
    if rest := sum(len(each.ranks) for each in groups) - sum(len(each.ranks) for each in shown):
        clauses.append(f"{rest:,} more elsewhere")
    if clauses:
        yield sentence(clauses)


def _clause(group: Group, ending: Ending | None) -> str:
    who, is_past = counted(group.ranks), ending is not None and ending.kind != "timeout"
    if not group.frames:
        return f"{who}: {group.state}"
    if group.collective:
        verb = "waited" if is_past else agreeing(group.ranks, "waits", "wait")
        return f"{who} {verb} in {group.collective}{at(group.frames[0])}"
    verb = agreeing(group.ranks, *(("was", "were") if is_past else ("is", "are")))
    return f"{who} {verb}{at(group.frames[0])}"
