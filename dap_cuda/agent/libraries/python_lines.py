"""Tells the adapter of Python lines that run on the GPU, though no decorator shows it."""

from __future__ import annotations

import functools
import os
from typing import Iterable

from .. import link
from .builds import level_of_file


def report_lines(lines: Iterable[tuple[str, int]], problem: str = "") -> bool:
    """Returns whether any is the user's. `problem` is why they cannot stop on the GPU."""
    users = [(os.path.abspath(path), line) for path, line in set(lines) if level_of_file(path)]
    if users:
        _send(tuple(sorted(users)), problem, os.getpid())
    return bool(users)


# Each question stops the program. A forked worker has an adapter of its own to tell.
@functools.lru_cache(maxsize=256)
def _send(lines: tuple[tuple[str, int], ...], problem: str, process: int) -> None:
    link.ask("python_lines", lines=lines, problem=problem)
