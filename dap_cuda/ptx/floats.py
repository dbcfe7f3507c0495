"""Which registers hold floats, and what a value was made from. Triton's PTX has them as bits."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from dap_cuda.ptx.text import Function, Instruction, names_in

FLOAT_BITS = {"f16": 16, "bf16": 16, "f16x2": 32, "bf16x2": 32, "f32": 32, "f64": 64}
NOT_GLOBAL = ("shared", "local", "param", "const")
_NOT_COMPUTED = ("setp", "set", "testp")
_FROM_SHARED = ("ld", "ldmatrix")
_TO_SHARED = ("st", "stmatrix")


def type_of(instruction: Instruction) -> str:
    """That of its result, if it names a float's."""
    types = [e for e in instruction.words[1:] if e in FLOAT_BITS or re.fullmatch(r"[bsu]\d+", e)]
    return types[0] if types and types[0] in FLOAT_BITS else ""


def parts_of(operand: str) -> list[str]:
    return [each.strip() for each in operand.strip("{}").split(",")]


def is_in(instruction: Instruction, *spaces: str) -> bool:
    return any(word.startswith(spaces) for word in instruction.words[1:])


class Floats:
    def __init__(self, function: Function) -> None:
        self._code = function.instructions
        self.writers: dict[str, list[int]] = {}
        for index, each in enumerate(self._code):
            for register in each.written:
                self.writers.setdefault(register, []).append(index)

    @cached_property
    def products(self) -> dict[str, Instruction]:
        """By register, the products that ptxas may fuse with a sum, and so round only once."""
        return {
            operand: self._code[writers[0]]
            for each in self._code
            if each.opcode in ("add", "sub") and _may_fuse(each)
            for operand in each.operands[1:]
            if len(writers := self.writers.get(operand, [])) == 1
            # A division with no rounding mode ends with a product.
            if self._code[writers[0]].opcode in ("mul", "div") and _may_fuse(self._code[writers[0]])
        }

    def fused_pairs(self) -> Iterator[tuple[Instruction, Instruction]]:
        """Each product that has one use, in its own block, and could as well come just before."""
        readers: dict[str, list[int]] = {}
        for index, each in enumerate(self._code):
            for name in names_in(" ".join(each.operands[bool(each.written) :])):
                readers.setdefault(name, []).append(index)
        for register, product in self.products.items():
            first, last = self.writers[register][0], readers[register][0]
            between = self._code[first + 1 : last + 1]
            is_straight = between and not any(e.labels or e.may_leave for e in between)
            changed = {name for each in between[:-1] for name in each.written}
            if is_straight and len(readers[register]) == 1 and changed.isdisjoint(product.operands):
                yield product, self._code[last]

    @cached_property
    def results(self) -> dict[str, str]:
        """The type of each register that holds what was computed as a float."""
        types = {
            register: type_of(each)
            for each in self._code
            if type_of(each) and each.opcode not in _NOT_COMPUTED
            for register in each.written
        }
        count = -1
        while count != (count := len(types)):
            in_shared = ""
            for each in self._code:
                if each.opcode in _TO_SHARED and is_in(each, "shared"):
                    in_shared = types.get(parts_of(each.operands[1])[0], "")
                elif each.opcode in _FROM_SHARED and is_in(each, "shared") and in_shared:
                    bits = 32 if each.opcode == "ldmatrix" else _bits_of(each)
                    _give(types, each.written, _resized(in_shared, bits))
                elif moved := _moved(each):
                    type = next((types[e] for e in moved if e in types), "")
                    _give(
                        types, _targets(each), _resized(type, _bits_of(each) // len(_targets(each)))
                    )
        return types

    @cached_property
    def operands(self) -> dict[str, str]:
        """The type of each register that is later used as a float."""
        types: dict[str, str] = {}
        for each in self._code:
            if (type := each.words[-1]) in FLOAT_BITS and each.opcode not in ("ld", "st", "mov"):
                _give(types, [e for e in each.operands[1:4] if not e.startswith("%p")], type)
        count = -1
        while count != (count := len(types)):
            for each in reversed(self._code):
                type = next((types[e] for e in each.written if e in types), "")
                if moved := _moved(each):
                    bits = _bits_of(each) // (len(moved) if each.opcode == "mov" else 1)
                    _give(types, moved, _resized(type, bits))
        return types

    def upstream(self, index: int) -> tuple[set[int], bool]:
        """The instructions that this one's data may come from, and whether other functions too."""
        found, pending, leaves = {index}, [index], False
        stores = [at for at, e in enumerate(self._code) if e.opcode in (*_TO_SHARED, "atom", "red")]
        while pending:
            each = self._code[pending.pop()]
            data = [e for e in each.operands[1:] if not e.startswith(("[", "%p"))]
            new = {at for name in names_in(" ".join(data)) for at in self.writers.get(name, ())}
            if each.opcode in _FROM_SHARED and not is_in(each, "global", "const"):
                leaves = True
                new |= {at for at in stores if not is_in(self._code[at], "global")}
            pending += new - found
            found |= new
        return found, leaves


def _targets(instruction: Instruction) -> list[str]:
    return parts_of(instruction.operands[0].partition("|")[0])


def _moved(instruction: Instruction) -> list[str]:
    """The registers whose bits it passes on."""
    operands = instruction.operands
    if instruction.opcode in ("selp", "prmt"):
        return list(operands[1:3])
    return parts_of(operands[1]) if instruction.opcode in ("mov", "shfl") else []


def _bits_of(instruction: Instruction) -> int:
    return int(re.sub(r"\D", "", instruction.words[-1]) or 0)


def _resized(type: str, bits: int) -> str:
    half = type.removesuffix("x2")
    return next((each for each in (half, f"{half}x2") if FLOAT_BITS.get(each) == bits), "")


def _give(types: dict[str, str], registers: Iterable[str], type: str) -> None:
    for register in registers if type else ():
        if register.startswith("%"):
            types.setdefault(register, type)


def _may_fuse(instruction: Instruction) -> bool:
    return bool(type_of(instruction)) and not {"rn", "rz", "rm", "rp"} & set(instruction.words)
