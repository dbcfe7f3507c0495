"""Keeps a logpoint's expressions from faulting, whatever they read.

An expression is compiled as `if (BEGIN) { ... } END`, where each word stands for a `mov` of that
number. Each load between the two gets a test. A thread that fails it starts again just after the
first `mov`, now with 0, so it passes over the expression. The functions that an expression calls
are copied, and a copy that fails a test sets its caller's flag and returns.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import cache

from dap_cuda.ptx.bounds import access_of
from dap_cuda.ptx.floats import is_in
from dap_cuda.ptx.rewriting import Rewriter, guarded
from dap_cuda.ptx.text import ADDRESS, Function, Instruction, functions, names_in

BEGIN, END = "0x0da9be91", "0x0da9e2d1"
_COPY = "dapcuda_copy_"
_SPACES = "global", "shared", "local", "const"
# These would end the kernel, change memory, or read it in a way that has no test.
_FORBIDDEN = frozenset(
    {"trap", "exit", "brkpt", "atom", "red", "cp", "tex", "tld4", "suld", "sust", "sured"}
    | {"bar", "barrier", "mbarrier", "ldmatrix", "stmatrix", "wmma", "multimem"}
)
_TYPED = r"(?:\.align \d+ )?\.[bsuf](\d+)\s+([\w$]+)(?:\[(\d+)\])?"
_VARIABLE = re.compile(rf"(?m)^(?:\.\w+ )?\.(global|const) (?:\.attribute\S* )?{_TYPED}\s*[=;]")
_PARAMETER = re.compile(rf"\.param {_TYPED}")
_DEPOT = re.compile(r"(__local_depot\d+)\[(\d+)\]")
_TEST = "%dapcuda_ok"


def with_safe_reads(ptx: str, is_listed: str) -> str:
    """The same text, if no expression needs a test. `is_listed` defines `dapcuda_is_listed`."""
    if BEGIN not in ptx:
        return ptx
    rewriter = Rewriter(_with_copies(ptx), 0)
    copies = {each.name for each in rewriter.functions if each.name.startswith(_COPY)}
    rewriter.include_text(is_listed)
    tests = _Tests(rewriter, copies)
    for function in rewriter.functions:
        tests.add_to(function)
    if not rewriter.is_changed:
        return ptx
    for function in (each for each in rewriter.functions if each.is_kernel):
        tests.note_own_memory(function)
    # They name the module's variables, which come before its functions.
    return rewriter.joined(rewriter.functions[0].start)


def _expressions(function: Function) -> Iterator[tuple[Instruction, list[Instruction]]]:
    """The first `mov` of each, and all that may run between that and the second."""
    code, blocks = function.instructions, function.blocks
    for first in (at for at, each in enumerate(code) if each.operands[1:] == (BEGIN,)):
        following = {
            block[-1]: [blocks[each][0] for each in successors]
            for block, successors in zip(blocks, function.successors, strict=True)
        }
        found, pending = set(), [first]
        while pending:
            if (at := pending.pop()) not in found and code[at].operands[1:] != (END,):
                found.add(at)
                pending += following.get(at, [at + 1])
        yield code[first], [code[each] for each in sorted(found)]


def _callee(call: Instruction) -> str:
    return next(each for each in call.operands if not each.startswith("("))


def _depot_of(function: Function, text: str) -> tuple[str, int]:
    """The name and the size of its frame's memory, if it has any."""
    found = _DEPOT.search(text, function.brace, function.end)
    return (found[1], int(found[2])) if found else ("", 0)


def _may_harm(instruction: Instruction, frame_bytes: int) -> bool:
    if instruction.opcode not in ("ld", "ldu", "st"):
        return instruction.opcode in _FORBIDDEN or _begins_assert(instruction)
    base, offset = _place_of(instruction)
    size = _size_of(instruction)
    is_in_frame = base == "%SP" and 0 <= offset <= frame_bytes - size and not offset % size
    return not (is_in_frame or is_in(instruction, "param"))


def _begins_assert(instruction: Instruction) -> bool:
    """The function that a failed one calls first has a breakpoint."""
    return instruction.opcode == "call" and "__assert" in _callee(instruction)


def _place_of(access: Instruction) -> tuple[str, int]:
    found = ADDRESS.fullmatch(access.operands[access.opcode != "st"])
    if found is None:
        raise ValueError(f"the address in {', '.join(access.operands)} is not understood")
    return found[1], int(found[2] or "0", 0)


def _size_of(instruction: Instruction) -> int:
    access = access_of(instruction)
    return access.width * access.lanes


