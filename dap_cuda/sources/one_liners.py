"""Gives the head of a one-line function a line number of its own.

A line has one address, so a stop in `f(T x) { return x; }` would be at its first instruction,
before the arguments are in their registers.
"""

import re
from collections.abc import Callable, Iterator

from dap_cuda.sources.compiled_lines import HEAD
from dap_cuda.sources.statements import NOT_CODE

_TOKEN = re.compile(
    NOT_CODE + r"|(?P<body>\)(?:\s*(?:const|noexcept))*\s*\{)|(?P<bracket>[(){}])",
    re.DOTALL | re.MULTILINE,
)
_STATEMENT = re.compile(r"[ \t]*[\w*(+-]")


def split_one_liners(text: str, is_wanted: Callable[[int], bool]) -> Iterator[tuple[int, str]]:
    """What to insert where."""
    counted, line = 0, 1
    for start, end in _heads(text):
        line += text.count("\n", counted, start)
        counted = start
        if is_wanted(line):
            yield start, f"#line {HEAD + line}\n"
            yield end, f"\n#line {line}\n"


def _heads(text: str) -> Iterator[tuple[int, int]]:
    """Only where a directive is sure to count: outside `#if`, comments and a macro's arguments."""
    conditionals = parentheses = in_function = unsafe_until = 0
    for token in _TOKEN.finditer(text):
        word = token["directive"] or token["bracket"] or ""
        conditionals += word.startswith("if") - (word == "endif")
        parentheses += (word == "(") - (word == ")" or token["body"] is not None)
        if in_function:
            in_function += (word == "{" or token["body"] is not None) - (word == "}")
        elif token["body"]:
            in_function, start = 1, text.rfind("\n", 0, token.end()) + 1
            head = text[start : token.end()]
            is_whole = start >= unsafe_until and 0 < head.count("(") == head.count(")")
            is_enclosed = conditionals or parentheses or text.endswith("\\\n", 0, start)
            if is_whole and not is_enclosed and _STATEMENT.match(text, token.end()):
                yield start, token.end()
            unsafe_until = token.end()
        if not word and "\n" in token[0]:
            unsafe_until = token.end()
