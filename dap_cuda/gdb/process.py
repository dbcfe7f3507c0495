"""The cuda-gdb process: commands in, records out."""

import asyncio
import contextlib
import itertools
import os
import re
import resource
import signal
import subprocess
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from dap_cuda.errors import UserError
from dap_cuda.gdb.apart import has_ended, start_apart
from dap_cuda.mi.records import Kind, Record, Results, parse_line

# Reading the symbols of a very large program is the slowest honest answer.
ANSWER_TIMEOUT = 120.0
EXIT_TIMEOUT = 1.5
MAX_LINE_BYTES = 256 << 20
_ENDED = "The debug session has ended."
_FAILED_ACCESS = re.compile(r"Error: (?:read|write)_\w+_memory\(.*?\b(0x[0-9a-f]+)")


class GdbError(UserError):
    """cuda-gdb refused a command."""


class GdbGone(UserError):
    """cuda-gdb has exited, or was given up on."""


@dataclass
class Reply:
    record: Record
    console: str

    @property
    def error(self) -> str | None:
        if self.record.name != "error":
            return None
        message = str(self.record.results.get("msg", "cuda-gdb gave no reason.")).strip()
        if failed := _FAILED_ACCESS.match(message):
            where = " (it is not in the core dump)" if "corefile" in message else ""
            return f"Cannot access memory at address {failed[1]}{where}"
        return message

    @property
    def value(self) -> str:
        return str(self.results.get("value", "<error: a pretty-printer failed>"))

    @property
    def results(self) -> Results:
        return self.record.results


@dataclass
class _Pending:
    reply: asyncio.Future[Reply]
    console: list[str] = field(default_factory=list)


def wake_if_awaiting_child(pid: int) -> None:
    """cuda-gdb 12.9 and 13.0 can miss a SIGCHLD as they stop threads, and then wait for ever.

    One too many does no harm in that wait, as it only looks at the threads again.
    """
    with contextlib.suppress(OSError), open(f"/proc/{pid}/wchan") as file:
        if "sigsuspend" in file.read():
            os.kill(pid, signal.SIGCHLD)


