"""Line numbers for code that must have an address of its own, and is shown on its written line.

Core dumps and cached binaries hold these numbers, so they must never change.
"""

_SPAN = 1_000_000
# Added to a line's number: for the head of a one-line function, for the test of a compiled-in
# condition, and for the instruction that only a warp which passes that test reaches.
HEAD, TEST, MARKER = _SPAN, 2 * _SPAN, 3 * _SPAN


def written_line(compiled_line: int) -> int:
    return compiled_line % _SPAN


def offset_of(compiled_line: int) -> int:
    return compiled_line - written_line(compiled_line)


def statement_line(compiled_line: int) -> int:
    """A guard is part of its statement. A function's head is a line apart."""
    return written_line(compiled_line) if compiled_line >= TEST else compiled_line
