"""What the integer instructions that make up addresses compute."""

import operator
import re
import struct
from collections.abc import Callable, Iterator, Sequence

from dap_cuda.sass.instructions import REGISTER, Instruction, following

MASK = 0xFFFFFFFF

# A register, a function whose result is cut to 32 bits, and the operands to call it with.
Formula = tuple[str, Callable[..., int], Sequence[str]]
Rule = Callable[[set[str], list[str], list[str]], Iterator[Formula]]

_FLOAT = re.compile(r"-?\d{1,4}(?:\.\d+)?(?:e-\d+)?")
_COMPARISONS = {
    name: getattr(operator, name.lower()) for name in ["EQ", "NE", "LT", "LE", "GT", "GE"]
}


def formulas(instruction: Instruction) -> list[Formula]:
    """Nothing for an instruction, or a form of one, that is not known here."""
    rule, known = _RULES.get(instruction.opcode.removeprefix("U"), (None, ""))
    modifiers, operands = set(instruction.modifiers), list(instruction.operands)
    if rule is None or not modifiers <= set(known.split()):
        return []
    end = 1
    while end < len(operands) and re.fullmatch(r"U?P[\dT]", operands[end]):
        end += 1
    return list(rule(modifiers, operands[:end], operands[end:]))


def _signed(word: int) -> int:
    return word - (word >> 31 << 32)


def _as_summands(inputs: list[str]) -> tuple[list[str], int]:
    """A subtraction carries as the addition of the complement and one. Returns how many ones."""
    summands = [re.sub(r"^-(?!0x)", "~", each) for each in inputs]
    return summands, sum(map(operator.ne, summands, inputs))


def _add(modifiers: set[str], results: list[str], inputs: list[str]) -> Iterator[Formula]:
    inputs, ones = _as_summands(inputs)
    if "64" in modifiers:
        if "X" not in modifiers and REGISTER.fullmatch(results[0]):
            count = len(inputs)

            def upper(*words: int) -> int:
                return (sum(words[:count]) + ones >> 32) + sum(words[count:])

            yield results[0], lambda *words: sum(words) + ones, inputs
            yield following(results[0], 2)[1], upper, [*inputs, *(f"{each}^" for each in inputs)]
        return
    yield results[0], lambda *words: sum(words) + ones, inputs
    if len(results) == 2 or (len(results) == 3 and results[2].endswith("T")):
        yield results[1], lambda *words: int(sum(words) + ones > MASK), inputs


def _multiply(modifiers: set[str], results: list[str], inputs: list[str]) -> Iterator[Formula]:
    widen = int if "U32" in modifiers else _signed
    if len(inputs) != 3 + ("X" in modifiers):
        return
    if "HI" in modifiers:
        if inputs[2:] in (["RZ"], ["URZ"]):
            yield results[0], lambda a, b: widen(a) * widen(b) >> 32, inputs[:2]
    elif "WIDE" not in modifiers:
        yield results[0], lambda a, b, *added: a * b + sum(added), inputs
    elif len(inputs) == 3 and REGISTER.fullmatch(results[0]):

        def upper(a: int, b: int, low: int, high: int) -> int:
            return (widen(a) * widen(b) + low >> 32) + high

        yield results[0], lambda a, b, low: a * b + low, inputs
        yield following(results[0], 2)[1], upper, [*inputs, f"{inputs[2]}^"]


def _scale(modifiers: set[str], results: list[str], inputs: list[str]) -> Iterator[Formula]:
    expected = 3 + ("X" in modifiers) + (modifiers & {"HI", "SX32"} == {"HI"})
    if len(inputs) != expected or any(each[0] in "-~" for each in (inputs[0], *inputs[2:])):
        return
    inputs, ones = _as_summands(inputs)

    def total(a: int, b: int, *rest: int) -> int:
        if "HI" not in modifiers:
            return (a << rest[0] & MASK) + b + ones + sum(rest[1:])
        high, shift, *carry = (_signed(a) >> 32, *rest) if "SX32" in modifiers else rest
        return ((high << 32 | a) << shift >> 32 & MASK) + b + ones + sum(carry)

    yield results[0], total, inputs
    if len(results) == 2:
        yield results[1], lambda *words: total(*words) >> 32, inputs


