"""Asks the adapter, and keeps the libraries' caches where the adapter put them."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
from typing import Any

from . import ANSWER, CACHES_FILE, DOORBELL, QUESTION
from .watch import RUN_FOLDER

_kept: set[str] = set()


def ask(kind: str, **fields: Any) -> Any:
    """The program stands still until the adapter has answered. With no debugger, returns None."""
    size = 2 * len(json.dumps(fields)) + (1 << 16)
    question = json.dumps({"kind": kind, "size": size, **fields})
    buffer = ctypes.create_string_buffer((QUESTION + question).encode(), size)
    getattr(ctypes.CDLL(None), DOORBELL)(buffer, ctypes.c_size_t(0))
    answer = buffer.value.decode()
    return json.loads(answer[len(ANSWER) :]) if answer.startswith(ANSWER) else None


def cache_folder(variable: str) -> str:
    this_run, shared = _caches()[variable]
    return shared if variable in _kept else this_run


def restore_cache_variables() -> None:
    os.environ.update({variable: cache_folder(variable) for variable in _caches()})


def keep_cache(variable: str) -> None:
    """Call once a library's cache keys are sure to tell our builds apart."""
    this_run, shared = _caches()[variable]
    if this_run != shared:
        # The library may have read the variable already.
        with contextlib.suppress(OSError):
            os.rmdir(this_run)
            os.symlink(shared, this_run)
    _kept.add(variable)
    os.environ[variable] = shared


# A child may still compile once the session has ended, and the file has gone.
@functools.lru_cache(maxsize=None)
def _caches() -> dict[str, tuple[str, str]]:
    try:
        with open(os.path.join(RUN_FOLDER, CACHES_FILE)) as file:
            return dict(json.load(file))
    except OSError:  # This is a child that has outlived the debug session.
        return {}
