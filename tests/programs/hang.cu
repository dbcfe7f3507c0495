// A kernel that waits for a flag which nothing sets. It gives up after a minute or so.
// With an argument, it then faults.
#include <cstdio>

__global__ void wait_for(volatile int* flag, volatile int* has_started, int* result) {
  *has_started = 1;
  for (int turns = 0; *flag == 0 && turns < 200000000; turns++) {}  // @spin
  *result = 1;  // @fault
  __syncthreads();
}

int main(int argc, char**) {
  int *flag, *has_started, seen = 0;
  cudaMalloc(&flag, sizeof(int));
  cudaMemset(flag, 0, sizeof(int));
  cudaMallocHost(&has_started, sizeof(int));
  *has_started = 0;
  wait_for<<<4, 64>>>(flag, has_started, argc > 1 ? (int*)16 : has_started);
  while (*(volatile int*)has_started == 0) {}
  puts("spinning");
  fflush(stdout);
  cudaError_t status = cudaMemcpy(&seen, flag, sizeof(int), cudaMemcpyDeviceToHost);
  printf("%s flag=%d\n", cudaGetErrorName(status), seen);  // @report
  return status != cudaSuccess;
}
