"""cuda-gdb's values and types, without the parts that mislead."""

import re

PREVIEW_LENGTH = 120

# Shared and local addresses are small, and so are the offsets of kernels that are not loaded.
_SMALL_ADDRESS = re.compile(r'"(?:\\.|[^"\\])*"|\b0x[0-9a-f]{1,5}(?P<symbol> <)(?!error|repeats)')
# The names of base classes would fill a preview by themselves.
_BASE_LABEL = re.compile(
    r'("(?:\\.|[^"\\])*")|(?:\b__b_\w+|(?<=[{ ])<[^={}"]+>) = |(?:, )?<No data fields>'
)
_TYPE_NOISE = re.compile(
    r" ?@(?:generic|register|parameter)\b|(?<=[*&]) @local$| \([{\[].*[}\]]\)"
    r"|\b(?:__cxx11|__\d|THRUST_\w+_NS)::|(?<=@managed)(?: @managed)?_global"
)
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}


def tidy_value(value: str) -> str:
    parts, position = [], 0
    while match := _SMALL_ADDRESS.search(value, position):
        parts.append(value[position : match.start("symbol") if match["symbol"] else match.end()])
        position, depth = match.end(), int(bool(match["symbol"]))
        while depth and position < len(value):
            depth += {"<": 1, ">": -1}.get(value[position], 0)
            position += 1
    return "".join([*parts, value[position:]])


def printed_value(value: str) -> str:
    """For what cuda-gdb prints for a whole expression. A reference's address is left out."""
    text = tidy_value(re.sub(r"^(?:\(.*? &\) )?@0x\w+: ", "", value))
    return _BASE_LABEL.sub(lambda match: match[1] or "", text) if text[:1] == "{" else text


def tidy_type(name: str) -> str:
    """Keeps the memory space, except the ones that say only where a variable itself is kept."""
    name = _TYPE_NOISE.sub("", name).replace("* *", "**")
    return re.sub(rf"\b{2**64 - 1}(?:ul)?", "dynamic_extent", name).strip()


def quoted(data: bytes) -> str:
    def escaped(character: str) -> str:
        if character.isprintable() or character in _ESCAPES:
            return _ESCAPES.get(character, character)
        return "".join(f"\\{byte:03o}" for byte in character.encode("utf-8", "surrogateescape"))

    return '"' + "".join(map(escaped, data.decode("utf-8", "surrogateescape"))) + '"'


def preview(value: str) -> str:
    is_long_aggregate = value.startswith("{") and len(value) > PREVIEW_LENGTH
    if not is_long_aggregate:
        return value
    start = value[:PREVIEW_LENGTH]
    return f"{head}, ...}}" if (head := start.rpartition(", ")[0]) else f"{start}...}}"


def as_expression(shown: str) -> str:
    """Lets a value be typed in the form in which it is shown. `nan` would be libm's function."""
    text = shown.strip()
    if special := re.fullmatch(r"(-?)(inf|nan)(\(0x\w+\))?", text):
        return f"({special[1]}{'1' if special[2] == 'inf' else '0'}.0 / 0.0)"
    character = re.fullmatch(r"(-?\d+) '.+'", text)
    return character[1] if character else text
