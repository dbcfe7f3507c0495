"""Whether a C++ expression can be put into a kernel, and change nothing that the kernel does.

This reads tokens, not C++. It refuses what it cannot see through.
"""

import re
from collections.abc import Iterator
from itertools import accumulate

from dap_cuda.gdb.conditions import is_maths
from dap_cuda.gdb.expressions import assigns
from dap_cuda.sources.statements import NOT_CODE

_CHARACTER = re.compile(r"'(?:\\[\w\\'\"]|[^'\\\n])'")
_NOT_AN_EXPRESSION = re.compile(r"""[^ -~\t]|[{};#\\"`@]|/[/*]|<%|%[>:]|<:(?!:)|:>|\?\?""")
_ACTING_WORD = re.compile(r"\b(?:new|delete|throw|operator|(?:and|or|xor)_eq|_*asm_*)\b")
_CALL = re.compile(r"(?<![\w$])([A-Za-z_]\w*)\s*(?:<(?:(?!&&)[\w\s:,*&<>])*?>\s*)?\(")
# A cast looks like a call through a pointer.
_INDIRECT_CALL = re.compile(r"(?:\(([\w\s:]+?)[\s*&]*)?[])]\s*\(")
_TYPE = re.compile(
    r"(?:un)?signed|char|short|int|long|float|double|bool|void|const|volatile|\w+_t"
    r"|_*half|(?:_*nv_)?bfloat16"
)
_HARMLESS = re.compile(
    r"sizeof|alignof|decltype|(?:static|reinterpret|const)_cast|and|or|not|xor"
    r"|size|stride|extent|numel|dim|length|empty|thread_rank|num_threads|real|imag"
    r"|__ldg|clock|clock64|__h(?:isnan|isinf|abs|neg|add|sub|mul|div|fma|max|min)"
    r"|__(?:half|bfloat16|float|double|u?int|low|high)2(?:half|bfloat16|float|u?int)(?:_r[nzud])?"
)


def why_not_harmless(expression: str, text: str) -> str:
    """The end of a sentence, or "". `text` has the macros and functions that it may use."""
    code = _CHARACTER.sub("0", expression)
    depths = [0, *accumulate((each in "([") - (each in ")]") for each in code)]
    if min(depths) < 0 or depths[-1] or _NOT_AN_EXPRESSION.search(code):
        return "is not one plain expression"
    return next(_objections(code, text, set(), ()), "")


def _objections(code: str, text: str, seen: set[str], parameters: tuple[str, ...]) -> Iterator[str]:
    if assigns(code) or _ACTING_WORD.search(code) or re.search("[{;]|##", code):
        yield "would change the program"
    for found in _INDIRECT_CALL.finditer(code):
        words = re.findall(r"\w+", found[1] or "")
        if not (words and _is_type(words[-1], text)):
            yield "calls through a pointer, which may change the program"
    called = set(_CALL.findall(code))
    for name in dict.fromkeys(re.findall(r"(?<![\w$])[A-Za-z_]\w*", code)):
        definitions = [] if name in parameters else _definitions(name, text, name in called)
        is_known = is_maths(name) or _HARMLESS.fullmatch(name)
        if name in called and not (definitions or is_known or _is_type(name, text)):
            yield f"calls {name}, which may change the program"
        if definitions and name not in seen:
            seen.add(name)
            for own, body in definitions:
                if any(_objections(body, text, seen, tuple(re.findall(r"\w+", own)))):
                    yield f"uses {name}, which may change the program"


def _definitions(name: str, text: str, is_called: bool) -> list[tuple[str, str]]:
    """The parameters and the body of each macro, or function, of that name."""
    joined = text.replace("\\\n", " ")
    found = re.findall(rf"^[ \t]*#[ \t]*define[ \t]+{name}\b(\(.*?\))?(.*)", joined, re.MULTILINE)
    if is_called:
        head = rf"\b{name}\s*(?:<[^;{{}}()]*>\s*)?(\([^;{{}}()]*\))[\w\s]*"
        bodies = re.findall(rf"{head}(?:\{{\s*return\b([^;]*);\s*\}}|(\{{))", _bare(joined))
        found += [(own, returned or opened) for own, returned, opened in bodies]
    return [(own, _bare(body)) for own, body in found]


def _bare(code: str) -> str:
    return re.sub(NOT_CODE, " ", code, flags=re.DOTALL | re.MULTILINE)


def _is_type(name: str, text: str) -> bool:
    declared = rf"\b(?:typename|using|enum|enum\s+class)\s+{name}\b|\bclass\s+{name}\s*[,>]"
    aliased = rf"\btypedef\s[\w\s]+\b{name}\s*;|#\s*define\s+{name}\s+(?:{_TYPE.pattern})\s"
    return bool(_TYPE.fullmatch(name) or re.search(f"{declared}|{aliased}", text))
