"""Its threads past the end make views that lie outside the array."""

import numpy

numpy.row_stack = numpy.vstack
from numba import cuda  # noqa: E402


@cuda.jit(device=True)
def first(whole, part):
    return whole[0, 0] + part[0]  # @called


@cuda.jit
def rows(x):
    i = cuda.grid(1)
    row, clipped = x[i], x[i:]
    same, shape = row.T, row.shape
    if i < x.shape[0]:  # @guard
        same[1] = first(x, row) + clipped[0, 0] + shape[0]  # @store


rows[1, 32](cuda.to_device(numpy.zeros((4, 2))))
print("done")  # @end
