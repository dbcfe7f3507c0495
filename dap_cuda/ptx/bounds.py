"""Tests each access to global memory against the array that its pointer was derived from.

Beside each register that may hold a pointer go two more, with its array's start and end. They are
added and subtracted as the pointers are, so `x + (y - x)` has the bounds of `y`. They are zero for
a number, and the access is then judged by its address alone.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from dap_cuda.ptx.floats import NOT_GLOBAL, is_in
from dap_cuda.ptx.rewriting import Rewriter, guarded, only_if_run
from dap_cuda.ptx.text import ADDRESS, Function, Instruction, names_in

_TYPE = re.compile(r"(?:[bsuf]|bf)(\d+)(x2)?")
# With -G these are calls, and the pointer loses its bounds on the way.
_ACCESSOR = re.compile(r"_Z\w*\d(?:atomic[A-Z]\w*|__ld[gc]\w*?)E?P")


class Access(NamedTuple):
    verb: Literal["read", "write", "update"]
    # Of one element, in bytes. 0 if it is not known.
    width: int
    lanes: int


class _Use(NamedTuple):
    at: int
    base: str
    offset: str
    size: str
    access: Access


def add_bounds(
    rewriter: Rewriter, tables: int, pooled_at: int, whole_at: int, added_lines: int
) -> None:
    """`tables` is the address of the tables of arrays, which have their lists at those offsets.

    Lines from `added_lines` on are not the user's. They only read what the user's line will.
    """
    rewriter.include("bounds.ptx", tables=f"{tables:#x}", pooled_at=pooled_at, whole_at=whole_at)
    for function in rewriter.users_functions:
        uses = [
            each
            for each in _uses(function)
            if all(line < added_lines for _, line in function.instructions[each.at].places[:1])
        ]
        pointers = _pointers(function, {each.base for each in uses})
        names = [_bound(each, side) for each in sorted(pointers) for side in ("low", "high")]
        rewriter.declare(function, [f".reg .b64 {each};" for each in names])
        for each in function.instructions:
            for register in pointers.intersection(each.written):
                rewriter.after(each, _following(rewriter, function, each, register, pointers))
        for use in uses:
            site = rewriter.site("bounds", function, use.at, use.access)
            instruction = function.instructions[use.at]
            rewriter.before(instruction, _test(rewriter, site, instruction, use, pointers))


def _uses(function: Function) -> Iterator[_Use]:
    for index, each in enumerate(function.instructions):
        if each.opcode == "call":
            yield from _accessor_use(function, index)
        addresses = [found for e in each.operands if (found := ADDRESS.fullmatch(e))]
        is_elsewhere = is_in(each, *NOT_GLOBAL)
        if each.words[:2] == ("cp", "async") and each.words[2] in ("ca", "cg"):
            size = each.operands[
                3 if each.operands[3:] and "L2::cache_hint" not in each.words else 2
            ]
            # A predicate there says to read nothing.
            access = Access("read", 0, 1) if not size.startswith("%p") else None
        elif each.opcode in ("ld", "ldu", "st", "atom", "red") and not is_elsewhere:
            access = access_of(each)
            size = str(access.width * access.lanes)
        else:
            continue
        base = addresses[-1][1] if addresses else ""
        if access and base and not base[0].isdigit() and base != "%SP":
            yield _Use(index, base, addresses[-1][2] or "0", size, access)


def access_of(instruction: Instruction) -> Access:
    types = [found for each in instruction.words if (found := _TYPE.fullmatch(each))]
    count = next((int(each[1:]) for each in instruction.words if re.fullmatch(r"v\d", each)), 1)
    width = int(types[-1][1]) // 8 * (2 if types[-1][2] else 1)
    opcode = instruction.opcode
    return Access(
        "write" if opcode == "st" else "read" if "ld" in opcode else "update", width, count
    )


def _accessor_use(function: Function, index: int) -> Iterator[_Use]:
    call = function.instructions[index]
    if (name := next(filter(_ACCESSOR.match, call.operands), None)) and call.places:
        for each in reversed(function.instructions[max(index - 8, 0) : index]):
            if each.words[:2] == ("st", "param") and names_in(each.operands[0]) == ["param0"]:
                access = Access("update" if "atomic" in name else "read", 0, 1)
                if each.operands[1].startswith("%"):
                    yield _Use(index, each.operands[1], "0", "1", access)
                return


def _sources(instruction: Instruction) -> list[str]:
    """The operands whose bounds the result may take."""
    opcode, operands = instruction.opcode, instruction.operands
    is_whole = not operands[0].startswith("{") and not operands[-1].startswith("{")
    if is_whole and opcode == "mad" and (_is_64_bits(instruction) or "wide" in instruction.words):
        return [operands[3]]
    if not (is_whole and _is_64_bits(instruction)):
        return []
    # The difference of two pointers is scaled down and up again.
    if opcode in ("mov", "div", "shr", "shl", "mul") or (
        opcode == "cvta" and "global" in instruction.words
    ):
        return [operands[1]]
    return list(operands[1:3]) if opcode in ("add", "sub", "selp") else []


def _is_64_bits(instruction: Instruction) -> bool:
    return instruction.words[-1] in ("b64", "u64", "s64")


def _is_root(instruction: Instruction) -> bool:
    return instruction.opcode == "ld" and _is_64_bits(instruction)


def _pointers(function: Function, bases: set[str]) -> set[str]:
    """The registers on a way from a loaded pointer to an address."""
    sources: dict[str, set[str]] = {}
    users: dict[str, set[str]] = {}
    roots = set()
    for each in function.instructions:
        for register in (name for name in each.written if name.startswith("%")):
            roots |= {register} if _is_root(each) else set()
            for source in _sources(each):
                sources.setdefault(register, set()).add(source)
                users.setdefault(source, set()).add(register)
    return _reached(bases, sources) & _reached(roots, users)


def _reached(first: set[str], edges: dict[str, set[str]]) -> set[str]:
    reached, pending = set(first), list(first)
    while pending:
        new = edges.get(pending.pop(), set()) - reached
        reached |= new
        pending += new
    return reached


def _bound(register: str, side: str) -> str:
    return f"%dapcuda_{side}_{register[1:]}"


def _following(
    rewriter: Rewriter,
    function: Function,
    instruction: Instruction,
    register: str,
    pointers: set[str],
) -> Iterator[str]:
    guard = guarded(instruction)
    if _is_root(instruction):
        yield from _bounds_of_root(rewriter, function, instruction, register)
        return
    for side in ("low", "high"):
        given = [_bound(e, side) if e in pointers else "0" for e in _sources(instruction)] or ["0"]
        if instruction.opcode == "selp":
            given.append(instruction.operands[3])
        opcode = f"{instruction.opcode}.s64" if len(given) > 1 else "mov.b64"
        yield f"{guard}{opcode} {_bound(register, side)}, {', '.join(given)};"


def _bounds_of_root(
    rewriter: Rewriter, function: Function, load: Instruction, register: str
) -> Iterator[str]:
    is_argument = function.is_kernel and "param" in load.words and "retval" not in load.operands[1]
    low, high = _bound(register, "low"), _bound(register, "high")
    yield from (".reg .b64 %dapcuda_array;", ".reg .b32 %dapcuda_freed;", ".reg .pred %dapcuda_p;")
    yield "mov.b64 %dapcuda_array, 0;"
    yield f"isspacep.global %dapcuda_p, {register};"
    yield from only_if_run(load, "%dapcuda_p")
    yield from rewriter.call(
        "%dapcuda_p", "%dapcuda_array", "dapcuda_root", register, int(is_argument)
    )
    yield from (f"mov.b64 {low}, 0;", f"mov.b64 {high}, 0;", "mov.b32 %dapcuda_freed, 0;")
    yield "setp.ne.u64 %dapcuda_p, %dapcuda_array, 0;"
    yield f"@%dapcuda_p ld.global.nc.v2.u64 {{{low}, {high}}}, [%dapcuda_array];"
    yield "@%dapcuda_p ld.global.nc.u32 %dapcuda_freed, [%dapcuda_array+28];"
    if not is_argument:
        yield f"@%dapcuda_p or.b64 {low}, {low}, 1;"
    yield "setp.ne.u32 %dapcuda_p, %dapcuda_freed, 0;"
    yield f"@%dapcuda_p mov.b64 {high}, {low};"


def _test(
    rewriter: Rewriter, site: int, instruction: Instruction, use: _Use, pointers: set[str]
) -> Iterator[str]:
    low, high = (_bound(use.base, e) if use.base in pointers else "0" for e in ("low", "high"))
    yield from (".reg .b64 %dapcuda_at, %dapcuda_end;", ".reg .pred %dapcuda_p;")
    yield f"mov.u64 %dapcuda_at, {use.base};"
    yield f"add.s64 %dapcuda_at, %dapcuda_at, {use.offset};"
    yield f"mad.wide.u32 %dapcuda_end, {use.size}, 1, %dapcuda_at;"
    yield f"setp.lt.u64 %dapcuda_p, %dapcuda_at, {low};"
    yield f"setp.gt.or.u64 %dapcuda_p, %dapcuda_end, {high}, %dapcuda_p;"
    yield from only_if_run(instruction, "%dapcuda_p")
    yield from rewriter.stop_if(
        "%dapcuda_p", site, "dapcuda_access", "%dapcuda_at", "%dapcuda_end", low
    )
