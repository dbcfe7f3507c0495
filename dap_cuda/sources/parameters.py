"""The parameters of a kernel, as far as its text alone shows them."""

import re
from typing import NamedTuple

from dap_cuda.sources.device_variables import without_comments

_QUALIFIER = re.compile(
    r"\b(?:const|volatile|__restrict(?:__)?|__grid_constant__|std::)(?!\w)|std::"
)
_DECLARATION = re.compile(r"([\w\s:]+?)\s*(\**)\s*\b(\w+)\s*(\[\s*\w*\s*\])?")
_INTEGERS = {"char": 1, "short": 2, "int": 4, "unsigned": 4, "long": 8, "size_t": 8, "ptrdiff_t": 8}
_FLOATS = {"half": 2, "__half": 2, "float": 4, "double": 8}


class Parameter(NamedTuple):
    name: str
    # As it is written, without qualifiers and stars.
    type: str
    is_pointer: bool
    # Of that type: "i" for any integer, "f", or "" if it is not known.
    kind: str
    size: int


def parameters_of(text: str, kernel: str) -> list[Parameter] | None:
    """None unless it has one plain list of them."""
    text = without_comments(text)
    head = rf"\b__global__\b[^;{{}}#]{{0,200}}?\b{re.escape(kernel)}\s*\(([^()]*)\)\s*\{{"
    lists = re.findall(head, text)
    if len(lists) != 1 or re.search(r"[#<]", lists[0]):
        return None
    parts = [_QUALIFIER.sub(" ", each).strip() for each in lists[0].split(",")]
    found = [_DECLARATION.fullmatch(each) for each in parts if each not in ("", "void")]
    declared = [each for each in found if each]
    redefined = set(re.findall(r"#\s*define\s+(\w+)", text))
    return (
        [_parameter(each, redefined) for each in declared] if len(declared) == len(found) else None
    )


def _parameter(declared: re.Match[str], redefined: set[str]) -> Parameter:
    words, stars = declared[1].split(), len(declared[2]) + bool(declared[4])
    kind, size = "", 0
    if stars < 2 and redefined.isdisjoint(words):
        if len(words) == 1 and words[0] in _FLOATS:
            kind, size = "f", _FLOATS[words[0]]
        elif fixed := re.fullmatch(r"u?int(8|16|32|64)_t", " ".join(words)):
            kind, size = "i", int(fixed[1]) // 8
        elif set(words) <= {*_INTEGERS, "signed"} and (
            sizes := [e for e in _INTEGERS if e in words]
        ):
            kind, size = "i", 8 if "long" in words else _INTEGERS[sizes[0]]
    return Parameter(declared[3], " ".join(words), bool(stars), kind, size)
