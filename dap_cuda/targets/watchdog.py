"""Takes cuda-gdb over when the adapter lets go of it or dies, and parts it from the program.

Left alone, a cuda-gdb whose input closes abandons a running program with its breakpoints still in
place. This runs with `-I -S`, and can import only the standard library.

Its argument is a plan, which each line of its input amends. It is carried out when that input ends.
"""

import contextlib
import io
import itertools
import json
import os
import re
import runpy
import select
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TextIO

# Before the program has been detached, giving up can harm it. Before it is killed, nothing is lost.
DETACH_SECONDS, KILL_SECONDS = 60.0, 3.0
# Marks each process that a launched program starts.
RUN_VARIABLE = "DAP_CUDA_RUN"
ENDED = "the program has ended"
_HALT_SECONDS = 15.0
_EXIT_SECONDS = 2.0
_CALL_SECONDS = 0.5
_STOPPED = r"^\*stopped"
_PENDING = b"SigPnd|ShdPnd"
_MOST_PENDING = 5


def _read(path: str) -> bytes:
    with contextlib.suppress(OSError):
        return Path(path).read_bytes()
    return b""


def would_take_sigint(pid: int, read: Callable[[str], bytes] = _read) -> bool:
    """A program that blocks SIGINT, or waits for it, would not stop, but take it for a Ctrl-C."""
    is_blocked = has_signal(read(f"/proc/{pid}/status"), b"SigBlk", signal.SIGINT)
    return is_blocked or b"sigtimedwait" in read(f"/proc/{pid}/wchan")


def stopping_signal(pid: int, read: Callable[[str], bytes] = _read) -> int:
    return signal.SIGSTOP if would_take_sigint(pid, read) else signal.SIGINT


def has_signal(status: bytes, masks: bytes, number: int) -> bool:
    found = re.findall(rb"(?:%b):\t(\w+)" % masks, status)
    return any(int(mask, 16) >> (number - 1) & 1 for mask in found)


class Peer:
    """A process that takes lines and answers in lines."""

    def __init__(self, to_it: int, from_it: int, seconds: float, log: TextIO) -> None:
        self._to, self._from, self._seconds, self._log = to_it, from_it, seconds, log
        os.set_blocking(to_it, False)
        self._unsent = self._unread = b""
        # Above any that the adapter has used.
        self._tokens = itertools.count(2_000_000_000)

    def send(self, line: str) -> None:
        self._note(">", line)
        self._unsent += line.encode() + b"\n"

    def until(self, pattern: str, seconds: float = 0) -> str:
        """What it says, up to and with the first line that matches."""
        deadline, said = time.monotonic() + min(seconds or self._seconds, self._seconds), []
        while True:
            while b"\n" in self._unread:
                line, self._unread = self._unread.split(b"\n", 1)
                said.append(line.decode("latin-1"))
                self._note("<", said[-1])
                if re.search(pattern, said[-1]):
                    return "\n".join(said)
            self._exchange(deadline - time.monotonic())

    def ask(self, command: str, seconds: float = 0) -> str:
        token = next(self._tokens)
        self.send(f"{token}{command}")
        return self.until(rf"^{token}\^", seconds)

    def console(self, command: str) -> str:
        return self.ask(f'-interpreter-exec console "{command}"')

    def run(self, script: str) -> None:
        token = next(self._tokens)
        self.send(f"{script}; echo {token}")
        self.until(f"{token}$")

    def _note(self, direction: str, line: str) -> None:
        with contextlib.suppress(OSError):
            self._log.write(f"{'watchdog':>9} mi{direction} {line}\n")

    def _exchange(self, seconds: float) -> None:
        writers = [self._to] if self._unsent else []
        readable, writable, _ = select.select([self._from], writers, [], max(seconds, 0))
        if seconds <= 0:
            raise TimeoutError
        with contextlib.suppress(BlockingIOError):
            if writable:
                self._unsent = self._unsent[os.write(self._to, self._unsent) :]
            if readable:
                if not (data := os.read(self._from, 1 << 16)):
                    raise BrokenPipeError
                self._unread += data


def halt(gdb: Peer, shell: Peer | None, plan: dict[str, Any]) -> None:
    answer = gdb.ask("-stack-list-frames 0 0").rpartition("\n")[2]
    if not re.search(r"\^error.* running", answer):
        return
    said = ""
    if shell:
        shell.run("interrupt")
    elif not plan["is_remote"] and would_take_sigint(plan["pid"]):
        os.kill(plan["pid"], signal.SIGSTOP)
    elif plan["may_interrupt"]:
        said = gdb.ask("-exec-interrupt")
    if not re.search(_STOPPED, said, re.MULTILINE):
        gdb.until(_STOPPED, _HALT_SECONDS)


def is_interrupt_pending(gdb: Peer, plan: dict[str, Any]) -> bool:
    # `info proc` is refused once the program has started CUDA.
    status = f"/proc/{plan['pid']}/status"
    with os.fdopen(os.memfd_create("status"), "rb") as copy, contextlib.suppress(OSError):
        if plan["is_remote"]:
            gdb.console(f"remote get {status} /proc/{os.getpid()}/fd/{copy.fileno()}")
        text = copy.read() if plan["is_remote"] else Path(status).read_bytes()
        is_blocked = has_signal(text, b"SigBlk", signal.SIGINT)
        is_due = has_signal(text, _PENDING, signal.SIGINT) and not is_blocked
        # One for the thread alone is cuda-gdb's own, which it never reports.
        return is_due or has_signal(text, b"ShdPnd", signal.SIGSTOP)
    return False


