"""Asks the adapter, and keeps the libraries' caches where the adapter put them."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
from typing import Any

from . import ANSWER, CACHES_FILE, DOORBELL, QUESTION, QUESTION_SOCKET
from .handover import short_path
from .watch import RUN_FOLDER
from .watch_format import WATCHER_FILE

_SOCKET = os.path.join(RUN_FOLDER, QUESTION_SOCKET)
# A job must outlive a stuck watcher. Under compute-sanitizer, an answer may wait for the user.
_PATIENCE = 30 if os.path.exists(os.path.join(RUN_FOLDER, WATCHER_FILE)) else None
_has_given_up = False
_kept: set[str] = set()


def ask(kind: str, **fields: Any) -> Any:
    """The program stands still until the adapter has answered. With no debugger, returns None."""
    size = 2 * len(json.dumps(fields)) + (1 << 16)
    question = json.dumps({"kind": kind, "size": size, **fields})
    sent = (QUESTION + question).encode()
    answer = (_call(sent) if os.path.exists(_SOCKET) else _ring(sent, size)).decode()
    return json.loads(answer[len(ANSWER) :]) if answer.startswith(ANSWER) else None


def _ring(question: bytes, size: int) -> bytes:
    buffer = ctypes.create_string_buffer(question, size)
    getattr(ctypes.CDLL(None), DOORBELL)(buffer, ctypes.c_size_t(0))
    return buffer.value


def _call(question: bytes) -> bytes:
    # Not `socket`, which a test suite may have replaced to keep its tests off the network.
    import _socket

    global _has_given_up
    if _has_given_up:
        return b""
    with contextlib.suppress(OSError), contextlib.closing(_socket.socket(_socket.AF_UNIX)) as link:
        link.settimeout(_PATIENCE)
        with short_path(_SOCKET) as address:
            link.connect(address)
        link.sendall(question + b"\n")
        return b"".join(iter(lambda: link.recv(1 << 16), b"")).rstrip(b"\0")
    _has_given_up = _PATIENCE is not None
    return b""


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


def kept_cache(variable: str) -> str:
    """The folder that `keep_cache` has chosen, or ""."""
    return _caches()[variable][1] if variable in _kept else ""


# A child may still compile once the session has ended, and the file has gone.
@functools.lru_cache(maxsize=None)
def _caches() -> dict[str, tuple[str, str]]:
    try:
        with open(os.path.join(RUN_FOLDER, CACHES_FILE)) as file:
            return dict(json.load(file))
    except OSError:  # This is a child that has outlived the debug session.
        return {}
