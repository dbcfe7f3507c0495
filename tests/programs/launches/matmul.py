"""A tiled matmul that is wrong in one corner, and only once the matrices stop being square."""

import sys

import cupy

SOURCE = r"""
#define TILE 16
extern "C" __global__ void matmul(const float* a, const float* b, float* c, int m, int n, int k) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;  // @first
    int row = blockIdx.y * TILE + y;  // @row
    int col = blockIdx.x * TILE + x;  // @col
    float sum = 0;  // @sum
    for (int t = 0; t < k; t += TILE) {
        left[y][x] = row < m && t + x < k ? a[row * k + t + x] : 0;  // @left
        right[y][x] = col < m && t + y < k ? b[(t + y) * n + col] : 0;  // @bug
        __syncthreads();
        for (int i = 0; i < TILE; i++)
            sum += left[y][i] * right[i][x];  // @product
        __syncthreads();
    }
    if (row < m && col < n)
        c[row * n + col] += sum;  // @store
}
"""
matmul = cupy.RawKernel(SOURCE, "matmul")
size, steps = (int(each) for each in sys.argv[1:3])
wrong = []
for step in range(1, steps + 1):
    m, n, k = size, size + 3 * (step == steps), 48
    a = cupy.arange(m * k, dtype="float32").reshape(m, k) % 7 + step
    b = cupy.arange(k * n, dtype="float32").reshape(k, n) % 5 + 1
    c = cupy.ones((m, n), "float32")
    sizes = map(cupy.int32, (m, n, k))
    matmul((-(-n // 16), -(-m // 16)), (16, 16), (a, b, c, *sizes))  # @launch
    expected = a.get() @ b.get() + 1
    wrong.append(int((c.get() != expected).sum()))  # @compare
print("wrong:", sum(wrong))  # @end
