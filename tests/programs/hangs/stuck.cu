// Kernels that never end.
#include "launch.h"

__global__ void shuffle(int* out) {
  int v = 0;
  if (threadIdx.x < 40) {
    v = out[threadIdx.x];
    for (int step = 16; step; step /= 2)
      v += __shfl_down_sync(0xffffffff, v, step);                   // @shuffle
  }
  __syncthreads();                                                  // @shuffle_barrier
  if (threadIdx.x % 32 == 0) atomicAdd(out, v);
}

__global__ void syncwarp(int* out) {
  if (threadIdx.x < 16 + out[0]) {
    out[1 + threadIdx.x] = 1;
    __syncwarp();                                                   // @syncwarp
    out[100 + threadIdx.x] = out[2 + threadIdx.x];
  }
  __syncthreads();                                                  // @syncwarp_barrier
  out[200] = 1;
}

__global__ void named(int* out) {
  if (threadIdx.x < 64) {
    asm volatile("bar.sync 1, 96;");                                // @named_one
    out[0] = 1;
  } else {
    asm volatile("bar.sync 2, 96;");                                // @named_two
    out[1] = 2;
  }
}

__global__ void late_flag(int* out) {
  volatile int* ready = out;
  if (threadIdx.x >= 96) {
    while (*ready == 0) {}                                          // @late_flag
  }
  __syncthreads();                                                  // @late_flag_barrier
  *ready = 1;
}

__global__ void split_warp(int* out) {
  volatile int* ready = out;
  if (threadIdx.x == 0) {
    while (*ready == 0) __nanosleep(100);                           // @split_warp
  }
  int v = __shfl_sync(0xffffffff, out[threadIdx.x + 1], 0);         // @split_warp_shuffle
  *ready = v + 1;
}

__global__ void lock(int* out) {
  if (threadIdx.x % 32) return;
  while (atomicCAS(out, 0, 1)) {}                                   // @lock
  if (++out[1] == 1) return;
  __threadfence();
  atomicExch(out, 0);
}

__global__ void mbarrier(int* out) {
  __shared__ unsigned long long full;
  unsigned at = __cvta_generic_to_shared(&full), is_done = 0;
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 64;" ::"r"(at));
  __syncthreads();
  if (threadIdx.x < 32) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(at));
    while (!is_done) asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p;}" : "=r"(is_done) : "r"(at));  // @mbarrier
  }
  __syncthreads();                                                  // @mbarrier_barrier
  out[threadIdx.x] = 1;
}

// A barrier of the whole grid, which has more blocks than the GPU can hold.
__global__ void too_many(int* out) {
  if (threadIdx.x == 0) {
    atomicAdd(out, 1);
    while (*(volatile int*)out < gridDim.x) {}                      // @too_many
  }
  __syncthreads();                                                  // @too_many_barrier
  out[1] = 1;
}

int main(int, char** argv) {
  return launch(argv + 1, {KERNEL(shuffle, 1, 64), KERNEL(syncwarp, 2, 32), KERNEL(named, 1, 128),
                           KERNEL(late_flag, 2, 128), KERNEL(split_warp, 1, 32), KERNEL(lock, 2, 64),
                           KERNEL(mbarrier, 1, 64), KERNEL(too_many, 4096, 1024)});
}
