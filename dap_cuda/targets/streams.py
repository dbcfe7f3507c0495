"""The program's standard streams, which never share a pipe with MI."""

import asyncio
import codecs
import contextlib
import fcntl
import os
import struct
import termios
import tty
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from pathlib import Path

from dap_cuda.errors import UserError
from dap_cuda.gdb.problems import LONGEST_SIGN, fatal_problem
from dap_cuda.targets.context import Console

_CHUNK = 65536
# More than a pipe holds, so a stray process that keeps writing cannot delay the end for ever.
_LAST_READS = 64
# Rows and columns, where there is no window to ask.
_SIZE = struct.pack("4H", 24, 80, 0, 0)

Sink = Callable[[bytes], Awaitable[None]]


class Pump:
    """Copies from a descriptor, no faster than the sink takes it."""

    def __init__(self, descriptor: int, sink: Sink, on_problem: Callable[[str], None]) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor = descriptor
        self._sink = sink
        self._on_problem = on_problem
        self._tail = b""
        self._wake = asyncio.Event()
        self._reads_left: int | None = None
        self._task = asyncio.create_task(self._run())

    async def drain(self) -> None:
        """Delivers what has been written so far, and stops."""
        self._reads_left = _LAST_READS
        self._wake.set()
        await self._task

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        while self._reads_left != 0:
            try:
                data = os.read(self._descriptor, _CHUNK)
            except BlockingIOError:
                if self._reads_left is not None:
                    return
                self._wake.clear()
                loop.add_reader(self._descriptor, self._wake.set)
                await self._wake.wait()
                loop.remove_reader(self._descriptor)
                continue
            except OSError:
                return
            if self._reads_left:
                self._reads_left -= 1
            await self._sink(data)
            self._look_for_problems(data)
            await asyncio.sleep(0)

    def _look_for_problems(self, data: bytes) -> None:
        # The driver reports a missing back end on the program's own streams.
        text = self._tail + data
        self._tail = text[-LONGEST_SIGN:]
        if problem := fatal_problem(text.decode("latin-1")):
            self._on_problem(problem)


class Feed:
    """Writes to a descriptor without blocking, however slowly the program reads."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor = descriptor
        self._backlog = bytearray()
        self.is_ending = False

    def write(self, data: bytes) -> None:
        self._backlog += data
        self._flush()

    def end(self) -> None:
        """Closes once the backlog is written."""
        self.is_ending = True
        self._flush()

    def close(self) -> None:
        self._backlog.clear()
        self.end()

    def _flush(self) -> None:
        if self._descriptor < 0:
            return
        loop = asyncio.get_running_loop()
        loop.remove_writer(self._descriptor)
        with contextlib.suppress(OSError):
            del self._backlog[: os.write(self._descriptor, self._backlog)]
        if self._backlog:
            loop.add_writer(self._descriptor, self._flush)
        elif self.is_ending:
            os.close(self._descriptor)
            self._descriptor = -1


class Streams(ABC):
    """Where a launched program's descriptors and controlling terminal come from."""

    # Whether the program is to take the foreground of a terminal of ours.
    has_terminal = False

    def __init__(self, folder: Path, console: Console, on_problem: Callable[[str], None]) -> None:
        self._folder = folder
        self._console = console
        self._on_problem = on_problem
        self._descriptors: list[int] = []
        self._pumps: list[Pump] = []
        self._feed: Feed | None = None
        # For the program's parent, as `Target.enter_session`.
        self.enter_session: Callable[[], None] | None = None
        # The files to open over some descriptors, and their modes.
        self.redirections: list[tuple[int, str, int]] = []

    @abstractmethod
    def open(self) -> None:
        """Comes before the program's parent is started."""

    async def connect(self, cwd: str, kind: str) -> None:
        """Joins them to the editor's terminal, if they use one."""
        return

    @abstractmethod
    def write_input(self, data: bytes | None) -> None: ...

    async def drain(self) -> None:
        """Delivers the last of the output."""
        pumps, self._pumps = self._pumps, []
        await asyncio.gather(*(pump.drain() for pump in pumps))

    async def close(self) -> None:
        """Comes after the end of the program's parent, which a terminal's hangup would end."""
        descriptors, self._descriptors = self._descriptors, []
        try:
            await self.drain()
        finally:
            if self._feed:
                self._feed.close()
            for descriptor in descriptors:
                os.close(descriptor)

    def _open_terminal(self, *numbers: int) -> tuple[int, int]:
        master, slave = os.openpty()
        self._descriptors += [master, slave]
        fcntl.ioctl(master, termios.TIOCSWINSZ, _SIZE)
        self.redirections += [(number, os.ttyname(slave), os.O_RDWR) for number in numbers]
        return master, slave

    def _pump(self, descriptor: int, sink: Sink) -> None:
        self._pumps.append(Pump(descriptor, sink, self._on_problem))


class CallerStreams(Streams):
    """Those of `dap-cuda run`, which the exec wrapper gets from it. No byte passes through us."""

    def open(self) -> None:
        # Its controlling terminal and its process group are open only to those in its session.
        self.enter_session = os.setpgrp

    def write_input(self, data: bytes | None) -> None:
        raise UserError("The program reads the input of `dap-cuda run`.")


class ConsoleStreams(Streams):
    """Streams for the debug console.

    stdout is a raw terminal, so that the C library flushes each line before a breakpoint is hit.
    stdin and stderr are pipes: no byte is special, and the two outputs stay apart. There is no
    controlling terminal, so a prompt for a password falls back on stdin.
    """

    def open(self) -> None:
        master, slave = self._open_terminal(1)
        tty.setraw(slave)
        self._pump(master, self._sink("stdout"))
        errors = self._open_pipe(2)
        self._descriptors.append(errors)
        self._pump(errors, self._sink("stderr"))
        self._feed = Feed(self._open_pipe(0))

    def write_input(self, data: bytes | None) -> None:
        if self._feed is None or self._feed.is_ending:
            raise UserError("The program's input is closed.")
        if data is None:
            self._feed.end()
        else:
            self._feed.write(data)

    def _open_pipe(self, descriptor: int) -> int:
        path = self._folder / f"fd{descriptor}"
        os.mkfifo(path, 0o600)
        self.redirections.append(
            (descriptor, str(path), os.O_WRONLY if descriptor else os.O_RDONLY)
        )
        # Holding both ends means that neither side's open waits for the other.
        return os.open(path, os.O_RDWR)

    def _sink(self, category: str) -> Sink:
        decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

        async def sink(data: bytes) -> None:
            if text := decoder.decode(data):
                await self._console.program_output(category, text)

        return sink
