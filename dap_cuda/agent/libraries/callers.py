"""The line of the user's that has led to a call into a library."""

from __future__ import annotations

import functools
import os
from types import FrameType
from typing import Iterable, Iterator, Tuple

from .. import is_installed, watch

Line = Tuple[str, int]


def lines_from(frame: FrameType | None) -> Iterator[Line]:
    while frame:
        yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back


def users_line(stack: Iterable[Line]) -> Line | None:
    """The innermost, with an absolute path."""
    for file, line in stack:
        if path := _users_path(file):
            return path, line
    return None


def users_line_from(frame: FrameType | None) -> Line | None:
    """The same for a live stack. It is faster, as a frame's line is slow to read."""
    while frame:
        if path := _users_path(frame.f_code.co_filename):
            return path, frame.f_lineno
        frame = frame.f_back
    return None


@functools.lru_cache(maxsize=None)
def _users_path(file: str) -> str:
    is_other = is_installed(file) or file.startswith(("<", *watch.ignored))
    return "" if is_other else os.path.abspath(file)
