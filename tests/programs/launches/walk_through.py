"""A tiled matmul with an indexing bug, which shows from step 200 on, as the batches get wider."""

import cupy

SOURCE = r"""
#define TILE 16
extern "C" __global__ void matmul(const float* a, const float* b, float* c, int m, int n, int k) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;  // @first
    int row = blockIdx.y * TILE + y, col = blockIdx.x * TILE + x;
    float sum = 0;
    for (int t = 0; t < k; t += TILE) {
        left[y][x] = row < m && t + x < k ? a[row * k + t + x] : 0;
        right[y][x] = col < m && t + y < k ? b[(t + y) * n + col] : 0;
        __syncthreads();
        for (int i = 0; i < TILE; i++) sum += left[y][i] * right[i][x];
        __syncthreads();
    }
    if (row < m && col < n) c[row * n + col] = sum;  // @store
}
"""
matmul = cupy.RawKernel(SOURCE, "matmul")
room = cupy.zeros(100 * 104, "float32")
for step in range(1, 204):
    m, n, k = 100, 104 if step >= 200 else 100, 48
    a = cupy.arange(m * k, dtype="float32").reshape(m, k) % 7 + step
    b = cupy.arange(k * n, dtype="float32").reshape(k, n) % 5 + 1
    c = room[: m * n].reshape(m, n)
    matmul((7, 7), (16, 16), (a, b, c, *map(cupy.int32, (m, n, k))))
    expected = a.get() @ b.get()
    if (c.get() != expected).any():
        print("step", step, "is wrong")  # @wrong
print("done")
