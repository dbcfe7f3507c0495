"""Tells a loop that only waits from one that is getting somewhere.

A thread leaves a spin loop only if someone else changes memory. So neither its way out nor
anything that it stores may depend on a clock, or on a value that feeds itself from turn to turn.
"""

import graphlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from dap_cuda.sass.flow import Loop, reach, reverse
from dap_cuda.sass.instructions import Instruction, following

# What the way out depends on.
Polled = Literal["mbarrier", "memory", "shared memory", "nothing"]

# The general registers that a callee keeps, or saves where cuda-gdb finds them.
KEPT_BY_CALLEE = frozenset(["R2", *following("R16", 16)])
_ARGUMENTS = frozenset(following("R4", 12))
_RESULTS = frozenset(following("R4", 4))
_NAME = re.compile(r"\bU?[RP]\d+\b")
_PREDICATE = re.compile(r"U?P[\dT]")
_CLOCK = re.compile(r"SR_(?:CLOCK|GLOBALTIMER)")
_MEMORY = frozenset(["global", "shared", "local", "mbarrier"])
# A generic address counts as global.
_POLLED: dict[str, Polled] = {"mbarrier": "mbarrier", "global": "memory", "shared": "shared memory"}
# These are not known to `Instruction.writes`.
_WRITE_NOTHING = ("ENDCOLLECTIVE", "FENCE")


@dataclass(frozen=True)
class Spin:
    polled: Polled
    # An instruction that stands for the loop: the one that polls, if any does.
    address: int
    # The registers that may differ from turn to turn.
    written: frozenset[str]
    has_calls: bool


@dataclass(frozen=True)
class _Effect:
    """In registers, and in the memory spaces as a whole."""

    reads: frozenset[str]
    writes: frozenset[str]
    # It gives something new each time, whatever it reads.
    varies: bool = False


def spin_of(loop: Loop, callees: Mapping[int, Sequence[Instruction]]) -> Spin | None:
    """`callees` has all that each call may run, by its address. None unless the loop only waits."""
    effects = {}
    for at, each in loop.code.items():
        effect = _of_call(each, callees.get(at)) if each.is_call else _effect(each)
        if effect is None:
            return None
        effects[at] = effect
    needs = _dependencies(loop, effects)
    exits = [at for at, each in loop.code.items() if _may_leave(each, loop)]
    stores = [at for at, each in effects.items() if each.writes & _MEMORY - {"local"}]
    relevant = reach([*exits, *stores], needs, None)
    if any(effects[at].varies for at in relevant):
        return None
    try:
        graphlib.TopologicalSorter({at: needs[at] for at in relevant}).prepare()
    except graphlib.CycleError:
        return None
    written = frozenset().union(*(each.writes for each in effects.values())) - _MEMORY
    has_calls = any(each.is_call for each in loop.code.values())
    deciding = sorted(reach(exits, needs, None))
    for space, polled in _POLLED.items():
        if polls := [at for at in deciding if space in effects[at].reads]:
            return Spin(polled, polls[0], written, has_calls)
    return Spin("nothing", loop.head, written, has_calls)


def _may_leave(instruction: Instruction, loop: Loop) -> bool:
    is_end = instruction.opcode in ("EXIT", "RET", "BPT")
    return is_end or any(to not in loop.code for to in loop.after[instruction.address])


def _dependencies(loop: Loop, effects: Mapping[int, _Effect]) -> dict[int, list[int]]:
    """For each instruction, those that give it values and those that decide whether it runs."""
    inside = {at: [to for to in ends if to in loop.code] for at, ends in loop.after.items()}
    before = reverse(inside)
    turn = reverse({at: [to for to in ends if to != loop.head] for at, ends in inside.items()})
    forks = [at for at, ends in inside.items() if len(ends) > 1]
    needs: dict[int, list[int]] = {}
    for at, effect in effects.items():
        needs[at] = [e for name in effect.reads for e in _sources(at, name, loop, before, effects)]
        # From these, a thread can end its turn without running this instruction.
        avoiding = reach(before[loop.head], turn, at)
        needs[at] += [
            fork
            for fork in forks
            if fork in avoiding and any(to not in (*avoiding, loop.head) for to in inside[fork])
        ]
    return needs