def _shift(modifiers: set[str], results: list[str], inputs: list[str]) -> Iterator[Formula]:
    def shifted(low: int, count: int, high: int) -> int:
        both = (_signed(high) if modifiers & {"S32", "S64"} else high) << 32 | low
        count = min(count, 64 if modifiers & {"U64", "S64"} else 32)
        return (both << count if "L" in modifiers else both >> count) >> 32 * ("HI" in modifiers)

    if len(inputs) == 3:
        yield results[0], shifted, inputs


def _looked_up(a: int, b: int, c: int, table: int) -> int:
    rows = (row for row in range(8) if table >> row & 1)
    return sum(
        (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) & MASK
        for row in rows
    )


def _logic(modifiers: set[str], results: list[str], inputs: list[str]) -> Iterator[Formula]:
    if len(inputs) == 5 and REGISTER.fullmatch(results[0]):
        yield results[0], _looked_up, inputs[:4]


def _join(modifiers: set[str], results: list[str], inputs: list[str]) -> Iterator[Formula]:
    # Its inputs are predicates too, and so look like results.
    operands = results + inputs
    if len(operands) == 7 and all("P" in each for each in operands[:5]):
        yield operands[0], lambda *words: _looked_up(*words) & 1, operands[2:6]


def _compare(modifiers: set[str], results: list[str], inputs: list[str]) -> Iterator[Formula]:
    widen = int if modifiers & {"U32", "U64"} else _signed
    join = operator.and_ if "AND" in modifiers else operator.or_
    tests = [_COMPARISONS[name] for name in modifiers & _COMPARISONS.keys()]
    if len(inputs) != 3 + ("EX" in modifiers) or not tests:
        return

    def narrow(a: int, b: int, other: int, *of_lower: int) -> int:
        """With EX these are the upper halves, and the lower have been compared already."""
        return int(
            join(of_lower[0] if of_lower and a == b else tests[0](widen(a), widen(b)), other)
        )

    def wide(a: int, b: int, other: int, upper_a: int, upper_b: int) -> int:
        return narrow(upper_a, upper_b, other, tests[0](a, b))

    if not modifiers & {"S64", "U64"}:
        yield results[0], narrow, inputs
    elif "EX" not in modifiers:
        yield results[0], wide, [*inputs, f"{inputs[0]}^", f"{inputs[1]}^"]


def _halves(modifiers: set[str], results: list[str], inputs: list[str]) -> Iterator[Formula]:
    """An integer constant is often loaded as 0 * 0 plus two half floats."""
    if len(inputs) == 4 and inputs[:2] == ["-RZ", "RZ"] and all(map(_FLOAT.fullmatch, inputs[2:])):
        word = int.from_bytes(struct.pack(">2e", *map(float, inputs[2:])), "big")
        yield results[0], lambda: word, []


# Each opcode's rule, and the modifiers that the rule understands.
_RULES: dict[str, tuple[Rule, str]] = {
    "IADD": (_add, "X 64"),
    "IADD3": (_add, "X 64"),
    "VIADD": (_add, ""),
    "IMAD": (_multiply, "MOV SHL IADD U32 WIDE X HI"),
    "LEA": (_scale, "HI X SX32"),
    "SHF": (_shift, "L R HI U32 S32 U64 S64"),
    "LOP3": (_logic, "LUT"),
    "ISETP": (_compare, "EQ NE LT LE GT GE U32 S64 U64 EX AND OR"),
    "PLOP3": (_join, "LUT"),
    "HFMA2": (_halves, "MMA"),
}
