// The barriers of libcu++ and Cooperative Groups: two kernels that never end, and two slow ones.
#include <cooperative_groups.h>
#include <cuda/barrier>

#include "launch.h"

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

int main(int, char** argv) {
  return launch(argv + 1, {KERNEL(left_early, 1, 96), KERNEL(grid_short, 3, 64, true),
                           KERNEL(slow_arrival, 1, 96), KERNEL(grid_steps, 3, 64, true)});
}
