// An assert fails after argv[2] milliseconds. The host then gets a signal or starts a process,
// before the debugger has heard of it.
#include <cassert>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <cuda/std/chrono>
#include <unistd.h>

__global__ void fail(int milliseconds, volatile int* is_due) {
  using namespace cuda::std::chrono;
  auto end = system_clock::now() + duration<int, cuda::std::milli>(milliseconds);
  while (system_clock::now() < end) {}
  *is_due = 1;
  __threadfence_system();
  assert(milliseconds < 0);  // @fails
}

int main(int, char** argv) {
  volatile int* is_due;
  cudaHostAlloc((void**)&is_due, sizeof(int), cudaHostAllocMapped);
  *is_due = 0;
  fail<<<1, 1>>>(atoi(argv[2]), is_due);
  while (!*is_due) {}
  usleep(1000);
  do strcmp(argv[1], "signal") ? system("true") : raise(SIGCHLD);
  while (cudaStreamQuery(0) == cudaErrorNotReady);
}
