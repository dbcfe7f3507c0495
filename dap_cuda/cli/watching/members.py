"""Which of the job's processes on this host are its ranks."""

import os
import socket
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import psutil

from dap_cuda.cli.watching.identity import Identity, identity_in
from dap_cuda.cli.watching.member import Member, Process
from dap_cuda.cli.watching.starting import WATCHED
from dap_cuda.targets import processes


class Members:
    def __init__(self, out: Path, on_error: Callable[[OSError], None]) -> None:
        self._out, self._on_error = out, on_error
        self._members: dict[Identity, Member] = {}
        # Those of whatever has started a rank. Its other children have them too.
        self._of_launchers: set[Identity] = set()

    def __iter__(self) -> Iterator[Member]:
        return iter(list(self._members.values()))

    def of(self, pid: int) -> Member | None:
        return next((each for each in self if each.process.pid == pid), None)

    def holding(self, process: Process) -> Member | None:
        inside = (each for each in self if each.process.pid in process.ancestors)
        return self.of(process.pid) or next(inside, None)

    def alone(self) -> Identity:
        """For a program that is no part of a job."""
        return Identity(
            launch=f"{socket.gethostname()} {psutil.Process(os.getpid()).create_time()}"
        )

    def inherited(self, identity: Identity, process: Process) -> Identity:
        """A rank may set MASTER_PORT for itself, which makes its helpers no other job's."""
        holder = self.holding(process)
        # Whether a shell was seen in time is chance, and each host must give the job one name.
        is_helper = holder and holder.has_agent and holder.identity.has_rank_of(identity)
        return holder.identity if holder and is_helper else identity

    def in_group(self, identity: Identity, process: Process) -> Identity:
        # A rank may also join a group of some ranks, as for an evaluation.
        if (own := self.of(process.pid)) and own.identity.size and identity.size:
            is_same_size = own.identity.size == identity.size
            if own.identity.size > identity.size or (is_same_size and own.has_group):
                return own.identity
        # A rank may start the others, as in Lightning, with a MASTER_PORT that it has chosen.
        for each in self:
            is_kin = each.process.pid in process.ancestors or process.pid in each.process.ancestors
            if is_kin and each.has_group and each.identity.size == identity.size:
                return replace(each.identity, rank=identity.rank)
        return identity

    def add_native(self, identity: Identity, process: Process) -> None:
        if not (member := self._members.get(identity)):
            if self._may_be_rank(identity, process, False):
                self._begin(identity, process)
        elif member.is_over and not member.has_failed and not process.is_shell:
            # Its script goes on. Only a look tells that step from a helper in the background.
            has_script = member.script != member.process.pid
            if has_script and member.has_started(process):
                member.move_to(Process(member.script))

    def add_python(self, identity: Identity, process: Process, has_group: bool) -> Member | None:
        """None if the process is only a helper of some rank's."""
        if not self._may_be_rank(identity, process, has_group):
            return None
        member = self._members.get(identity)
        if member and member.has_failed:
            # The script that ran it goes on, as to an upload. Only a group is worth more.
            is_next_step = member.has_started(process)
            if is_next_step and not has_group:
                return None
            if is_next_step and not member.has_group:
                member.move_to(process)
            else:
                member = None
        elif member and member.process.pid != process.pid:
            is_busy = member.has_agent and not member.is_over
            if is_busy and (member.has_group or not has_group):
                return None
            member.move_to(process)
        member = member or self._begin(identity, process)
        member.has_agent, member.has_group = True, has_group
        return member

    def _may_be_rank(self, identity: Identity, process: Process, has_group: bool) -> bool:
        holder = self.holding(process)
        if holder and holder.has_group and holder.process.pid != process.pid:
            own = holder.identity
            return has_group and identity.size == own.size and identity.rank != own.rank
        if identity in self._of_launchers and not has_group:
            return False
        return identity.rank is not None or all(each.identity.rank is None for each in self)

    def _begin(self, identity: Identity, process: Process) -> Member:
        script, outer = _started_by(identity, process)
        holder = self.holding(process)
        if holder and holder.identity != identity and not holder.has_failed:
            outer.add(holder.identity)
        # Whatever starts a rank is a launcher, and no rank itself, unless it is in the group too.
        for each in self:
            is_rank = each.has_group and each.process.pid != process.pid
            if each.identity in outer and not is_rank:
                self._members.pop(each.identity).leave()
        self._of_launchers |= {each for each in outer if each.rank is not None}
        # A restart.
        for each in self:
            if replace(each.identity, restarts=identity.restarts) == identity:
                del self._members[each.identity]
        member = self._members[identity] = Member(identity, process, self._out, self._on_error)
        member.script = script
        if identity.rank is not None:
            member.join()
            member.save()
        return member

    def add_stray(self, alone: Identity, process: Process) -> Member:
        member = Member(alone, process, self._out, self._on_error)
        return self._members.setdefault(alone, member)


def _started_by(identity: Identity, process: Process) -> tuple[int, set[Identity]]:
    """The outermost process that has this rank, and the identities of the job's others above it."""
    script, is_in_script, outer = process.pid, True, set[Identity]()
    for ancestor in process.ancestors:
        variables = processes.parse_environment(processes.read_proc(ancestor, "environ"))
        if ancestor and is_in_script and processes.is_dead(ancestor):
            # A launcher would have outlived its rank's start.
            return ancestor, outer
        if WATCHED not in variables:
            break
        outer |= {own := identity_in(variables)} - {identity}
        is_in_script &= own.has_rank_of(identity)
        script = ancestor if is_in_script else script
    return script, outer
