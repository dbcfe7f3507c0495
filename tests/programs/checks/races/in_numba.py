"""A race and a read of unset memory in Numba's kernels. With `fixed`, their correct twins."""

import sys

import numpy as np

np.row_stack = np.vstack  # Numba-CUDA 0.30 needs it with a new NumPy.
from numba import cuda, float32  # noqa: E402

FIXED = "fixed" in sys.argv


@cuda.jit
def smooth(x, y):
    tile = cuda.shared.array(256, float32)
    t = cuda.threadIdx.x
    tile[t] = x[t]  # @write
    if FIXED:
        cuda.syncthreads()
    y[t] = tile[t] + tile[(t + 40) % 256]  # @read


@cuda.jit
def accumulate(x, y):
    t = cuda.threadIdx.x
    y[t] += x[t]  # @accumulate


x = cuda.to_device(np.arange(256, dtype=np.float32))
y = cuda.device_array_like(x)
z = cuda.to_device(np.zeros(256, np.float32)) if FIXED else cuda.device_array_like(x)
smooth[1, 256](x, y)
accumulate[1, 256](y, z)
print(z.copy_to_host()[:4])
