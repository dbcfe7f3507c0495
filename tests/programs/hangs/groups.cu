// The barriers of libcu++ and Cooperative Groups: kernels that never end, and two slow ones.
#include <cooperative_groups.h>
#include <cuda/barrier>

#include "work.h"

#pragma nv_diag_suppress static_var_with_dynamic_init

__global__ void left_early(int* out) {
  __shared__ cuda::barrier<cuda::thread_scope_block> full;
  if (threadIdx.x == 0) init(&full, blockDim.x);
  __syncthreads();
  if (threadIdx.x >= 64) return;
  full.arrive_and_wait();                                           // @left_early
  out[threadIdx.x] = 1;
}

__global__ void grid_short(int* out) {
  if (blockIdx.x == 2) return;
  cooperative_groups::this_grid().sync();                           // @grid_short
  out[threadIdx.x] = 1;
}

__global__ void slow_arrival(int* out) {
  __shared__ cuda::barrier<cuda::thread_scope_block> full;
  if (threadIdx.x == 0) init(&full, blockDim.x);
  __syncthreads();
  if (threadIdx.x >= 64) out[0] = work(threadIdx.x);                // @slow_arrival
  full.arrive_and_wait();                                           // @slow_arrival_wait
  out[threadIdx.x] = 1;
}

__global__ void grid_steps(int* out) {
  for (int k = 0; k < 50000000; k++) cooperative_groups::this_grid().sync();  // @grid_steps
  out[threadIdx.x] = 1;
}

__global__ void atomic_flag(int* out) {
  cuda::atomic_ref<int, cuda::thread_scope_device> ready(*out);
  while (ready.load() == 0) {}                                      // @atomic_flag
  out[1] = 1;
}

__global__ void __cluster_dims__(2) cluster(int* out) {
  while (blockIdx.x == 1 && *(volatile int*)out == 0) {}            // @cluster_flag
  cooperative_groups::this_cluster().sync();                        // @cluster
  out[0] = 1;
}
