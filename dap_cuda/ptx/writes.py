"""Stops a thread as it stores to watched memory. The shim tells each launch which that is.

Such threads take turns, so that the old and the new value are each one's own.
"""

import re
from collections.abc import Iterator

from dap_cuda.ptx.bounds import access_of
from dap_cuda.ptx.floats import NOT_GLOBAL, is_in
from dap_cuda.ptx.rewriting import FINDING, Rewriter, only_if_run
from dap_cuda.ptx.text import ADDRESS, Instruction

WRITE = "write"
OLD = "dapcuda_old"
_WIDEST_STORE = 64
_RANGES_AT = 16


def add_writes(rewriter: Rewriter, variable: str, ranges: int, added_lines: int) -> None:
    """`variable` has a start and an end for each range. Lines from `added_lines` on are ours."""
    is_declared = re.search(rf"(?m)^[^/\n]*\.global\s[^;(]*\b{variable}\b", rewriter.text)
    declaration = f".visible .global .align 8 .b8 {variable}[{_RANGES_AT + 16 * ranges}];"
    rewriter.include("writes.ptx", old_bytes=_WIDEST_STORE, launch=declaration)
    if is_declared:
        rewriter.drop(is_declared.start(), rewriter.text.index(";", is_declared.end()) + 1)
    for function in rewriter.users_functions:
        for index, each in enumerate(function.instructions):
            is_ours = any(line >= added_lines for _, line in each.places[:1])
            if is_ours or not (place := _place_of(each)):
                continue
            site = rewriter.site(WRITE, function, index, None)
            test = _test(each, place, variable, ranges)
            rewriter.instead(each, f"$dapcuda_wrote{site}", [*test, *_write(rewriter, each, site)])


def _place_of(instruction: Instruction) -> tuple[str, str] | None:
    is_store = instruction.opcode in ("st", "atom", "red") and "async" not in instruction.words
    found = next(filter(None, map(ADDRESS.fullmatch, instruction.operands)), None)
    if not (is_store and found) or is_in(instruction, *NOT_GLOBAL, "bulk") or found[1] == "%SP":
        return None
    return found[1], found[2] or "0"


def _test(store: Instruction, place: tuple[str, str], variable: str, ranges: int) -> Iterator[str]:
    access = access_of(store)
    yield ".reg .b64 %dapcuda_at, %dapcuda_end, %dapcuda_low, %dapcuda_high;"
    yield ".reg .pred %dapcuda_p, %dapcuda_q;"
    yield f"mov.u64 %dapcuda_at, {place[0]};"
    yield f"add.s64 %dapcuda_at, %dapcuda_at, {place[1]};"
    yield f"add.s64 %dapcuda_end, %dapcuda_at, {access.width * access.lanes};"
    yield "mov.pred %dapcuda_p, 0;"
    for at in range(_RANGES_AT, _RANGES_AT + 16 * ranges, 16):
        yield f"ld.global.u64 %dapcuda_low, [{variable}+{at}];"
        yield f"ld.global.u64 %dapcuda_high, [{variable}+{at + 8}];"
        yield "setp.lt.u64 %dapcuda_q, %dapcuda_at, %dapcuda_high;"
        yield "setp.gt.and.u64 %dapcuda_q, %dapcuda_end, %dapcuda_low, %dapcuda_q;"
        yield "or.pred %dapcuda_p, %dapcuda_p, %dapcuda_q;"
    yield from only_if_run(store, "%dapcuda_p")


def _write(rewriter: Rewriter, store: Instruction, site: int) -> Iterator[str]:
    """The stop is between two copies of the store, so that its operands can still be read."""
    span = "%dapcuda_at", "%dapcuda_end"
    yield ".reg .b32 %dapcuda_word;"
    yield ".reg .pred %dapcuda_waits;"
    yield "mov.pred %dapcuda_waits, %dapcuda_p;"
    yield f"@!%dapcuda_p bra $dapcuda_done{site};"
    # The thread that has its turn ends it within the loop, as its warp may have others waiting.
    yield f"$dapcuda_try{site}:"
    yield "atom.global.cas.b32 %dapcuda_word, [dapcuda_writing], 0, 1;"
    yield "setp.ne.u32 %dapcuda_q, %dapcuda_word, 0;"
    yield f"@%dapcuda_q bra $dapcuda_tried{site};"
    yield "membar.sys;"
    yield from rewriter.call("%dapcuda_p", "", "dapcuda_before_write", *span)
    yield rewriter.text[store.start : store.end]
    yield from rewriter.call("%dapcuda_p", "", "dapcuda_after_write", site, *span)
    # cuda-gdb reports just one of the warps that stop together.
    yield from (f"$dapcuda_again{site}:", "brkpt;")
    yield f"ld.volatile.global.u32 %dapcuda_word, [{FINDING}];"
    yield f"setp.eq.u32 %dapcuda_q, %dapcuda_word, {site};"
    yield f"@%dapcuda_q bra $dapcuda_again{site};"
    yield "atom.global.exch.b32 %dapcuda_word, [dapcuda_writing], 0;"
    yield "mov.pred %dapcuda_waits, 0;"
    yield f"$dapcuda_tried{site}:"
    yield f"@%dapcuda_waits bra $dapcuda_try{site};"
    yield f"$dapcuda_done{site}:"
    yield f"@%dapcuda_p bra $dapcuda_wrote{site};"
