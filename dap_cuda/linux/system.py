"""All that run control learns from this machine, or does to it, other than through cuda-gdb.

A replay puts a recording in place of these functions, so call them as `system.NAME`.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# By number, as glibc before 2.30 has no function for it.
_TGKILL = {"x86_64": 234, "aarch64": 131}


def read_file(path: str, start: int = 0) -> bytes:
    """One in /proc, or one that cuda-gdb has written. Empty if it is gone, as are the next two."""
    try:
        with open(path, "rb") as file:
            if start:
                file.seek(start)
            return file.read()
    except OSError:
        return b""


def read_memory(pid: int, address: int, count: int) -> bytes:
    """Of a process that is held. Far faster than through cuda-gdb, for many small reads."""
    try:
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as file:
            return os.pread(file.fileno(), count, address)
    except (OSError, OverflowError):
        return b""


def read_link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def list_folder(path: str) -> list[str]:
    try:
        return os.listdir(path)
    except OSError:
        return []


def parse_file(parse: Callable[[str, str], T], path: str, part: str) -> T:
    """For a large one that cuda-gdb has written. Tuples in the result may come back as lists."""
    return parse(path, part)


def exists(path: str) -> bool:
    return os.path.exists(path)


def send_signal(pid: int, number: int, thread: int = 0) -> None:
    """To the process, or to one of its threads. Either may have ended."""
    if not thread:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
    elif call := _TGKILL.get(os.uname().machine):
        import ctypes

        ctypes.CDLL(None).syscall(*map(ctypes.c_long, (call, pid, thread, number)))


def now() -> float:
    """Seconds on the clock that /proc gives a thread's start in."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


async def sleep(seconds: float) -> None:
    await asyncio.sleep(seconds)
