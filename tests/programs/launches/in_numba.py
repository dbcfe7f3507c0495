"""`in_numba.py THREADS LAUNCHES` prints how many results are wrong. The store has a bug."""

import sys

import numpy

# numba-cuda 0.30 needs this name, which NumPy 2.5 has dropped.
numpy.row_stack = numpy.vstack
from numba import cuda  # noqa: E402

FACTOR = 2


@cuda.jit(device=True)
def scaled(value):
    product = value * FACTOR  # @product
    return product  # @returned  # noqa: RET504


@cuda.jit
def gather(x, table, out):
    i = cuda.grid(1)  # @first
    if i < x.size:  # @inside
        v = x[i]  # @load
        total = 0.0  # @zero
        for k in range(3):
            total += scaled(v) + table[k, i % 4]  # @sum
        out[i] += total + 1  # @store


count, launches = map(int, sys.argv[1:3])
values = (numpy.arange(count) % 1000 / 4).astype(numpy.float32)
values[count // 2] = numpy.nan
rows = numpy.arange(12, dtype=numpy.int16).reshape(3, 4) - 5
arrays = [cuda.to_device(each) for each in (values, rows, numpy.zeros(count))]
for number in range(1, launches + 1):
    gather[count // 256 + 1, 256](*arrays)
    # Numba has made a constant of the first value, and so must any later build.
    FACTOR = 100 + number  # @between
expected = launches * (6 * values.astype(float) + rows.sum(0)[numpy.arange(count) % 4])
errors = arrays[2].copy_to_host() - expected
print("errors", numpy.unique(errors[~numpy.isnan(values)]).tolist())  # @end
