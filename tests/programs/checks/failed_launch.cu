// Prints 0 and exits with 0, as its launch never runs.
#include <cstdio>

__global__ void fill(int* out) { *out = 1; }

int main() {
  int *out, seen = 0;
  cudaMalloc(&out, sizeof(int));
  cudaMemset(out, 0, sizeof(int));
  fill<<<1, dim3(32, 32, 2)>>>(out);  // @here
  cudaMemcpy(&seen, out, sizeof(int), cudaMemcpyDeviceToHost);
  printf("%d\n", seen);
}
