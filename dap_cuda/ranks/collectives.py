"""Who waits in a collective, and who never came."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from dap_cuda.protocol.ranks import ProcessGroup, Record
from dap_cuda.protocol.report import Frame, Stop
from dap_cuda.ranks.words import at, counted, named, sentence

_TORCH_FILE = "/torch/distributed/distributed_c10d.py"
_TORCH = re.compile(
    r"(all_|reduce|broadcast|gather|scatter|send|recv)\w*|\w*barrier|init_process_group|new_group"
)
_NATIVE = re.compile(r"P?(MPI_[A-Z]\w+)|(nccl[A-Z]\w+)")
# mpi4py is compiled, so its calls have no frames.
_MPI4PY = re.compile(
    r"(?:comm\w*\.(?=(?:reduce|gather|scatter|recv|send)v?\()"
    r"|\.(?=(?:allreduce|allgather|alltoall|barrier|bcast)v?\())(\w+)",
    re.IGNORECASE,
)
_MOST_GROUPS = 3


def call_in(stop: Stop, inner: list[Frame]) -> str | None:
    """The collective that a stack is in. `inner` are the frames that the user's code called."""
    for frame in reversed(inner):
        if (frame.path or "").endswith(_TORCH_FILE) and _TORCH.fullmatch(frame.name):
            return frame.name
        if found := _NATIVE.match(frame.name):
            return found[1] or found[2]
    line = stop.place and next((e.text for e in stop.source if e.line == stop.place.line), "")
    found = _MPI4PY.search(line) if line and stop.python_stack[:1] == [stop.place] else None
    return found[1] if found else None


def from_flight_recorder(records: Mapping[int, Record]) -> list[str]:
    """A stack can mislead: NCCL's calls return at once, and the rank waits at a later line."""
    groups: dict[str, dict[int, ProcessGroup]] = defaultdict(dict)
    for rank, record in records.items():
        for group in record.groups:
            groups[group.name][rank] = group
    found = [text for name, members in groups.items() for text in _stuck(name, members)]
    return found[:_MOST_GROUPS]


def _stuck(name: str, members: dict[int, ProcessGroup]) -> Iterator[str]:
    pending = {rank: each.pending for rank, each in members.items() if each.pending}
    if not pending:
        return
    number = min(each.number for each in pending.values())
    calls: dict[tuple[str, str], list[int]] = defaultdict(list)
    for rank, each in pending.items():
        if each.number == number:
            calls[each.op, each.shapes].append(rank)
    absent = [rank for rank, each in members.items() if each.entered < number]
    unknown = next(iter(members.values())).size - len(members)
    if not (absent or unknown or len(calls) > 1):
        return
    clauses = [
        f"{counted(ranks)} entered {op}{f' of {shapes}' * (len(calls) > 1)}"
        + at(pending[ranks[0]].place)
        for (op, shapes), ranks in sorted(calls.items(), key=lambda each: -len(each[1]))
    ][:_MOST_GROUPS]
    clauses += [f"{named(absent)} never came"] * bool(absent)
    clauses += [f"it is not known whether {unknown:,} more did"] * bool(unknown)
    yield sentence(
        [f"in collective {number:,} of process group {name}, {clauses[0]}", *clauses[1:]]
    )
