"""Finds the lines on which a function's variables are best shown."""

import re
from dataclasses import dataclass, field

_STRING = r""" "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' """
_CODE = r"(?P<code> \w+ | -> | :: | \S )"
_FLAGS = re.DOTALL | re.MULTILINE | re.VERBOSE
_C_TOKEN = re.compile(
    rf"//[^\n]* | /\*.*?(?:\*/|\Z) | ^[ \t]*\#(?:\\\n|[^\n])* | {_STRING} | {_CODE}", _FLAGS
)
_PYTHON_TOKEN = re.compile(
    rf"\#[^\n]* | (?P<quotes>\"\"\"|\'\'\').*?(?:(?P=quotes)|\Z) | {_STRING} | {_CODE}", _FLAGS
)
_BEFORE_MEMBER = (".", "->", "::")
_NOT_TYPES = ("return", "else", "do", "case")

Token = tuple[str, int]


@dataclass
class _Block:
    declared: set[str] = field(default_factory=set)
    mentions: dict[str, int] = field(default_factory=dict)


def last_mentions_in_c(text: str, line: int) -> dict[str, int]:
    """For each name that is in scope at `line`, the last line up to it that names it.

    A name that `line` is the first to use is left out: it holds garbage until the line has run.
    """
    tokens = _tokens(_C_TOKEN, text, range(1, line + 1))
    words = ["", "", *(word for word, _ in tokens), ""]
    # What is declared in parentheses belongs to the block that follows them.
    blocks, ahead, parentheses = [_Block()], _Block(), 0
    for at, (word, number) in enumerate(tokens):
        parentheses = max(parentheses + (word == "(") - (word == ")"), 0)
        if word == "{":
            blocks.append(ahead)
            ahead = _Block()
        elif word == ";" and not parentheses:
            _close(ahead, blocks[-1])
            ahead = _Block()
        elif word == "}" and len(blocks) > 1 and number < line:
            closed = blocks.pop()
            if len(blocks) > 1:
                _close(closed, blocks[-1])
        elif word.isidentifier() and words[at + 1] not in _BEFORE_MEMBER:
            block = ahead if parentheses or word in ahead.declared else blocks[-1]
            is_declared = _is_declaration(words[at : at + 4])
            if number == line:
                if is_declared or not any(word in each.mentions for each in [*blocks, ahead]):
                    continue
            elif is_declared:
                block.declared.add(word)
            if not (is_declared and words[at + 3] == ";"):
                block.mentions[word] = number
    found: dict[str, int] = {}
    for block in [*blocks, ahead]:
        found = {name: each for name, each in found.items() if name not in block.declared}
        found |= {name: max(each, found.get(name, 0)) for name, each in block.mentions.items()}
    return found


def last_mentions_in_python(text: str, lines: range) -> dict[str, int]:
    """The same, for the `lines` from a function's `def` to the current one."""
    found: dict[str, int] = {}
    previous = ""
    for word, number in _tokens(_PYTHON_TOKEN, text, lines):
        if word.isidentifier() and previous != "." and (number < lines[-1] or word in found):
            found[word] = number
        previous = word
    return found


def _tokens(pattern: re.Pattern[str], text: str, lines: range) -> list[Token]:
    tokens, number, counted_to = [], 1, 0
    for match in pattern.finditer(text):
        number += text.count("\n", counted_to, match.start())
        counted_to = match.start()
        if number >= lines.stop:
            break
        if match["code"] and number in lines:
            tokens.append((match["code"], number))
    return tokens


def _is_declaration(words: list[str]) -> bool:
    """Of the third of four words. Taking `a * b,` for one only costs `b` a place to be shown."""
    earlier, before, _, after = words
    if before in ("*", "&"):
        is_typed = earlier.isidentifier() or earlier in ("*", ">")
        return is_typed and after in ("=", ",", ")", ":")
    is_typed = before.isidentifier() and before not in _NOT_TYPES
    return is_typed or (before == ">" and after in ("=", "{"))


def _close(inner: _Block, outer: _Block) -> None:
    for name, number in inner.mentions.items():
        if name not in inner.declared:
            outer.mentions[name] = max(number, outer.mentions.get(name, 0))
