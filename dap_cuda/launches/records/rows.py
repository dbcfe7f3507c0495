"""Rows as arrays, read from the bytes that `agent/record_format.py` describes."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy
from numpy.typing import NDArray

from dap_cuda.agent.record_format import ROW, TYPES, UNREAD_SHIFT
from dap_cuda.breakpoints.launch_conditions import holds
from dap_cuda.breakpoints.table import BreakpointSpec

Array = NDArray[Any]
_SITE, _SIZE, _LAUNCH, _TYPES, _BLOCK, _THREAD = 0, 1, 2, 3, slice(4, 7), slice(7, 10)
_SIZE_BITS = (1 << UNREAD_SHIFT) - 1


@dataclass(frozen=True, eq=False)
class Rows:
    """Of one logpoint. Those of one thread are in the order of its passes."""

    spec: BreakpointSpec
    # Counts the launches of all kernels that have recorded.
    run: Array
    # 0 where it is not known.
    launch: Array
    block: Array
    thread: Array
    values: tuple[Array, ...]
    # A bit for each value that could not be read, and that is then no value at all.
    unread: Array
    # Whether their launch had not ended.
    is_unfinished: bool = False

    def __len__(self) -> int:
        return len(self.run)

    def where(self, chosen: Array) -> "Rows":
        if chosen.dtype == bool and chosen.all():
            return self
        names = "run", "launch", "block", "thread", "unread"
        columns = {name: getattr(self, name)[chosen] for name in names}
        return replace(self, values=tuple(each[chosen] for each in self.values), **columns)

    def has(self, column: int) -> Array:
        """Which rows have that value."""
        has: Array = self.unread & (1 << column) == 0
        return has

    @property
    def order(self) -> list[Array]:
        """What they are sorted by, from the first key to the last."""
        return [self.run, self.launch, *self.block.T[::-1], *self.thread.T[::-1]]

    def launches(self) -> set[tuple[int, int]]:
        """Each one's `run` and number."""
        is_new = (self.run[1:] != self.run[:-1]) | (self.launch[1:] != self.launch[:-1])
        starts = numpy.flatnonzero(numpy.concatenate([[len(self) > 0], is_new]))
        return set(zip(self.run[starts].tolist(), self.launch[starts].tolist(), strict=True))


def size_of_first(data: bytes | memoryview) -> int:
    """0 unless they begin with a row's head."""
    size: int = struct.unpack_from("<2I", data)[_SIZE] & _SIZE_BITS if len(data) >= ROW.size else 0
    return size if ROW.size < size < 1024 and not size % 8 else 0


def even_stretches(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Cuts them where a row's size changes, as it may if a launch outlasted the shim's wait."""
    while (size := size_of_first(data)) and (count := len(data) // size):
        differs = numpy.ndarray(count, "<u4", data, 4 * _SIZE, (size,)) & _SIZE_BITS != size
        count = int(differs.argmax()) if differs.any() else count
        yield size, data[: count * size]
        data = data[count * size :]


def read_rows(
    size: int, pieces: Sequence[tuple[int, memoryview]], specs: Mapping[int, BreakpointSpec]
) -> Iterator[Rows]:
    """Each piece has its `run`, and whole rows of that size. `specs` are those wanted, by site."""
    data = pieces[0][1] if len(pieces) == 1 else b"".join(each for _, each in pieces)
    words = numpy.frombuffer(data, "<i4").reshape(-1, size // 4)
    runs = numpy.repeat([run for run, _ in pieces], [len(each) // size for _, each in pieces])
    sites, types = (words[:, at].astype("u4") for at in (_SITE, _TYPES))
    for site, spec in specs.items():
        left = (sites == site) & (words[:, _SIZE] & _SIZE_BITS == size)
        while left.any():
            code = int(types[left.argmax()])
            chosen = left & (types == code)
            left &= ~chosen
            own, run = (words, runs) if chosen.all() else (words[chosen], runs[chosen])
            if values := _values(own, code, len(spec.recorded)):
                launch = own[:, _LAUNCH].astype("u4")
                indices = own[:, _BLOCK].copy(), own[:, _THREAD].copy()
                unread = (own[:, _SIZE] >> UNREAD_SHIFT).astype("u1")
                rows = Rows(spec, run, launch, *indices, values, unread)
                if len(rows := _of_named_launches(rows)):
                    yield rows


def _values(words: Array, code: int, count: int) -> tuple[Array, ...]:
    codes = [code >> 4 * at & 15 for at in range(count)]
    if ROW.size + 8 * count > words.strides[0] or not all(0 < e < len(TYPES) for e in codes):
        return ()
    places = ((TYPES[each], ROW.size + 8 * at) for at, each in enumerate(codes))
    return tuple(
        numpy.ndarray(len(words), dtype, words, offset, words.strides[:1]).copy()
        for dtype, offset in places
    )


def _of_named_launches(rows: Rows) -> Rows:
    """A build that does not test `$launch` itself also records while another logpoint is due."""
    if not (terms := rows.spec.launches):
        return rows
    named = [number for _, number in rows.launches() if holds(terms, number)]
    return rows.where(numpy.isin(rows.launch, named))
