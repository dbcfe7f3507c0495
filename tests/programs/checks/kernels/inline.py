"""The kernel runs first as it should be used, and then so that it has a bug."""

import ctypes

import torch
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
__global__ void fill(float* y, int n) {
    if (threadIdx.x < n) y[threadIdx.x] = 1;  // @fill
}
extern "C" void launch(float* y, int n) { fill<<<1, 256>>>(y, n); }
"""
path = load_inline("filling", "", SOURCE, is_python_module=False, no_implicit_headers=True)
out = torch.empty(10, 20, device="cuda")  # @made
ctypes.CDLL(path).launch(ctypes.c_void_p(out.data_ptr()), 200)
print("twins done", flush=True)
ctypes.CDLL(path).launch(ctypes.c_void_p(out.data_ptr()), 201)
torch.cuda.synchronize()
