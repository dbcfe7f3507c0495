"""One rank on this host, and its record."""

import contextlib
import os
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import psutil

from dap_cuda.cli.watching.identity import Identity
from dap_cuda.protocol.ranks import VERSION, Ending, Record
from dap_cuda.protocol.report import Stop
from dap_cuda.ranks.folder import Look, RunFolder
from dap_cuda.ranks.merging import is_users
from dap_cuda.targets import processes

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "tcsh", "busybox", "time", "timeout")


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

    @property
    def is_shell(self) -> bool:
        """By its executable, as a script gives the process its own name."""
        return os.path.basename(processes.link_of(self.pid, "exe")) in _SHELLS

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
        # Until when its end counts as part of the job's, at which its stack was read.
        self.keeps_stack_until = 0.0
        # Whether all that it found in its run had ended, so that it may belong to the next.
        self._has_come_late = False
        host = socket.gethostname()
        self.record = Record(VERSION, identity.rank, identity.size, host, process.pid)
        self.record.slurm_job, self.record.slurm_node = identity.slurm_job, identity.slurm_node
        self.run: RunFolder | None = None
        self._name = f"{host}.{process.pid}" if identity.rank is None else str(identity.rank)
        self._out, self._on_error = out, on_error

    def has_started(self, process: Process) -> bool:
        """Whether its script has, which may `exec` its last step."""
        return self.script in process.ancestors or self.script == process.pid != self.process.pid

    def move_to(self, process: Process) -> None:
        """For the next step of its script, which has got over any failure of the last."""
        if self.run and self.has_failed:
            with self.writing():
                self.run.remove_failure(self._name)
                if self.record.is_first:
                    self.run.give_up_first()
        self.process = process
        self.has_agent = self.has_group = self.is_over = False
        self.record = msgspec.structs.replace(
            self.record, pid=process.pid, stop=None, ending=None, groups=[], is_first=False
        )
        self.save()

    @property
    def has_failed(self) -> bool:
        return self.record.ending is not None and self.record.ending.kind != "exited"

    def end(self, ending: Ending, stop: Stop | None = None) -> None:
        """The first failure stands, but a GPU fault explains the exception that it has caused."""
        if self.has_failed and ending.kind != "fault":
            return
        self.follow_retry()
        # The failure that it was looked at for may have been got over.
        is_healthy = ending.kind == "exited" and not (self.run and self.run.wanted_look())
        if is_healthy or time.monotonic() > self.keeps_stack_until:
            if ending.kind == "exited":
                self.record.stop, self.record.groups = None, []
            elif self.record.stop and not self.record.ending:
                self.record.is_stop_earlier = True
                self.record.stop.title = "Where the program was at the last look"
        self.record.ending = ending
        if stop:
            self.show(stop)

    def show(self, stop: Stop) -> None:
        stop.pid, stop.rank = stop.pid or self.process.pid, self.identity.rank
        self.record.stop, self.record.is_stop_earlier = stop, False

    def join(self) -> RunFolder | None:
        if self.run is None:
            with self.writing():
                self.run = RunFolder.join(self._out, self.identity.job, self._name)
                self._has_come_late = self.run.has_ended(but=self._name)
                # One that was asked for before this rank began is not for it.
                self.record.look = look.id if (look := self.run.wanted_look()) else ""
        return self.run

    def follow_retry(self) -> None:
        """If the others have begun anew, it took a place that their last attempt had left empty."""
        if self.run and self._has_come_late and not self.has_failed and self.run.has_next():
            self.leave()
            self.run = None
            self.join()
            self.save()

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
            if self.run and self.run.add_failure(self._name):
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


def claim_first_together(members: list[Member]) -> None:
    """For ranks whose order is not known. Each run has its own first."""
    for member in members:
        member.claim_first()
    claimed = {each.run.path for each in members if each.run and each.record.is_first}
    for member in members:
        if member.run and member.run.path in claimed:
            member.record.is_first = True
            member.save()


def users_files(stop: Stop) -> set[str]:
    frames = [*stop.frames, *stop.python_stack, *filter(None, [stop.place])]
    return {each.path for each in frames if each.path and is_users(each)}
