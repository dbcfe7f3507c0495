"""Asks the adapter how a kernel is to be built."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import os
from typing import Any, Callable

from .. import GUARD_FORM, link, modified_ns, workers
from .wrapping import Call

# The files that a library has generated from the user's kernels. They get line tables.
generated: set[str] = set()


def ask_build(
    texts: list[str], options: Any, compiler: str, files: list[str], attempt: int = 0
) -> tuple[list[str], list[str]]:
    """`attempt` is that of `with_fallback`. With none, no condition is compiled in."""
    options = [str(each) for each in options]
    question = {"compiler": compiler, "files": files, "cwd": os.getcwd(), "attempt": attempt}
    targets = os.environ.get("TORCH_CUDA_ARCH_LIST", "") if compiler == "nvcc" else ""
    workers.on_gpu_use()
    answer = link.ask("build", texts=texts, options=options, targets=targets, **question)
    return (answer["texts"], answer["options"]) if answer else (texts, options)


def with_fallback(prepare: Callable[[int], str], call: Call) -> Any:
    """A breakpoint's condition that does not compile must not fail the program."""
    for attempt in itertools.count(1):
        if GUARD_FORM not in prepare(attempt):
            break
        # An error of the user's is raised again below.
        with contextlib.suppress(Exception):
            return call()
    return call()


def reporting_errors(call: Call) -> Any:
    try:
        return call()
    except Exception as error:
        link.ask("failed", log=str(error))
        raise


def level_of(function: Any) -> str | None:
    code = getattr(function, "__code__", None)
    return level_of_file(code.co_filename) if code else None


def level_of_file(path: str) -> str | None:
    return "lines" if path in generated else _level_in(os.path.abspath(path), modified_ns(path))


@functools.lru_cache(maxsize=None)
def _level_in(path: str, modified: int) -> str | None:
    if not modified:
        return None
    workers.on_gpu_use()
    level: str | None = link.ask("function", path=path)
    return level


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]
