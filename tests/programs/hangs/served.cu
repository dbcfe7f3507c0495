// A kernel that serves the host for a minute, and waits in its spin loop nearly all the time.
#include <unistd.h>

#include <cstdio>

__global__ void serve(volatile int* asked) {
  for (int k = 0; k < 1200; k++) {
    while (*asked <= k) {}  // @serve
  }
}

int main() {
  volatile int* asked;
  cudaMallocHost((void**)&asked, sizeof(int));
  *asked = 0;
  serve<<<1, 32>>>(asked);
  puts("launched");
  fflush(stdout);
  for (; *asked < 1200; *asked = *asked + 1) usleep(50000);
  return cudaDeviceSynchronize();
}