def _sources(
    at: int, name: str, loop: Loop, before: Mapping[int, list[int]], effects: Mapping[int, _Effect]
) -> list[int]:
    writers = [each for each, effect in effects.items() if name in effect.writes]
    if name in _MEMORY or not writers:
        return writers
    sure = {each for each in writers if not loop.code[each].guard}
    passed = reach(before[at], {k: v for k, v in before.items() if k not in sure}, None)
    # A call has fewer arguments than it could have, and none is straight from another call.
    is_call = loop.code[at].is_call
    return [e for e in writers if e in passed and not (is_call and loop.code[e].is_call)]


def _effect(instruction: Instruction) -> _Effect | None:
    """None if it is not known."""
    opcode, operands, access = instruction.opcode, instruction.operands, instruction.access
    is_test = opcode == "SYNCS" and "PHASECHK" in instruction.modifiers
    if is_test or opcode in _WRITE_NOTHING:
        count, writes = int(is_test), set(operands[: int(is_test)])
    elif instruction.writes is None:
        return None
    else:
        count = _count_results(instruction) if instruction.writes else 0
        sources = {each for each in operands[count:] if _PREDICATE.fullmatch(each)}
        writes = set(instruction.writes) - (sources - set(operands[:count]))
    reads = set(_NAME.findall(" ".join([instruction.guard, *operands[count:]])))
    reads |= {"mbarrier"} if is_test else set()
    if access:
        spaces = {"global", "shared", "local"} if access.space == "generic" else {access.space}
        reads |= spaces if access.verb != "write" else set()
        writes |= spaces if access.verb != "read" and not _is_idempotent(instruction) else set()
    # Which lanes are active is up to the scheduler. Turing has loops that wait for it.
    varies = any(map(_CLOCK.match, operands)) or (
        opcode.startswith("VOTE") and operands[-1] == "PT"
    )
    return _Effect(frozenset(reads), frozenset(writes), varies)


def _count_results(instruction: Instruction) -> int:
    """How many of its first operands it writes."""
    opcode, operands = instruction.opcode, instruction.operands
    if opcode.endswith(("SETP", "SETP2", "PLOP3")):
        return 2
    if opcode.startswith("VOTE"):
        return len(operands) - 1
    count = 2 if _PREDICATE.fullmatch(operands[0]) else 1
    # Then come its carries.
    while count < len(operands) - 1 and _PREDICATE.fullmatch(operands[count]):
        count += 1
    return count


def _is_idempotent(instruction: Instruction) -> bool:
    """An atomic that changes nothing when it is repeated, as in taking a lock."""
    modifiers = set(instruction.modifiers)
    adds_nothing = "ADD" in modifiers and instruction.operands[-1] == "RZ"
    is_atomic = instruction.opcode.startswith("ATOM")
    return is_atomic and (adds_nothing or bool(modifiers & {"CAS", "EXCH", "OR", "AND"}))


def _of_call(call: Instruction, code: Sequence[Instruction] | None) -> _Effect | None:
    if code is None:
        return None
    effects = [_effect(each) for each in code if not each.is_call]
    known = [each for each in effects if each]
    # What a callee stores on its stack is gone when it returns.
    if len(known) < len(effects) or any(each.writes & _MEMORY - {"local"} for each in known):
        return None
    spaces = frozenset().union(*(each.reads for each in known)) & _MEMORY
    reads = _ARGUMENTS | spaces | set(_NAME.findall(call.guard))
    return _Effect(reads, _RESULTS, any(each.varies for each in known))
