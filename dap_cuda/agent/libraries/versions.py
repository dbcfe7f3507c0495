"""A library that is not as the agent knows it gets a warning, and goes on as it would have."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Iterator

from .. import link

_warned_of: set[str] = set()


@contextlib.contextmanager
def tolerating(module: str) -> Iterator[None]:
    """For code of ours that reads a library's internals. The library's own must run outside it."""
    try:
        yield
    except Exception as error:
        if module not in _warned_of:
            _warned_of.add(module)
            link.ask("unsupported", module=module, error=repr(error))


def check_modules(package: str, names: list[str]) -> None:
    """Imports none of them."""
    with tolerating(package):
        for name in names:
            parts = name[len(package) + 1 :].split(".")
            paths = [os.path.join(each, *parts) for each in sys.modules[package].__path__]
            is_there = any(os.path.isdir(each) or os.path.isfile(f"{each}.py") for each in paths)
            if not (is_there or name in sys.modules):
                raise ModuleNotFoundError(name)
