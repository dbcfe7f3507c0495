"""Forks adapters from a process that has imported them, as imports are half of a short test.

From `run()` on, each is as one from `python -m dap_cuda`, but for its command line in /proc.
"""

import asyncio
import atexit
import contextlib
import ctypes
import functools
import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

_IMPORTED = [
    "dap_cuda.cli.main",
    "dap_cuda.server.connection",
    "dap_cuda.server.stdio",
    "dap_cuda.targets.attach",
    "dap_cuda.targets.core",
    "dap_cuda.targets.launch",
    "dap_cuda.targets.remote.target",
    "dap_cuda.targets.worker",
    "elftools.elf.elffile",
]
_LARGEST_MESSAGE = 1 << 20
# These have had their effect by the time of the fork.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_")


class ForkedProcess:
    """The part of `asyncio.subprocess.Process` that clients and tests use."""

    def __init__(
        self,
        pid: int,
        stdin: asyncio.StreamWriter,
        stdout: asyncio.StreamReader,
        reports: asyncio.StreamReader,
    ) -> None:
        self.pid, self.stdin, self.stdout = pid, stdin, stdout
        self.returncode: int | None = None
        self._ended = asyncio.create_task(self._follow(reports))

    async def wait(self) -> int:
        return await asyncio.shield(self._ended)

    def send_signal(self, number: int) -> None:
        if self.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    async def _follow(self, reports: asyncio.StreamReader) -> int:
        self.returncode = int(await reports.read())
        self.stdin.close()
        return self.returncode


class ForkServer:
    def __init__(self) -> None:
        self._link, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__],
                stdin=theirs,
                env=os.environ | {"ROOM_FOR_MORE_VARIABLES": " " * 8192},
                cwd=Path(__file__).parent.parent,
                start_new_session=True,
            )

    def close(self) -> None:
        self._link.close()
        self._process.wait(30)

    async def start(self, env: dict[str, str]) -> ForkedProcess:
        (their_input, requests), (answers, their_output) = os.pipe(), os.pipe()
        reports, their_reports = os.pipe()
        theirs = [their_input, their_output, os.dup(2), their_reports]
        socket.send_fds(self._link, [json.dumps([os.getcwd(), env]).encode()], theirs)
        for each in theirs:
            os.close(each)
        report_reader = await _reader(reports)
        pid = int(await report_reader.readline())
        return ForkedProcess(pid, await _writer(requests), await _reader(answers), report_reader)


@functools.cache
def shared() -> ForkServer:
    server = ForkServer()
    atexit.register(server.close)
    return server


def stands_for(command: list[str], env: dict[str, str]) -> bool:
    changed = {name for name, _ in env.items() ^ os.environ.items()}
    is_plain = command == [sys.executable, "-m", "dap_cuda"]
    return is_plain and not any(name.startswith(_READ_AT_START) for name in changed)


async def _reader(descriptor: int) -> asyncio.StreamReader:
    reader = asyncio.StreamReader(limit=_LARGEST_MESSAGE)
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(descriptor, "rb", 0)
    )
    return reader


async def _writer(descriptor: int) -> asyncio.StreamWriter:
    loop = asyncio.get_running_loop()
    pipe = os.fdopen(descriptor, "wb", 0)
    transport, protocol = await loop.connect_write_pipe(asyncio.streams.FlowControlMixin, pipe)
    return asyncio.StreamWriter(transport, protocol, None, loop)


def _serve() -> None:
    for name in _IMPORTED:
        importlib.import_module(name)
    # Or each child's collections would copy these pages.
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    link = socket.socket(fileno=os.dup(0))
    while True:
        message, descriptors, _, _ = socket.recv_fds(link, _LARGEST_MESSAGE, 4)
        if not message:
            return
        if os.fork() == 0:
            link.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            *streams, reports = descriptors
            if pid := os.fork():
                _report(pid, streams, reports)
            os.close(reports)
            _become_adapter(streams, *json.loads(message))
        for each in descriptors:
            os.close(each)


def _report(pid: int, streams: list[int], reports: int) -> NoReturn:
    """Only its parent can learn how the adapter ended."""
    for each in streams:
        os.close(each)
    with contextlib.suppress(BrokenPipeError):
        os.write(reports, b"%d\n" % pid)
        os.write(reports, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def _become_adapter(streams: list[int], cwd: str, env: dict[str, str]) -> NoReturn:
    from dap_cuda.__main__ import run

    os.setsid()
    os.chdir(cwd)
    _replace_environment(env)
    for number, each in enumerate(streams):
        os.dup2(each, number)
        os.close(each)
    sys.exit(run())


def _replace_environment(env: dict[str, str]) -> None:
    """Also in /proc, where the adapter reads it for the program and the tests seek their tag."""
    os.environ.clear()
    os.environ.update(env)
    start, end = map(int, Path("/proc/self/stat").read_text().split()[-3:-1])
    block = b"".join(b"%b=%b\0" % each for each in os.environb.items())
    assert len(block) <= end - start
    ctypes.memmove(start, block.ljust(end - start, b"\0"), end - start)


if __name__ == "__main__":
    _serve()
