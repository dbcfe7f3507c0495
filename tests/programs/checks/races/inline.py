"""A race in an extension of PyTorch's. With `fixed`, its correct twin."""

import ctypes
import sys

import torch
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
__global__ void rotate(float *x, bool fixed) {
    __shared__ float ring[64];
    ring[threadIdx.x] = x[threadIdx.x];  // @write
    if (fixed) __syncthreads();
    x[threadIdx.x] = ring[(threadIdx.x + 32) % 64];  // @read
}

extern "C" void launch(float *x, int fixed) { rotate<<<1, 64>>>(x, fixed); }
"""
# Without PyTorch's headers, which take a minute to compile.
path = load_inline("rotate", "", SOURCE, is_python_module=False, no_implicit_headers=True)
x = torch.arange(64.0, device="cuda")
ctypes.CDLL(path).launch(ctypes.c_void_p(x.data_ptr()), "fixed" in sys.argv)
print(x[0].item())
