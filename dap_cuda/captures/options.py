"""The NVRTC options of a capture, and the user's headers that they lead to."""

import os
import re
from collections.abc import Callable, Iterable, Iterator

from dap_cuda.jit.includes import FOLDER_OPTION, INCLUDE
from dap_cuda.jit.snapshots import read_source

_TAKES_VALUE = re.compile(
    r"-[DUI]|--?(?:define-macro|undefine-macro|include-path|pre-include|include|arch|std"
    r"|gpu-architecture|maxrregcount|Xptxas|ptxas-options)"
)
_ARCHITECTURE = re.compile(r"--?(?:arch|gpu-architecture)[= ]\s*\w+?_\d+([af]?)")
# Those of the debugger, and of caches.
_NOT_KEPT = re.compile(
    r"-DDAPCUDA.*|-Xcudafe=--debug_mode|-G|--device-debug|-lineinfo|--generate-line-info"
    r"|--?(?:no-cache|(?:create-|use-)?pch|instantiate-templates-in-pch)\b.*"
)
_FIRST = re.compile(r"(?:-include|--pre-include)[= ] *(.+)")
# Others can have the compiler write a file, and a capture may come from anyone.
_HARMLESS = re.compile(
    r"(?:-[DUI]|--(?:define-macro|undefine-macro|include-path|pre-include)[= ]|-include[= ])"
    r"(?:(?!\s-).)+"
    r"|--?(?:std|ftz|prec-sqrt|prec-div|fmad|use_fast_math|maxrregcount|restrict|dopt|Ofc|w"
    r"|Ofast-compile|extra-device-vectorization|modify-stack-limit|builtin-[a-z-]+|ewp"
    r"|disable-warnings|default-device|device-as-default-execution-space|device-int128|minimal"
    r"|device-float128|diag-[a-z]+|no-source-include|extensible-whole-program|split-compile"
    r"|jump-table-density|frandom-seed|rdc|relocatable-device-code)(?:[= ][\w+,]+)?"
    r"|(?:-Xptxas|--ptxas-options)[= ](?:,?(?:-O\d|-v|-dl[cs]m=\w+|--?maxrregcount=\d+))+"
)


def to_keep(given: Iterable[str]) -> tuple[list[str], str]:
    """One word for each option, and the suffix of the architecture."""
    options = list(_joined(given))
    suffixes = [found[1] for found in map(_ARCHITECTURE.fullmatch, options) if found]
    kept = [e for e in options if not (_ARCHITECTURE.fullmatch(e) or _NOT_KEPT.fullmatch(e))]
    return kept, "".join(suffixes[-1:])


def to_replay(options: list[str], cwd: str, root: str) -> tuple[list[str], list[str]]:
    """With the user's headers under `root`. Also gives those that are left out as unsafe."""
    folders = _folders(options, cwd)
    others = [each for each in options if not FOLDER_OPTION.fullmatch(each)]
    searched = dict.fromkeys([*(root + each for each in folders), *folders[1:]])
    wanted = [*(f"-I{each}" for each in searched if os.path.isdir(each)), *others]
    return [*filter(_HARMLESS.fullmatch, wanted)], [e for e in wanted if not _HARMLESS.fullmatch(e)]


def users_headers(
    texts: Iterable[str], options: list[str], cwd: str, is_users: Callable[[str], bool]
) -> list[str]:
    folders = _folders(options, cwd)
    first = "".join(f'#include "{e[1]}"\n' for e in map(_FIRST.fullmatch, options) if e)
    headers: list[str] = []
    pending = [(cwd, each) for each in (first, *texts)]
    while pending:
        beside, text = pending.pop()
        for name in INCLUDE.findall(text):
            paths = (os.path.abspath(os.path.join(each, name)) for each in (beside, *folders))
            path = next(filter(os.path.isfile, paths), None)
            if path and path not in headers and is_users(path):
                headers.append(path)
                pending.append((os.path.dirname(path), read_source(path)))
    return headers


def _folders(options: list[str], cwd: str) -> list[str]:
    given = (found[1] for found in map(FOLDER_OPTION.fullmatch, options) if found)
    return [os.path.abspath(os.path.join(cwd, each)) for each in (cwd, *given)]


def _joined(given: Iterable[str]) -> Iterator[str]:
    words = (word for each in given for word in re.split(r"\s+(?=-)", each.strip()) if word)
    for word in words:
        if _TAKES_VALUE.fullmatch(word):
            word += "=" * (len(word) > 2) + next(words, "")
        yield word
