// The first warp waits at a barrier for the second, which takes half a minute or so.
#include <cstdio>

__global__ void meet() {
  long long start = clock64();
  while (threadIdx.x >= 32 && clock64() - start < 60000000000LL) {}
  __syncthreads();
}

int main() {
  cudaFree(0);
  puts("launching");
  fflush(stdout);
  meet<<<1, 64>>>();
  return cudaDeviceSynchronize();
}
