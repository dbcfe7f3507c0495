"""What a function may do, read from its bytes. The disassembler takes half a second for each.

The low twelve bits of an instruction are its opcode, and have been the same since sm_70.
"""

from dap_cuda.sass.instructions import INSTRUCTION_BYTES

_BRANCH, _NOP, _EXIT, _RETURN, _TRAP = 0x947, 0x918, 0x94D, 0x950, 0x95C
# The forms of BAR, and the wait at a cluster's barrier.
_BARRIERS = frozenset([0x31D, 0x51D, 0x91D, 0xB1D, 0xDC7])
# Jumps and calls to an address in a register.
_INDIRECT = frozenset([0x343, 0x344, 0x949, 0x94C, 0x958, 0x959])
# The sign of a branch's offset.
_BACKWARD = 1 << 81


def has_barrier(code: bytes) -> bool:
    return not _BARRIERS.isdisjoint(word & 0xFFF for word in _words(code))


def has_trap(code: bytes) -> bool:
    return any(word & 0xFFF == _TRAP for word in _words(code))


def may_loop(code: bytes) -> bool:
    """Also true where that cannot be told."""
    # The last is a branch to itself, which nothing reaches.
    words = [word for word in _words(code) if word & 0xFFF != _NOP][:-1]
    opcodes = {word & 0xFFF for word in words}
    if opcodes & _INDIRECT or not opcodes & {_EXIT, _RETURN}:
        return True
    # On sm_90 and later, one with a uniform predicate has an opcode of its own.
    return any(word & 0x1FF == _BRANCH & 0x1FF and word & _BACKWARD for word in words)


def _words(code: bytes) -> list[int]:
    starts = range(0, len(code), INSTRUCTION_BYTES)
    return [int.from_bytes(code[at : at + INSTRUCTION_BYTES], "little") for at in starts]
