"""With a path, writes the kernel's cubin there, which needs no GPU. `fault` overruns the array."""

import math
import sys
from pathlib import Path

import numpy
from numba_cuda_mlir import cuda


@cuda.jit(device=True)
def twice(value):
    return math.sqrt(value) * 2  # @twice


@cuda.jit(cache=True)
def shift(x, y, stride):
    i = cuda.threadIdx.x
    value = x[i * stride]  # @load
    doubled = twice(value + 100)
    y[i] = doubled  # @store
    assert i < 127, "ignored in a normal run"


if sys.argv[-1].endswith(".cubin"):
    from numba_cuda_mlir import tools

    # It asks the driver for this even when it is given a target.
    tools.get_gpu_compute_capability = lambda kind=str: (9, 0) if kind is tuple else "sm_90a"
    compiled = shift.compile("void(float32[::1], float32[::1], int64)")
    Path(sys.argv[-1]).write_bytes(compiled.metadata["cubin"])
else:
    x = cuda.to_device(numpy.arange(128, dtype=numpy.float32))
    shift[1, 128](x, y := cuda.device_array_like(x), 1 << 30 if "fault" in sys.argv else 1)
    print("result", round(y.copy_to_host()[21]))
