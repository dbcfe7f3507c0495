"""Compiles a breakpoint's condition into a kernel, so that the GPU itself finds the matches.

A guard stands before the statement. A warp in which it holds for any lane goes through one more
instruction, the marker, which does nothing, and which takes an ordinary breakpoint. cuda-gdb still
judges each lane there, so a guard may hold too often, but never too seldom.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial, reduce

from dap_cuda.agent import GUARD_FORM
from dap_cuda.gdb.conditions import CALL, NAME, NUMBER, SUBSCRIPT, Term, is_maths, parse_condition
from dap_cuda.gdb.varobjs import HIDDEN_PREFIX
from dap_cuda.jit.guard_code import BUILT_IN, GuardCode, is_compilable
from dap_cuda.sources.compiled_lines import MARKER, TEST
from dap_cuda.sources.constants import constants, may_be_method, template_parameters
from dap_cuda.sources.device_code import device_functions
from dap_cuda.sources.statements import Statement, statement_at
from dap_cuda.sources.subscripts import used_at
from dap_cuda.sources.unset import c_locals

_VOTE = f"{HIDDEN_PREFIX}_vote"
_CASE_MACRO = re.compile(r"#\s*define\s+(\w+)(?:\([\w\s,.]*\))?[\s\\]+(?:case|default)\b")
_MACRO = re.compile(r"#\s*define\s+(\w+)")
_BINDING = re.compile(r"&\s*\[([\w\s,]*)\]")


class Form(IntEnum):
    """How much of each condition is compiled in. If one does not compile, the next is tried."""

    WHOLE = 0
    # Only the terms of an `&&` that are made of names and whole numbers.
    SIMPLE = 1
    NONE = 2


@dataclass(frozen=True)
class Guard:
    statement: Statement
    # It holds where any of them does.
    conditions: tuple[str, ...]
    terms: Mapping[Form, Term] = field(compare=False)
    used: Mapping[Term, Term | None] = field(compare=False)

    def insertion(self) -> tuple[int, str]:
        """It has every form, as NVRTC can be given new options for a text, but no new text."""
        forms = "".join(
            f"#if {GUARD_FORM} == {form:d}\n{self._before_statement(term)}#endif\n"
            for form, term in self.terms.items()
        )
        return self.statement.start, f"\n{forms}#line {self.statement.line}\n"

    def _before_statement(self, term: Term) -> str:
        code = self._code(GuardCode(term, self.used))
        return before_statement(self.statement, code, str(self.statement.line))

    def _code(self, code: GuardCode) -> str:
        line, variables = self.statement.line, sorted(set(code.variables))
        on_test = f"#line {TEST + line}\n"
        # All lanes take one way, so that the warp stays as it is, and one stop has every match.
        vote = (
            'asm volatile("{ .reg .pred p; .reg .b32 m; setp.ne.u32 p, %1, 0; '
            'activemask.b32 m; vote.sync.any.pred p, p, m; selp.u32 %0, 1, 0, p; }" '
            f': "=r"({_VOTE}) : "r"((unsigned){code.test}));'
        )
        # It never fires, but uses the variables, which are thereby still there for cuda-gdb.
        uses = " | ".join(f"!!{each}" for each in (_VOTE, *variables))
        marker = (
            'asm volatile("{ .reg .pred p; setp.eq.u32 p, %0, 2; @p pmevent 0; }" '
            f':: "r"((unsigned)({uses})));'
        )
        return (
            f"{_macro_checks(variables, code.functions, on_test)}{on_test}"
            f"{{ {' '.join(code.statements)} unsigned {_VOTE}; {vote} if ({_VOTE})\n"
            f"#line {MARKER + line}\n{marker} }}\n"
        )


def guard_for(text: str, line: int, *conditions: str) -> Guard | None:
    text = text.removeprefix("\ufeff")
    is_wanted = partial(_is_safe, text, line)
    kept = {e: term for e in conditions if e and (term := _kept(parse_condition(e), is_wanted))}
    if not kept:
        return None
    whole = reduce(lambda *operands: Term("||", operands), kept.values())
    if (statement := device_statement_at(text, line)) is None:
        return None
    simple = _kept(whole, _is_simple)
    terms = {Form.WHOLE: whole} | ({Form.SIMPLE: simple} if simple else {})
    has_subscript = any(each.kind == SUBSCRIPT for each in whole.parts())
    return Guard(statement, tuple(kept), terms, _used(text, statement) if has_subscript else {})


def device_statement_at(text: str, line: int) -> Statement | None:
    """The one before which code can be added for a breakpoint on this line."""
    text = text.removeprefix("\ufeff")
    statement = statement_at(text, line)
    if not (statement and any(statement.line in each[1:] for each in device_functions(text))):
        return None
    return None if _may_be_case(text, statement) else statement


def before_statement(statement: Statement, code: str, name: str) -> str:
    """What to insert so that `code` runs before it. No other code in the text has that `name`."""
    if not statement.is_lone:
        return code
    # This makes one statement of the two, wherever the second may end.
    line = statement.line
    label, on_test = f"{HIDDEN_PREFIX}_{name}", f"#line {TEST + line}\n"
    return f"{on_test}if (1) {{\n{code}{on_test}goto {label}; }} else\n#line {line}\n{label}:\n"


def _may_be_case(text: str, statement: Statement) -> bool:
    """A `switch` would jump over a guard that stands before a macro with a label in it."""
    return text.startswith(tuple(_CASE_MACRO.findall(text)), statement.start)


def _kept(term: Term, is_wanted: Callable[[Term], bool]) -> Term | None:
    """What is left without the other terms. It holds wherever the whole does."""
    if term.kind not in ("&&", "||"):
        return term if is_wanted(term) else None
    left, right = (_kept(each, is_wanted) for each in term.operands)
    if left and right:
        return Term(term.kind, (left, right))
    return (left or right) if term.kind == "&&" else None


def _is_safe(text: str, line: int, term: Term) -> bool:
    """A member of `this` may dangle, as may a name from `auto& [a, b]`, and no type shows that."""
    parts = (each.text for each in term.parts() if each.kind == NAME)
    names = {each.partition(".")[0] for each in parts if not BUILT_IN.fullmatch(each)}
    if not is_compilable(term) or names & set(re.findall(r"\w+", " ".join(_BINDING.findall(text)))):
        return False
    if not may_be_method(text, line):
        return True
    declared = c_locals(text, line, False), constants(text, line), template_parameters(text, line)
    return not names.difference(_MACRO.findall(text), *declared)


def _is_simple(term: Term) -> bool:
    return not any(
        each.kind in (CALL, SUBSCRIPT) or (each.kind == NUMBER and each.integer is None)
        for each in term.parts()
    )


def _used(text: str, statement: Statement) -> dict[Term, Term | None]:
    found = used_at(text, statement.start, is_maths)
    always: dict[Term, Term | None] = {
        parse_condition(each.text): None for each in found if not each.condition
    }
    pairs = [(parse_condition(each.text), parse_condition(each.condition)) for each in found]
    under_if = {
        subscript: condition
        for subscript, condition in pairs
        if is_compilable(condition)
        and all(each in always for each in condition.parts() if each.kind == SUBSCRIPT)
    }
    return {**under_if, **always}


def _macro_checks(variables: list[str], functions: list[str], on_test: str) -> str:
    """Fails to compile unless each macro is one constant, as `16` and `(1 << 4)` are."""
    words = {word for each in variables if "." in each for word in each.split(".")}
    refused = " || ".join(f"defined({each})" for each in sorted(words.union(functions))) or "0"
    # After `(void)`, no operator can follow the first operand.
    constants = "".join(
        f'#ifdef {each}\n{on_test}static_assert(!({each}) | 1, ""); (void){each};\n#endif\n'
        for each in variables
        if "." not in each
    )
    return f"{on_test}#if {refused}\n#error a macro is in a condition\n#endif\n{constants}"
