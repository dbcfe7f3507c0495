// Launches a kernel again and again, while the host does something that the debugger must attend to.
#include <cassert>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <thread>

__global__ void tick(int launch, bool fails, int* out) {
  long long start = clock64();
  while (clock64() - start < 200000LL * launch) {}
  out[0] = launch;                                        // @tick
  assert(!fails);
}

int chores;

void chore(const char* kind) {
  chores++;                                               // @chore
  if (!strcmp(kind, "dlopen")) dlclose(dlopen("libresolv.so.2", RTLD_NOW));
  if (!strcmp(kind, "thread")) std::thread([] {}).join();
  if (!strcmp(kind, "system")) system("true");
  if (!strcmp(kind, "signal")) raise(SIGCHLD);
}

int main(int argc, char** argv) {
  int* out;
  cudaMalloc(&out, sizeof(int));
  for (int launch = 0; launch < 6; launch++) {
    tick<<<1, 1>>>(launch, argc > 2, out);
    do chore(argv[1]); while (cudaStreamQuery(0) == cudaErrorNotReady);
  }
}
