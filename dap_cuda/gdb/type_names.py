"""Reading the names that cuda-gdb gives to types, such as `const @generic float * @parameter`."""

import re

_QUALIFIER = re.compile(r"\b(?:const|volatile|restrict|__restrict__|struct|class|union)\b|@\w+")
_DIMENSIONS = re.compile(r"(?:\[\d*\])+$")
_BUILT_IN = re.compile(
    r"(?:\b(?:(?:un)?signed|char|short|int|long|float|double|bool|void)\b|\W|\d)+"
)


def from_ptype(printed: str) -> str:
    """The type's name, with no typedefs, from the output of `ptype/rmt`."""
    text = re.sub(r"/\* real type = .*\*/\n", "", printed).partition("type = ")[2]
    head, has_body, body = text.partition(" {\n")
    if has_body:
        return (
            head.partition(" : ")[0]
            + body.rpartition("\n}" if "\n}" in body else "}")[2].split("\n")[0]
        )
    return re.sub(r"(?: : [\w ]+)? \{[^{}]*\}(?!\))", "", text.split("\n")[0])


def is_built_in(name: str) -> bool:
    """Whether it is sure to hide no typedef."""
    return _BUILT_IN.fullmatch(unqualified(name)) is not None


def unqualified(name: str) -> str:
    """Template arguments keep their qualifiers, so that the result still names a type."""
    head, arguments, tail = _split(name)
    head, tail = (re.sub(r"\s+", " ", _QUALIFIER.sub("", each)) for each in (head, tail))
    return (head + arguments + tail).strip()


def referent(name: str) -> str:
    return re.sub(r"\s*&+(?: @\w+)?$", "", name)


def is_pointer(name: str) -> bool:
    """To data: not to a function."""
    tail = _outline(unqualified(name))
    return re.search(r"\*$|\*\)(?:\[\d*\])+$", tail) is not None


def pointee(name: str) -> str:
    """For a pointer to an array, the type of its elements."""
    return name[: name.rindex("*")].rstrip("( ")


def is_record(name: str) -> bool:
    outline = re.sub(r"\benum (?:class|struct)\b", "enum", _outline(name))
    return bool(re.search(r"\b(?:struct|class|union)\b", outline)) and not re.search(
        r"[*\[]", outline
    )


def dimensions(name: str) -> tuple[int, ...]:
    match = None if is_pointer(name) else _DIMENSIONS.search(name)
    return tuple(int(each or 0) for each in re.findall(r"\[(\d*)\]", match[0])) if match else ()


def own_space(name: str) -> str:
    """Where a value of the type is, such as "shared", or "" if the name does not say."""
    return _space_in(_outline(name).split("*")[-1])


def pointee_space(name: str) -> str:
    parts = _outline(name).split("*")
    return _space_in(parts[-2]) if len(parts) > 1 else ""


def template_arguments(name: str) -> list[str]:
    arguments, depth, start = [], 0, 1
    text = _split(name)[1]
    for position, character in enumerate(text):
        depth += (character in "<(") - (character in ">)")
        if depth == 0 or (depth == 1 and character == ","):
            arguments.append(text[start:position].strip())
            start = position + 1
    return arguments


def _space_in(part: str) -> str:
    return next(iter(re.findall(r"@([a-z]+)", part)), "")


def _split(name: str) -> tuple[str, str, str]:
    """Before, within and after the template arguments, or the LLVM type that Numba appends."""
    match = re.search(r"<.*>|\(\{.*\}\)|(?<=\) )\(\[.*\]\)", name)
    return (name[: match.start()], match[0], name[match.end() :]) if match else (name, "", "")


def _outline(name: str) -> str:
    head, _, tail = _split(name)
    return head + tail
