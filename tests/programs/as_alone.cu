// Does what a debugger could change. argv[1] says what.
#include <unistd.h>

#include <cassert>
#include <cstdio>
#include <cstring>
#include <thread>

__global__ void await(volatile int* flag) {
  while (!*flag) {}
}

__global__ void release(int* flag) {
  *flag = 1;  // @release
}

__global__ void fail(char how) {
  if (how == 't') __trap();  // @trap
  if (how == 'a') assert(threadIdx.x != 3);  // @assert
  int before = 0;
  if (how == 'b') asm volatile("brkpt;");
  before++;
}

int main(int argc, char** argv) {
  const char* mode = argv[1];
  int* flag;
  cudaStream_t first, second;
  cudaMallocHost(&flag, sizeof *flag);
  cudaStreamCreate(&first);
  cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
  // The first launch of a kernel loads it, and that waits for the others.
  release<<<1, 1>>>(flag);
  cudaDeviceSynchronize();
  if (argc > 2) puts("ready"), fflush(stdout), getchar();
  if (!strcmp(mode, "host") || !strcmp(mode, "kernel")) {
    for (int round = 0; round < 3; round++) {
      *flag = 0;
      await<<<1, 1, 0, first>>>(flag);
      if (*mode == 'h') *(volatile int*)flag = 1;
      else release<<<1, 1, 0, second>>>(flag);
      cudaDeviceSynchronize();
    }
  } else if (!strcmp(mode, "graph")) {
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
    release<<<1, 1, 0, first>>>(flag);
    std::thread([&] { release<<<1, 1, 0, second>>>(flag); }).join();
    cudaStreamEndCapture(first, &graph);
    cudaGraphInstantiate(&runnable, graph);
    cudaGraphLaunch(runnable, first);
  } else if (!strcmp(mode, "copies")) {
    size_t size = 4016000;
    char *there, *here = new char[size + 1];
    cudaMalloc(&there, size);
    for (size_t n : {size, size + 1})
      printf("%d %d %d ", cudaMemcpy(there, here, n, cudaMemcpyHostToDevice),
             cudaMemcpyAsync(here, there, n, cudaMemcpyDefault, first), cudaMemset(there, 0, n));
  } else {
    fail<<<1, 5>>>(*mode);
  }
  int last = cudaGetLastError();
  printf("status %d %d\n", last, cudaDeviceSynchronize());
}
