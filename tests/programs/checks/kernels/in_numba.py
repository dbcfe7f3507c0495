"""Each kernel runs first as it should be used, and then so that it has a bug."""

import math

import numpy as np

np.row_stack = np.vstack  # Numba-CUDA 0.30 needs it with a new NumPy.
from numba import cuda  # noqa: E402


@cuda.jit
def fill(y, n):
    if cuda.threadIdx.x < n:
        y[cuda.threadIdx.x] = 1  # @fill


@cuda.jit
def corner(x, y, row):
    y[0] = x[row, 0]  # @corner


@cuda.jit
def root(x, y, shift):
    length = math.sqrt(x[cuda.threadIdx.x] - shift)  # @root
    y[cuda.threadIdx.x] = length


for is_wrong in (False, True):
    out, ramp = cuda.to_device(np.zeros(128, "f4")), cuda.to_device(np.arange(32, dtype="f4"))
    table = cuda.to_device(np.ones((3, 5), "f4"))
    fill[1, 256](out, 128 + is_wrong)
    corner[1, 1](table, out, 2 + is_wrong)
    root[1, 32](ramp, out, np.float32(2 * is_wrong))
    cuda.synchronize()
    print("done" if is_wrong else "twins done", flush=True)
