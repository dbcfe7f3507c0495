"""One expression of one launch as cells: over the blocks, and then over one block's threads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy
from msgspec.structs import replace

from dap_cuda.cuda.coordinates import GpuKey, ProgramKey, pad, short
from dap_cuda.errors import UserError
from dap_cuda.launches.records.rows import Array, Rows
from dap_cuda.launches.records.summary import counted, number_text
from dap_cuda.protocol.cuda import Coordinates, Dim3, Kernel
from dap_cuda.protocol.views import RecordCell, RecordedThread, RecordingArguments, Span

MOST_CELLS = 4096
# A line of threads is folded into warps, and a long line of anything further.
_WARP = 32
_LISTED_PASSES = 6
_UNREAD = "not readable"


@dataclass
class HeatMap:
    """`parts` are of that launch, and `column` is the expression's place among their values."""

    parts: Sequence[Rows]
    column: int
    asked: RecordingArguments
    is_triton: bool
    # Whether every thread that came to the line has its rows here.
    is_whole: bool

    def __post_init__(self) -> None:
        block = numpy.concatenate([each.block for each in self.parts])
        thread = numpy.concatenate([each.thread for each in self.parts])
        values = numpy.concatenate([each.values[self.column] for each in self.parts])
        self._extents = _extent_of(block), _extent_of(thread)
        self._nouns = ("program", "element") if self.is_triton else ("block", "thread")
        blocks = _clipped(self.asked.blocks, self._extents[0])
        threads = _clipped(self.asked.threads, self._extents[1])
        chosen = _is_in(block, blocks) & _is_in(thread, threads)
        if not chosen.any():
            raise UserError("Nothing was recorded there in this launch.")
        # The one whose threads the cells are, if there is one.
        self._block = blocks.low if blocks.low == blocks.high else None
        self._span = threads if self._block else blocks
        self._indices, self._values = (thread if self._block else block)[chosen], values[chosen]
        self._has = numpy.concatenate([each.has(self.column) for each in self.parts])[chosen]
        self._sizes = numpy.array(self._span.high) - self._span.low + 1
        self._steps = numpy.ones(3, "i8")
        while math.prod(self._counts) > MOST_CELLS:
            self._steps[numpy.argmax(self._counts)] *= 2
        across, down, deep = self._counts
        fold = _WARP if across <= _WARP * _WARP else 4 * _WARP
        self.columns = across if down * deep > 1 else min(across, fold)
        self.rows = -(-across * down * deep // self.columns)

    @property
    def _counts(self) -> list[int]:
        """Of cells, along each axis."""
        counts: list[int] = (-(-self._sizes // self._steps)).tolist()
        return counts

    @property
    def title(self) -> str:
        return self._label(self._span)

    def cells(self) -> list[RecordCell]:
        across, down, _ = self._counts
        x, y, z = ((self._indices - self._span.low) // self._steps).T
        positions = ((z * down + y) * across + x).astype("u2")
        order = positions.argsort(kind="stable")
        found, starts = numpy.unique(positions[order], return_index=True)
        groups = (numpy.split(each[order], starts[1:]) for each in (self._values, self._has))
        return [*map(self._cell, found.tolist(), *groups)]

    def _cell(self, position: int, values: Array, has: Array) -> RecordCell:
        corner = numpy.array(numpy.unravel_index(position, self._counts, order="F")) * self._steps
        low = corner + self._span.low
        high = numpy.minimum(low + self._steps - 1, self._span.high)
        span = Span(pad(low.tolist()), pad(high.tolist()))
        finite = values[numpy.isfinite(values) & has]
        with numpy.errstate(all="ignore"):
            number = (
                getattr(finite.astype("f8"), self.asked.statistic)() if len(finite) else math.nan
            )
        is_one = self._block is not None and span.low == span.high
        cell = RecordCell(
            position,
            f"{self._label(span)}: {_passes(values, has) if is_one else _range(has, finite)}",
            float(number) if math.isfinite(number) else None,
            len(finite) < int(has.sum()),
        )
        if self._block is None:
            return replace(cell, blocks=span)
        if not is_one:
            return replace(cell, blocks=Span(self._block, self._block), threads=span)
        return replace(cell, thread=self._thread(self._block, span.low))

    def _thread(self, block: Dim3, thread: Dim3) -> RecordedThread:
        key = ProgramKey.at(0, block) if self.is_triton else GpuKey(0, block, thread)
        # An axis that the rows do not use may be left out only if no thread is missing.
        extents = self._extents if self.is_whole else ((2, 2, 2), (2, 2, 2))
        return RecordedThread(
            key.describe(Kernel(0, "", 0, 0, "", *self._extents)),
            Coordinates(block=list(key.block), thread=list(key.thread)),
            key.condition(Kernel(0, "", 0, 0, "", *extents)),
        )

    def _label(self, span: Span) -> str:
        def named(level: int, span: Span) -> str:
            low, high = (short(each, self._extents[level]) for each in (span.low, span.high))
            return f"{self._nouns[level]}{f' {low}' if low == high else f's {low} to {high}'}"

        if self._block is None:
            return named(0, span)
        return f"{named(0, Span(self._block, self._block))} {named(1, span)}"


def _extent_of(indices: Array) -> Dim3:
    return pad([int(each.max()) + 1 for each in indices.T])


def _clipped(span: Span | None, extent: Dim3) -> Span:
    low, high = (span.low, span.high) if span else ((0, 0, 0), extent)
    clipped = (min(each, size - 1) for each, size in zip(high, extent, strict=True))
    return Span(
        pad([min(max(each, 0), 2**31 - 1) for each in low]), pad([max(e, -1) for e in clipped])
    )


def _is_in(indices: Array, span: Span) -> Array:
    inside = numpy.ones(len(indices), bool)
    for axis, low, high in zip(indices.T, span.low, span.high, strict=True):
        inside &= (axis >= low) & (axis <= high)
    return inside


def _passes(values: Array, has: Array) -> str:
    if len(values) <= _LISTED_PASSES:
        pairs = zip(values, has, strict=True)
        return ", ".join(number_text(each) if is_read else _UNREAD for each, is_read in pairs)
    first, last = (_passes(values[e], has[e]) for e in (slice(_LISTED_PASSES - 1), slice(-1, None)))
    return f"{first}, ... {last} ({len(values):,} passes)"


def _range(has: Array, finite: Array) -> str:
    ends = dict.fromkeys(map(number_text, (finite.min(), finite.max()) if len(finite) else ()))
    unread = len(has) - int(has.sum())
    odd = len(has) - unread - len(finite)
    facts = [" to ".join(ends), f"{odd:,} NaN or Inf" * bool(odd)]
    facts += f"{unread:,} {_UNREAD}" * bool(unread), counted(len(has), "row")
    return ", ".join(filter(None, facts))
