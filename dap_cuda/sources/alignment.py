"""Finds where a pattern's chunks lie in a compiled text, and which of them could lie elsewhere."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from dap_cuda.sources.compiled import Compiled
from dap_cuda.sources.patterns import Pattern

# How many near misses are tried for one chunk. It keeps a repetitive text from taking long.
_ATTEMPTS = 200
_SHORTEST_ANCHOR = 4


@dataclass(eq=False, slots=True)
class Placement:
    """A chunk in `doubts` also fits at other places, because a hole's value holds the same text."""

    pattern: Pattern
    starts: list[int]
    is_balanced: bool
    doubts: dict[int, list[int]] = field(default_factory=dict)

    @property
    def start(self) -> int:
        return self.starts[0]

    @property
    def end(self) -> int:
        return self.starts[-1] + len(self.pattern.chunks[-1].text)

    def end_of(self, index: int) -> int:
        return self.starts[index] + len(self.pattern.chunks[index].text)

    def places_of(self, index: int) -> list[int]:
        return self.doubts.get(index, [self.starts[index]])

    def sure_spans(self) -> list[tuple[int, int]]:
        if len(self.starts) == 1:
            return [(self.starts[0], self.starts[0] + self.pattern.size)]
        pairs = enumerate(zip(self.starts, self.pattern.chunks, strict=True))
        return [
            (at, at + len(chunk.text)) for index, (at, chunk) in pairs if index not in self.doubts
        ]


