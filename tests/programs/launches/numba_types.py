"""A kernel whose variables change their types."""

import numpy
from numba import cuda


@cuda.jit
def halve(out, n):
    total = 0
    for _ in range(n):
        total += 0.5  # @add
    x = n + 1
    if n > 2:
        x = x * 0.5
        out[1] = x
    out[0] = total  # @store


halve[1, 1](cuda.to_device(numpy.zeros(2)), 3)
print("done")  # @end
