"""cuda-gdb's values and types, without the parts that mislead."""

import re

PREVIEW_LENGTH = 120

# Shared and local addresses are small, and so are the offsets of kernels that are not loaded.
_FALSE_SYMBOL = re.compile(r'("(?:\\.|[^"\\])*")|(\b0x[0-9a-f]{1,5}) <[^"=]*?>(?=$|[,} ])')
_STORAGE = re.compile(r" ?@(?:generic|register|parameter|local)\b")


def tidy_value(value: str) -> str:
    return _FALSE_SYMBOL.sub(lambda match: match[1] or match[2], value)


def tidy_type(name: str) -> str:
    return _STORAGE.sub("", name).strip()


def preview(value: str) -> str:
    is_long_aggregate = value.startswith("{") and len(value) > PREVIEW_LENGTH
    return value[:PREVIEW_LENGTH].rpartition(", ")[0] + ", ...}" if is_long_aggregate else value


def as_expression(shown: str) -> str:
    """Lets a value be typed in the form in which it is shown. `nan` would be libm's function."""
    text = shown.strip()
    if special := re.fullmatch(r"(-?)(inf|nan)(\(0x\w+\))?", text):
        return f"({special[1]}{'1' if special[2] == 'inf' else '0'}.0 / 0.0)"
    character = re.fullmatch(r"(-?\d+) '.+'", text)
    return character[1] if character else text