class Aligner:
    """`taken` is nonzero at each character that is known to come from something else.

    While `is_balanced`, a hole's value must close the braces that it opens.
    """

    def __init__(
        self, compiled: Compiled, pattern: Pattern, is_balanced: bool, taken: bytearray | None
    ) -> None:
        self._compiled = compiled
        self._text = compiled.text
        self._pattern = pattern
        self._chunks = pattern.chunks
        self._is_balanced = is_balanced
        self._taken = taken

    def placements(self) -> list[Placement]:
        if len(self._chunks) == 1:
            return [Placement(self._pattern, [start], True) for _, start in self._anchors()]
        found: list[Placement] = []
        for index, position in self._anchors():
            is_new = not found or position >= found[-1].end
            if is_new and (starts := self._around(index, position, found[-1].end if found else 0)):
                found.append(Placement(self._pattern, starts, self._is_balanced))
        ends = [0, *(each.end for each in found)]
        limits = [*(each.start for each in found[1:]), len(self._text)]
        for placement, low, high in zip(found, ends, limits, strict=False):
            self._doubt(placement, low, high)
        return found

    def settle(self, placement: Placement) -> None:
        """Drops the doubts that what has since been taken answers."""
        starts, doubts = placement.starts, placement.doubts
        bound = 0
        for index, chunk in enumerate(self._chunks):
            if index in doubts:
                free = [at for at in doubts[index] if at >= bound and self._fits(index, at)]
                doubts[index] = free
                starts[index] = free[0] if free else starts[index]
            bound = starts[index] + len(chunk.text)
        bound = len(self._text)
        for index, chunk in reversed(list(enumerate(self._chunks))):
            if index in doubts:
                doubts[index] = [at for at in doubts[index] if at + len(chunk.text) <= bound]
            bound = (doubts.get(index) or [starts[index]])[-1]
        placement.doubts = {index: each for index, each in doubts.items() if len(each) != 1}

    def _anchors(self) -> Iterator[tuple[int, int]]:
        """Each place where the chunk with the rarest anchor fits."""
        rows_with, anchors = self._compiled.rows_with, self._pattern.anchors
        starts: Iterator[int]
        if anchors:
            if not anchors.keys() <= rows_with.keys():
                return
            word = min(anchors, key=lambda each: len(rows_with[each]))
            index, offset = anchors[word]
            starts = (position - offset for position in self._compiled.positions_of(word))
        else:
            # Each word touches a hole, as in `sum_{n} = x_{n};`, so none can be looked up.
            index, chunk = max(enumerate(self._chunks), key=lambda each: len(each[1].text))
            starts = self._occurrences(chunk.text if self._pattern.own_words else "")
        for start in starts:
            is_there = start >= 0 and self._text.startswith(self._chunks[index].text, start)
            if is_there and self._fits(index, start):
                yield index, start

    def _occurrences(self, text: str) -> Iterator[int]:
        position = self._text.find(text) if len(text) >= _SHORTEST_ANCHOR else -1
        while position >= 0:
            yield position
            position = self._text.find(text, position + 1)

    def _around(self, anchor: int, position: int, low: int) -> list[int] | None:
        """The earliest alignment among the tightest that go through an anchor."""
        head = self._head(anchor, position, low)
        return self._tail(0, head[0], len(self._text)) if head and head[0] >= low else None

    def _head(self, index: int, position: int, low: int) -> list[int] | None:
        """The latest places of the chunks up to one whose place is given."""
        back = _walk(position, index, lambda step, at: self._before(index - step, at, low))
        return back and back[::-1]

    def _tail(self, index: int, position: int, high: int) -> list[int] | None:
        """The earliest places of the chunks from one whose place is given."""
        sizes = [len(chunk.text) for chunk in self._chunks[index:]]
        return _walk(
            position,
            len(sizes) - 1,
            lambda step, at: self._after(index + step, at + sizes[step - 1], high),
        )

    def _doubt(self, placement: Placement, low: int, high: int) -> None:
        starts, last = placement.starts, len(self._chunks) - 1
        # Whether each hole is filled within one line. If so, its two chunks stand or fall together.
        joins = [
            self._text.count("\n", placement.end_of(index), starts[index + 1])
            <= self._chunks[index + 1].is_on_next_line
            for index in range(last)
        ]
        if all(joins):
            return
        # The chunks before the first long hole, and after the last, have nothing to hem them in.
        opening, closing = joins.index(False), last - joins[::-1].index(False)
        others = self._before(opening, starts[opening + 1], low)
        head = min(filter(None, (self._head(opening, at, low) for at in others)), default=[])
        earliest = [*map(min, head, starts), *starts[len(head) :]]
        others = self._after(closing, placement.end_of(closing - 1), high)
        tails = filter(None, (self._tail(closing, at, high) for at in others))
        tail = max(tails, default=starts[closing:])
        body = (self._head(closing, tail[0], low) or starts)[:closing]
        latest = list(map(max, starts, body + tail))
        unsure = {index for index in range(last + 1) if earliest[index] != latest[index]}
        for index in (*range(last), *reversed(range(last))):
            if joins[index] and not {index, index + 1} <= unsure:
                unsure -= {index, index + 1}
        for index in sorted(unsure):
            limit = latest[index] + len(self._chunks[index].text)
            placement.doubts[index] = list(self._after(index, earliest[index], limit, False))

    def _after(self, index: int, start: int, high: int, is_hole: bool = True) -> Iterator[int]:
        """Where a chunk fits, if a hole begins at `start`."""
        text = self._chunks[index].text
        block = self._compiled.block_at(start) if self._is_balanced else None
        if block is not None:
            high = min(high, block.stop + len(text))
        if (
            is_hole
            and self._is_within_line(index - 1)
            and (end := self._text.find("\n", start)) > 0
        ):
            high = min(high, end + 1 + len(text))
        position = self._text.find(text, start, high)
        for _ in range(_ATTEMPTS):
            if position < 0:
                return
            inner = None if block is None else self._compiled.block_at(position)
            if block is not None and inner is not None and inner.start > block.start:
                position = self._text.find(text, max(inner.stop, position + 1), high)
                continue
            if inner == block and self._fits(index, position):
                yield position
            position = self._text.find(text, position + 1, high)

    def _before(self, index: int, end: int, low: int) -> Iterator[int]:
        """Where a chunk fits, from last to first, if a hole ends at `end`."""
        text = self._chunks[index].text
        block = self._compiled.block_at(end) if self._is_balanced else None
        if block is not None:
            low = max(low, block.start - len(text))
        if self._is_within_line(index):
            low = max(low, self._text.rfind("\n", 0, end) - len(text))
        position = self._text.rfind(text, low, end)
        for _ in range(_ATTEMPTS):
            if position < 0:
                return
            inner = None if block is None else self._compiled.block_at(position + len(text))
            if inner == block and self._fits(index, position):
                yield position
            limit = position + len(text) - 1
            if block is not None and inner is not None and inner.start > block.start:
                limit = min(limit, inner.start - 1)
            position = self._text.rfind(text, low, limit)

    def _is_within_line(self, hole: int) -> bool:
        """With long holes, a weak pattern would fit almost any text."""
        before, after = self._chunks[hole : hole + 2]
        is_body = before.text.endswith("{") or before.ends_line or after.starts_line
        return not (self._pattern.is_strong or is_body)

    def _fits(self, index: int, start: int) -> bool:
        chunk = self._chunks[index]
        end = start + len(chunk.text)
        return not (
            (chunk.starts_line and start and self._text[start - 1] != "\n")
            or (chunk.ends_line and self._text[end : end + 1] not in ("\n", ""))
            or (self._taken is not None and self._taken.find(1, start, end) >= 0)
        )


def _walk(start: int, steps: int, options: Callable[[int, int], Iterator[int]]) -> list[int] | None:
    """Takes the first option at each step, and goes back for the next when it leads nowhere."""
    path, pending, retries = [start], list[Iterator[int]](), _ATTEMPTS
    while len(path) <= steps:
        if len(pending) < len(path):
            pending.append(options(len(path), path[-1]))
        if (position := next(pending[-1], None)) is not None:
            path.append(position)
        elif len(path) > 1 and (retries := retries - 1):
            del path[-1], pending[-1]
        else:
            return None
    return path
