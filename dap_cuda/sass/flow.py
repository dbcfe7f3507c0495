"""Which instructions of a function can have run before and after a given one."""

import graphlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from dap_cuda.sass.instructions import Instruction

_LONGEST_HISTORY = 150


@dataclass(frozen=True)
class Route:
    """How a thread can have come from one instruction to where it stands."""

    # Whatever it may have run since.
    passed: tuple[Instruction, ...]
    # Whether every thread that stands there has run the first instruction.
    is_certain: bool

    @cached_property
    def overwritten(self) -> frozenset[str] | None:
        """None stands for every register."""
        written = {each.writes for each in self.passed}
        return None if None in written else frozenset().union(*filter(None, written))

    @cached_property
    def stores(self) -> int:
        return sum(each.may_change_memory for each in self.passed)

    @property
    def may_part(self) -> bool:
        return any(
            each.is_indirect or each.opcode in ("BRA", "EXIT", "RET", "CALL")
            for each in self.passed
        )

    @property
    def may_rejoin(self) -> bool:
        return any(each.opcode in ("BSYNC", "WARPSYNC", "BAR", "CALL") for each in self.passed)


@dataclass(frozen=True)
class Loop:
    """A loop with none inside it. Each turn begins at `head`."""

    head: int
    code: Mapping[int, Instruction]
    # Where a thread can go from each instruction. That may be out of the loop.
    after: Mapping[int, list[int]]


class Function:
    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self.at = {each.address: each for each in instructions}
        self.entry = instructions[0].address
        # Their targets are not listed, so in such a function nothing is certain.
        self._has_indirect_jumps = any(each.is_indirect for each in instructions)
        self._after: dict[int, list[int]] = {}
        self._before: dict[int, list[int]] = defaultdict(list)
        for index, each in enumerate(instructions):
            falls_to = [next.address for next in instructions[index + 1 : index + 2]]
            self._after[each.address] = [to for to in targets(each, falls_to) if to in self.at]
            for target in self._after[each.address]:
                self._before[target].append(each.address)

    def history(self, address: int) -> list[Instruction]:
        """What is sure to have run just before, oldest first."""
        found: list[Instruction] = []
        longest = 0 if self._has_indirect_jumps else _LONGEST_HISTORY
        while len(found) < longest and address != self.entry:
            sources = set(self._before[address])
            if len(sources) != 1 or self.at[address := sources.pop()].writes is None:
                break
            found.append(self.at[address])
        return found[::-1]

    def route(self, origin: int, position: int) -> Route | None:
        """From the last time that `origin` ran. None if there is no way."""
        onward = reach(self._after[origin], self._after, origin)
        if any(self.at[at].is_indirect for at in onward):
            return Route(tuple(self.at.values()), False)
        if position not in onward:
            return None
        passed = onward & reach(self._before[position], self._before, origin)
        is_avoidable = position in reach([self.entry], self._after, origin)
        # Code that seems out of reach is entered in some way that is not understood here.
        is_mapped = not self._has_indirect_jumps and origin in reach(
            [self.entry], self._after, None
        )
        return Route(tuple(self.at[at] for at in passed), is_mapped and not is_avoidable)

    def leading_to(self, position: int) -> list[Instruction]:
        """Whatever may have run since the function was entered."""
        if self._has_indirect_jumps:
            return list(self.at.values())
        return [self.at[at] for at in reach(self._before[position], self._before, None)]

    def previous(self, address: int) -> int:
        return max((at for at in self.at if at < address), default=address)

    def leads_to(self, origin: int, opcode: str) -> bool:
        onward = self.at if self._has_indirect_jumps else reach([origin], self._after, None)
        return any(self.at[at].opcode == opcode for at in onward)

    def is_in_loop(self, address: int) -> bool:
        return self._has_indirect_jumps or address in reach(self._after[address], self._after, None)

    def shows_past(self, barrier: int, position: int) -> bool:
        """Whether a thread there has gone through that barrier, and is not on its way to it."""
        barriers = {at for at, each in self.at.items() if each.waits_at_barrier}
        back = {at: sources for at, sources in self._before.items() if at not in barriers}
        onward = {at: ends for at, ends in self._after.items() if at not in barriers}
        behind = reach(self._before[position], back, None)
        is_past = behind & (barriers | {self.entry}) == {barrier} and not self._has_indirect_jumps
        return is_past and barrier not in reach([position], onward, None)

    def loop_around(self, address: int) -> Loop | None:
        """None also if the innermost one around the address has another inside."""
        body = self._cycle_through(address, self._after)
        while body and not self._has_indirect_jumps:
            head = min((at for at in body if set(self._before[at]) - body), default=min(body))
            turn = {at: [to for to in self._after[at] if to in body and to != head] for at in body}
            if not (inner := self._cycle_through(address, turn)):
                try:
                    graphlib.TopologicalSorter(turn).prepare()
                except graphlib.CycleError:
                    return None
                code = {at: self.at[at] for at in sorted(body)}
                return Loop(head, code, {at: self._after[at] for at in code})
            body = inner
        return None

    def _cycle_through(self, address: int, edges: Mapping[int, list[int]]) -> set[int]:
        onward = reach(edges.get(address, []), edges, None)
        if address not in onward:
            return set()
        return reach([address], reverse({at: edges[at] for at in onward}), None)


def targets(instruction: Instruction, falls_to: list[int]) -> list[int]:
    opcode, operands = instruction.opcode, instruction.operands
    if opcode == "BRA" and operands and operands[-1].startswith("0x"):
        is_conditional = instruction.guard or len(operands) > 1 or instruction.modifiers
        return [int(operands[-1], 16), *(falls_to if is_conditional else [])]
    if opcode == "CALL" and "REL" in instruction.modifiers and operands[-1].startswith("0x"):
        # On Ampere this is also how a long loop is left.
        return [int(operands[-1], 16), *falls_to]
    is_end = opcode in ("EXIT", "RET", "BPT") and not any("P" in each for each in operands)
    return [] if is_end and not instruction.guard else falls_to


def reach(starts: Iterable[int], edges: Mapping[int, list[int]], without: int | None) -> set[int]:
    seen: set[int] = set()
    waiting = list(starts)
    while waiting:
        if (address := waiting.pop()) not in seen and address != without:
            seen.add(address)
            waiting += edges.get(address, ())
    return seen


def reverse(edges: Mapping[int, list[int]]) -> dict[int, list[int]]:
    sources = defaultdict(list)
    for source, ends in edges.items():
        for target in ends:
            sources[target].append(source)
    return sources
