// An array that ends within a page. Once a line has come in, thread 5 faults among threads that
// use that page.
#include <cstdio>
#include <vector>

__global__ void fill(int* x, int n) {
  int* to = threadIdx.x == 5 ? nullptr : x + n - 1 - threadIdx.x;
  *to = 0;  // @store
  __syncthreads();
}

int main() {
  int n = 1000 * 1004, *x;
  std::vector<int> numbers(n);
  for (int i = 0; i < n; i++) numbers[i] = i;
  cudaMalloc(&x, n * sizeof *x);
  cudaMemcpy(x, numbers.data(), n * sizeof *x, cudaMemcpyDefault);
  puts("ready"), fflush(stdout), getchar();
  fill<<<1, 8>>>(x, n);
  return cudaDeviceSynchronize();
}
