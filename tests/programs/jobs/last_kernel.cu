// The last kernel overruns, unless argv[2] is given. argv[1] says how the program then ends.
#include <cstdio>
#include <string>
#include <thread>

__global__ void overrun(float* x, long far) {
  x[far + threadIdx.x] = 1;  // @overruns
}

int main(int argc, char** argv) {
  std::string ending = argv[1];
  auto work = [&] {
    float* x;
    cudaMalloc(&x, 128);
    overrun<<<1, 32>>>(x, argc > 2 ? 0 : 1L << 36);
    printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize()));
  };
  ending == "thread" ? std::thread(work).join() : work();
  if (ending == "reset") cudaDeviceReset();
}
