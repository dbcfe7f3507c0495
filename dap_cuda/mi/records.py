"""MI output records, read with pygdbmi's parser behind a guard.

Unguarded, that parser loops forever on a truncated list, raises on a value with no name, and is
quadratic in the length of a string. So it is only ever shown a checked skeleton of the record, in
which each string is replaced by its index.
"""

import re
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

from pygdbmi.gdbmiparser import parse_response

from dap_cuda.errors import UserError
from dap_cuda.mi.quoting import unescape

MAX_NESTING = 64

Results = dict[str, Any]

_STRING = r'"([^"\\]*(?:\\.[^"\\]*)*)"'
_HEAD = re.compile(r"(\d{0,18})([\^*=+])([\w-]+)(?:,|$)", re.ASCII)
_STREAM = re.compile(rf"([~&@]){_STRING}")
_STRING_OR_QUOTE = re.compile(f'{_STRING}|"')
_RESULT, _ITEM = r'[\w-]+="\d+"', r'(?:[\w-]+=)?"\d+"'
_INNERMOST = re.compile(rf"\{{(?:{_RESULT}(?:,{_RESULT})*)?\}}|\[(?:{_ITEM}(?:,{_ITEM})*)?\]")
_CELL = re.compile(rf"\b(\w+)={_STRING}(\}})?")


class Kind(Enum):
    RESULT = "^"
    EXEC = "*"
    NOTIFY = "="
    STATUS = "+"
    CONSOLE = "~"
    LOG = "&"
    TARGET = "@"
    # Not MI at all, such as what a wrapper script or a crash prints.
    OTHER = ""


class MalformedRecord(UserError):
    def __init__(self, text: str) -> None:
        super().__init__(f"cuda-gdb sent an answer that is not valid MI: {text[:200]}")


@dataclass
class Record:
    """`text` is a stream record's decoded text, or any other record's unparsed results."""

    kind: Kind
    text: str
    name: str = ""
    token: int | None = None

    @cached_property
    def results(self) -> Results:
        skeleton, strings = _skeleton(self.text)
        if not skeleton:
            return {}
        restored: Results = _restore(parse_response(f"^done,{skeleton}")["payload"], strings)
        return restored

    def table(self) -> list[dict[str, str]]:
        """The rows of a flat table, read directly: they are on the hot path of every stop."""
        start = self.text.find(",body=[")
        if start < 0 or not self.text.endswith("]}"):
            raise MalformedRecord(self.text)
        rows, row = [], {}
        for name, value, ends_row in _CELL.findall(self.text, start):
            row[name] = unescape(value)
            if ends_row:
                rows.append(row)
                row = {}
        return rows


def parse_line(line: str) -> Record | None:
    """Returns None for the prompt and for blank lines."""
    if line.strip() in ("", "(gdb)"):
        return None
    if head := _HEAD.match(line):
        token = int(head[1]) if head[1] else None
        return Record(Kind(head[2]), line[head.end() :], head[3], token)
    if stream := _STREAM.fullmatch(line):
        return Record(Kind(stream[1]), unescape(stream[2]))
    return Record(Kind.OTHER, line + "\n")


def values_of(results: Results, key: str) -> list[Any]:
    """All values of a key that may repeat; pygdbmi gives a scalar for one and a list for more."""
    value = results.get(key, [])
    return value if isinstance(value, list) else [value]


def _skeleton(text: str) -> tuple[str, list[str]]:
    strings: list[str] = []

    def set_aside(string: re.Match[str]) -> str:
        if string[1] is None:
            raise MalformedRecord(text)
        strings.append(string[1])
        return f'"{len(strings) - 1}"'

    skeleton = _STRING_OR_QUOTE.sub(set_aside, text)
    # What is valid folds, from the inside out, into a single value.
    folded = f"{{{skeleton}}}"
    for _ in range(MAX_NESTING):
        if (folded := _INNERMOST.sub('"0"', folded)) == '"0"':
            return skeleton, strings
    raise MalformedRecord(text)


def _restore(value: Any, strings: list[str]) -> Any:
    if isinstance(value, str):
        return unescape(strings[int(value)])
    if isinstance(value, list):
        return [_restore(item, strings) for item in value]
    return {key: _restore(item, strings) for key, item in value.items()}
