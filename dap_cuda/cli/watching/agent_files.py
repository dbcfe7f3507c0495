"""Reads what the agent and the driver leave in the watcher's temporary folder."""

import ast
import contextlib
import os
import re
import signal
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import msgspec

from dap_cuda.agent import PACKAGE
from dap_cuda.agent.watch_format import NOTES, PROCESSES, STACK, STATUS
from dap_cuda.cli.headless.gathering import valid
from dap_cuda.linux import system
from dap_cuda.protocol.report import Frame

Place = tuple[str, str, int]
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_THREAD = re.compile(r"^(Current thread|Thread) 0x.*\n((?:  .*\n)*)", re.MULTILINE)
_FATAL = {
    "Segmentation fault": signal.SIGSEGV,
    "Bus error": signal.SIGBUS,
    "Illegal instruction": signal.SIGILL,
    "Floating point exception": signal.SIGFPE,
    "Floating-point exception": signal.SIGFPE,
}


class _Note(msgspec.Struct, tag_field="kind"):
    pass


class Hello(_Note, tag="hello"):
    variables: dict[str, str]
    words: list[str]
    parent: int
    minor_version: int
    # The address of the main module's.
    globals: int
    # From `dap_cuda.watch()`.
    rank: int | None = None
    size: int | None = None
    job: str = ""


class Joined(_Note, tag="group"):
    rank: int
    size: int
    parent: int


class Raised(_Note, tag="exception"):
    name: str
    text: str
    frames: list[Place]
    cwd: str


class Leaving(_Note, tag="leaving"):
    """The program has called for an exit. Status 0 also says that it has caught that again."""

    status: int
    # What it was handling then.
    cause: Raised | None = None


class NotedPending(msgspec.Struct):
    number: int
    op: str
    shapes: str
    frames: list[Place]


class NotedGroup(msgspec.Struct):
    name: str
    size: int
    entered: int
    pending: NotedPending | None


class Collectives(_Note, tag="collectives"):
    groups: list[NotedGroup]


class Count(_Note, tag="count"):
    count: int


class Exit(_Note, tag="exit"):
    status: int | None = None


Note = Hello | Joined | Raised | Leaving | Collectives | Count | Exit


@dataclass(frozen=True)
class Death:
    number: signal.Signals
    frames: list[Frame]
    is_in_python_thread: bool


class AgentFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / PROCESSES
        self._read: dict[int, int] = defaultdict(int)

    def path(self, name: str, pid: int) -> Path:
        return self._folder / f"{name}.{pid}"

    def pids_with(self, name: str) -> list[int]:
        parts = (each.partition(".") for each in os.listdir(self._folder))
        return sorted(int(pid) for kind, _, pid in parts if kind == name and pid.isdecimal())

    def new_notes(self, pid: int) -> list[Note]:
        *lines, _ = system.read_file(str(self.path(NOTES, pid)), self._read[pid]).split(b"\n")
        notes = []
        for line in lines:
            self._read[pid] += len(line) + 1
            # A full disk may have cut one short.
            with contextlib.suppress(SyntaxError, ValueError, msgspec.ValidationError):
                notes.append(msgspec.convert(ast.literal_eval(line.decode()), Note))
        return notes

    def send(self, name: str, pid: int, byte: bytes) -> bool:
        """Whether the process has such a pipe, and listens to it."""
        try:
            pipe = os.open(self.path(name, pid), os.O_WRONLY | os.O_NONBLOCK)
            with open(pipe, "wb", buffering=0) as file:
                return bool(file.write(byte))
        except OSError:
            return False

    def death_of(self, pid: int) -> Death | None:
        """faulthandler has a heading for each signal but SIGTERM."""
        path = self.path(STACK, pid)
        if not (text := path.read_text("ascii", "replace") if path.exists() else ""):
            return None
        _, is_fatal, text = text.rpartition("Fatal Python error: ")
        fatal = _FATAL.get(text.partition("\n")[0], signal.SIGABRT)
        threads = _THREAD.findall(text)
        current = [stack for kind, stack in threads if kind == "Current thread" and is_fatal]
        # The main thread is the last.
        stack = next(iter([*current, *(stack for _, stack in threads[-1:])]), "")
        return Death(fatal if is_fatal else signal.SIGTERM, parse_stack(stack), bool(current))

    def status_of(self, pid: int) -> int | None:
        return next(iter(system.read_file(str(self.path(STATUS, pid)))), None)

    def forget(self, pid: int) -> None:
        self._read.pop(pid, None)
        for path in self._folder.glob(f"*.{pid}"):
            path.unlink(missing_ok=True)


def parse_stack(text: str) -> list[Frame]:
    """As faulthandler writes one, with all but ASCII escaped."""

    def plain(escaped: str) -> str:
        codes = r"\\(?:x([\da-f]{2})|u([\da-f]{4})|U([\da-f]{8}))"
        return re.sub(codes, lambda found: chr(int(found[found.lastindex or 0], 16)), escaped)

    return frames_of(
        [(plain(name), plain(file), int(at)) for file, at, name in _FRAME.findall(text)]
    )


def frames_of(places: list[Place], cwd: str = "") -> list[Frame]:
    return [
        Frame(valid(name), valid(file if file.startswith("<") else _whole(file, cwd)), line)
        for name, file, line in places
        if f"/{PACKAGE}/" not in file
    ]


def _whole(file: str, cwd: str) -> str:
    return os.path.abspath(os.path.join(cwd, file))
