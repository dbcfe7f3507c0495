"""Tells the watcher through files, so that the program never waits for it."""

from __future__ import annotations

import os

from ..watch import RUN_FOLDER
from ..watch_format import NOTES, PROCESSES

# A program that closes its descriptors gets the low numbers again, and we must not write to those.
_LOWEST_DESCRIPTOR = 200


def path_of(name: str) -> str:
    return os.path.join(RUN_FOLDER, PROCESSES, f"{name}.{os.getpid()}")


def write(kind: str, **fields: object) -> None:
    try:
        # `json` could be a module of the program's own.
        with open(path_of(NOTES), "ab", buffering=0) as file:
            file.write(ascii({"kind": kind, **fields}).encode() + b"\n")
    except OSError:
        return


def open_aside(path: str, flags: int = os.O_WRONLY | os.O_CREAT | os.O_APPEND) -> int:
    import fcntl

    low = os.open(path, flags, 0o600)
    try:
        return fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, _LOWEST_DESCRIPTOR)
    finally:
        os.close(low)


def redirect(descriptor: int, path: str) -> None:
    other = open_aside(path)
    os.dup2(other, descriptor, inheritable=False)
    os.close(other)
