"""Makes the program a stand-in for a child of `dap-cuda run`, though cuda-gdb is its parent.

It gets this command's descriptors, signal dispositions and process group, and so its terminal.
The other end is `inherit` in targets/exec_wrapper.py.
"""

import asyncio
import contextlib
import functools
import json
import os
import signal
import socket
import subprocess
import uuid

from dap_cuda.cli.headless import group_signals
from dap_cuda.gdb.apart import script_command
from dap_cuda.server.peers import user_of

ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
PASSED_SIGNALS = (
    *ENDING_SIGNALS,
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGWINCH, signal.SIGPWR),
    *range(signal.SIGRTMIN, signal.SIGRTMAX + 1),
)
# Python ignores these as it starts, whatever they were.
_IGNORED_BY_PYTHON = {signal.SIGPIPE, signal.SIGXFSZ}


@functools.cache
def ignored_signals() -> set[int]:
    """As they were at the first call, which must come before any handler is set."""
    ignored = (each for each in signal.valid_signals() if signal.getsignal(each) == signal.SIG_IGN)
    return set(map(int, ignored)) - _IGNORED_BY_PYTHON


def stay_beside() -> None:
    """For an adapter, and so its cuda-gdb: keeps the terminal, and out of the way of signals.

    A scheduler sends its signal to each process of a job, and the program is to act on it first.
    """
    os.setpgrp()
    signal.pthread_sigmask(signal.SIG_BLOCK, [*ENDING_SIGNALS, signal.SIGUSR1, signal.SIGUSR2])


class GroupMember:
    """Runs `group_signals.py`."""

    def __init__(self) -> None:
        command, pipe = script_command(group_signals.__file__), subprocess.PIPE
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            self._process = subprocess.Popen(command, 0, stdin=pipe, stdout=pipe)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    def has_reached(self, pid: int | None, number: int) -> bool:
        """Whether the program has had a signal too. Ask once for each one that comes here."""
        assert self._process.stdin
        assert self._process.stdout
        with contextlib.suppress(OSError):
            self._process.stdin.write(bytes([number]))
            is_for_group = self._process.stdout.read(1) == b"\1"
            return is_for_group and pid is not None and os.getpgid(pid) == os.getpgrp()
        return False

    def close(self) -> None:
        with self._process:
            self._process.kill()


class Caller:
    def __init__(self, keeps_stdout: bool) -> None:
        # In the abstract namespace, so that there is no file to leave behind.
        self.address = f"dap-cuda-{uuid.uuid4().hex}"
        self.has_handed_over = False
        # The program's descriptors, and which of ours each one is.
        self._descriptors = {each: each for each in _inherited_descriptors()}
        if keeps_stdout:
            self._descriptors.pop(1, None)
            self._descriptors |= {1: 2} if 2 in self._descriptors else {}
        self.group = GroupMember()
        self._facts = {
            "descriptors": list(self._descriptors),
            "ignored": list(ignored_signals()),
            "blocked": list(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
            "group": os.getpgrp(),
        }
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(f"\0{self.address}")
        self._listener.listen()
        asyncio.get_running_loop().add_reader(self._listener, self._hand_over)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._listener)
        self._listener.close()
        self.group.close()

    def _hand_over(self) -> None:
        with contextlib.suppress(OSError), self._listener.accept()[0] as link:
            if self.has_handed_over or user_of(link) not in (os.geteuid(), 0):
                return
            self.has_handed_over = True
            link.send(json.dumps(self._facts).encode())
            for ours in self._descriptors.values():
                socket.send_fds(link, [b"."], [ours])


def _inherited_descriptors() -> list[int]:
    """Those that Python opens are closed on exec."""
    found = []
    for number in sorted(map(int, os.listdir("/proc/self/fd"))):
        with contextlib.suppress(OSError):
            found += [number] * os.get_inheritable(number)
    return found