def _with_copies(ptx: str) -> str:
    """Of each function that an expression calls, and that could do harm."""
    by_name = {each.name: each for each in functions(ptx)}

    def callees(code: Sequence[Instruction]) -> set[str]:
        found: set[str] = set()
        pending = [code]
        while pending:
            new = {_callee(each) for each in pending.pop() if each.opcode == "call"} - found
            found |= new
            pending += (by_name[each].instructions for each in new if each in by_name)
        return found

    @cache
    def may_harm(name: str) -> bool:
        if name not in by_name:
            return True
        _, size = _depot_of(by_name[name], ptx)
        return any(_may_harm(each, size) for each in by_name[name].instructions)

    called = callees([e for f in by_name.values() for _, code in _expressions(f) for e in code])
    copies = [
        _copy_of(function, ptx)
        for name, function in by_name.items()
        if name in called and any(map(may_harm, {name, *callees(function.instructions)}))
    ]
    heads = "".join(f"{each.partition('{')[0]};\n" for each in copies)
    start, end = min(e.start for e in by_name.values()), max(e.end for e in by_name.values())
    return "\n".join([ptx[:start] + heads + ptx[start:end], *copies, ptx[end:]])


def _copy_of(function: Function, ptx: str) -> str:
    """It has no lines, so no breakpoint is in it, and one more parameter: the flag's address."""
    head, body = ptx[function.start : function.brace], ptx[function.brace : function.end]
    if re.search(r"(?m)^\s*\.shared\b", body):
        raise ValueError("it calls a function that has `__shared__` variables of its own")
    name = re.escape(function.name)
    found = re.search(rf"(\.func.*?){name}\s*\((.*?)\)", head, re.DOTALL)
    assert found
    parameters = ", ".join(filter(None, [found[2].strip(), ".param .b64 dapcuda_flag_at"]))
    body = re.sub(r"(?m)^\s*\.loc\s.*$", "", body).replace("$L__", "$L__copy_")
    return f"{found[1]}{_COPY}{function.name}({parameters})\n{body}"


