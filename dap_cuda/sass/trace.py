"""The registers after a straight run of code, as formulas over what came before.

A register that has been overwritten can then be worked out again from those that have not.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from dap_cuda.sass.arithmetic import MASK, formulas
from dap_cuda.sass.instructions import PREDICATE, REGISTER, Instruction, Space, following

_CONSTANT = re.compile(r"c\[(0x\w+)\]\[(.+)\]")
_NUMBER = re.compile(r"-?0x[0-9a-f]+")
_PLAIN = ((), ("64",))


@dataclass(frozen=True)
class Load:
    """One word of what an instruction read. The term's inputs are the two halves of the address."""

    space: Space
    offset: int
    size: int
    is_signed: bool
    is_read_only: bool
    # How many stores the trace had seen by then.
    stores_before: int


@dataclass(frozen=True, eq=False)
class Term:
    """A 32-bit value or a predicate. With nothing set, only a register can tell it."""

    formula: Callable[..., int] | None = None
    inputs: tuple["Term", ...] = ()
    special_register: str = ""
    # The one input is then the offset in this constant bank.
    bank: int | None = None
    load: Load | None = None
    # Whether it is just one of its inputs, chosen by a predicate.
    is_choice: bool = False


def number(value: int) -> Term:
    return Term(lambda: value & MASK)


def _choice(then: Term, otherwise: Term, holds: Term) -> Term:
    return Term(lambda a, b, holds: a if holds else b, (then, otherwise, holds), is_choice=True)


class Trace:
    def __init__(self, instructions: Iterable[Instruction]) -> None:
        self.registers: dict[str, Term] = {}
        self.stores = 0
        for each in instructions:
            self._run(each)

    def guard(self, instruction: Instruction) -> Term:
        return self._operand(instruction.guard or "PT")

    def address(self, instruction: Instruction) -> tuple[Term, Term]:
        """The low and high half of the address that it would access next."""
        assert instruction.access
        words: list[Term] = []
        parts = instruction.access.address.split("+")
        has_uniform_base = any(part.startswith("UR") for part in parts)
        for part in parts:
            name, _, suffix = part.partition(".")
            is_wide = "E" in instruction.modifiers and suffix != "U32"
            if _NUMBER.fullmatch(part):
                words += number(int(part, 16)), number(int(part, 16) >> 32)
            elif suffix == "64" or (is_wide and (name[0] == "U" or not has_uniform_base)):
                words += self._pair(name)
            elif scale := re.fullmatch(r"X(\d+)", suffix):
                scaled = Term(int.__mul__, (self._operand(name), number(int(scale[1]))))
                words += scaled, number(0)
            else:
                is_understood = not is_wide and suffix in ("", "U32")
                words += self._operand(name) if is_understood else Term(), number(0)
        if len(words) == 2:
            return words[0], words[1]
        high = Term(lambda *all: (sum(all[::2]) >> 32) + sum(all[1::2]), tuple(words))
        low = Term(lambda *lows: sum(lows), tuple(words[::2]))
        return low, high if "E" in instruction.modifiers else number(0)

    def _run(self, instruction: Instruction) -> None:
        if instruction.opcode == "CALL":
            for name in instruction.writes or ():
                self.registers.pop(name, None)
            self.stores += 1
            return
        results = self._results(instruction)
        guard = self.guard(instruction)
        for name in instruction.writes or ():
            new = results.get(name) or Term()
            if instruction.guard:
                new = _choice(new, self._operand(name), guard)
            self.registers[name] = new
        self.stores += instruction.may_change_memory

    def _results(self, instruction: Instruction) -> dict[str, Term]:
        opcode, operands, written = instruction.opcode, instruction.operands, instruction.writes
        if not written:
            return {}
        is_wide = instruction.modifiers == ("64",)
        # Each register that is written, and what names the same half of an operand.
        halves = dict(zip(written, ("", "^"), strict=False)) if len(written) == 1 + is_wide else {}
        if opcode in ("MOV", "UMOV", "R2UR") and len(operands) == 2:
            return {name: self._operand(operands[1] + half) for name, half in halves.items()}
        if opcode in ("SEL", "USEL") and len(operands) == 4 and instruction.modifiers in _PLAIN:
            then, otherwise, holds = operands[1:]
            return {
                name: _choice(*map(self._operand, (then + half, otherwise + half, holds)))
                for name, half in halves.items()
            }
        if opcode == "CS2R" and operands[1:] == ("SRZ",):
            return {name: number(0) for name in written[: 1 if instruction.modifiers else 2]}
        if opcode in ("S2R", "S2UR"):
            return {written[0]: Term(special_register=operands[1])}
        if opcode in ("LDC", "ULDC", "LDCU") and instruction.size >= 4:
            return {name: self._constant(operands[1], 4 * at) for at, name in enumerate(written)}
        if (access := instruction.access) and access.verb == "read" and written[0] == operands[0]:
            address = self.address(instruction)
            is_signed = not {"S8", "S16"}.isdisjoint(instruction.modifiers)
            facts = min(access.size, 4), is_signed, "CONSTANT" in instruction.modifiers, self.stores
            return {
                name: Term(inputs=address, load=Load(access.space, 4 * at, *facts))
                for at, name in enumerate(written)
            }
        return {
            name: Term(formula, tuple(map(self._operand, inputs)))
            for name, formula, inputs in formulas(instruction)
        }

    def _operand(self, text: str) -> Term:
        """`X^` is the upper half of the 64-bit operand X."""
        if text.endswith("^") and text[0] != "~":
            return self._pair(text[:-1])[1]
        if _NUMBER.fullmatch(text):
            # A true zero is written RZ. This one is an address that the loader has filled in.
            return Term() if text == "0x0" else number(int(text, 16))
        if text[0] in "-~!":
            change = {"-": int.__neg__, "~": int.__invert__, "!": lambda holds: 1 - holds}[text[0]]
            return Term(change, (self._operand(text[1:]),))
        if text in ("RZ", "URZ", "PT", "UPT"):
            return number(text.endswith("T"))
        if REGISTER.fullmatch(text) or PREDICATE.fullmatch(text):
            return self.registers.setdefault(text, Term())
        return self._constant(text, 0)

    def _pair(self, text: str) -> tuple[Term, Term]:
        if REGISTER.fullmatch(text):
            return self._operand(text), self._operand(following(text, 2)[1])
        if _NUMBER.fullmatch(text) and text != "0x0":
            return self._operand(text), number(int(text, 16) >> 32)
        return self._operand(text), number(0) if text.endswith("RZ") else self._constant(text, 4)

    def _constant(self, text: str, offset: int) -> Term:
        if not (place := _CONSTANT.fullmatch(text)):
            return Term()
        summands = (each for each in place[2].split("+") if each != "0x0")
        parts = (number(offset), *map(self._operand, summands))
        return Term(inputs=(Term(lambda *all: sum(all), parts),), bank=int(place[1], 16))
