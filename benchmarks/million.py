"""Launches one kernel twice, on 1,048,576 threads."""

import cupy

SOURCE = r"""
extern "C" __global__ void scale(const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;  // @first
    float v = x[i] * 2;
    y[i] = v + 1;  // @store
}
"""
scale = cupy.RawKernel(SOURCE, "scale")
x = cupy.arange(1 << 20, dtype="float32")
y = cupy.zeros_like(x)
scale((4096,), (256,), (x, y))
cupy.cuda.Device().synchronize()
scale((4096,), (256,), (x, y))  # @before
cupy.cuda.Device().synchronize()
print(float(y[1024007]))  # @after
