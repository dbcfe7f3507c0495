"""Keeps a debug build from taking more registers than a launch that worked can have.

-G takes several times as many. A block has 65,536 and up to 1,024 threads, so 64 always fit, and
the rest go to the stack. ptxas sets a kernel with `__launch_bounds__` its own limit instead.
"""

import re
from collections.abc import Iterable

from dap_cuda.agent import MAX_REGISTERS

_LIMIT = re.compile(r"(?:^|(?<=[\s,=]))--?maxrregcount(?:[= ]\s*(\d+)|$)")
# The functions that such code is linked with may take more, and the link would then fail.
_RELOCATABLE = re.compile(
    r"\s*(?:-dc|--device-c|-dlto|--dlink-time-opt|(?:-rdc|--relocatable-device-code)[= ]true)\b"
)
# Only targets such as sm_90a have instructions that need more than that by themselves.
_SPECIFIC_TARGET = re.compile(r"(?:_\d+|\d\.\d)[af]\b")
_WIDE_INSTRUCTION = re.compile(r"wgmma|tcgen05|#\s*include")
_PTX_ENTRY = re.compile(r"(\.entry [^(]+\([^)]*\)\s*)(?=\{)")
_PTX_IMPORT = re.compile(
    r"\.extern \.func\s+(?:\([^)]*\)\s*)?(?!vprintf|__assertfail|malloc|free)\w"
)


def limited(options: list[str], texts: Iterable[str], targets: str = "") -> list[str]:
    """`texts` are all that is compiled, if known. `targets` are those that no option names."""
    is_specific = any(map(_SPECIFIC_TARGET.search, [*options, targets]))
    may_need_more = is_specific and any(map(_WIDE_INSTRUCTION.search, [*texts] or ["#include"]))
    if may_need_more or is_relocatable(options):
        return options
    if not any(map(_LIMIT.search, options)):
        return [*options, f"-maxrregcount={MAX_REGISTERS}"]
    lowered = [_LIMIT.sub(_lowered, each) for each in options]
    for at, each in enumerate(options[:-1]):
        if each.endswith("maxrregcount") and options[at + 1].isdecimal():
            lowered[at + 1] = str(min(int(options[at + 1]), MAX_REGISTERS))
    return lowered


def is_relocatable(options: list[str]) -> bool:
    return any(map(_RELOCATABLE.match, options))


def limited_ptx(ptx: str) -> str:
    """That option is ptxas's, and so is lost in PTX for the driver. The length stays the same."""
    if not re.search(r"^\.target sm_\d+, debug", ptx, re.MULTILINE) or _PTX_IMPORT.search(ptx):
        return ptx
    longer = _PTX_ENTRY.sub(rf"\1.maxnreg {MAX_REGISTERS}\n", ptx)
    room = len(longer) - len(ptx)
    return longer.replace("\n\t", "\n", room) if longer.count("\n\t") >= room else ptx


def _lowered(option: re.Match[str]) -> str:
    count = option[1] and str(min(int(option[1]), MAX_REGISTERS))
    return option[0].removesuffix(option[1]) + count if count else option[0]
