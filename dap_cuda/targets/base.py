"""What the session needs from any kind of debuggee."""

import asyncio
import contextlib
import os
import signal
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dap_cuda.errors import UserError
from dap_cuda.gdb.commands import Gdb
from dap_cuda.gdb.problems import has_gpu
from dap_cuda.gdb.records import Stop
from dap_cuda.linux import system
from dap_cuda.linux.host_map import HostMap, host_map_of
from dap_cuda.targets.context import Context
from dap_cuda.targets.processes import is_dead, link_of
from dap_cuda.targets.signals import (
    process_awaits,
    runs_uninterrupted,
    threads_awaiting,
)
from dap_cuda.targets.watchdog import stopping_signal, would_take_sigint
from dap_cuda.targets.watchdog_link import WatchdogLink

_HEED_SECONDS = 0.25
_MOST_REPEATS = 3


class Target(ABC):
    """`program` is the executable or script, if known. `cwd` is where sources are looked for."""

    program: str
    cwd: str
    # Folders as built, to folders here, besides those of the configuration.
    source_map: Mapping[str, str] = {}
    # Where else compiled texts may have been put.
    text_folders: Sequence[str] = ()
    is_live = True
    pid: int | None = None
    executable = ""
    # It was running before the debug session, and must be running after it.
    is_attached = False
    is_worker = False
    # A worker, or a launcher or script whose work is done by other processes.
    is_one_of_many = False
    # It is yet to reach `main`.
    is_at_start = False
    # Whether the stop that `start` returns is for the user to see.
    shows_first_stop = False
    # Whether a launching thread waits for its kernel, and whether the environment decides that.
    blocks_launches = sets_launch_blocking = False
    is_python = False
    has_called_driver = False
    # `dap-cuda run` has started it, and it has that command's streams and process group.
    has_caller = False
    # It runs without debugging, or has been asked to end. Only a pause is shown.
    never_stops = False
    # The next SIGINT is not an interrupt, but the program's.
    is_sent_sigint = False
    exit_code: int | None = None
    # Where the agent in the program keeps its files, if there is one.
    agent_folder: Path | None = None
    # Each of these is "" if there is no such obstacle.
    why_no_debugpy = "Only a program that dap-cuda starts here can take breakpoints in Python code."
    why_no_agent = "dap-cuda can reach into Python only in a program that it starts here"
    why_no_interrupt = ""
    # Whether its workers can take Python breakpoints, even if it cannot.
    lends_debugpy = False
    # The libraries that keep their kernels in the user's own caches.
    users_caches: Sequence[str] = ()
    # The processes that our own interrupts come from.
    interrupters: Sequence[int] = ()
    # Runs a command on the program's machine and returns its output. None if that is this one.
    run_remotely: Callable[[list[str]], Awaitable[bytes]] | None = None
    # Runs in cuda-gdb's process before the exec, in place of a plain `setsid`. A program that
    # cuda-gdb starts shares its session, and so its controlling terminal.
    enter_session: Callable[[], None] | None = None

    def __init__(self, context: Context) -> None:
        self._context = context
        self._watchdog = WatchdogLink(context)
        self._undoing: list[str] = []
        # For a stop that cuda-gdb does not report.
        self.on_stop: Callable[[Stop], None] = lambda stop: None

    @property
    def local_pid(self) -> int | None:
        return None if self.run_remotely else self.pid

    @property
    def may_be_killed(self) -> bool:
        return self.is_worker or not self.is_attached

    def detach(self) -> None:
        """Ends the debug session of an attached program."""
        self._context.end(None)

    def note_environment(self, environment: Mapping[str, str]) -> None:
        self.sets_launch_blocking = bool(environment.get("CUDA_LAUNCH_BLOCKING"))
        self.blocks_launches = environment.get("CUDA_LAUNCH_BLOCKING") == "1"

    @property
    def start_method(self) -> str:
        """In DAP's words."""
        if not self.is_attached:
            return "launch"
        return "attachForSuspendedLaunch" if self.is_at_start else "attach"

    @property
    def source_roots(self) -> list[str]:
        script = [os.path.dirname(self.program)] if self.program.endswith(".py") else []
        return [self.cwd, *script]

    @property
    def running_file(self) -> str:
        """The executable as `host_map` names it, which an exec may have changed."""
        return link_of(self.pid or 0, "exe")

    @property
    def is_dead(self) -> bool:
        """cuda-gdb does not notice that a stopped program is killed."""
        return self.pid is not None and is_dead(self.pid)

    @property
    def may_have_gpu(self) -> bool:
        return has_gpu()

    @property
    def debugger_arguments(self) -> list[str]:
        return []

    @property
    def debugger_environment(self) -> Mapping[str, str]:
        return {}

    async def open(self) -> None:
        """Comes before cuda-gdb is started."""

    def guard(self, gdb: Gdb) -> None:
        """From here on, the adapter's death leaves nothing behind."""
        self._watchdog.plan.detaches = self.is_attached
        self._watchdog.begin(gdb)

    @abstractmethod
    async def prepare(self, gdb: Gdb) -> None:
        """Does all that can fail before breakpoints are set."""

    @abstractmethod
    async def start(self, gdb: Gdb) -> Stop | None:
        """Returns the stop of a debuggee that begins stopped."""

    def on_started(self, pid: int) -> None:
        """The process exists. `start` may still be waiting, and may never return."""
        self.pid = pid

    async def insert_breakpoints(self, gdb: Gdb) -> None:
        """Sets the internal breakpoints that this kind of target needs."""

    async def earlier_kernels(self, gdb: Gdb) -> list[str]:
        """Files that may name texts which were compiled before this debug session."""
        return []

    async def examine(self, gdb: Gdb, stop: Stop) -> Stop:
        """Comes first at each stop, and fills in what its record lacks."""
        return stop

    async def survey(self, gdb: Gdb, again: bool = False) -> None:
        """Brings `host_map` up to date, where that has a cost."""

    def on_host_code(self, start: int, end: int) -> None:
        """A library has been loaded there."""

    def interrupt(self, gdb: Gdb) -> asyncio.Future[Any]:
        if not (self.pid and would_take_sigint(self.pid, system.read_file)):
            return gdb.post("-exec-interrupt")
        self.interrupt_call(gdb)
        return asyncio.ensure_future(asyncio.sleep(0))

    def interrupt_call(self, gdb: Gdb) -> None:
        """cuda-gdb reads no commands while an expression's call runs."""
        if self.pid:
            system.send_signal(self.pid, stopping_signal(self.pid, system.read_file))

    async def lost_interrupts(self) -> AsyncIterator[int]:
        """Yields the pid each time that an interrupt has come to nothing. Cancel it at the stop.

        After an interrupt that found a thread stopped, cuda-gdb discards that thread's next one.
        """
        for _ in range(_MOST_REPEATS):
            await system.sleep(_HEED_SECONDS)
            while (pid := self.local_pid) and not runs_uninterrupted(pid):
                await system.sleep(_HEED_SECONDS)
            if pid:
                yield pid

    def awaits_sigint(self) -> bool:
        return bool(self.local_pid and process_awaits(self.local_pid, signal.SIGINT))

    def notified_threads(self) -> list[int]:
        """The system's ids of the threads with a SIGURG pending: cuda-gdb's sign of GPU news."""
        return threads_awaiting(self.local_pid, signal.SIGURG) if self.local_pid else []

    @contextlib.contextmanager
    def keeping_news(self) -> Iterator[None]:
        """cuda-gdb ignores that sign during a call, and would then never hear of the GPU again."""
        notified = self.notified_threads()
        try:
            yield
        finally:
            for thread in notified:
                system.send_signal(self.pid or 0, signal.SIGURG, thread)

    def undo_at_detach(self, commands: list[str]) -> None:
        """A worker that is let go is to run at full speed, and may be debugged again.

        They come before those given earlier. With none, all are forgotten.
        """
        self._undoing = [*commands, *self._undoing] if commands else []
        if self.is_worker:
            self._watchdog.amend(last_commands=self._undoing)

    def note_call(self, is_calling: bool) -> None:
        self._watchdog.amend(is_calling=is_calling)

    async def ask_to_end(self, gdb: Gdb, number: int | None) -> None:
        """Sends this signal to a launched program. None picks one, and 0 says that it has one."""

    async def after_exit(self, stop: Stop) -> None:
        """Comes before the debug sessions of its workers are ended."""
        self.exit_code = stop.exit_code

    async def end(self, gdb: Gdb) -> None:
        """Ends cuda-gdb, and the program too unless it is attached."""
        await gdb.close()
        self._watchdog.dismiss()

    async def on_exit(self) -> None:
        self.pid = None
        await self.close()

    async def close(self) -> None:
        """Delivers the last of the program's output, and frees the rest."""

    def write_input(self, data: bytes | None) -> None:
        """Sends to the program's standard input. None is the end of it."""
        raise UserError("The program is running, and its input does not come from this console.")

    def host_map(self) -> HostMap | None:
        return host_map_of(self.pid)

    def permissions_at(self, address: int) -> str | None:
        """The host's view of an address: such as "r-xp", "" if unmapped, or None if unknown."""
        host_map = self.host_map()
        return host_map.at(address).permissions if host_map else None
