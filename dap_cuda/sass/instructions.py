"""SASS instructions as cuda-gdb prints them: their parts, and what they write and access."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

Space = Literal["generic", "global", "shared", "local"]
Verb = Literal["read", "write", "atomically update"]

INSTRUCTION_BYTES = 16
REGISTER = re.compile(r"U?R\d+")
PREDICATE = re.compile(r"U?P\d")
_HEAD = re.compile(r"\s*(?:@(!?U?P\w)\s+)?([\w.]*)")
# cuda-gdb leaves out the comma before a bracket: `LDS R9[R0]`.
_OPERAND = re.compile(r"[-~!]?cx?\[[^]]*\]\[[^]]*\]|(?:desc\[\w+\])?\[[^]]*\]|[^\s,\[]+")
_ACCESSES: dict[str, tuple[Verb, Space]] = {
    "LD": ("read", "generic"),
    "LDG": ("read", "global"),
    "LDS": ("read", "shared"),
    "LDL": ("read", "local"),
    "ST": ("write", "generic"),
    "STG": ("write", "global"),
    "STS": ("write", "shared"),
    "STL": ("write", "local"),
    "ATOM": ("atomically update", "generic"),
    "RED": ("atomically update", "generic"),
    "ATOMG": ("atomically update", "global"),
    "REDG": ("atomically update", "global"),
    "ATOMS": ("atomically update", "shared"),
}
_WRITES_NOTHING = re.compile(
    r"ST[GSL]?|REDG?|NOP|BRA|BRX|BSSY|BSYNC|BREAK|WARPSYNC|YIELD|EXIT|RET|BPT|BAR|MEMBAR|DEPBAR"
    r"|(?:CGA)?ERRBAR|CCTL|NANOSLEEP"
)
# An instruction that is not listed is taken to write every register.
_WRITES_ITS_FIRST_OPERANDS = re.compile(
    r"U?(?:MOV|IADD3?|IMAD|LEA|SHF|LOP3|PLOP3|SEL|PRMT|ISETP|LDC|POPC|FLO|SGXT|BMSK|BREV)"
    r"|LD[GSL]?|LDCU|ATOM[GS]?|[FD](?:ADD|MUL|FMA|SETP|MNMX)|FSEL|FSET|FCHK|FRND|MUFU|IABS"
    r"|V?IMNMX|VIADD|H(?:ADD|MUL|FMA|SETP)2|[FI]2[FI]P?|C?S2U?R|R2UR|P2R|SHFL|VOTEU?|LEPC|BMOV|QSPC"
)
_NOT_KEPT_BY_CALLEE = (
    *(f"R{number}" for number in range(256) if number not in (1, *range(16, 32))),
    *(f"{bank}{number}" for bank in ("P", "UP", "UR") for number in range(80)),
)
_TYPE = re.compile(r"(?:[SUF]|BF)?(8|16|32|64|128|256)(?:x(\d))?")


@dataclass(frozen=True)
class Access:
    verb: Verb
    space: Space
    size: int
    # The text between the brackets.
    address: str


@dataclass(frozen=True)
class Instruction:
    address: int
    guard: str
    opcode: str
    modifiers: tuple[str, ...]
    operands: tuple[str, ...]

    @classmethod
    def parse(cls, address: int, text: str) -> "Instruction":
        head = _HEAD.match(text)
        assert head
        opcode, *modifiers = head[2].split(".")
        operands = _OPERAND.findall(text[head.end() :].replace(".reuse", "").rstrip(" ;"))
        return cls(address, head[1] or "", opcode, tuple(modifiers), tuple(operands))

    @cached_property
    def size(self) -> int:
        """The bytes of its widest operand."""
        types = filter(None, map(_TYPE.fullmatch, self.modifiers))
        return max((int(each[1]) // 8 * int(each[2] or 1) for each in types), default=4)

    @cached_property
    def access(self) -> Access | None:
        places = [each for each in self.operands if each.startswith(("[", "desc["))]
        if self.opcode not in _ACCESSES or len(places) != 1:
            return None
        return Access(*_ACCESSES[self.opcode], self.size, places[0].rpartition("[")[2][:-1])

    @cached_property
    def writes(self) -> tuple[str, ...] | None:
        """The registers that it may change, and perhaps more. None stands for all."""
        is_idle = self.opcode == "MOV" and len(set(self.operands)) == 1
        if is_idle or _WRITES_NOTHING.fullmatch(self.opcode):
            return ()
        if self.opcode == "CALL" and "ABS" in self.modifiers:
            return _NOT_KEPT_BY_CALLEE
        # A 256-bit load names two groups of registers.
        if self.size > 16 or not _WRITES_ITS_FIRST_OPERANDS.fullmatch(self.opcode):
            return None
        written: list[str] = []
        has_result = False
        for operand in self.operands:
            if re.fullmatch(r"U?P[\dT]", operand):
                written += PREDICATE.findall(operand)
            elif has_result or self.opcode.endswith(("SETP", "SETP2", "PLOP3")):
                break
            else:
                has_result = True
                written += following(operand, self._width) if REGISTER.fullmatch(operand) else []
        return tuple(written)

    @property
    def may_change_memory(self) -> bool:
        """Or may wait for a thread that does."""
        is_store = self.access is not None and self.access.verb != "read"
        return is_store or self.writes is None or self.opcode in ("BAR", "WARPSYNC", "CALL")

    @property
    def joins_warp(self) -> bool:
        """Whether it holds a lane until all the others of its warp have come."""
        is_whole = "ALL" in self.modifiers or self.operands == ("0xffffffff",)
        return self.opcode == "WARPSYNC" and is_whole and not self.guard

    @property
    def is_call(self) -> bool:
        """One to another function. A relative one stays in its own."""
        return self.opcode == "CALL" and "REL" not in self.modifiers

    @property
    def is_indirect(self) -> bool:
        return self.opcode in ("BRX", "BRXU", "JMX", "JMXU", "JMP")

    @property
    def waits_at_barrier(self) -> bool:
        return (
            self.opcode == "BAR" and "ARV" not in self.modifiers
        ) or self.opcode == "UCGABAR_WAIT"

    @property
    def is_block_barrier(self) -> bool:
        """Whether it is `__syncthreads`."""
        return self.waits_at_barrier and self.operands == ("0x0",)

    @property
    def polls(self) -> bool:
        """Whether it looks for what another thread has done, as a volatile load does."""
        is_strong_load = self.opcode.startswith("LD") and "STRONG" in self.modifiers
        is_swap = not {"CAS", "EXCH"}.isdisjoint(self.modifiers)
        return is_strong_load or is_swap or self.opcode in ("SYNCS", "NANOSLEEP")

    @property
    def _width(self) -> int:
        if self.opcode in ("SHF", "USHF"):
            return 1
        is_pair = "WIDE" in self.modifiers or self.opcode in ("CS2R", "CS2UR", "LEPC")
        return 2 if is_pair or self.opcode.startswith("D") else max(self.size // 4, 1)


def following(register: str, count: int) -> list[str]:
    """`R4` and `R5` for a 64-bit value in `R4`."""
    bank = register.rstrip("0123456789")
    return [f"{bank}{int(register[len(bank) :]) + step}" for step in range(count)]