def detach(gdb: Peer, shell: Peer | None, plan: dict[str, Any]) -> None:
    halt(gdb, shell, plan)
    gdb.ask("-break-delete")
    # The adapter may have died with any of these changed.
    gdb.console("handle SIGINT nopass")
    gdb.ask("-gdb-set may-call-functions on")
    gdb.ask("-gdb-set mem inaccessible-by-default off")
    if shell:
        with contextlib.suppress(OSError):
            shell.run(":")
    # An interrupt that lost a race with another stop would reach the program, and end it.
    for _ in range(_MOST_PENDING):
        if not is_interrupt_pending(gdb, plan) or "^running" not in gdb.ask("-exec-continue"):
            break
        gdb.until(_STOPPED)
    for command in plan["last_commands"]:
        gdb.ask(command)
    said = gdb.ask("-target-detach")
    if refusal := re.search(r'\^error,msg="(.*)"', said):
        raise OSError(refusal[1])
    # Newer versions answer first, and then run the program while the driver lets go.
    if "=thread-group-exited" not in said:
        said += gdb.until("^=thread-group-exited")
    if "terminated with signal" in said:
        raise OSError(ENDED)


def end_call(gdb: Peer, shell: Peer | None, plan: dict[str, Any]) -> None:
    """cuda-gdb reads no commands while a call runs, and undoes one that is interrupted."""
    try:
        gdb.ask("-list-features", _CALL_SECONDS)
    except TimeoutError:
        if shell:
            shell.run("interrupt")
        elif not plan["is_remote"]:
            os.kill(plan["pid"], stopping_signal(plan["pid"]))
        elif plan["may_interrupt"]:
            os.killpg(plan["gdb"][0], signal.SIGINT)


def release(gdb: Peer, shell: Peer | None, plan: dict[str, Any]) -> None:
    gdb.send("")  # The adapter may have died in the middle of a line.
    if plan["is_calling"] and plan["pid"]:
        end_call(gdb, shell, plan)
    # While a remote program runs, the question is refused.
    if not re.search(r'pid="|\^error', gdb.ask("-list-thread-groups").rpartition("\n")[2]):
        return
    if plan["detaches"]:
        detach(gdb, shell, plan)
    else:
        halt(gdb, shell, plan)
        gdb.console("kill")


def mend(pid: int, debugger: int) -> None:
    """What can be done for a program that cuda-gdb will not let go in good order."""
    # Another tracer's breakpoints are its own.
    if re.search(rb"TracerPid:\t(0|%d)\n" % debugger, Path(f"/proc/{pid}/status").read_bytes()):
        # In isolated mode, a script cannot import the file beside it.
        runpy.run_path(str(Path(__file__).with_name("leftovers.py")))["remove_breakpoints"](pid)
        os.kill(pid, signal.SIGCONT)


def family_of(program: int, starter: int, folder: str, known: Iterable[int] = ()) -> set[int]:
    """The living processes of a launch. `starter` is the program's parent, and has its own group.

    An orphan that has left the program's group and session still has the variable.
    `program` is 0 until it is known. Unrelated processes can have 0 as their group or session.
    """
    mark = os.fsencode(f"{RUN_VARIABLE}={folder}")
    parents, family = {}, set()
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with contextlib.suppress(OSError, ValueError):
            state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            parent, group, session = map(int, fields[:3])
            # Its first thread can be a zombie while the others live.
            if state == b"Z" and len(os.listdir(f"/proc/{pid}/task")) == 1:
                continue
            parents[pid] = parent
            is_kin = program in {pid, group, session} - {0} or (session == starter != group)
            if (
                is_kin
                or pid in known
                or mark in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
            ):
                family.add(pid)
    while children := {pid for pid, parent in parents.items() if parent in family} - family:
        family |= children
    return family


def kill_all(pids: Iterable[int]) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def main() -> None:
    lines = [sys.argv[1], *sys.stdin]
    plan = {key: value for line in lines for key, value in json.loads(line).items()}
    log = io.StringIO() if plan["log"] is None else os.fdopen(plan["log"], "w", 1, "latin-1")
    seconds = DETACH_SECONDS if plan["detaches"] else KILL_SECONDS
    gdb = Peer(plan["gdb"][1], plan["gdb"][2], seconds, log)
    shell = Peer(plan["shell"][0], plan["shell"][1], _HALT_SECONDS, log) if plan["shell"] else None
    problem, is_gone = "", False
    launch = plan["pid"], plan["starter"], plan["folder"]
    family = family_of(*launch) if plan["starter"] else set()
    with contextlib.suppress(OSError):
        os.killpg(plan["gdb"][0], signal.SIGCONT)
    try:
        release(gdb, shell, plan)
    except OSError as error:
        problem = str(error) or "cuda-gdb did not answer"
        if plan["detaches"] and not plan["is_remote"]:
            with contextlib.suppress(OSError):
                mend(plan["pid"], plan["gdb"][0])
    try:
        gdb.send("-gdb-exit")
        gdb.until("(?!)", _EXIT_SECONDS)
    except OSError as error:
        is_gone = isinstance(error, BrokenPipeError)
    if not is_gone:
        with contextlib.suppress(OSError):
            os.killpg(plan["gdb"][0], signal.SIGKILL)
    if plan["starter"]:
        kill_all(family_of(*launch, family))
    shutil.rmtree(plan["folder"], ignore_errors=True)
    with contextlib.suppress(OSError):
        os.write(1, problem.encode())


if __name__ == "__main__":
    main()
