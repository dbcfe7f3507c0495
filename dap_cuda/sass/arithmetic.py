"""What the integer instructions that make up addresses compute."""

import operator
import re
from collections.abc import Callable, Iterator, Sequence

from dap_cuda.sass.instructions import REGISTER, Instruction, following

MASK = 0xFFFFFFFF

# A register, a function whose result is cut to 32 bits, and the operands to call it with.
Formula = tuple[str, Callable[..., int], Sequence[str]]
Rule = Callable[[set[str], list[str], list[str]], Iterator[Formula]]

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


def _add(modifiers: set[str], results: list[str], inputs: list[str]) -> Iterator[Formula]:
    # A subtraction carries as the addition of the complement and one.
    negated = [each[0] == "-" and not each.startswith("-0x") for each in inputs]
    inputs = [
        f"~{each[1:]}" if is_so else each for each, is_so in zip(inputs, negated, strict=True)
    ]
    yield results[0], lambda *words: sum(words) + sum(negated), inputs
    if len(results) == 2 or (len(results) == 3 and results[2].endswith("T")):
        yield results[1], lambda *words: int(sum(words) + sum(negated) > MASK), inputs


def _multiply(modifiers: set[str], results: list[str], inputs: list[str]) -> Iterator[Formula]:
    if "WIDE" not in modifiers and len(inputs) == 3 + ("X" in modifiers):
        yield results[0], lambda a, b, *added: a * b + sum(added), inputs
    elif "WIDE" in modifiers and len(inputs) == 3 and REGISTER.fullmatch(results[0]):
        widen = int if "U32" in modifiers else _signed

        def upper(a: int, b: int, low: int, high: int) -> int:
            return (widen(a) * widen(b) + low >> 32) + high

        yield results[0], lambda a, b, low: a * b + low, inputs
        yield following(results[0], 2)[1], upper, [*inputs, f"{inputs[2]}^"]


def _scale(modifiers: set[str], results: list[str], inputs: list[str]) -> Iterator[Formula]:
    if any(each[0] in "-~" for each in inputs):
        return
    expected = 3 + ("X" in modifiers) + (modifiers & {"HI", "SX32"} == {"HI"})
    if len(inputs) != expected:
        return

    def total(a: int, b: int, *rest: int) -> int:
        if "HI" not in modifiers:
            return (a << rest[0] & MASK) + b + sum(rest[1:])
        high, shift, *carry = (_signed(a) >> 32, *rest) if "SX32" in modifiers else rest
        return ((high << 32 | a) << shift >> 32 & MASK) + b + sum(carry)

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


def _logic(modifiers: set[str], results: list[str], inputs: list[str]) -> Iterator[Formula]:
    def looked_up(a: int, b: int, c: int, table: int) -> int:
        rows = (row for row in range(8) if table >> row & 1)
        return sum(
            (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) & MASK
            for row in rows
        )

    if len(inputs) == 5 and REGISTER.fullmatch(results[0]):
        yield results[0], looked_up, inputs[:4]


def _compare(modifiers: set[str], results: list[str], inputs: list[str]) -> Iterator[Formula]:
    widen = int if "U32" in modifiers else _signed
    join = operator.and_ if "AND" in modifiers else operator.or_
    tests = [_COMPARISONS[name] for name in modifiers & _COMPARISONS.keys()]
    if len(inputs) == 3 and tests:
        yield results[0], lambda a, b, other: join(tests[0](widen(a), widen(b)), other), inputs


# Each opcode's rule, and the modifiers that the rule understands.
_RULES: dict[str, tuple[Rule, str]] = {
    "IADD3": (_add, "X"),
    "VIADD": (_add, ""),
    "IMAD": (_multiply, "MOV SHL IADD U32 WIDE X"),
    "LEA": (_scale, "HI X SX32"),
    "SHF": (_shift, "L R HI U32 S32 U64 S64"),
    "LOP3": (_logic, "LUT"),
    "ISETP": (_compare, "EQ NE LT LE GT GE U32 AND OR"),
}
