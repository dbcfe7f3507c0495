// Launches the kernels that the arguments name, each in a stream of its own, and waits for them.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <unistd.h>
#include "groups.cu"
#include "slow.cu"
#include "stuck.cu"

struct Kernel {
  const char* name;
  void (*function)(int*);
  int blocks, threads;
  bool is_cooperative;
};
#define KERNEL(name, ...) Kernel{#name, name, __VA_ARGS__}

const Kernel KERNELS[] = {
    KERNEL(shuffle, 1, 64),       KERNEL(syncwarp, 2, 32),         KERNEL(named, 1, 128),
    KERNEL(late_flag, 2, 128),    KERNEL(split_warp, 1, 32),       KERNEL(lock, 2, 64),
    KERNEL(mbarrier, 1, 64),      KERNEL(too_many, 4096, 1024),    KERNEL(past_barrier, 1, 128),
    KERNEL(through_call, 1, 1),   KERNEL(straggler, 2, 128),       KERNEL(slow_lane, 1, 32),
    KERNEL(producer, 4, 32),      KERNEL(timed, 1, 32),            KERNEL(counted, 1, 32),
    KERNEL(lockstep, 1, 128),     KERNEL(contended, 2, 64),        KERNEL(ping_pong, 2, 1),
    KERNEL(tickets, 1, 1),        KERNEL(left_early, 1, 96),       KERNEL(grid_short, 3, 64, true),
    KERNEL(slow_arrival, 1, 96),  KERNEL(grid_steps, 3, 64, true), KERNEL(atomic_flag, 1, 1),
    KERNEL(cluster, 2, 32),
};

int main(int argc, char** argv) {
  // Loading a kernel on demand would wait for those that run, and so would a shared connection.
  setenv("CUDA_MODULE_LOADING", "EAGER", 1);
  if (argc > 2) setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);
  int* memory;
  cudaStream_t streams[32];
  cudaMalloc(&memory, 32 * 4096);
  cudaMemset(memory, 0, 32 * 4096);
  for (int n = 1; n < argc; n++) cudaStreamCreateWithFlags(streams + n, cudaStreamNonBlocking);
  cudaDeviceSynchronize();
  puts("launching");
  fflush(stdout);
  for (int n = 1; n < argc; n++) {
    for (const Kernel& each : KERNELS) {
      if (strcmp(each.name, argv[n])) continue;
      int* out = memory + 1024 * n;
      void* arguments[] = {&out};
      cudaError_t (*launch)(const void*, dim3, dim3, void**, size_t, cudaStream_t) = cudaLaunchKernel;
      if (each.is_cooperative) launch = cudaLaunchCooperativeKernel;
      launch((void*)each.function, each.blocks, each.threads, arguments, 0, streams[n]);
    }
  }
  puts("launched");
  fflush(stdout);
  if (getenv("HOST_IDLES")) sleep(60);
  return cudaDeviceSynchronize();
}
