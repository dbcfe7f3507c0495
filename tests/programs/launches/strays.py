"""A kernel for logpoints that read where they should not. It prints the sum of its results."""

import cupy

SOURCE = r"""
struct Span {
    const float* data; int size;
    __device__ float operator[](int at) const { assert(at < size); return data[at]; }
};
__constant__ int weights[2] = {5, 6};
__device__ int totals[2] = {7, 8};

__device__ float halved(const Span& span, const int* own, int i) {
    return span[i] / 2;  // @called
}

extern "C" __global__ void stray(const float* x, float* y, const float** rows, int n) {
    __shared__ int tile[128];
    extern __shared__ int more[];
    int i = threadIdx.x, own[2] = {i, -i};
    tile[i] = 3 * i + weights[0] - 5, more[i] = 4 * i + totals[0] - 7;
    __syncthreads();
    Span span = {x, 50 + 50};
    const float* p = i % 2 ? x : 0;
    if (i < n)  // @guard
        y[i] += halved(span, own, i);  // @store
}
"""
x, y = cupy.arange(100, dtype="float32"), cupy.zeros(100, "float32")
other = cupy.full(4, 9, "float32")
rows = cupy.array([other.data.ptr, 0], "uint64")
cupy.RawKernel(SOURCE, "stray")((1,), (128,), (x, y, rows, cupy.int32(100)), shared_mem=512)
print(float(y.sum()))
