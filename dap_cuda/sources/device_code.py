"""Finds the functions of a CUDA source file that run only on the GPU."""

import re

from dap_cuda.sources.compiled import KERNEL_NAME

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|^[ \t]*\#(?:\\\n|[^\n])*"""
    r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'"""
    r"""|(?P<word>\b__(?:global|device|host)__\b|[{};])""",
    re.DOTALL | re.MULTILINE,
)


def device_functions(text: str) -> list[range]:
    """The lines of each `__global__` or `__device__` function that is not also `__host__`.

    This reads tokens, not C++: a qualifier behind a macro goes unseen.
    """
    functions = []
    qualifiers: set[str] = set()
    line, counted_to, first_line, depth = 1, 0, 0, 0
    for token in _TOKEN.finditer(text):
        word = token["word"]
        if not word:
            continue
        line += text.count("\n", counted_to, token.start())
        counted_to = token.start()
        if depth:
            depth += {"{": 1, "}": -1}.get(word, 0)
            if not depth:
                functions.append(range(first_line, line + 1))
        elif word.startswith("__"):
            if not qualifiers:
                first_line = line
            qualifiers.add(word)
        else:
            if word == "{" and qualifiers and "__host__" not in qualifiers:
                depth = 1
            qualifiers = set()
    return functions


def kernel_name(text: str, lines: range) -> str:
    """Of one of those functions, or "" if it is no kernel."""
    head = "\n".join(text.split("\n")[lines[0] - 1 : lines[-1]]).partition("{")[0]
    found = KERNEL_NAME.search(head)
    return found[1] if found else ""
