"""The enums that a C++ text declares. Debug information does not say if one was given a type."""

import re
from dataclasses import dataclass
from functools import lru_cache

from dap_cuda.sources.device_variables import without_comments

# Strict, so that a head with a macro or a directive in it is not found, and not misread.
_DECLARATION = re.compile(
    r"\benum\b(?P<scoped>\s+(?:class|struct)\b)?"
    r"(?:\s*(?:\[\[[^\]]{0,200}\]\]|__\w+__\b(?:\s*\(\([^{};]{0,200}?\)\))?))*"
    r"\s*(?:(?:\w+::)*(?P<name>\w+)\s*)?(?::(?!:)(?P<base>[^{};#]{1,200}))?"
    r"\{(?P<body>[^{}]*)"
)
_UNSIGNED = re.compile(r"\b(?:unsigned|bool|uint\w*_t|size_t|char(?:8|16|32)_t)\b")
_SIGNED = re.compile(r"\b(?:signed|short|int|long|int\w*_t|ptrdiff_t|ssize_t)\b")
_DEEPEST = 8


@dataclass(frozen=True)
class Declaration:
    name: str
    # Up to the opening brace.
    lines: range
    words: frozenset[str]
    has_fixed_type: bool
    # Of that type. None if the text does not tell.
    is_signed: bool | None


@lru_cache(maxsize=64)
def declared_enums(text: str) -> list[Declaration]:
    text = without_comments(text)
    found, line, position = [], 1, 0
    for each in _DECLARATION.finditer(text):
        line, position = line + text.count("\n", position, each.start()), each.start()
        lines = range(line, line + text.count("\n", position, each.start("body")) + 1)
        base = each["base"] or "int" * bool(each["scoped"])
        words = frozenset(re.findall(r"\w+", each["body"]))
        found.append(
            Declaration(each["name"] or "", lines, words, bool(base), _is_signed(text, base))
        )
    return found


def _is_signed(text: str, type: str) -> bool | None:
    for _ in range(_DEEPEST):
        if not re.fullmatch(r"[\w\s:]+", type):
            return None
        if _UNSIGNED.search(type) or _SIGNED.search(type):
            return not _UNSIGNED.search(type)
        name = type.rpartition(":")[2].strip()
        alias = rf"\btypedef\s([^;{{}}]{{1,200}}?)\b{name}\s*;|\busing\s+{name}\s*=([^;]{{1,200}});"
        meanings = {each[1] or each[2] for each in re.finditer(alias, text)}
        if len(meanings) != 1:
            return None
        (type,) = meanings
    return None
