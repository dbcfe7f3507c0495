"""The ranges that the debug information gives a GPU function's variables.

`info address` would say the same, but names no register in a live program, and can crash cuda-gdb.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

_REGISTER = 0x90
_SCOPES = ("DW_TAG_lexical_block", "DW_TAG_inlined_subroutine")
_VARIABLES = ("DW_TAG_variable", "DW_TAG_formal_parameter")
_ALIASES = ("DW_TAG_typedef", "DW_TAG_const_type")
_INTEGER_ENCODINGS = (5, 7)


class Variable(NamedTuple):
    name: str
    # Where it is in scope, and in how many inlined calls.
    start: int
    end: int
    depth: int
    # Each with its PTX register, or "". Empty if it stays in one place.
    ranges: tuple[tuple[int, int, str], ...]
    # For an integer of 32 bits or more that stays in one PTX register, that one. Otherwise "".
    integer_register: str = ""


def variables_of(dwarf: Any, start: int) -> list[Variable]:
    """Outer ones first. Only this function's part is decoded, as a whole module takes seconds."""
    dwarf.debug_info_sec.stream.seek(0)
    data, address, at = dwarf.debug_info_sec.stream.read(), struct.pack("<Q", start), -1
    while (at := data.find(address, at + 1)) > 0:
        # Its address is the first thing in its entry, after a code of one or two bytes.
        offset = at - 1 - (data[at - 2] > 0x7F and data[at - 1] < 4)
        unit = dwarf.get_CU_containing(at)
        code = sum((each & 0x7F) << 7 * n for n, each in enumerate(data[offset:at]))
        if _is_function(unit.get_abbrev_table(), code):
            entry = unit.get_DIE_from_refaddr(offset)
            return list(_within(entry, dwarf.location_lists(), start, 1 << 64, 0))
    return []


def _is_function(abbreviations: Any, code: int) -> bool:
    try:
        form = abbreviations.get_abbrev(code)
    except KeyError:
        return False
    first = next(form.iter_attr_specs(), ("",))[0]
    return bool(form["tag"] == "DW_TAG_subprogram" and first == "DW_AT_low_pc")


def _within(scope: Any, lists: Any, start: int, end: int, depth: int) -> Iterator[Variable]:
    children = list(scope.iter_children())
    for each in (each for each in children if each.tag in _VARIABLES):
        is_copy = "DW_AT_abstract_origin" in each.attributes
        origin = each.get_DIE_from_attribute("DW_AT_abstract_origin") if is_copy else each
        name, place = origin.attributes.get("DW_AT_name"), each.attributes.get("DW_AT_location")
        has_list = place and isinstance(place.value, int)
        rows = lists.get_location_list_at_offset(place.value) if has_list else ()
        ranges = tuple((e.begin_offset, e.end_offset, _register(e.loc_expr)) for e in rows)
        only = _register(place.value) if place and not has_list and _is_integer(origin) else ""
        if name:
            yield Variable(name.value.decode(errors="replace"), start, end, depth, ranges, only)
    for each in (each for each in children if each.tag in _SCOPES):
        low, high = (each.attributes.get(f"DW_AT_{side}_pc") for side in ("low", "high"))
        first, last = (low.value, high.value) if low and high else (start, end)
        yield from _within(each, lists, first, last, depth + (each.tag == _SCOPES[1]))


def _is_integer(variable: Any) -> bool:
    if "DW_AT_type" not in variable.attributes:
        return False
    type = variable.get_DIE_from_attribute("DW_AT_type")
    if type.tag in _ALIASES:
        return _is_integer(type)
    encoding, size = (type.attributes.get(f"DW_AT_{each}") for each in ("encoding", "byte_size"))
    return bool(encoding and size and encoding.value in _INTEGER_ENCODINGS and size.value in (4, 8))


def _register(expression: list[int]) -> str:
    """Its number is its name, as digits in base 256."""
    if not expression or expression[0] != _REGISTER or min(expression[1:-1], default=0x80) < 0x80:
        return ""
    number = sum((each & 0x7F) << 7 * at for at, each in enumerate(expression[1:]))
    return number.to_bytes(16, "big").lstrip(b"\0").decode(errors="replace")
