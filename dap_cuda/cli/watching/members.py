"""The ranks on this host, and their records."""

import contextlib
import os
import socket
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import psutil

from dap_cuda.cli.watching.identity import Identity, identity_in
from dap_cuda.cli.watching.starting import WATCHED
from dap_cuda.protocol.ranks import VERSION, Ending, Record
from dap_cuda.protocol.report import Stop
from dap_cuda.ranks.folder import Look, RunFolder
from dap_cuda.ranks.merging import is_users
from dap_cuda.targets import processes


class Process:
    """It may be dead from the start, and its id may be used again."""

    def __init__(self, pid: int, parent: int = 0) -> None:
        self.pid = pid
        # The nearest first.
        self.ancestors = [parent]
        self._process = None
        with contextlib.suppress(psutil.Error):
            self._process = psutil.Process(pid)
            self.ancestors = [*(each.pid for each in self._process.parents()), parent]

    @property
    def is_alive(self) -> bool:
        with contextlib.suppress(psutil.Error):
            if self._process and self._process.is_running():
                # Its first thread can be a zombie while the others live.
                is_zombie = self._process.status() == psutil.STATUS_ZOMBIE
                return not is_zombie or self._process.num_threads() > 1
        return False

    def family(self) -> list[psutil.Process]:
        """Itself first."""
        with contextlib.suppress(psutil.Error):
            if self._process and self.is_alive:
                return [self._process, *self._process.children(recursive=True)]
        return []

    def send_signal(self, number: int) -> None:
        with contextlib.suppress(psutil.Error):
            if self._process:
                self._process.send_signal(number)


class Member:
    """A rank, or a program that has none. A script may run several processes as it, in turn."""

    def __init__(
        self, identity: Identity, process: Process, out: Path, on_error: Callable[[OSError], None]
    ) -> None:
        self.identity, self.process = identity, process
        # The outermost process that has this rank.
        self.script = process.pid
        self.has_agent = self.has_group = self.is_over = False
        # Set in a Ray job, which may have other processes though it has no ranks.
        self.is_in_job = False
        # Whether its stack is from a look at the job's end, and so outlasts its own.
        self.keeps_stack = False
        host = socket.gethostname()
        self.record = Record(VERSION, identity.rank, identity.size, host, process.pid)
        self.record.slurm_job, self.record.slurm_node = identity.slurm_job, identity.slurm_node
        self.run: RunFolder | None = None
        self._name = f"{host}.{process.pid}" if identity.rank is None else str(identity.rank)
        self._out, self._on_error = out, on_error

    def move_to(self, process: Process) -> None:
        self.process, self.has_agent = process, True
        self.has_group = self.is_over = False
        self.record = msgspec.structs.replace(
            self.record, pid=process.pid, stop=None, ending=None, groups=[]
        )

    @property
    def has_failed(self) -> bool:
        return self.record.ending is not None and self.record.ending.kind != "exited"

    def end(self, ending: Ending, stop: Stop | None = None) -> None:
        """The first failure stands, but a GPU fault explains the exception that it has caused."""
        if self.has_failed and ending.kind != "fault":
            return
        if ending.kind == "exited" and not self.keeps_stack:
            self.record.stop, self.record.groups = None, []
        self.record.ending = ending
        if stop:
            self.show(stop)

    def show(self, stop: Stop) -> None:
        stop.pid, stop.rank = stop.pid or self.process.pid, self.identity.rank
        self.record.stop = stop

    def join(self) -> RunFolder | None:
        if self.run is None:
            with self.writing():
                self.run = RunFolder.join(self._out, self.identity.job, self._name)
                # One that was asked for before this rank began is not for it.
                self.record.look = look.id if (look := self.run.wanted_look()) else ""
        return self.run

    def save(self) -> None:
        """Does nothing until it has joined a run."""
        if self.run is None:
            return
        with self.writing():
            self.run.write(self._name, self.record)
            if stop := self.record.stop:
                self.run.add_sources(users_files(stop))

    def claim_first(self) -> None:
        """The first to fail has the others looked at, before their launcher kills them."""
        with self.writing():
            if self.run and not self.record.is_first and self.run.claim_first():
                self.record.is_first = True
                self.run.ask_for(Look.new("failure"))

    def leave(self) -> None:
        if self.run:
            with self.writing():
                self.run.leave(self._name)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._on_error(error)


class Members:
    def __init__(self, out: Path, on_error: Callable[[OSError], None]) -> None:
        self._out, self._on_error = out, on_error
        self._members: dict[Identity, Member] = {}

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
        if holder and holder.has_agent and identity.rank is not None:
            own = holder.identity
            return own if (own.rank, own.size) == (identity.rank, identity.size) else identity
        return identity

    def add_native(self, identity: Identity, process: Process) -> None:
        if identity not in self._members and self._may_be_rank(identity, process):
            self._begin(identity, process)

    def add_python(self, identity: Identity, process: Process, has_group: bool) -> Member | None:
        """None if the process is only a helper of some rank's."""
        if not self._may_be_rank(identity, process):
            return None
        member = self._members.get(identity)
        if member and member.has_failed:
            # The script that ran it goes on, as to an upload. Only a new group is a new attempt.
            if member.script in process.ancestors and not has_group:
                return None
            member = None
        elif member and member.process.pid != process.pid:
            is_busy = member.has_agent and not member.is_over
            if is_busy and (member.has_group or not has_group):
                return None
            member.move_to(process)
            member.save()
        member = member or self._begin(identity, process)
        member.has_agent, member.has_group = True, has_group
        return member

    def _may_be_rank(self, identity: Identity, process: Process) -> bool:
        holder = self.holding(process)
        if holder and holder.has_group and holder.process.pid != process.pid:
            return False
        return identity.rank is not None or all(each.identity.rank is None for each in self)

    def _begin(self, identity: Identity, process: Process) -> Member:
        # Whatever starts a rank is a launcher, and no rank itself.
        holder = self.holding(process)
        if holder and holder.identity != identity and not holder.has_failed:
            self._members.pop(holder.identity).leave()
        # A restart.
        for each in self:
            if replace(each.identity, restarts=identity.restarts) == identity:
                del self._members[each.identity]
        member = self._members[identity] = Member(identity, process, self._out, self._on_error)
        member.script = _outermost(identity, process)
        if identity.rank is not None:
            member.join()
            member.save()
        return member

    def add_stray(self, alone: Identity, process: Process) -> Member:
        member = Member(alone, process, self._out, self._on_error)
        return self._members.setdefault(alone, member)


def _outermost(identity: Identity, process: Process) -> int:
    pid = process.pid
    for ancestor in process.ancestors:
        variables = processes.parse_environment(processes.read_proc(ancestor, "environ"))
        if ancestor and processes.is_dead(ancestor):
            # A launcher would have outlived its rank's start.
            return ancestor
        if identity_in(variables) != identity or WATCHED not in variables:
            break
        pid = ancestor
    return pid


def users_files(stop: Stop) -> set[str]:
    frames = [*stop.frames, *stop.python_stack, *filter(None, [stop.place])]
    return {each.path for each in frames if each.path and is_users(each)}
