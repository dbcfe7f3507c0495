// Correct kernels that take long, and whose threads wait for each other meanwhile.
#include "work.h"

__global__ void straggler(int* out) {
  if (threadIdx.x >= 96) out[threadIdx.x] = work(threadIdx.x);      // @straggler
  __syncthreads();                                                  // @straggler_barrier
  out[threadIdx.x + 128] = out[127];
}

__global__ void slow_lane(int* out) {
  int v = 0;
  if (threadIdx.x == 0) v = work(out[0]);                           // @slow_lane
  out[threadIdx.x] = __shfl_sync(0xffffffff, v, 0);                 // @slow_lane_shuffle
}

__global__ void producer(int* out) {
  volatile int* ready = out;
  if (blockIdx.x == 3) *ready = work(out[1]);                       // @producer
  while (*ready == 0) {}                                            // @consumer
  out[2] = 1;
}

__global__ void timed(int* out) {
  long long start = clock64();
  while (*(volatile int*)out == 0 && clock64() - start < 100000000000LL) {}  // @timed
  out[1] = 1;
}

__global__ void counted(int* out) {
  for (int turns = 0; *(volatile int*)out == 0 && turns < 200000000; turns++) {}  // @counted
  out[1] = 1;
}

__global__ void lockstep(int* out) {
  for (int k = 0; k < 2000000000; k++) {
    __syncthreads();                                                // @lockstep
    __syncwarp();
  }
  out[0] = 1;
}

__global__ void contended(int* out) {
  if (threadIdx.x % 32) return;
  for (int k = 0; k < 10000000; k++) {
    while (atomicCAS(out, 0, 1)) {}                                 // @contended
    atomicExch(out, 0);
  }
}

// Two blocks take turns, so at most moments both are in their spin loops.
__global__ void ping_pong(int* out) {
  volatile int* turn = out;
  for (int k = blockIdx.x; k < 100000000; k += 2) {
    while (*turn != k) {}                                           // @ping_pong
    *turn = k + 1;
  }
}

// It is never out of its loop, and has no counter but the one in memory.
__global__ void tickets(int* out) {
  while (atomicAdd(out, 1) < 200000000) {}                          // @tickets
}
