// Kernels that never end. In each, threads wait for something that only a waiting thread could do,
// or that nobody does.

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

// The loop begins at the instruction after the barrier.
__global__ void past_barrier(int* out) {
  __shared__ volatile int ready;
  ready = 0;
  __syncthreads();
  while (ready == 0) {}                                             // @past_barrier
  out[0] = 1;
}

__device__ __noinline__ int peek(int* flag) {
  return atomicOr(flag, 0);
}

__global__ void through_call(int* out) {
  while (peek(out) == 0) {}                                         // @through_call
  out[1] = 1;
}
