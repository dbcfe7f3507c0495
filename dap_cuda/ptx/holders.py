"""Which registers hold a variable, where nvcc's debug information may name the wrong one.

It names a register for each range of addresses, and is right where each range begins. But a range
just runs on to the next, whatever the branches do. After `m = a > b ? a : b`, it has `b` where `m`
is. So here each beginning is followed along the branches instead.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

Step = tuple[Sequence[str], str]
Block = tuple[Sequence[int], Sequence[Step]]
Row = tuple[int, int, int]
Held = frozenset[str]


class Holders:
    """`starts` has the address and the register of each range. It is "" for any other place."""

    def __init__(
        self, blocks: Sequence[Block], rows: Sequence[Row], starts: list[tuple[int, str]]
    ) -> None:
        self._blocks, self._rows = blocks, rows
        self._addresses = [each[0] for each in rows]
        self._registers = {register for _, register in starts}
        self._moves: dict[int, dict[int, str]] = {}
        for address, register in starts:
            block, step = self._position_of_start(address)
            self._moves.setdefault(block, {})[step] = register
        # By block, for those that are reached with the variable set.
        self._at_entry: dict[int, Held] = {}
        pending = dict.fromkeys(sorted(self._moves, reverse=True))
        while pending:
            block, _ = pending.popitem()
            held = self._before(block, len(blocks[block][1]))
            for each in blocks[block][0] if held is not None else ():
                assert held is not None
                if (met := self._at_entry.get(each, held) & held) != self._at_entry.get(each):
                    self._at_entry[each], pending[each] = met, None

    def at(self, address: int) -> Held | None:
        """None if the variable has been given no value on any path to there."""
        _, block, step = self._rows[max(bisect_right(self._addresses, address) - 1, 0)]
        return self._before(block, max(step, 0))

    def _position_of_start(self, address: int) -> tuple[int, int]:
        """A range begins after the instruction before it, unless that has left its block."""
        at = bisect_left(self._addresses, address)
        _, block, step = self._rows[max(at - 1, 0)]
        steps = self._blocks[block][1]
        if step == len(steps) - 1 and not steps[step][0] and at < len(self._rows):
            return self._rows[at][1], 0
        _, next_block, next_step = self._rows[min(at, len(self._rows) - 1)]
        # Instructions that need no code have no row.
        return block, max(next_step, step + 1) if next_block == block else len(steps)

    def _before(self, block: int, count: int) -> Held | None:
        held, moves = self._at_entry.get(block), self._moves.get(block, {})
        for at, (written, copied) in enumerate([*self._blocks[block][1][:count], ((), "")]):
            if at in moves and not (held and moves[at] and moves[at] in held):
                held = frozenset([moves[at]])
            if held and not self._registers.isdisjoint(written):
                held = (
                    held.union(written) if copied and copied in held else held.difference(written)
                )
        return held
