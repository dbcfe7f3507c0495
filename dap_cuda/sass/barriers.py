"""Where a warp stands while it waits at a barrier.

That is after it. With DEFER_BLOCKING, the warp also runs on through plain arithmetic, up to the
first instruction of any other kind.
"""

import re

from dap_cuda.sass.flow import Function
from dap_cuda.sass.instructions import INSTRUCTION_BYTES, Instruction

_ARITHMETIC = re.compile(
    r"U?(?:MOV|IADD3?|IMAD|LEA|SHF|P?LOP3|SEL|PRMT|ISETP)|VIADD|F(?:ADD|MUL|FMA|SETP|SEL)|HFMA2"
    r"|R2UR|NOP"
)
_CONTROL = re.compile(r"BRA|EXIT|RET|CALL|BPT|BSYNC|WARPSYNC|ENDCOLLECTIVE")


def barrier_before(function: Function, address: int) -> Instruction | None:
    """The one that a warp at this address may be waiting at."""
    here = function.at[address]
    at = address - INSTRUCTION_BYTES
    while (each := function.at.get(at)) and not each.waits_at_barrier:
        if each.access or each.is_indirect or _CONTROL.fullmatch(each.opcode):
            return None
        at -= INSTRUCTION_BYTES
    if each is None or at + INSTRUCTION_BYTES == address:
        return each
    is_held = "DEFER_BLOCKING" in each.modifiers and not _ARITHMETIC.fullmatch(here.opcode)
    return each if is_held else None
