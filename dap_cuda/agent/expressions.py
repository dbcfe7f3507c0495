"""Evaluates Python breakpoints' conditions and log messages. No failure reaches the program."""

from __future__ import annotations

import functools
import sys
import traceback
from types import CodeType, FrameType

# Ctrl-C is still the program's.
_FAILURES = (Exception, SystemExit)


def truth_of(condition: str, frame: FrameType) -> tuple[bool, str]:
    """Whether it holds, and any reason why that is not known."""
    try:
        # An array or a tensor raises only when it is asked for its truth.
        return bool(_evaluate(condition, frame)), ""
    except _FAILURES as error:
        return False, _describe(error)


def log_line(*parts: tuple[str, str]) -> str:
    """Takes (text, expression) pairs. debugpy calls it with the names of the logpoint's frame."""
    frame = sys._getframe(1)
    return "".join(_shown(expression, frame) if expression else text for text, expression in parts)


def _shown(expression: str, frame: FrameType) -> str:
    try:
        return str(_evaluate(expression, frame))
    except _FAILURES as error:
        return f"<{expression}: {_describe(error)}>"


def _evaluate(expression: str, frame: FrameType) -> object:
    code = _compiled(expression)
    # A generator or a lambda inside `eval` sees only the globals.
    if any(isinstance(each, CodeType) for each in code.co_consts):
        return eval(code, {**frame.f_globals, **frame.f_locals})
    return eval(code, frame.f_globals, frame.f_locals)


@functools.lru_cache(maxsize=256)
def _compiled(expression: str) -> CodeType:
    return compile(expression.strip(), "<string>", "eval", dont_inherit=True)


def _describe(error: BaseException) -> str:
    # Before a syntax error's own line come its place and a caret, all indented.
    lines = traceback.format_exception_only(type(error), error)
    return next(line for line in lines if not line.startswith(" ")).strip()
