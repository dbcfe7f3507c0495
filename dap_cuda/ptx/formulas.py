"""The registers that depend only on a thread's coordinates, each as an expression in C.

An expression is exact while every part of it is from 0 up to 2**31, where types make no difference.
"""

import re
from collections import Counter

from dap_cuda.ptx.text import Function, Instruction

_COORDINATES = {"tid": "threadIdx", "ntid": "blockDim", "ctaid": "blockIdx", "nctaid": "gridDim"}
_OPERATIONS = {
    "mov": "{}",
    "cvt": "{}",
    "add": "({} + {})",
    "sub": "({} - {})",
    "mul.lo": "({} * {})",
    "mul.wide": "({} * {})",
    "mad.lo": "({} * {} + {})",
    "div": "({} / {})",
    "rem": "({} % {})",
    "shl": "({} << {})",
    "shr": "({} >> {})",
    "and": "({} & {})",
    "or": "({} | {})",
    "xor": "({} ^ {})",
}
_WIDE_TYPES = re.compile(r"(?:\.[bsu](?:32|64))+$")
_LONGEST = 1000


def formulas(function: Function) -> dict[str, str]:
    """By register. Only one that a single instruction sets can have one."""
    writes = Counter(name for each in function.instructions for name in each.written)
    found: dict[str, str] = {}
    for each in function.instructions:
        if [writes[name] for name in each.written] == [1] and (text := _formula(each, found)):
            found[each.written[0]] = text
    return found


def _formula(instruction: Instruction, known: dict[str, str]) -> str:
    form = _OPERATIONS.get(_WIDE_TYPES.sub("", ".".join(instruction.words)), "")
    operands = [known.get(each) or _given(each) for each in instruction.operands[1:]]
    if instruction.guard or not all(operands) or len(operands) != form.count("{}"):
        return ""
    return text if len(text := form.format(*operands)) <= _LONGEST else ""


def _given(operand: str) -> str:
    if special := re.fullmatch(rf"%({'|'.join(_COORDINATES)})(\.[xyz])", operand):
        return _COORDINATES[special[1]] + special[2]
    return operand if re.fullmatch(r"0|[1-9]\d*", operand) else ""
