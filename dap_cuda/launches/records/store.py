"""Gathers the rows of one run: from the shim's file, from the GPU, and from cuda-gdb."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy

from dap_cuda.agent.record_format import HEADER, ROW
from dap_cuda.breakpoints.table import BreakpointSpec
from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.launches.records.rows import Rows, even_stretches, read_rows, size_of_first

Specs = Mapping[int, BreakpointSpec]
# Each with its dtype, and None if it could not be read.
Numbers = list[tuple[str, float | None]]


class Store:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._position = 0
        self._runs = itertools.count(1)
        self._ended: list[Rows] = []
        # Those of the launch that is on the GPU, as they were at a stop.
        self._midway: list[Rows] = []
        # Those from cuda-gdb, which are not arrays yet: by logpoint, `run`, launch and dtypes.
        self._loose: dict[tuple[BreakpointSpec, int, int, tuple[str, ...]], list[tuple[float, ...]]]
        self._loose = defaultdict(list)
        self._run_of_kernel: dict[int, int] = defaultdict(self._runs.__next__)
        self._running: set[int] = set()
        self._row_size = ROW.size + 8
        self.dropped = 0
        # The number of the last launch that kept a row before any was dropped.
        self.filled_in = 0
        # The logpoints that have had rows since this was last cleared.
        self.news: dict[BreakpointSpec, None] = {}

    @property
    def parts(self) -> list[Rows]:
        self._tighten()
        ended = (
            replace(each, is_unfinished=True) if each.run[0] in self._running else each
            for each in self._ended
        )
        return [*ended, *self._midway]

    def parts_of(self, spec: BreakpointSpec) -> list[Rows]:
        return [each for each in self.parts if each.spec == spec]

    def take_in(self, specs: Specs) -> None:
        """Reads what the shim has written since the last time. It may be writing more."""
        self._tighten()
        with self._file.open("rb") as file:
            file.seek(self._position)
            data = memoryview(file.read())
        pieces: list[tuple[int, int, memoryview]] = []
        while len(data) >= HEADER.size:
            used, kept = HEADER.unpack_from(data)
            if len(data) < (end := HEADER.size + kept):
                break
            run, whole = next(self._runs), 0
            for self._row_size, stretch in even_stretches(data[HEADER.size : end]):
                pieces.append((self._row_size, run, stretch))
                whole += len(stretch)
            if used > whole and whole and not self.dropped:
                self.filled_in = ROW.unpack_from(pieces[-1][2])[2]
            self.dropped += (used - whole) // self._row_size
            self._position, self._midway, data = self._position + end, [], data[end:]
        for size, alike in itertools.groupby(pieces, lambda each: each[0]):
            for rows in read_rows(size, [each[1:] for each in alike], specs):
                self._ended.append(rows)
                self.news[rows.spec] = None

    def note_midway(self, data: bytes, specs: Specs, run_again: Collection[int]) -> None:
        """Where a thread has yet to write its row, the buffer has one of an earlier launch."""
        self._midway = []
        if not (size := size_of_first(data)):
            return
        piece = next(self._runs), memoryview(data)[: len(data) // size * size]
        for rows in read_rows(size, [piece], specs) if piece[1] else ():
            ended = (each.launches() for each in self._ended if each.spec == rows.spec)
            stale = [0, *run_again, *(number for each in ended for _, number in each)]
            if len(rows := rows.where(~numpy.isin(rows.launch, stale))):
                self._midway.append(replace(rows, is_unfinished=True))

    def note_running(self, kernels: Collection[int]) -> None:
        """By cuda-gdb's numbers for them."""
        self._running = {run for each, run in self._run_of_kernel.items() if each in kernels}

    @property
    def has_rows_from_debugger(self) -> bool:
        return bool(self._run_of_kernel)

    def add(self, spec: BreakpointSpec, thread: GpuKey, launch: int, numbers: Numbers) -> None:
        key = spec, self._run_of_kernel[thread.kernel], launch, tuple(each for each, _ in numbers)
        unread = sum(1 << at for at, (_, each) in enumerate(numbers) if each is None)
        values = (0 if each is None else each for _, each in numbers)
        self._loose[key].append((*thread.block, *thread.thread, unread, *values))
        self.news[spec] = None

    def forget_run(self, launch: int) -> bool:
        """For a launch that is run again. Returns whether cuda-gdb had recorded any of it."""
        self._tighten()
        run, count = max(self._run_of_kernel.values(), default=0), len(self._ended)
        self._ended = [e for e in self._ended if (e.run[0], e.launch[0]) != (run, launch)]
        self._midway = []
        return len(self._ended) < count

    def keep_only(self, specs: Collection[BreakpointSpec]) -> None:
        self._tighten()
        self._ended = [each for each in self._ended if each.spec in specs]
        self._midway = [each for each in self._midway if each.spec in specs]
        if not self._ended:
            self.dropped = self.filled_in = 0

    def _tighten(self) -> None:
        for (spec, run, launch, dtypes), listed in self._loose.items():
            indices, count = numpy.array([each[:6] for each in listed], "i4"), len(listed)
            unread, *columns = list(zip(*listed, strict=True))[6:]
            values = tuple(map(numpy.array, columns, dtypes))
            numbers = numpy.full(count, run), numpy.full(count, launch, "u4")
            places = indices[:, :3], indices[:, 3:]
            self._ended.append(Rows(spec, *numbers, *places, values, numpy.array(unread, "u1")))
        self._loose.clear()
