"""Where a Python kernel's arrays are among its parameters, as a comment for its PTX."""

from __future__ import annotations

import inspect
import json
import re
from typing import Any

from ..checks_format import PARAMETERS

_TRITONS = {"i1": "bool", "bf16": "bfloat16", "fp8e4nv": "float8_e4m3fn", "fp8e5": "float8_e5m2"}
_KINDS = {"i": "int", "u": "uint", "fp": "float"}


def of_triton(kernel: Any) -> str:
    pointers: dict[str, Any] = {}
    position = 0
    for name, kind in kernel.src.signature.items():
        for each in _flattened(kind):
            # A descriptor becomes several, so the places after it are not known.
            if each.startswith("tensordesc"):
                return _comment(pointers)
            if found := re.fullmatch(r"\*k?((b?fp?|[iu])(\d+)\w*)", each) if each is kind else None:
                dtype = _TRITONS.get(found[1]) or _KINDS.get(found[2], "") + found[3]
                pointers[name] = position, dtype * found[1].isalnum(), max(int(found[3]) // 8, 1), 0
            position += each != "constexpr"
    return _comment(pointers)


def of_numba(function: Any, types: Any) -> str:
    pointers, position = {}, 0
    for name, each in zip(inspect.signature(function).parameters, types):
        if hasattr(each, "ndim") and hasattr(each.dtype, "bitwidth") and each.ndim:
            pointers[name] = position, str(each.dtype), each.dtype.bitwidth // 8, each.ndim
        position += _count(each)
    return _comment(pointers)


def _flattened(kind: Any) -> list[str]:
    return [kind] if isinstance(kind, str) else [e for part in kind for e in _flattened(part)]


def _count(kind: Any) -> int:
    """Of the parameters that Numba passes one argument in."""
    if hasattr(kind, "ndim"):
        return int(5 + 2 * kind.ndim)
    if hasattr(kind, "types"):
        return sum(map(_count, kind.types))
    return 2 if hasattr(kind, "underlying_float") else 1


def _comment(pointers: dict[str, Any]) -> str:
    return f"{PARAMETERS}{json.dumps(pointers)}\n"
