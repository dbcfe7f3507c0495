// Launches the kernels that the arguments name, each in a stream of its own, and waits for them.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <unistd.h>

struct Kernel {
  const char* name;
  void (*function)(int*);
  int blocks, threads;
  bool is_cooperative;
};
#define KERNEL(name, ...) Kernel{#name, name, __VA_ARGS__}

// Takes a minute or so.
__device__ __forceinline__ int work(unsigned seed) {
  for (long long k = 0; k < 10000000000LL; k++) seed = seed * 1664525 + (seed >> 7) + 1;  // @work
  return seed | 1;
}

inline int launch(char** names, std::initializer_list<Kernel> kernels) {
  // Loading a kernel on demand would wait for those that run.
  setenv("CUDA_MODULE_LOADING", "EAGER", 1);
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);
  int* memory;
  cudaStream_t streams[16];
  cudaMalloc(&memory, 16 * 4096);
  cudaMemset(memory, 0, 16 * 4096);
  for (int n = 0; names[n]; n++) cudaStreamCreateWithFlags(streams + n, cudaStreamNonBlocking);
  cudaDeviceSynchronize();
  puts("launching");
  fflush(stdout);
  for (int n = 0; names[n]; n++) {
    for (const Kernel& each : kernels) {
      if (strcmp(each.name, names[n])) continue;
      int* out = memory + 1024 * n;
      void* arguments[] = {&out};
      if (each.is_cooperative) {
        cudaLaunchCooperativeKernel((void*)each.function, each.blocks, each.threads, arguments, 0, streams[n]);
      } else {
        cudaLaunchKernel((void*)each.function, each.blocks, each.threads, arguments, 0, streams[n]);
      }
    }
  }
  return cudaDeviceSynchronize();
}
