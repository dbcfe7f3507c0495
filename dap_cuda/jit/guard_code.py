"""A condition as C++ that calls nothing and never splits a warp.

The types are left to the compiler. Where the GPU cannot tell what cuda-gdb would get, a term has
a doubt, and then counts as true.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from dap_cuda.gdb.conditions import CALL, NAME, NUMBER, SUBSCRIPT, UNKNOWN, Term
from dap_cuda.gdb.varobjs import HIDDEN_PREFIX

_FLOAT = re.compile(r"((?:\d+\.\d*|\.\d+|\d+(?=e))(?:e[+-]?\d{1,3})?)f?")
_SMALLEST_NORMAL, _LARGEST = 1.2e-38, 3.4e38
BUILT_IN = re.compile(r"(?:threadIdx|blockIdx|blockDim|gridDim)\.[xyz]|warpSize|true|false")
_WORD = "unsigned long long"
_FINITE = "(((double){0} <= 1.7976931348623157e308) & ((double){0} >= -1.7976931348623157e308))"
_TESTS = {"isnan": "({0} != {0})", "isfinite": _FINITE, "isinf": f"(!{_FINITE} & ({{0}} == {{0}}))"}
# For integers, and in PTX for floats. C++ would leave it to the options how those are rounded.
_OPERATIONS = {
    **{"+": ("{0} + {1}", "add.rn"), "-": ("{0} - {1}", "sub.rn"), "*": ("{0} * {1}", "mul.rn")},
    "/": ("{0} / ({1} + !{1})", "div.rn"),
    "abs": ("{0} * (1 - 2 * ({0} < 0))", "abs"),
    "min": ("{0} * ({0} < {1}) + {1} * !({0} < {1})", "min"),
    "max": ("{0} * ({0} > {1}) + {1} * !({0} > {1})", "max"),
    "sqrt": ("{0} + 0", "sqrt.rn"),
}
# Only those whose result is exact, or correctly rounded. Each also has a form with an `f`.
_LIBM = {"fabs": "abs", "fmin": "min", "fmax": "max", "sqrt": "sqrt"}
_ARITY = {
    **dict.fromkeys([*_TESTS, "abs", "fabs", "fabsf", "sqrt", "sqrtf"], 1),
    **dict.fromkeys(["min", "max", "fmin", "fminf", "fmax", "fmaxf"], 2),
}


def is_compilable(term: Term) -> bool:
    """Not if it could have effects, or if cuda-gdb may read it otherwise."""
    return all(map(_is_known, term.parts()))


def _is_known(part: Term) -> bool:
    if part.kind == NUMBER and part.integer is None:
        match = _FLOAT.fullmatch(part.text.lower())
        value = float(match[1]) if match else _LARGEST
        return value == 0 or _SMALLEST_NORMAL < value < _LARGEST
    if part.kind in ("<<", ">>"):
        return (by := part.operands[1].integer) is not None and by < 32
    if part.kind == CALL:
        return _ARITY.get(part.text) == len(part.operands)
    if part.kind == SUBSCRIPT:
        return part.operands[0].kind in (NAME, SUBSCRIPT)
    return part.kind != UNKNOWN


@dataclass(frozen=True)
class _Value:
    text: str
    doubts: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Variable:
    value: _Value
    # An expression that has its size.
    sized: str
    # If none of these holds, it lies within a variable that is an array.
    outside: tuple[str, ...] = ()


class GuardCode:
    """`statements` come first, and `test` is then 0 or 1."""

    def __init__(self, term: Term, used: Mapping[Term, Term | None]) -> None:
        """`used` has the subscripts that the kernel reads there, each with its condition."""
        self._used = dict(used)
        self._values: dict[Term, _Value] = {}
        self.statements: list[str] = []
        self.variables: list[str] = []
        self.functions: list[str] = []
        self.test = self._test(term)

    def _test(self, term: Term) -> str:
        if term.kind in ("&&", "||"):
            left, right = map(self._test, term.operands)
            return f"({left} {term.kind[0]} {right})"
        value = self._value(term)
        return f"({' | '.join([f'!!{value.text}', *value.doubts, self._signs_differ(term)])})"

    def _signs_differ(self, term: Term) -> str:
        """Debug information does not show whether C++ promotes an enum to a signed type."""
        values = dict.fromkeys(self._values[e].text for e in term.parts() if e in self._values)
        has_enum = " || ".join(f"__is_enum(decltype({each}))" for each in values)
        return f"({has_enum} ? {' | '.join(f'((double){each} < 0)' for each in values)} : 0)"

    def _value(self, term: Term) -> _Value:
        if term not in self._values:
            self._values[term] = self._computed(term)
        return self._values[term]

    def _computed(self, term: Term) -> _Value:
        if term.kind == NUMBER or (term.kind == NAME and BUILT_IN.fullmatch(term.text)):
            return _Value(term.text)
        if term.kind in (NAME, SUBSCRIPT):
            return self._number(self._variable(term).value)
        operands = [self._value(each) for each in term.operands]
        texts = [each.text for each in operands]
        if term.kind == CALL:
            result = self._call(term.text, texts)
        elif len(texts) == 1:
            result = _Value(f"({term.kind}{texts[0]})")
        else:
            result = self._binary(term.kind, *texts)
        doubts = (doubt for each in (*operands, result) for doubt in each.doubts)
        return _Value(result.text, tuple(dict.fromkeys(doubts)))

    def _binary(self, sign: str, left: str, right: str) -> _Value:
        if sign in ("&&", "||"):
            return _Value(f"(!!{left} {sign[0]} !!{right})")
        if sign in _OPERATIONS:
            result = self._operation(sign, [left, right])
        else:
            result = _Value(f"({left} {sign} {f'({right} + !{right})' if sign == '%' else right})")
        # cuda-gdb stops with an error at a division by zero.
        return _Value(result.text, (*result.doubts, *[f"!{right}"] * (sign in ("/", "%"))))

    def _call(self, name: str, arguments: list[str]) -> _Value:
        self.functions.append(name)
        if name in _TESTS:
            return _Value(_TESTS[name].format(*arguments))
        doubts = []
        if name in _LIBM:
            # With an integer it would be a double, which only a template could say.
            doubts = [f"!{_is_float(f'+{each}')}" for each in arguments]
        elif (name := name.removesuffix("f")) in _LIBM:
            doubts = [_is_tiny(f"(double){each}") for each in arguments]
            arguments = [f"((float){each})" for each in arguments]
        result = self._operation(_LIBM.get(name, name), arguments)
        return _Value(result.text, (*doubts, *result.doubts))

    def _operation(self, name: str, operands: list[str]) -> _Value:
        """A float's result is worked out as a double, which gives the same once it is rounded."""
        formula, opcode = _OPERATIONS[name]
        result, exact = self._declare("auto", formula.format(*operands)), self._declare("double")
        places = ", ".join(f"%{at}" for at in range(len(operands) + 1))
        inputs = ", ".join(f'"d"((double)(decltype({result})){each})' for each in operands)
        self.statements.append(
            f'if {_is_float(result)} {{ asm("{opcode}.f64 {places};" : "=d"({exact}) : {inputs}); '
            f"{result} = {exact}; }}"
        )
        is_single = f"{_is_float(result)} && sizeof({result}) == 4"
        return _Value(result, (self._declare("bool", f"{is_single} ? {_is_tiny(exact)} : 0"),))

    def _number(self, variable: _Value) -> _Value:
        """Fails to compile for a pointer."""
        name, is_subnormal = variable.text, self._declare("unsigned")
        self._require(f"sizeof({name}) <= 8")
        # CuPy has the GPU take a subnormal number for zero, which cuda-gdb does not.
        self.statements.append(
            f'asm("{{ .reg .pred p; testp.subnormal.f32 p, %1; '
            f'selp.u32 %0, 1, 0, p; }}" : "=r"({is_subnormal}) : "f"((float){name}));'
        )
        return _Value(name, (*variable.doubts, is_subnormal))

    def _variable(self, term: Term) -> _Variable:
        """Fails to compile for a reference, which may dangle, and an object, which runs code."""
        if term.kind == NAME:
            self.variables.append(term.text)
            for cut in range(term.text.count(".") + 1):
                self._require(f"sizeof(decltype({term.text.rsplit('.', cut)[0]})*) > 0")
            variable = _Variable(_Value(term.text), term.text)
        else:
            variable = self._element(term)
        type = f"decltype({variable.value.text})"
        self._require(f"!__is_class({type}) && !__is_union({type})")
        return variable

    def _element(self, subscript: Term) -> _Variable:
        whole, index = self._variable(subscript.operands[0]), self._value(subscript.operands[1])
        # An array has its length in its type. For a pointer, the two sizes are the same.
        size = f"sizeof({whole.sized})"
        length = f"({size} != sizeof(void*)) * {size} / sizeof(*{whole.sized})"
        outside = (*whole.outside, f"(({_WORD}){index.text} >= {length})")
        address = f"&{whole.value.text}[{index.text}]"
        doubts = [*whole.value.doubts, *index.doubts]
        doubts += self._may_be_skipped(subscript) if subscript in self._used else outside
        # In a packed struct, the kernel reads it byte by byte.
        doubts.append(f"!!(({_WORD}){address} & (alignof(decltype(*{address})) - 1))")
        doubt, spare = self._declare("bool", " | ".join(doubts)), self._declare("long long")
        # A thread that may not read the element reads a variable of its own.
        chosen = f"!{doubt} * ({_WORD}){address} + {doubt} * ({_WORD})&{spare}"
        element = f"(*(decltype({address}))({chosen}))"
        return _Variable(_Value(self._declare("auto", element), (doubt,)), element, outside)

    def _may_be_skipped(self, subscript: Term) -> list[str]:
        if (condition := self._used[subscript]) is None:
            return []
        holds = self._value(condition)
        # The kernel's own floats are rounded as its options say, so its `if` may go the other way.
        floats = [_is_float(self._value(each).text) for each in condition.parts() if _rounds(each)]
        return [f"!{holds.text}", *holds.doubts, *floats]

    def _declare(self, type: str, value: str = "0") -> str:
        name = f"{HIDDEN_PREFIX}_v{len(self.statements)}"
        self.statements.append(f"{type} {name} = {value};")
        return name

    def _require(self, rule: str) -> None:
        self.statements.append(f'static_assert({rule}, "");')


def _rounds(part: Term) -> bool:
    is_root = part.kind == CALL and part.text.startswith("sqrt")
    return is_root or (part.kind in _OPERATIONS and len(part.operands) == 2)


def _is_float(value: str) -> str:
    return f"((decltype({value}))0.5 == 0.5)"


def _is_tiny(double: str) -> str:
    """Whether it would be subnormal as a float."""
    return f"(({double} != 0) & ({double} < {_SMALLEST_NORMAL}) & ({double} > -{_SMALLEST_NORMAL}))"
