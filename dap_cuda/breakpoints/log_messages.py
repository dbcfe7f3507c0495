"""A logpoint's message: text, with expressions in braces."""

import re

_PYTHON_STRING = r"""\"{3}(?:\\.|[^\\])*?\"{3}|'{3}(?:\\.|[^\\])*?'{3}"""
# The quotes in `1'000'000` separate digits.
_CPP_LITERAL = r"""R"(?P<fence>[^\s()\\]{0,16})\(.*?\)(?P=fence)"|\b\d\w*(?:'\w+)+"""
_QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_IN_PYTHON = re.compile(f"{_PYTHON_STRING}|{_QUOTED}|[{{}}]", re.DOTALL)
_IN_CPP = re.compile(f"{_CPP_LITERAL}|{_QUOTED}|[{{}}]", re.DOTALL)
_IN_TEXT = re.compile(r"\{\{|\}\}|\{")


def split_log_message(message: str, is_python: bool = False) -> list[tuple[str, str]]:
    """Cuts it into (text, expression) pairs.

    An expression may hold braces of its own, also in strings. Outside one, `{{` and `}}` are plain
    braces, and so is one that is never closed.
    """
    pairs, start = [], 0
    while mark := _IN_TEXT.search(message, start):
        if mark[0] != "{":
            pairs.append((message[start : mark.end() - 1], ""))
            start = mark.end()
        elif end := _end_of_expression(message, mark.start(), is_python):
            pairs.append((message[start : mark.start()], ""))
            pairs.append((message[mark.start() : end], message[mark.end() : end - 1].strip()))
            start = end
        else:
            break
    return [*pairs, (message[start:], "")]


def _end_of_expression(message: str, opening: int, is_python: bool) -> int | None:
    depth = 0
    for token in (_IN_PYTHON if is_python else _IN_CPP).finditer(message, opening):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if not depth:
            return token.end()
    return None
