"""Triton's kernels get lines and variables, and cache keys that tell files apart."""

from __future__ import annotations

import contextlib
import os
import threading
from typing import Any, Iterator

from .. import link, watch
from . import triton_names
from .builds import digest, level_of
from .wrapping import Arguments, Call, around

_triton_lock = threading.RLock()


def triton_compiler(module: Any) -> None:
    @around(module, "compile", "src")
    def _(arguments: Arguments, call: Call) -> Any:
        source = arguments["src"]
        level = level_of(getattr(getattr(source, "fn", None), "fn", None))
        link.restore_cache_variables()
        if level:
            # Triton's key has each function's text and line, but not its file.
            files = sorted({*watch.loaded, source.fn.fn.__code__.co_filename})
            key = digest((source.hash(), files))
            source.hash = lambda: key
        lines = {"TRITON_DISABLE_LINE_INFO": "0"} if level else {}
        with _triton_lock:
            if level == "full":
                # An error of the user's is raised again below. One of our making is not.
                unoptimised = {"DISABLE_PTXAS_OPT": "1", **triton_names.variables(), **lines}
                with contextlib.suppress(Exception), _environment(unoptimised):
                    return call()
            with _environment(lines):
                return call()

    link.keep_cache("TRITON_CACHE_DIR")


def triton_generator(module: Any) -> None:
    triton_names.install(module.CodeGenerator)


@contextlib.contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
