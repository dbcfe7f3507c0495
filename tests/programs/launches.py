"""Launches one kernel with the library that the first argument names, and uses its result.

The second argument is the number of blocks, or `fault`.
"""

import sys

import cupy
import numpy

SOURCE = """
// cuda-gdb 13.0 can lose a fault that comes just before the end of a kernel.
__device__ void linger(float* x, int turns) {
  for (int k = 0; k < turns; k++) atomicAdd(x, 1);
}

extern "C" __global__ void shift(float* x, int where) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;  // @first
  float v = x[i] + 100;  // @second
  x[i + (long long)where * where] = v;  // @store
  if (where) linger(x, where);  // @last
}
"""


def with_cupy(x, blocks, where):
    kernel = cupy.RawKernel(SOURCE, "shift")
    kernel((blocks,), (32,), (x, cupy.int32(where)))  # @cupy
    return x.get()  # @after_cupy


def with_core(x, blocks, where):
    from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch

    device = Device()
    device.set_current()
    program = Program(SOURCE, "c++", ProgramOptions(arch=f"sm_{device.arch}"))
    kernel, shape = (
        program.compile("cubin").get_kernel("shift"),
        LaunchConfig(grid=blocks, block=32),
    )
    launch(device.default_stream, shape, kernel, x.data.ptr, numpy.int32(where))  # @core
    return x.get()  # @after_core


def with_numba(x, blocks, where):
    # numba-cuda 0.30 needs this name, which NumPy 2.5 has dropped.
    numpy.row_stack = numpy.vstack
    from numba import cuda

    @cuda.jit
    def shift(x, where):
        i = cuda.grid(1)  # @numba_first
        v = x[i] + 100
        x[i + where * where] = v  # @numba_store
        for _ in range(where):
            cuda.atomic.add(x, 0, 1)

    shift[blocks, 32](x, where)  # @numba
    return x.get()  # @after_numba


def with_fragment(x, blocks, where):
    shift = cupy.ElementwiseKernel("T x", "T y", "y = x + 100", "shifted")  # @fragment_first
    x = shift(x * 1)  # @fragment
    return x.get()  # @after_fragment


library, size = sys.argv[1:]
blocks, where = (1, 1 << 22) if size == "fault" else (int(size), 0)
numbers = cupy.array(numpy.arange(32 * blocks, dtype=numpy.float32))
result = globals()[f"with_{library}"](numbers, blocks, where)  # @main
print("result", result[5])
