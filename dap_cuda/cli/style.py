"""Colour, where a terminal shows it."""

import os
import sys

BOLD, DIM, RED, YELLOW, CYAN = "1", "2", "1;31", "33", "36"


def styled(code: str, text: str) -> str:
    is_dumb = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return text if is_dumb or not sys.stdout.isatty() else f"\x1b[{code}m{text}\x1b[0m"
