"""Compiles a breakpoint's condition into a kernel, so that the GPU itself finds the matches.

A guard stands before the statement. A warp in which it holds for any lane goes through one more
instruction, the marker, which does nothing, and which takes an ordinary breakpoint. cuda-gdb still
judges each lane there, so a guard may hold too often, but never too seldom.
"""

import re
from dataclasses import dataclass

from dap_cuda.agent import UNGUARDED
from dap_cuda.gdb.conditions import COMPARISONS, NAME, NUMBER, UNKNOWN, Term, parse_condition
from dap_cuda.gdb.varobjs import HIDDEN_PREFIX
from dap_cuda.sources.compiled_lines import MARKER, TEST
from dap_cuda.sources.device_code import device_functions
from dap_cuda.sources.statements import Statement, statement_at

_VOTE = f"{HIDDEN_PREFIX}_vote"
_FLOAT = re.compile(r"((?:\d+\.\d*|\.\d+|\d+(?=e))(?:e[+-]?\d{1,3})?)f?")
_SMALLEST_NORMAL, _LARGEST = 1.2e-38, 3.4e38
_BUILT_IN = re.compile(r"(?:threadIdx|blockIdx|blockDim|gridDim)\.[xyz]|warpSize|true|false")


@dataclass(frozen=True)
class Guard:
    statement: Statement
    condition: str

    def insertion(self) -> tuple[int, str]:
        line, code = self.statement.line, self._code()
        if self.statement.is_lone:
            # This makes one statement of the two, wherever the second may end.
            label = f"{HIDDEN_PREFIX}_{line}"
            code = f"#line {TEST + line}\nif (1) {{\n{code}#line {TEST + line}\n"
            code += f"goto {label}; }} else\n#line {line}\n{label}:\n"
        return self.statement.start, f"\n#ifndef {UNGUARDED}\n{code}#endif\n#line {line}\n"

    def _code(self) -> str:
        term = _compilable(parse_condition(self.condition))
        assert term
        names = sorted({each.text for each in term.parts() if _is_variable(each)})
        line, test = self.statement.line, _test(term)
        # CuPy has the GPU take a subnormal number for zero, which cuda-gdb does not.
        subnormal = "".join(
            f"testp.subnormal.f32 q, %{number}; or.pred p, p, q; "
            for number in range(2, len(names) + 2)
        )
        inputs = ", ".join([f'"r"((unsigned){test})', *(f'"f"((float){each})' for each in names)])
        # All lanes take one way, so that the warp stays as it is, and one stop has every match.
        vote = (
            f'asm volatile("{{ .reg .pred p, q; .reg .b32 m; setp.ne.u32 p, %1, 0; {subnormal}'
            'activemask.b32 m; vote.sync.any.pred p, p, m; selp.u32 %0, 1, 0, p; }" '
            f': "=r"({_VOTE}) : {inputs});'
        )
        # It never fires, but uses the variables, which are thereby still there for cuda-gdb.
        marker = (
            'asm volatile("{ .reg .pred p; setp.eq.u32 p, %0, 2; @p pmevent 0; }" '
            f':: "r"((unsigned){test}));'
        )
        macros = " || ".join(f"defined({each})" for each in _words(names)) or "0"
        return (
            f"#line {TEST + line}\n#if {macros}\n#error a macro is in a condition\n#endif\n"
            f"#line {TEST + line}\n{{ {_checks(names)}unsigned {_VOTE}; {vote} if ({_VOTE})\n"
            f"#line {MARKER + line}\n{marker} }}\n"
        )


def guard_for(text: str, line: int, condition: str) -> Guard | None:
    if not (condition and _compilable(parse_condition(condition))):
        return None
    statement = statement_at(text.removeprefix("\ufeff"), line)
    if statement and any(statement.line in each[1:] for each in device_functions(text)):
        return Guard(statement, condition)
    return None


def _compilable(term: Term) -> Term | None:
    """What is left without the parts that could fault, or that cuda-gdb may read otherwise."""
    if term.kind not in ("&&", "||"):
        return term if all(_is_safe(each, term) for each in term.parts()) else None
    left, right = map(_compilable, term.operands)
    if left and right:
        return Term(term.kind, (left, right))
    return (left or right) if term.kind == "&&" else None


def _is_safe(part: Term, whole: Term) -> bool:
    if part.kind == NUMBER and part.integer is None:
        match = _FLOAT.fullmatch(part.text.lower())
        value = float(match[1]) if match else _LARGEST
        return (value == 0 or _SMALLEST_NORMAL < value < _LARGEST) and not _calculates(whole)
    if part.kind in ("/", "%", "<<", ">>"):
        by = part.operands[1].integer
        return by is not None and (by > 0 if part.kind in "/%" else by < 32)
    return part.kind != UNKNOWN


def _calculates(term: Term) -> bool:
    binary = (each.kind for each in term.parts() if len(each.operands) == 2)
    return any(kind not in (*COMPARISONS, "&&", "||") for kind in binary)


def _is_variable(term: Term) -> bool:
    return term.kind == NAME and not _BUILT_IN.fullmatch(term.text)


def _test(term: Term) -> str:
    """An expression that is 0 or 1."""
    if term.kind in ("&&", "||"):
        left, right = map(_test, term.operands)
        return f"({left} {term.kind[0]} {right})"
    # The GPU may round a calculation with floats otherwise than cuda-gdb, so it always passes.
    names = [each.text for each in term.parts() if _is_variable(each) and _calculates(term)]
    floats = (f"((decltype({each}))0.5 == 0.5)" for each in dict.fromkeys(names))
    return f"({' | '.join([f'!!{_spelled(term)}', *floats])})"


def _spelled(term: Term) -> str:
    operands = [_spelled(each) for each in term.operands]
    if len(operands) == 1:
        return f"({term.kind}{operands[0]})"
    return f"({f' {term.kind} '.join(operands)})" if operands else term.text


def _checks(names: list[str]) -> str:
    """Fails to compile for a reference, which may dangle, and for an object, which runs code."""
    paths = {name.rsplit(".", cut)[0] for name in names for cut in range(name.count(".") + 1)}
    rules = [f"sizeof(decltype({each})*) > 0" for each in sorted(paths)]
    rules += [f"!__is_class(decltype({each})) && !__is_union(decltype({each}))" for each in names]
    return "".join(f'static_assert({each}, ""); ' for each in rules)


def _words(names: list[str]) -> list[str]:
    return sorted({word for name in names for word in name.split(".")})
