"""A breakpoint's C++ expression as PTX that has no branch, and reads within arrays only.

A term is the adapter's `Term` as a list: its kind, its text, and then its operands. Where the GPU
cannot tell what cuda-gdb would get, a value has a doubt.
"""

from __future__ import annotations

import re
import struct
from typing import Any, Callable, Iterator, List, Mapping, NamedTuple

from ..record_format import LAUNCH_VARIABLE

Term = List[Any]
NAME, NUMBER, CALL, SUBSCRIPT, UNKNOWN = "name", "number", "call", "subscript", "unknown"
LAUNCH = "__dapcuda_launch"

_REGISTERS = {"threadIdx": "tid", "blockIdx": "ctaid", "blockDim": "ntid", "gridDim": "nctaid"}
_BUILT_IN = re.compile(rf"({'|'.join(_REGISTERS)})\.([xyz])|warpSize|true|false|{LAUNCH}")
_CONSTANTS = {"warpSize": (32, "int32"), "true": (1, "bool"), "false": (0, "bool")}
_INTEGER = re.compile(r"(0|[1-9]\d{0,17}|0x[\da-f]{1,15})(u?)(l{0,2})")
_FLOAT = re.compile(r"((?:\d+\.\d*|\.\d+|\d+(?=e))(?:e[+-]?\d{1,2})?)(f?)")
# In the order in which C promotes them.
_PTX_TYPES = {
    **{"bool": "u8", "int8": "s8", "uint8": "u8", "int16": "s16", "uint16": "u16"},
    **{"float16": "u16", "int32": "s32", "uint32": "u32", "int64": "s64", "uint64": "u64"},
    **{"float32": "f32", "float64": "f64"},
}
_FLOATS = ("float32", "float64")
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_ON_FLOATS = {
    "+": "add.rn",
    "-": "sub.rn",
    "*": "mul.rn",
    "/": "div.rn",
    "min": "min",
    "max": "max",
}
_ON_INTEGERS = {"+": "add", "-": "sub", "*": "mul.lo", "/": "div", "%": "rem"}
_ON_BITS = {"&": "and", "|": "or", "^": "xor"}
_TESTS = {"isnan": "notanumber", "isinf": "infinite", "isfinite": "finite"}
_ARITY = {
    **dict.fromkeys([*_TESTS, "abs", "fabs", "fabsf", "sqrt", "sqrtf"], 1),
    **dict.fromkeys(["min", "max", "fmin", "fminf", "fmax", "fmaxf"], 2),
}


class Unsupported(Exception):
    pass


class Number(NamedTuple):
    """A float32 is in 32 bits. Any other is in 64."""

    register: str
    dtype: str
    # A predicate, or none.
    doubt: str = ""


class Array(NamedTuple):
    address: str
    dtype: str
    # The length and the stride of each axis.
    axes: tuple[tuple[str, str], ...]
    doubt: str = ""


class Truth(NamedTuple):
    """Two predicates."""

    may_hold: str
    holds: str


def parts_of(term: Term) -> Iterator[Term]:
    yield term
    for each in term[2:]:
        yield from parts_of(each)


def names_in(term: Term) -> list[str]:
    """Those that Numba is to give a value."""
    return [e[1] for e in parts_of(term) if e[0] == NAME and not _BUILT_IN.fullmatch(e[1])]


def has_built_in(term: Term) -> bool:
    return any(each[0] == NAME and _BUILT_IN.fullmatch(each[1]) for each in parts_of(term))


def is_known(term: Term) -> bool:
    return all(
        kind != UNKNOWN and (kind != CALL or _ARITY.get(text) == len(operands))
        for kind, text, *operands in parts_of(term)
    )


def is_dtype(name: str) -> bool:
    return name in _PTX_TYPES


