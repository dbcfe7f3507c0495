// Two kernels are resident when one faults. argv[1] is "streams", or "contexts" for one in each.
#include <dlfcn.h>
#include <string.h>

__global__ void idle(long long ticks) {
  for (long long began = clock64(); clock64() - began < ticks;) {}  // @idle
}

__global__ void scatter(int* out, int bad) {
  int* to = threadIdx.x == bad ? nullptr : out + threadIdx.x;
  *to = 1;  // @store
  __syncthreads();
}

int main(int argc, char** argv) {
  int* out;
  cudaStream_t first, second;
  void *other = nullptr, *driver = dlopen("libcuda.so.1", RTLD_NOW);
  auto create = (int (*)(void**, unsigned, int))dlsym(driver, "cuCtxCreate_v2");
  auto pop = (int (*)(void**))dlsym(driver, "cuCtxPopCurrent_v2");
  cudaMalloc(&out, 256);
  cudaStreamCreate(&second);
  scatter<<<1, 32, 0, second>>>(out, -1);
  cudaDeviceSynchronize();
  if (!strcmp(argv[1], "contexts")) create(&other, 0, 0);
  cudaStreamCreate(&first);
  idle<<<2, 64, 0, first>>>(1ll << 40);
  if (other) pop(&other);
  scatter<<<3, 32, 0, second>>>(out, 9);
  return cudaStreamSynchronize(second);
}
