"""Launches one kernel rightly and then wrongly. With no GPU, each launch then fails."""

import contextlib

import cupy as cp
import numpy as np

SOURCE = r"""
extern "C" __global__ void scale(float a, const float* __restrict__ x, float y[], int n) {
    if (threadIdx.x < n) y[threadIdx.x] = a * x[threadIdx.x];
}
"""


def array(dtype):
    memory = cp.cuda.UnownedMemory(4096, 64, None, 0)
    return cp.ndarray((8,), dtype, cp.cuda.MemoryPointer(memory, 0))


def launch(*arguments):
    with contextlib.suppress(RuntimeError, ImportError, OSError):
        kernel((1,), (1,), arguments)  # @here


kernel = cp.RawKernel(SOURCE, "scale")
launch(np.float32(2), array("f4"), array("f4"), 0)
launch(2.5, array("f8"), array("f4"), np.int32(0))
launch(2.5, array("f8"), array("f4"), np.int32(0))
launch(np.float32(2), array("f4")[::2], array("f4"), 0)
launch(np.float32(2), array("f4")[::2], array("f4"), 2)
print(type(kernel) is cp.RawKernel)
