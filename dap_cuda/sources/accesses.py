"""What a line of a kernel reads or writes, as far as its text shows."""

import re

from dap_cuda.sources.device_variables import without_comments

_SHARED_IN_C = re.compile(r"\b__shared__\b([^;{}]{1,300});")
_DECLARATOR = re.compile(r"(\w+)\s*(?:\[[^\[\]]*\]\s*)*(?:,|$)")
_SHARED_IN_PYTHON = re.compile(r"\b(\w+)\s*=\s*[\w.]{0,80}shared[\w.]{0,80}\(")
_ASSIGNED = re.compile(r"\b(\w+)\s*(?:\[[^;=]{0,200}\])?(?:\.\w+)?\s*[-+*/|&^]?=(?!=)")
_STRUCT = re.compile(r"\bstruct\b([^;{}]{0,200})\{([^{}]{0,2000})\}\s*(\w*)")
_MEMBER_TYPE = re.compile(r"(?:^|;)\s*(?:(?:const|unsigned|signed)\s+)*(\w+\s*\*?)")
_SAME_SIZE = {"int": "float", "int32_t": "float", "uint32_t": "float", "int64_t": "double"}


def shared_variable(text: str, write: int, other: int | None, is_python: bool) -> str:
    """The one in shared memory that is written on a line, and used on another. Empty if unsure."""
    if is_python:
        text = re.sub(r"#.*", "", text)
        shared = set(_SHARED_IN_PYTHON.findall(text))
    else:
        text = without_comments(text)
        declarations = (re.sub(r"<.*>", "", each) for each in _SHARED_IN_C.findall(text))
        shared = {name for each in declarations for name in _DECLARATOR.findall(each)}
    written = _line(text, write)
    names = shared & set(_ASSIGNED.findall(written))
    if len(names) != 1 and other:
        words = (re.findall(r"\w+", each) for each in (written, _line(text, other)))
        names = (names or shared).intersection(*words)
    return names.pop() if len(names) == 1 else ""


def padded_struct(text: str, line: int) -> str:
    """A struct that the line copies whole, and that may have padding. Empty if there is none."""
    text = without_comments(text)
    whole = re.findall(
        r"\b(\w+)\s*\[[^;=]{0,200}?\](?!\s*(?:[.\]]|=[^=]))|\*(\w+)", _line(text, line)
    )
    variables = "|".join(indexed or pointer for indexed, pointer in whole)
    for head, members, alias in _STRUCT.findall(text) if whole else ():
        kinds = {
            _SAME_SIZE.get(each.strip(), each.strip()) for each in _MEMBER_TYPE.findall(members)
        }
        names = filter(None, [*re.findall(r"(\w+)\s*$", head), alias])
        for name in names if len(kinds) > 1 or "align" in head else ():
            if re.search(rf"\b{name}\b(?:[\s*&]|const\b|__restrict__\b)+(?:{variables})\b", text):
                return str(name)
    return ""


def _line(text: str, number: int) -> str:
    return "".join(text.split("\n")[number - 1 : number])
