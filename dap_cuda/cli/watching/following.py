"""Keeps each rank's record in step with what its processes do."""

import contextlib
import time
from dataclasses import replace

from dap_cuda.agent.watch_format import DUMP, NOTES
from dap_cuda.cli.watching import endings
from dap_cuda.cli.watching.agent_files import (
    AgentFiles,
    Collectives,
    Count,
    Exit,
    Hello,
    Joined,
    Leaving,
    Note,
    NotedGroup,
    Raised,
    frames_of,
)
from dap_cuda.cli.watching.identity import Identity, identity_in
from dap_cuda.cli.watching.member import Member, Process, claim_first_together
from dap_cuda.cli.watching.members import Members
from dap_cuda.protocol.ranks import Ending, Pending, ProcessGroup
from dap_cuda.protocol.report import Frame, Stop
from dap_cuda.ranks.merging import UNEXPLAINED, is_users
from dap_cuda.targets import processes
from dap_cuda.targets.launchers import is_launcher


class Follower:
    def __init__(self, files: AgentFiles, members: Members, root: Process) -> None:
        self._files, self._members, self._root = files, members, root
        self._alone = members.alone()
        self._agents: dict[int, tuple[Process, Identity]] = {}
        # By process: how many collectives it has entered, and how often it has described them.
        self.counts: dict[int, int] = {}
        self.answers: dict[int, int] = {}
        # The processes that have raised an exception, or are exiting.
        self.ending: set[int] = set()
        # Those that have begun to exit, with their status if that was known by then.
        self._statuses: dict[int, int | None] = {}
        # With the time at which it was read.
        self._leaving: dict[int, tuple[Leaving, float]] = {}
        # Of processes that are no ranks: their exceptions, and where the latest has failed.
        self._raised: dict[int, Raised] = {}
        self._last_other: tuple[Ending, Frame] | None = None
        # The latest Python process that no other has started.
        self._last_step = 0
        # Those that have ended with no cause since the last poll.
        self._unexplained: list[Member] = []
        self.hellos: dict[int, Hello] = {}
        self.root_status: int | None = None
        self.knows_root_status = True

    def follow(self) -> None:
        for pid in self._files.pids_with(NOTES):
            self._read_notes(pid)
        self._notice_deaths()
        self._claim_for_unexplained()
        for pid in [pid for pid, (process, _) in self._agents.items() if not process.is_alive]:
            if not (self._members.of(pid) or self._files.path(DUMP, pid).exists()):
                self._read_notes(pid)
                self._note_other(pid)
                self._forget(pid)

    def _claim_for_unexplained(self) -> None:
        """Last, since a launcher kills the other ranks within a poll of a rank's failure."""
        if not self._unexplained:
            return
        # That rank may have been checked just before it died.
        self._notice_deaths()
        ended, self._unexplained = self._unexplained, []
        for kind in UNEXPLAINED:
            claim_first_together(
                [e for e in ended if e.record.ending and e.record.ending.kind == kind]
            )

    def _note_other(self, pid: int) -> None:
        hello = self.hellos.get(pid)
        if pid == self._last_step and hello and not _is_launcher(hello.words):
            raised = self._raised.get(pid)
            ending, stop = (
                endings.of_exception(raised) if raised else self._how_it_ended(pid, False)
            )
            if place := next(filter(is_users, stop.python_stack if stop else []), None):
                self._last_other = ending, place

    def _read_notes(self, pid: int) -> None:
        for note in self._files.new_notes(pid):
            self._on_note(pid, note)

    def find_native(self) -> None:
        """Programs that are not Python say nothing of themselves."""
        for pid in [self._root.pid, *processes.descendants(self._root.pid)]:
            words = processes.read_proc(pid, "cmdline").decode(errors="replace").split("\0")
            if self._files.path(NOTES, pid).exists():
                # Before its children are seen.
                self._read_notes(pid)
            elif words[0] and not _is_launcher(words):
                variables = processes.parse_environment(processes.read_proc(pid, "environ"))
                if (identity := identity_in(variables)).rank is not None:
                    process = Process(pid)
                    self._members.add_native(self._members.inherited(identity, process), process)
                elif pid == self._root.pid:
                    self._members.add_native(self._alone, self._root)

    def member_for(self, process: Process) -> Member:
        """Of a process that has faulted, which may have ended before it was seen."""
        known = self._agents.get(process.pid, (process, None))[0]
        members = list(self._members)
        only = members[0] if len(members) == 1 else None
        return self._members.holding(known) or only or self._members.add_stray(self._alone, process)

    def _on_note(self, pid: int, note: Note) -> None:
        if isinstance(note, Hello):
            self._on_hello(pid, note)
        elif isinstance(note, Joined):
            self._on_group(pid, note)
        elif isinstance(note, Leaving):
            self._leaving[pid] = note, time.monotonic()
        elif isinstance(note, Count):
            self.counts[pid] = note.count
        elif isinstance(note, Collectives):
            self.answers[pid] = self.answers.get(pid, 0) + 1
            if member := self._members.of(pid):
                member.record.groups = list(map(_group, note.groups))
                member.save()
        else:
            self.ending.add(pid)
            if isinstance(note, Exit):
                self._statuses[pid] = note.status
            elif member := self._members.of(pid):
                self.end(member, *endings.of_exception(note))
            elif pid in self._agents:
                self._raised[pid] = note

    def _on_hello(self, pid: int, hello: Hello) -> None:
        identity, process = identity_in(hello.variables), Process(pid, hello.parent)
        identity = self._members.inherited(identity, process)
        if hello.rank is not None:
            identity = replace(identity, rank=hello.rank, size=hello.size)
        if hello.job:
            identity = replace(identity, launch=hello.job)
        self._agents[pid], self.hellos[pid] = (process, identity), hello
        if self.hellos.keys().isdisjoint(process.ancestors):
            self._last_step, self._last_other = pid, None
        if _is_launcher(hello.words):
            return
        is_alone = identity.rank is None and not hello.job
        # It may take the place of one that has just ended.
        self._notice_deaths(but=pid)
        member = self._members.add_python(self._alone if is_alone else identity, process, False)
        if member and hello.job:
            member.is_in_job = identity.rank is None
            member.join()
            member.save()

    def _on_group(self, pid: int, note: Joined) -> None:
        # A forked process has said no hello.
        known = self._agents.get(pid) or self._agents.get(note.parent)
        identity = replace(known[1] if known else Identity(), rank=note.rank, size=note.size)
        identity = self._members.in_group(identity, process := Process(pid, note.parent))
        self._agents[pid] = process, identity
        self._notice_deaths(but=pid)
        self._members.add_python(identity, process, True)

    def _notice_deaths(self, but: int = 0) -> None:
        for member in self._members:
            pid = member.process.pid
            is_early = pid == self._root.pid and self.knows_root_status and self.root_status is None
            if member.is_over or is_early or pid == but or member.process.is_alive:
                continue
            member.is_over = True
            # It may have written more since they were read.
            self._read_notes(pid)
            self.end(member, *self._how_it_ended(pid, member.has_group))
            self._last_other = None

    def _how_it_ended(self, pid: int, has_group: bool) -> tuple[Ending, Stop | None]:
        death = self._files.death_of(pid)
        ending, stop = (
            endings.of_signal(death, has_group) if death else (self._ending_of(pid), None)
        )
        leaving, seen = self._leaving.get(pid, (None, 0.0))
        if leaving and leaving.cause and time.monotonic() - seen < endings.ENDING_SECONDS:
            # Its launcher may have ended it on its way out.
            is_cut_short = ending.kind in ("signal", "gone") and not ending.is_own
            if is_cut_short or ending in (endings.of_status(leaving.status), endings.EXITED):
                return endings.of_leaving(leaving)
        return ending, stop

    def _ending_of(self, pid: int) -> Ending:
        own = self.root_status if pid == self._root.pid else None
        for status in (own, self._statuses.get(pid), self._files.status_of(pid)):
            if status is not None:
                return endings.of_status(status)
        if pid in self._agents:
            return endings.EXITED if pid in self._statuses else endings.VANISHED
        return endings.ENDED

    def notice_failing_exit(self, member: Member) -> None:
        """An exit can hang, as MPI_Finalize waits for the other ranks."""
        leaving = self._leaving.get(pid := member.process.pid, (None,))[0]
        if leaving and leaving.status and pid in self._statuses:
            self.end(member, *endings.of_leaving(leaving))

    def finish(self, has_timed_out: bool) -> None:
        """The job can fail with no rank seen to: in a program that is not Python, or after them."""
        if not (has_timed_out or self.root_status):
            return
        job = endings.TIMED_OUT if has_timed_out else endings.of_status(self.root_status or 0)
        is_unexplained = not any(each.has_failed for each in self._members)
        for member in self._members:
            own = member.record.ending
            if own is endings.ENDED and self.root_status and not has_timed_out:
                member.end(endings.of_failed_launcher(self.root_status))
            elif own and is_unexplained:
                member.end(endings.before_failure(own, job, self._last_other))
                if member.script == self._root.pid and (job.is_own or job.kind in UNEXPLAINED):
                    member.claim_first()
            member.save()

    def end(self, member: Member, ending: Ending, stop: Stop | None = None) -> None:
        member.end(ending, stop)
        # Alone, an exception needs no more than its traceback.
        if ending.kind == "signal" and stop:
            member.join()
        if member.record.ending is ending and ending.is_own:
            member.claim_first()
        elif member.record.ending is ending and ending.kind in UNEXPLAINED:
            self._unexplained.append(member)
        member.save()

    def _forget(self, pid: int) -> None:
        del self._agents[pid]
        self.ending.discard(pid)
        for each in (
            self._statuses,
            self._leaving,
            self._raised,
            self.hellos,
            self.counts,
            self.answers,
        ):
            each.pop(pid, None)
        with contextlib.suppress(OSError):
            self._files.forget(pid)


def _is_launcher(words: list[str]) -> bool:
    return any(map(is_launcher, words[:3]))


def _group(noted: NotedGroup) -> ProcessGroup:
    pending = None
    if each := noted.pending:
        place = next(filter(is_users, frames_of(each.frames)), None)
        pending = Pending(each.number, each.op, each.shapes, place)
    return ProcessGroup(noted.name, noted.size, noted.entered, pending)
