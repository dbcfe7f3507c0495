"""Which formatters may fit a type."""

import re
from collections.abc import Callable
from functools import lru_cache

from dap_cuda.gdb import type_names
from dap_cuda.inspection.data.raw import Formatter

_FORMATTERS: list[tuple[re.Pattern[str], Formatter]] = []


def formats(pattern: str) -> Callable[[Formatter], Formatter]:
    def register(function: Formatter) -> Formatter:
        _FORMATTERS.append((re.compile(pattern), function))
        return function

    return register


@lru_cache(maxsize=1024)
def formatters_for(type: str) -> list[Formatter]:
    name = re.sub(r"^(?:\w+::)+", "", type_names.unqualified(type))
    return [each for pattern, each in _FORMATTERS if pattern.fullmatch(name)]


def formatter_for(type: str) -> Formatter | None:
    return next(iter(formatters_for(type)), None)
