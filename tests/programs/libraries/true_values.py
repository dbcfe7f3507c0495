"""Each mode gave a false value, or did not run as it does alone."""

import sys

import numpy

FILL = r"""
struct Base { int n; };
struct Derived : Base { int m; };
extern "C" __global__ void fill(float* x, int n) {
    Derived p; p.n = 3; p.m = 4;
    x[threadIdx.x] = p.n + p.m;  // @fill
}
"""
NAMES = [f"a{k}" for k in range(100)]
LOADS = "".join(f"float {a} = x[(threadIdx.x + {k}) % 64];" for k, a in enumerate(NAMES))
WIDE = f"""
extern "C" __global__ void wide(const float* x, float* y) {{
    {LOADS}
    y[threadIdx.x] = {" + ".join(NAMES)};  // @wide
}}
"""


def fill():
    import cupy

    x = cupy.asarray(numpy.arange(1000 * 1004, dtype=numpy.float32))
    cupy.RawKernel(FILL, "fill")((1,), (8,), (x, numpy.int32(x.size)))


def wide():
    import cupy

    y = cupy.zeros(1024, cupy.float32)
    cupy.RawKernel(WIDE, "wide")((1,), (1024,), (cupy.ones(64, cupy.float32), y))
    print("result", y[0])


def wide_ptx():
    import torch

    y = torch.zeros(1024, device="cuda")
    kernel = torch.cuda._compile_kernel(WIDE, "wide")
    kernel((1, 1, 1), (1024, 1, 1), [torch.ones(64, device="cuda"), y])
    print("result", y[0].item())


def numba():
    # numba-cuda 0.30 needs this name, which NumPy 2.5 has dropped.
    numpy.row_stack = numpy.vstack
    from numba import cuda

    @cuda.jit
    def check(x):
        i = cuda.grid(1)
        assert i != 1  # @numba
        if i == 2:
            raise ValueError("two")
        later = i + 7
        x[i] = later

    x = cuda.to_device(numpy.zeros(1024, numpy.int32))
    check[1, 1024](x)
    print("result", x.copy_to_host()[:4].tolist())


globals()[sys.argv[1]]()
