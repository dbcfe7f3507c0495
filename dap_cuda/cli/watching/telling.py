"""What a watcher prints. A job may have a thousand of them, so each says little."""

import shlex

import msgspec

from dap_cuda.cli.headless.screen import Screen
from dap_cuda.cli.headless.secrets import masked
from dap_cuda.cli.watching.member import Member
from dap_cuda.cli.watching.members import Members
from dap_cuda.cli.watching.page import add_ranks, describe_ranks
from dap_cuda.protocol.ranks import Record
from dap_cuda.protocol.report import VERSION, Report, Stop
from dap_cuda.ranks.merging import merge
from dap_cuda.ranks.reading import numbered

_AGAIN = "To see this again: dap-cuda report"


class Teller:
    def __init__(self, screen: Screen, out: str) -> None:
        self._screen, self._out = screen, out
        self._report = Report(VERSION, "exited", [], None, [], None)
        self._has_shown_fault = False

    def remark(self, text: str, is_new: bool = False) -> None:
        if (text := masked(text)) not in self._report.messages:
            self._report.messages.append(text)
        elif not is_new:
            return
        self._screen.remark(text)

    def cannot_write(self, error: OSError) -> None:
        self.remark(f"Cannot write in {self._out}: {error.strerror or error}. The job runs on.")

    def is_whole(self, members: list[Member]) -> bool:
        """Whether the job has no ranks but these."""
        return len(members) >= max((each.identity.size or 0 for each in members), default=0)

    def fault(self, member: Member) -> None:
        if stop := _record_of(member).stop:
            self._report.stops.append(stop)
            is_among_first = member.identity.rank is None or stop.dump or member.run is None
            if is_among_first and not self._has_shown_fault:
                self._has_shown_fault = True
                self._screen.report(stop)

    def look(self, members: list[Member], runs_on: bool) -> None:
        self._show(
            members,
            "The job runs on. For a new look: dap-cuda report --look" if runs_on else _AGAIN,
        )

    def end(
        self, members: Members, status: int | None, has_faulted: bool, has_timed_out: bool
    ) -> Report:
        report, current = self._report, list(members)
        report.outcome = "timeout" if has_timed_out else "faulted" if has_faulted else "exited"
        if status is not None and not has_timed_out:
            report.exit_code = status if status >= 0 else 128 - status
        has_failed = status != 0 or has_faulted
        is_recorded = any(each.has_failed and (each.run or each.identity.size) for each in current)
        if has_failed and is_recorded and not has_timed_out:
            self._show(current, _AGAIN)
        return report

    def _show(self, members: list[Member], advice: str) -> None:
        ranks = numbered(list(map(_record_of, members)))
        runs = {each.run.path for each in members if each.run}
        where = shlex.quote(str(runs.pop()) if len(runs) == 1 else self._out)
        if not self.is_whole(members) or any(each.is_in_job for each in members):
            self._add([each.stop for each in ranks.records.values() if each.stop][:1])
            if any(each.record.is_first or each.identity.rank == 0 for each in members):
                self.remark(f"For the whole job: dap-cuda report {where}", is_new=True)
            return
        merged, known = merge(ranks), list(self._report.stops)
        part = Report(VERSION, "exited", [], None, [], None)
        add_ranks(part, ranks, merged)
        shown = [each for each in part.stops if each not in known]
        self._add(shown)
        for name in ("groups", "failed_first", "missing_ranks", "summary"):
            setattr(self._report, name, getattr(part, name))
        self._screen.page(lambda is_verbose: describe_ranks(ranks, merged, shown, is_verbose))
        if any(each.run for each in members):
            self.remark(f"{advice} {where}", is_new=True)

    def _add(self, stops: list[Stop]) -> None:
        self._report.stops += [each for each in stops if each not in self._report.stops]


def _record_of(member: Member) -> Record:
    """With the whole path of its dump."""
    stop = member.record.stop
    if not (stop and stop.dump and member.run):
        return member.record
    whole = msgspec.structs.replace(stop, dump=str(member.run.path / stop.dump))
    return msgspec.structs.replace(member.record, stop=whole)
