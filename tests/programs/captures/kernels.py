"""Launches one kernel, by its name. It saves its result, if it has one, in argv[2]."""

import sys

import cupy
import numpy

SOURCE = r"""
extern "C" __global__ void overrun(float* out, int n) {
    int i = threadIdx.x;
    if (i <= n) out[i] = i;  // @overrun
}

extern "C" __global__ void wild(float* out, int n) {
    out[(1L << 40) + n] = 1;  // @wild
}

extern "C" __global__ void allocating(float* out, int n) {
    out[threadIdx.x] = (size_t)malloc(n) % 2;
}
"""
name, out = sys.argv[1], cupy.zeros(20, "float32")
if name == "with_numba":
    numpy.row_stack = numpy.vstack  # Numba-CUDA 0.30 needs it with a new NumPy.
    from numba import cuda

    @cuda.jit
    def with_numba(x):
        i = cuda.grid(1)
        if i < x.size:
            x[i] += 3 * i + 1  # @numba

    with_numba[1, 32](out)
elif name == "with_triton":
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def with_triton(x, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        old = tl.load(x + at, mask=at < n)
        tl.store(x + at, old + 3 * at + 1, mask=at < n)  # @triton

    tensor = torch.zeros(20, device="cuda")
    with_triton[(2,)](tensor, 20, BLOCK=16)
    out = cupy.asarray(tensor.cpu().numpy())
else:
    cupy.RawKernel(SOURCE, name)((1,), (32,), (out, cupy.int32(20)))
cupy.save(sys.argv[2], out)
