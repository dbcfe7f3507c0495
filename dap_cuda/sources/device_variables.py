"""Finds the variables of a CUDA source file that cuda-gdb does not present well by itself."""

import re
from functools import lru_cache

from dap_cuda.sources.device_code import device_functions

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_DYNAMIC = re.compile(
    r"\b(?:extern[^;{}]{1,80}?__shared__|__shared__\s+extern)\b[^;{}]{1,200}?(\w+)\s*\[\s*\]"
)
_ON_DEVICE = re.compile(r"\b__(?:device|constant)__\b([^;(){}=\[]{1,200}?)\b(\w+)\s*[;=\[]")


@lru_cache(maxsize=64)
def dynamic_shared_arrays(text: str, line: int) -> list[str]:
    """The names of the `extern __shared__` arrays that are in scope on a line."""
    if "__shared__" not in text:
        return []
    text = without_comments(text)
    others = [each for each in device_functions(text) if line not in each]
    declared = (
        (text.count("\n", 0, each.start()) + 1, each[1]) for each in _DYNAMIC.finditer(text)
    )
    return [name for at, name in declared if at <= line and not any(at in each for each in others)]


@lru_cache(maxsize=16)
def device_globals(text: str) -> frozenset[str]:
    """Those that have a stand-in on the host, which holds only zeros."""
    found = _ON_DEVICE.finditer(without_comments(text))
    return frozenset(each[2] for each in found if "__managed__" not in each[1])


def without_comments(text: str) -> str:
    return _COMMENT.sub(lambda each: "\n" * each[0].count("\n") or " ", text)
