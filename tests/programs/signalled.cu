// A kernel spins until a signal's handler lets it go. With "fault" or "assert", one fails instead.
#include <cassert>
#include <csignal>
#include <cstdio>
#include <initializer_list>

volatile int* flags;
volatile sig_atomic_t received, count;

__global__ void spin(volatile int* flags) {
  flags[1] = 1;
  for (int turns = 0; flags[0] == 0 && turns < 50000000; turns++) {}  // @spin
}

__global__ void fail(int* wild) {
  assert(wild);
  *wild = 1;
}

void release(int number) {
  received = number;
  count = count + 1;
  flags[0] = 1;
}

int main(int argc, char** argv) {
  cudaMallocHost((void**)&flags, 2 * sizeof(int));
  flags[0] = flags[1] = 0;
  for (int number : {SIGINT, SIGTERM, SIGUSR1}) signal(number, release);
  if (argc > 1) {
    fail<<<1, 1>>>(argv[1][0] == 'f' ? (int*)16 : nullptr);
  } else {
    spin<<<4, 64>>>(flags);
    while (flags[1] == 0) {}
    puts("spinning");
    fflush(stdout);
  }
  cudaError_t status = cudaDeviceSynchronize();
  printf("signal %d x%d, %s\n", received, count, cudaGetErrorName(status));
  return status != cudaSuccess;
}
