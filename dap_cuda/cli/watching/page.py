"""A job's ranks, on one page."""

import textwrap
from collections.abc import Iterator

from dap_cuda.cli.headless.text import WIDTH, describe_stack, describe_stop, safe
from dap_cuda.cli.style import BOLD, DIM, YELLOW, styled
from dap_cuda.protocol.report import Group, Report, Stop
from dap_cuda.ranks.merging import Merged, is_on_gpu
from dap_cuda.ranks.reading import Ranks
from dap_cuda.ranks.words import named

_MOST_GROUPS = 5
_MOST_FRAMES = 5


def add_ranks(report: Report, ranks: Ranks, merged: Merged) -> None:
    """The one stop is that of the rank which is likeliest to be at fault."""
    report.groups, report.summary = merged.groups, merged.summary
    report.failed_first, report.missing_ranks = merged.first, merged.missing
    order = [*merged.first, *(group.ranks[0] for group in merged.groups)]
    stops = [stop for rank in order if (stop := ranks.records[rank].stop)]
    report.stops += sorted(stops, key=lambda each: not each.is_fault)[:1]


def describe_ranks(ranks: Ranks, merged: Merged, stops: list[Stop], is_verbose: bool) -> str:
    if ranks.size == 1 and any(each.stop for each in ranks.records.values()):
        return "".join(describe_stop(each, is_verbose) for each in stops)
    # A group shows all that there is to say of a stop in Python.
    lines = [describe_stop(each, is_verbose) for each in stops if is_on_gpu(each)] or [""]
    is_all_said = len(merged.groups) == len(merged.summary) == 1 and not merged.groups[0].frames
    for text in () if is_all_said else merged.summary:
        lines += (styled(BOLD, each) for each in textwrap.wrap(safe(text), WIDTH))
    groups = merged.groups
    if len(groups) > _MOST_GROUPS and not is_verbose:
        groups = [*groups[: _MOST_GROUPS - 1], groups[-1]]
    for group in groups:
        stop = ranks.records[group.ranks[0]].stop
        is_above = len(group.ranks) == 1 and stop is not None and is_on_gpu(stop) and stop in stops
        lines += ["", *list(_group(ranks, group, is_verbose))[: 1 if is_above else None]]
    if rest := len(merged.groups) - len(groups):
        lines += ["", styled(DIM, f"({rest:,} more groups; --verbose shows them)")]
    return "\n".join([*lines, ""])


def _group(ranks: Ranks, group: Group, is_verbose: bool) -> Iterator[str]:
    record = ranks.records[group.ranks[0]]
    who = named(group.ranks).capitalize()
    if len(group.ranks) == 1:
        who += f" (process {record.pid} on {safe(record.host)})" if record.pid else ""
    what = group.state or (f"in {group.collective}" if group.collective else "")
    yield f"{styled(BOLD, who)}: {safe(what)}" if what else styled(BOLD, who)
    rows = describe_stack(group.frames, is_verbose)
    stop = record.stop
    if stop and stop.place and stop.place in group.frames[:1]:
        line = next((each.text for each in stop.source if each.line == stop.place.line), "")
        rows[1:1] = [styled(YELLOW, f"  {safe(line.strip())}")] * bool(line)
    if len(rows) > _MOST_FRAMES + 1 and not is_verbose:
        rows[_MOST_FRAMES:] = [styled(DIM, "(more frames; --verbose shows them)")]
    yield from (f"  {row}" for row in rows)
    if stop and stop.dump and not group.frames:
        yield f"  {safe(stop.dump)}"
