"""Whether a text is the one that a line table was made from."""

import hashlib
import re
from dataclasses import dataclass
from enum import Enum, auto

_COMMENT_OR_STRING = re.compile(
    rb"""//[^\n]*|/\*.*?\*/|R"([^\s()\\]{0,16})\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""",
    re.DOTALL,
)
_WITHIN_A_WORD = re.compile(rb"\w\w")


class Fit(Enum):
    SAME = auto()
    # Its code is where the table says. A touch, or an edit that moved nothing.
    LIKELY = auto()
    CHANGED = auto()


@dataclass(frozen=True)
class Text:
    """A source file at one moment."""

    path: str
    content: bytes
    modified_ns: int

    @property
    def md5(self) -> bytes:
        return hashlib.md5(self.content, usedforsecurity=False).digest()


@dataclass(frozen=True)
class FileEntry:
    """What a line table says of a file. Clang gives its MD5, and ptxas its size and time."""

    path: str
    size: int
    modified: int
    md5: bytes
    # The lines that have code, each with a column or 0.
    positions: frozenset[tuple[int, int]]

    def judge(self, text: Text) -> Fit | None:
        """None unless the entry settles it."""
        if self.md5:
            # GNU as writes it back to front.
            return Fit.SAME if text.md5 in (self.md5, self.md5[::-1]) else Fit.CHANGED
        if self.size and self.size != len(text.content):
            return Fit.CHANGED
        return Fit.SAME if self.size and self.modified == text.modified_ns // 10**9 else None


def has_code_at(content: bytes, positions: frozenset[tuple[int, int]]) -> bool:
    """Whether a token begins at each, as one does in the text that was compiled."""
    lines = without_comments(content.removeprefix(b"\xef\xbb\xbf")).splitlines()
    for number, column in positions:
        line = lines[number - 1] if number <= len(lines) else b""
        # Compilers put code of their own on the first line.
        if number > 1 and not (line[column - 1 : column] if column else line).strip():
            return False
        if number > 1 and column > 1 and _WITHIN_A_WORD.match(line, column - 2):
            return False
    return True


def without_comments(content: bytes) -> bytes:
    def blank(found: re.Match[bytes]) -> bytes:
        return re.sub(rb"[^\r\n]", b" ", found[0]) if found[0].startswith(b"/") else found[0]

    return _COMMENT_OR_STRING.sub(blank, content)
