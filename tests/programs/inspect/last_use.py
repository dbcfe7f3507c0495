"""A Numba kernel that goes on after the last use of its arrays."""

import numpy

# numba-cuda 0.30 needs this name, which NumPy 2.5 has dropped.
numpy.row_stack = numpy.vstack
from numba import cuda  # noqa: E402


@cuda.jit
def double(x, y):
    i = cuda.threadIdx.x
    tile = cuda.shared.array(32, numpy.float32)
    own = cuda.local.array(2, numpy.int16)
    own[0], own[1] = i, 7
    source = x
    tile[i] = 2 * source[i]
    source = y
    cuda.syncthreads()
    total = tile[31 - i] + source[i]
    if total > 0:
        y[i] = total  # @late


double[1, 32](
    cuda.to_device(numpy.arange(32, dtype="float32")), cuda.to_device(numpy.ones(32, "float32"))
)
cuda.synchronize()
