"""Rows as a kernel writes them, for the tests that have no GPU."""

import numpy

from dap_cuda.agent.record_format import HEADER, ROW, TYPES, UNREAD_SHIFT


def rows_of(spec, launch, blocks, threads, *columns, unread=0):
    """A block or a thread is its x, or all three of its indices."""
    size = ROW.size + 8 * len(columns)
    rows = numpy.full((len(columns[0]), size), 0xAB, "u1")
    types = sum(TYPES.index(each.dtype.name) << 4 * at for at, each in enumerate(columns))
    words = rows.view("u4")
    words[:, :10] = spec.site, size, launch, types, *[0] * 6
    words[:, 1] |= numpy.array(unread, "u4") << UNREAD_SHIFT
    for at, indices in ((4, numpy.array(blocks)), (7, numpy.array(threads))):
        words[:, slice(at, at + 3) if indices.ndim == 2 else at] = indices
    for at, each in enumerate(columns):
        start = ROW.size + 8 * at
        rows[:, start : start + each.itemsize] = each.copy().view("u1").reshape(len(each), -1)
    return rows.tobytes()


def handed_over(rows, dropped_bytes=0):
    return HEADER.pack(len(rows) + dropped_bytes, len(rows)) + rows
