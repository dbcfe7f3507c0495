"""PyTorch's ways to make a kernel from a string. The arguments pick some."""

import sys

import torch
from torch.cuda import jiterator
from torch.utils.cpp_extension import load_inline

KERNEL = """
__global__ void shift(float* x) {
  float v = x[threadIdx.x] + 100;
  x[threadIdx.x] = v;  // @compile_kernel
  x[threadIdx.x] -= v;
}
"""
OPERATOR = """
template <typename T> T shifted(T x) {
  T v = x + 200;
  T doubled = v * 2;  // @jiterator
  return doubled - v;
}
"""
ONE_LINE = "template <typename T> T negated(T x) { return -x; }"  # @one_line
INLINE = """
__global__ void inline_kernel(float* x) {
  float v = x[threadIdx.x] + 300;
  x[threadIdx.x] = v;  // @load_inline
  x[threadIdx.x] += v;
}

void launch(torch::Tensor x) {
  int threads = x.numel();
  inline_kernel<<<1, threads>>>(x.data_ptr<float>());  // @host
}
"""


def numbers():
    return torch.arange(32.0, device="cuda")


if "compile_kernel" in sys.argv:
    torch.cuda._compile_kernel(KERNEL, "shift")((1, 1, 1), (32, 1, 1), [numbers()])
if "jiterator" in sys.argv:
    print("jiterator", int(jiterator._create_jit_fn(OPERATOR)(numbers())[1]))
    print("one line", int(jiterator._create_jit_fn(ONE_LINE)(numbers())[1]))
if "load_inline" in sys.argv:
    declaration = "void launch(torch::Tensor x);"
    flags = ["-O3", "-lineinfo"]
    extension = load_inline(
        "inline", declaration, INLINE, functions="launch", extra_cuda_cflags=flags
    )
    extension.launch(x := numbers())
    print("load_inline", int(x[1]))
torch.cuda.synchronize()
