"""CuPy's ways to make a kernel. The argument picks some."""

import sys

import cupy
from cupyx import jit

MODULE = """
template <typename T>
__global__ void scale(T* x) {
  T v = x[threadIdx.x] + 100;
  x[threadIdx.x] = v;  // @module
  x[threadIdx.x] -= v;
}
"""
BY_NVCC = """
extern "C" __global__ void by_nvcc(float* x) {
  float v = threadIdx.x + 400;
  x[threadIdx.x] = v;  // @nvcc
  x[threadIdx.x] -= v;
}
"""
shifted = cupy.ElementwiseKernel(
    "T x",
    "T y",
    """
    T v = x + 200;
    y = v;  // @elementwise
    y += v;
    """,
    "shifted",
)
# The same text as the next one's, which alone is launched.
unused = cupy.ElementwiseKernel("T x", "T y", "y = x * 3", "unused")  # @unused
tripled = cupy.ElementwiseKernel("T x", "T y", "y = x * 3", "tripled")  # @one_line
norm = cupy.ReductionKernel(
    "T x",
    "T y",
    "x * x",  # @reduction
    "a + b",  # @macro
    "y = sqrt(a)",
    "0",
    "norm_of",
)


@jit.rawkernel()
def jitted(x):
    v = jit.threadIdx.x + 500
    x[jit.threadIdx.x] = v


def numbers(kind="float32"):
    return cupy.arange(32, dtype=kind)


if "module" in sys.argv:
    module = cupy.RawModule(code=MODULE, name_expressions=["scale<float>"])
    module.get_function("scale<float>")((1,), (32,), (numbers(),))
if "fragments" in sys.argv:
    print("shifted", shifted(numbers())[1], shifted(numbers("float64"))[1])
    print("tripled", tripled(numbers())[2], "norm", int(norm(numbers())))
if "nvcc" in sys.argv:
    cupy.RawKernel(BY_NVCC, "by_nvcc", backend="nvcc")((1,), (32,), (numbers(),))
if "jit" in sys.argv:
    jitted[1, 32](numbers())
cupy.cuda.Device().synchronize()