class Code:
    """`names` has a Number, an Array or a list for each. In a guard, the unsupported is doubted."""

    def __init__(self, names: Mapping[str, Any], is_guard: bool) -> None:
        self._names = names
        self._is_guard = is_guard
        self._count = 0
        self.lines: list[str] = []
        self.true = self.emit("pred", "setp.eq.u32", "0", "0")
        self._false = self.emit("pred", "not.pred", self.true)

    def emit(self, type: str, opcode: str, *operands: str) -> str:
        """Returns the register of its result."""
        self._count += 1
        name = f"dapcuda_{self._count}"
        self.lines += f".reg .{type} {name};", f"{opcode} {', '.join([name, *operands])};"
        return name

    def truth(self, term: Term) -> Truth:
        kind, _, *operands = term
        if kind in ("&&", "||"):
            opcode = "and.pred" if kind == "&&" else "or.pred"
            pairs = zip(*map(self.truth, operands))
            return Truth(*(self.emit("pred", opcode, *each) for each in pairs))
        if kind == "!":
            return Truth(*(self.emit("pred", "not.pred", e) for e in self.truth(operands[0])[::-1]))
        try:
            number = self._promoted(self.number(term))
        except Unsupported:
            if not self._is_guard:
                raise
            return Truth(self.true, self._false)
        holds = self._compare("!=", number, self._as(self._constant(0, "int32"), number.dtype))
        if not number.doubt:
            return Truth(holds, holds)
        is_sure = self.emit("pred", "not.pred", number.doubt)
        return Truth(self._any(holds, number.doubt), self.emit("pred", "and.pred", holds, is_sure))

    def number(self, term: Term) -> Number:
        if not isinstance(value := self._value(term), Number):
            raise Unsupported("it is not a number. For an array, name one element")
        return value

    def recorded(self, term: Term) -> Number:
        """In 64 bits."""
        for kind, _, *operands in parts_of(term):
            if kind == "/" and not any(self.number(each).dtype in _FLOATS for each in operands):
                raise Unsupported("C++ and Python divide integers differently. Write // or * 1.0 /")
        if (number := self.number(term)).dtype != "float32":
            return number
        return number._replace(register=self.emit("b64", "cvt.u64.u32", number.register))

    def _value(self, term: Term) -> Any:
        kind, text, *operands = term
        if kind == NAME:
            return self._name(text)
        if kind == NUMBER:
            return self._literal(text.lower())
        if kind == SUBSCRIPT:
            return self._element(self._value(operands[0]), operands[1])
        if kind in ("&&", "||", "!"):
            truth = self.truth(term)
            return self._bool(truth.holds, self.emit("pred", "xor.pred", *truth))
        if not is_known(term):
            raise Unsupported("it cannot be compiled")
        numbers = [self._promoted(self.number(each)) for each in operands]
        if kind == CALL:
            result = self._call(text, numbers)
        elif kind in ("<<", ">>"):
            result = self._shift(kind, numbers[0], operands[1])
        else:
            result = self._binary(kind, *numbers) if numbers[1:] else self._unary(kind, *numbers)
        return result._replace(doubt=self._any(*(each.doubt for each in (result, *numbers))))

    def _name(self, name: str) -> Any:
        if name in _CONSTANTS:
            return self._constant(*_CONSTANTS[name])
        # A launch that the shim has no orders for is not told its number.
        if name == LAUNCH and not self._is_guard:
            return Number(self.emit("b64", "ld.global.s32", f"[{LAUNCH_VARIABLE}]"), "int32")
        if (found := _BUILT_IN.fullmatch(name)) and found[1]:
            index = self.emit("b32", "mov.u32", f"%{_REGISTERS[found[1]]}.{found[2]}")
            return Number(self.emit("b64", "cvt.u64.u32", index), "uint32")
        if self._names.get(name) is None:
            raise Unsupported("it is neither a real number nor an array of them")
        return self._names[name]

    def _literal(self, text: str) -> Number:
        if found := _INTEGER.fullmatch(text):
            value = int(found[1], 0)
            is_unsigned = bool(found[2]) or (text[:2] == "0x" and not found[3] and value >> 31 == 1)
            is_long = found[3] or value >> (32 if is_unsigned else 31)
            return self._constant(value, f"{'u' * is_unsigned}int{64 if is_long else 32}")
        if not (found := _FLOAT.fullmatch(text)):
            raise Unsupported(f"the number {text} is not understood")
        double = self._constant(
            struct.unpack("<q", struct.pack("<d", float(found[1])))[0], "float64"
        )
        return self._as(double, "float32") if found[2] else double

    def _element(self, whole: Any, subscript: Term) -> Any:
        if isinstance(whole, list) and subscript[1] in map(str, range(len(whole))):
            return whole[int(subscript[1])]
        index = self._promoted(self.number(subscript))
        if not (isinstance(whole, Array) and whole.axes) or index.dtype in _FLOATS:
            raise Unsupported("a subscript does not fit what it is applied to")
        (length, stride), *axes = whole.axes
        is_outside = self.emit("pred", "setp.ge.u64", index.register, length)
        doubt = self._any(whole.doubt, index.doubt, is_outside)
        address = self.emit("b64", "mad.lo.s64", index.register, stride, whole.address)
        if axes:
            return Array(address, whole.dtype, tuple(axes), doubt)
        bits = _bits(whole.dtype)
        element = self.emit(bits, f"mov.{bits}", "0")
        self.lines.append(f"@!{doubt} ld.{_PTX_TYPES[whole.dtype]} {element}, [{address}];")
        return Number(element, whole.dtype, doubt)

    def _unary(self, sign: str, number: Number) -> Number:
        if sign == "~" and number.dtype in _FLOATS:
            raise Unsupported("~ needs an integer")
        if number.dtype in _FLOATS:
            return self._operation("neg", number)
        return self._wrapped({"-": "neg.s64", "~": "not.b64"}[sign], number)

    def _binary(self, sign: str, left: Number, right: Number) -> Number:
        dtype = max(left.dtype, right.dtype, key=list(_PTX_TYPES).index)
        left, right = self._as(left, dtype), self._as(right, dtype)
        if sign in _COMPARISONS:
            return self._bool(self._compare(sign, left, right))
        if dtype in _FLOATS:
            if sign not in _ON_FLOATS:
                raise Unsupported(f"{sign} needs integers")
            result = self._operation(_ON_FLOATS[sign], left, right)
        elif sign in _ON_BITS:
            result = self._wrapped(f"{_ON_BITS[sign]}.b64", left, right)
        else:
            result = self._wrapped(f"{_ON_INTEGERS.get(sign, sign)}.{_wide(dtype)}", left, right)
        # cuda-gdb stops with an error at a division by zero.
        if sign in ("/", "%") and (self._is_guard or dtype not in _FLOATS):
            zero = self._as(self._constant(0, "int32"), dtype)
            return result._replace(doubt=self._compare("==", right, zero))
        return result

    def _shift(self, sign: str, number: Number, by: Term) -> Number:
        if number.dtype in _FLOATS or by[0] != NUMBER or by[1] not in map(str, range(32)):
            raise Unsupported("a shift needs an integer, and a constant below 32")
        opcode = "shl.b64" if sign == "<<" else f"shr.{_wide(number.dtype)}"
        return self._wrapped(opcode, number, Number(by[1], number.dtype))

    def _call(self, name: str, numbers: list[Number]) -> Number:
        if name not in ("abs", "min", "max"):
            is_single = name.endswith("f") and name not in _TESTS
            floats = (e if e.dtype in _FLOATS else self._as(e, "float64") for e in numbers)
            numbers = [self._as(each, "float32") if is_single else each for each in floats]
        first = numbers[0]
        if name in _TESTS:
            opcode = f"testp.{_TESTS[name]}.{_PTX_TYPES[first.dtype]}"
            return self._bool(self.emit("pred", opcode, first.register))
        if "sqrt" in name:
            return self._operation("sqrt.rn", first)
        if "abs" not in name:
            return self._binary(name.strip("f"), *numbers)
        if first.dtype in _FLOATS:
            return self._operation("abs", first)
        return first if first.dtype[0] == "u" else self._wrapped("abs.s64", first)

    def _operation(self, opcode: str, *floats: Number) -> Number:
        dtype, registers = floats[0].dtype, (each.register for each in floats)
        return Number(self.emit(_bits(dtype), f"{opcode}.{_PTX_TYPES[dtype]}", *registers), dtype)

    def _wrapped(self, opcode: str, *integers: Number) -> Number:
        result = self.emit("b64", opcode, *(each.register for each in integers))
        return self._as(Number(result, "int64"), integers[0].dtype)

    def _compare(self, sign: str, left: Number, right: Number) -> str:
        is_float = left.dtype in _FLOATS
        test = "neu" if is_float and sign == "!=" else _COMPARISONS[sign]
        type = _PTX_TYPES[left.dtype] if is_float else _wide(left.dtype)
        return self.emit("pred", f"setp.{test}.{type}", left.register, right.register)

    def _promoted(self, number: Number) -> Number:
        if number.dtype == "float16":
            raise Unsupported("a float16 can only be recorded as it is")
        return number._replace(dtype=max(number.dtype, "int32", key=list(_PTX_TYPES).index))

    def _as(self, number: Number, dtype: str) -> Number:
        source, target = number.dtype, _PTX_TYPES[dtype]
        if source == dtype or dtype in ("int64", "uint64"):
            return number._replace(dtype=dtype)
        if dtype not in _FLOATS:
            register = self.emit("b32", "cvt.u32.u64", number.register)
            register = self.emit("b64", f"cvt.{target[0]}64.{target}", register)
        else:
            origin = _PTX_TYPES[source] if source in _FLOATS else _wide(source)
            rounding = "" if source == "float32" else ".rn"
            register = self.emit(_bits(dtype), f"cvt{rounding}.{target}.{origin}", number.register)
        return Number(register, dtype, number.doubt)

    def _constant(self, value: int, dtype: str) -> Number:
        return Number(self.emit("b64", "mov.b64", str(value)), dtype)

    def _bool(self, predicate: str, doubt: str = "") -> Number:
        return Number(self.emit("b64", "selp.b64", "1", "0", predicate), "bool", doubt)

    def _any(self, *predicates: str) -> str:
        result = ""
        for each in filter(None, predicates):
            result = self.emit("pred", "or.pred", result, each) if result else each
        return result


def kept(term: Term, is_wanted: Callable[[Term], bool]) -> Term | None:
    """What is left without the other terms. It holds wherever the whole does."""
    if term[0] not in ("&&", "||"):
        return term if is_wanted(term) else None
    left, right = (kept(each, is_wanted) for each in term[2:])
    if left and right:
        return [term[0], "", left, right]
    return (left or right) if term[0] == "&&" else None


def _bits(dtype: str) -> str:
    return "b32" if dtype == "float32" else "b64"


def _wide(dtype: str) -> str:
    return "u64" if dtype == "uint64" else "s64"