class GdbProcess:
    """Commands may be pipelined; cuda-gdb answers them in order."""

    def __init__(self, trace: Callable[[str, str], None]) -> None:
        self.on_record: Callable[[Record], None] = lambda record: None
        self.on_exit: Callable[[str], None] = lambda message: None
        self._trace = trace
        self._tokens = itertools.count(1)
        self._pending: dict[int, _Pending] = {}
        self._last_words: deque[str] = deque(maxlen=6)
        self._gone: str | None = "cuda-gdb has not started."
        self._process: subprocess.Popen[bytes] | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._input: asyncio.WriteTransport | None = None
        self._output: asyncio.ReadTransport | None = None
        self._stop: Results | None = None
        self._has_news = asyncio.Event()
        self.environment: dict[str, str] = {}

    @property
    def last_words(self) -> str:
        return "".join(self._last_words).strip()

    @property
    def handles(self) -> tuple[int, int, int] | None:
        """While cuda-gdb lives: its process id, and our ends of its input and output."""
        process = self._process
        if not (process and self._input and self._output) or process.returncode is not None:
            return None
        pipes = self._input, self._output
        if any(each.is_closing() for each in pipes):
            return None
        commands, records = (each.get_extra_info("pipe").fileno() for each in pipes)
        return process.pid, commands, records

    async def start(
        self,
        path: str,
        arguments: list[str],
        cwd: str,
        extra_env: Mapping[str, str],
        enter_session: Callable[[], None] | None = None,
    ) -> None:
        # The user's Python settings can break the interpreter inside cuda-gdb.
        inherited = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONHOME")}
        own = {"SHELL": "/bin/sh", "LC_ALL": "C.UTF-8", "TERM": "dumb"}
        self.environment = {**inherited, **extra_env, **own}
        try:
            process = self._process = start_apart(
                # That setting cannot be changed once an argument has attached to a process.
                [path, "-nx", "-q", "--interpreter=mi3", "-iex", "set mi-async on", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=cwd,
                env=self.environment,
                preexec_fn=enter_session,
            )
        except OSError as error:
            raise UserError(
                f"Cannot start {path}: {error.strerror}. Run `dap-cuda setup` for a working one."
            ) from None
        loop, records = asyncio.get_running_loop(), asyncio.StreamReader(MAX_LINE_BYTES)
        self._input, _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
        self._output, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(records), process.stdout
        )
        if self._process is None:
            self._close_pipes()
            raise GdbGone(_ENDED)
        self._gone = None
        # A crash of cuda-gdb's must not drop a core file, with the environment in it, in a project.
        with contextlib.suppress(OSError):
            _, ceiling = resource.getrlimit(resource.RLIMIT_CORE)
            resource.prlimit(self._process.pid, resource.RLIMIT_CORE, (0, ceiling))
        reader = asyncio.create_task(self._read(records))
        self._tasks = [reader, asyncio.create_task(self._watch(self._process, reader))]

    async def send(self, command: str) -> Reply:
        return await self.answer(self.post(command))

    async def answer(self, posted: asyncio.Future[Reply]) -> Reply:
        (reply,) = await self._replies([posted])
        if reply.error is not None:
            raise GdbError(reply.error)
        return reply

    async def send_all(self, commands: Iterable[str]) -> list[Reply]:
        """Pipelines commands. A refusal is returned in its Reply, not raised."""
        return await self._replies([self.post(command) for command in commands])

    async def _replies(self, futures: list[asyncio.Future[Reply]]) -> list[Reply]:
        if futures:
            await asyncio.wait(futures[-1:], timeout=ANSWER_TIMEOUT)
            if not futures[-1].done():
                self._lose(f"cuda-gdb did not answer for {ANSWER_TIMEOUT:.0f} s and was ended.")
        return [await future for future in futures]

    def post(self, command: str) -> asyncio.Future[Reply]:
        """Sends a command whose reply need not be awaited."""
        if self._gone is not None:
            raise GdbGone(self._gone)
        assert self._input
        token = next(self._tokens)
        line = f"{token}{command}"
        try:
            data = line.encode("utf-8", "surrogateescape") + b"\n"
        except UnicodeError:
            raise UserError("Text for cuda-gdb must be valid Unicode.") from None
        pending = self._pending[token] = _Pending(asyncio.get_running_loop().create_future())
        self._trace("mi>", line)
        self._input.write(data)
        return pending.reply

    async def first_stop(self) -> Results:
        """The record of the stop that a process is in, or soon will be, once it is attached."""
        while self._stop is None:
            if self._gone is not None:
                raise GdbGone(self._gone)
            self._has_news.clear()
            await self._has_news.wait()
        return self._stop

    def let_go(self) -> None:
        """Leaves cuda-gdb to a process that has been given its `handles`."""
        self._process = None
        self.on_exit = lambda message: None
        self._lose(_ENDED)
        self._close_pipes()

    def give_up(self, reason: str) -> None:
        """Fails every command, for a cuda-gdb that may never answer. `close` then kills it."""
        self._lose(reason)

    async def close(self) -> None:
        process, self._process = self._process, None
        if process is None:
            self._close_pipes()
            return
        self.on_exit = lambda message: None
        if self._gone is None and self._input:
            # An orderly exit lets cuda-gdb remove its temporary folder.
            self._input.write(b"-gdb-exit\n")
            self._lose(_ENDED)
            await has_ended(process, EXIT_TIMEOUT)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await has_ended(process, EXIT_TIMEOUT)
        if self._tasks:
            await asyncio.wait(self._tasks[:1], timeout=0.2)
        self._close_pipes()

    def _close_pipes(self) -> None:
        # What is still unsent must not come in among the commands of whoever takes over.
        if self._input and not self._input.is_closing():
            self._input.abort()
        if self._output:
            self._output.close()
        for task in self._tasks:
            task.cancel()

    async def _read(self, records: asyncio.StreamReader) -> None:
        try:
            while raw := await records.readline():
                line = raw.decode("utf-8", "surrogateescape").rstrip("\r\n")
                if record := parse_line(line):
                    self._trace("mi<", line)
                    self._route(record)
        except ValueError:
            self._lose(f"cuda-gdb sent a line of over {MAX_LINE_BYTES >> 20} MiB and was ended.")

    def _route(self, record: Record) -> None:
        if record.kind in (Kind.OTHER, Kind.LOG):
            self._last_words.append(record.text)
        if record.kind is Kind.RESULT:
            pending = self._pending.pop(record.token or 0, None)
            if pending and not pending.reply.done():
                pending.reply.set_result(Reply(record, "".join(pending.console)))
                self._last_words.clear()
            elif record.name == "error":
                # A second answer to a resume that first said ^running.
                self.on_record(record)
            return
        if record.kind is Kind.EXEC:
            self._stop = record.results if record.name == "stopped" else None
            self._has_news.set()
        if record.kind is Kind.CONSOLE and self._pending:
            next(iter(self._pending.values())).console.append(record.text)
        self.on_record(record)

    async def _watch(self, process: subprocess.Popen[bytes], reader: asyncio.Task[None]) -> None:
        # A child that inherited the pipe can hold it open, so end of file is not enough.
        while process.returncode is None:
            await asyncio.sleep(0.01 if reader.done() else 0.1)
            wake_if_awaiting_child(process.pid)
        await asyncio.wait([reader], timeout=0.2)
        # Such a child would also keep the watchdog waiting for an answer.
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        status = process.returncode
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        said = self.last_words
        self._lose(
            f"cuda-gdb {how}{f' after saying: {said}' if said else ''}\n"
            'Start again; if it repeats, run `dap-cuda doctor`, and set "logFile" to see why.'
        )

    def _lose(self, message: str) -> None:
        if self._gone is not None:
            return
        self._gone = message
        for pending in self._pending.values():
            if not pending.reply.done():
                pending.reply.set_exception(GdbGone(message))
                pending.reply.exception()  # Posted commands have nobody to read it.
        self._pending.clear()
        self._has_news.set()
        self.on_exit(message)
