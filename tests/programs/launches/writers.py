"""Writes to `out` in each way that there is. argv[1] names the library."""

import sys

import cupy
import numpy

SOURCE = r"""
template <typename T> __global__ void fill(int n, T* __restrict__ out, T value) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;  // @index
    if (i < n) out[i] = value + i;  // @fill
}
extern "C" __global__ void count(int* out) {
    if (threadIdx.x % 20 == 3) atomicAdd(out + 2, 1);  // @count
    __syncthreads();
}
"""
out = cupy.zeros(1024, "int32")
if sys.argv[1] == "cupy":
    module = cupy.RawModule(code=SOURCE, name_expressions=["fill<int>"])

    def fill(value):
        module.get_function("fill<int>")((4,), (256,), (cupy.int32(1000), out, cupy.int32(value)))

elif sys.argv[1] == "numba":
    numpy.row_stack = numpy.vstack  # Numba-CUDA 0.30 needs it with a new NumPy.
    from numba import cuda

    @cuda.jit
    def fill_rows(n, rows, value):
        i = cuda.grid(1)
        if i < n:
            rows[i // 32, i % 32] = value + i  # @numba

    def fill(value):
        fill_rows[4, 256](1000, out.reshape(32, 32), value)

else:
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def fill_block(n, one, BLOCK: tl.constexpr, out_ptr, value):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK) * one
        tl.store(out_ptr + i, value + i, i < n)  # @triton

    out = torch.zeros(1024, dtype=torch.int32, device="cuda")

    def fill(value):
        fill_block[(4,)](1008, 1, 256, out, value)


fill(1000)
fill(2000)  # @second
if sys.argv[1] == "cupy":
    module.get_function("count")((1,), (64,), (out,))
out += 1  # @library
print(int(out[2]), int(out[700]))