class _Tests:
    def __init__(self, rewriter: Rewriter, copies: set[str]) -> None:
        self._rewriter = rewriter
        self._copies = copies
        self._defined = {each.name for each in rewriter.functions}
        self._numbers = itertools.count()
        self._framed: set[str] = set()
        variables = _VARIABLE.findall(rewriter.text)
        self._spaces = {name: space for space, _, name, _ in variables}
        used = {e for f in rewriter.functions for e in names_in(rewriter.text[f.brace : f.end])}
        rewriter.include(
            "reads.ptx",
            variables="\n    ".join(
                line
                for space, bits, name, count in variables
                if name in used
                for line in _in_variable(space, name, int(bits) // 8 * int(count or 1))
            ),
        )

    def add_to(self, function: Function) -> None:
        rewriter = self._rewriter
        if function.name in self._copies:
            self._declare(function)
            rewriter.before(
                function.instructions[0], ["ld.param.u64 %dapcuda_flag, [dapcuda_flag_at];"]
            )
            self._test_all(function, self._harmful(function, function.instructions), "$dapcuda_out")
            rewriter.append(function, ["$dapcuda_out:", "st.u32 [%dapcuda_flag], 1;", "ret;"])
        for begin, code in _expressions(function):
            if not (harmful := self._harmful(function, code)):
                continue
            self._declare(function)
            label = f"$dapcuda_unread{next(self._numbers)}"
            lines = [
                "mov.u64 %dapcuda_flag, dapcuda_frame;",
                "cvta.local.u64 %dapcuda_flag, %dapcuda_flag;",
                "st.u32 [%dapcuda_flag], 0;",
                rewriter.text[begin.start : begin.end],
                f"bra {label}_begun;",
                f"{label}:",
                f"mov.u32 {begin.operands[0]}, 0;",
                f"{label}_begun:",
            ]
            rewriter.replace(begin, lines)
            self._test_all(function, harmful, label)

    def note_own_memory(self, kernel: Function) -> None:
        """Where its stack ends, and where its `__grid_constant__` parameters are."""
        text, code = self._rewriter.text, kernel.instructions
        depot, size = _depot_of(kernel, text)
        if not depot:
            self._declare(kernel)
        lines = [".reg .b64 %dapcuda_at;", *_generic("local", depot or "dapcuda_frame", size)]
        lines.append("st.global.u64 [dapcuda_own], %dapcuda_at;")
        moved = {each.operands[1] for each in code if each.opcode == "mov"}
        parameters = _PARAMETER.findall(text, kernel.start, kernel.brace)
        taken = [(e, int(bits) // 8 * int(n or 1)) for bits, e, n in parameters if e in moved]
        if taken and any(each.words[:2] == ("cvta", "param") for each in code):
            for offset, place in ((8, (taken[0][0], 0)), (16, taken[-1])):
                lines += _generic("param", *place)
                lines.append(f"st.global.u64 [dapcuda_own+{offset}], %dapcuda_at;")
        self._rewriter.before(code[0], lines)

    def _declare(self, function: Function) -> None:
        if function.name not in self._framed:
            self._framed.add(function.name)
            lines = [".local .align 4 .b8 dapcuda_frame[4];", ".reg .b64 %dapcuda_flag;"]
            self._rewriter.declare(function, lines)

    def _harmful(self, function: Function, code: Sequence[Instruction]) -> list[Instruction]:
        _, size = _depot_of(function, self._rewriter.text)
        return [e for e in code if _may_harm(e, size) or self._is_harmful_call(e)]

    def _is_harmful_call(self, each: Instruction) -> bool:
        name = _callee(each) if each.opcode == "call" else ""
        return bool(name) and (name not in self._defined or _COPY + name in self._copies)

    def _test_all(self, function: Function, harmful: list[Instruction], label: str) -> None:
        rewriter = self._rewriter
        depot, _ = _depot_of(function, rewriter.text)
        for each in harmful:
            if (
                each.opcode == "call"
                and _callee(each) in self._defined
                and not _begins_assert(each)
            ):
                self._call_copy(each, label)
            elif each.opcode in ("ld", "ldu", "st"):
                rewriter.before(each, self._test(each, depot or "dapcuda_frame", label))
            else:
                rewriter.before(each, [f"{guarded(each)}bra {label};"])

    def _call_copy(self, call: Instruction, label: str) -> None:
        *result, name, given = call.operands
        arguments = ", ".join([*names_in(given), "dapcuda_flag"])
        lines = [".param .b64 dapcuda_flag;", "st.param.b64 [dapcuda_flag], %dapcuda_flag;"]
        operands = ", ".join([*result, _COPY + name, f"({arguments})"])
        self._rewriter.replace(call, [*lines, f"{guarded(call)}call {operands};"])
        lines = [f".reg .b32 %dapcuda_word; .reg .pred {_TEST};"]
        lines += "ld.u32 %dapcuda_word, [%dapcuda_flag];", f"setp.eq.u32 {_TEST}, %dapcuda_word, 0;"
        self._rewriter.after(call, [*lines, f"@!{_TEST} bra {label};"])

    def _test(self, access: Instruction, frame: str, label: str) -> Iterator[str]:
        base, offset = _place_of(access)
        named = (each for each in _SPACES if is_in(access, each))
        space = next(named, self._spaces.get(base, ""))
        yield f".reg .b64 %dapcuda_at, %dapcuda_low; .reg .b32 %dapcuda_word; .reg .pred {_TEST};"
        yield from _generic("local", frame, 0)
        yield "mov.u64 %dapcuda_low, %dapcuda_at;"
        yield from _generic(space, base, offset)
        if access.opcode == "st":
            # Its temporaries are on the stack.
            yield f"isspacep.local {_TEST}, %dapcuda_at;"
            yield f"selp.b64 %dapcuda_at, %dapcuda_at, 0, {_TEST};"
        yield "mov.u32 %dapcuda_word, 1;"
        yield f"mov.pred {_TEST}, 1;"
        if access.guard:
            yield f"{guarded(access)}mov.pred {_TEST}, 0; not.pred {_TEST}, {_TEST};"
        given = "%dapcuda_at", _size_of(access), "%dapcuda_low"
        yield from self._rewriter.call(_TEST, "%dapcuda_word", "dapcuda_can_read", *given)
        yield f"setp.ne.u32 {_TEST}, %dapcuda_word, 0;"
        yield f"@!{_TEST} bra {label};"


def _generic(space: str, base: str, offset: int) -> list[str]:
    """Puts the address in `%dapcuda_at`."""
    is_narrow = re.fullmatch(r"%r\d+", base)
    return [
        f"{'cvt.u64.u32' if is_narrow else 'mov.u64'} %dapcuda_at, {base};",
        *[f"cvta.{space}.u64 %dapcuda_at, %dapcuda_at;"] * bool(space),
        f"add.s64 %dapcuda_at, %dapcuda_at, {offset};",
    ]


def _in_variable(space: str, name: str, size: int) -> list[str]:
    return [
        *_generic(space, name, 0),
        "setp.le.u64 p, %dapcuda_at, address;",
        f"add.u64 %dapcuda_at, %dapcuda_at, {size};",
        "setp.le.and.u64 p, end, %dapcuda_at, p;",
        "or.pred ok, ok, p;",
    ]
