"""Triton hashes its own 400 MB at each start, for its cache keys. That is done once here."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
from typing import Any

from ... import link
from ..builds import digest

_HASHED = ("runtime/cache.py", "_C/libtriton.*", "compiler/**", "backends/**", "language/**")


def triton_cache(module: Any) -> None:
    # Before Triton 3.5 it is elsewhere.
    if not (real := getattr(module, "triton_key", None)):
        return
    package = os.path.dirname(os.path.dirname(module.__file__))

    @functools.lru_cache(maxsize=None)
    def triton_key() -> str:
        if not (folder := link.kept_cache("TRITON_CACHE_DIR")):
            return str(real())
        path = os.path.join(folder, f"key-{digest(_files_of(package))}")
        with contextlib.suppress(OSError), open(path) as file:
            if (text := file.read()).endswith("\n"):
                return text[:-1]
        key = str(real())
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)
            with open(path, "w") as file:
                file.write(f"{key}\n")
        return key

    module.triton_key = triton_key


def _files_of(package: str) -> list[tuple[str, int, int]]:
    patterns = (os.path.join(glob.escape(package), each) for each in _HASHED)
    found = (path for each in patterns for path in glob.glob(each, recursive=True))
    code = sorted(each for each in found if each.endswith((".py", ".so")))
    return [(path, (status := os.stat(path)).st_size, status.st_ctime_ns) for path in code]
