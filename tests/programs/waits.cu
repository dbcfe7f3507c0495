// Lines that wait for other warps, one kernel each, chosen by argv[1]. argv[2] is the block count.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda/barrier>
#include <cuda/ptx>
#include <cuda/std/array>
#include <cstdio>
#include <cstring>
#include <vector>

#pragma nv_diag_suppress static_var_with_dynamic_init
namespace cg = cooperative_groups;

__global__ void split_barrier(int* out) {
  __shared__ cuda::barrier<cuda::thread_scope_block> full;
  if (threadIdx.x == 0) init(&full, blockDim.x);
  __syncthreads();
  full.arrive_and_wait();                                           // @split_barrier
  out[threadIdx.x] = 1;
}

__global__ void mbarrier(int* out) {
  __shared__ uint64_t full;
  if (threadIdx.x == 0) cuda::ptx::mbarrier_init(&full, blockDim.x);
  __syncthreads();
  uint64_t token = cuda::ptx::mbarrier_arrive(&full);               // @arrive
  while (!cuda::ptx::mbarrier_test_wait(&full, token)) {}           // @mbarrier
  out[threadIdx.x] = 1;
}

__global__ void named_barrier(int* out) {
  int warp = threadIdx.x / 32;                                      // @warp
  if (warp == 1) asm volatile("bar.arrive 1, 64;");
  if (warp == 0) asm volatile("bar.sync 1, 64;");                   // @named_barrier
  out[threadIdx.x] = 1;
}

__global__ void reduce(int* out) {
  __shared__ cg::block_tile_memory<128> scratch;
  auto tile = cg::tiled_partition<64>(cg::this_thread_block(scratch));
  int sum = cg::reduce(tile, (int)threadIdx.x, cg::plus<int>());    // @reduce
  out[threadIdx.x] = sum;
}

__global__ void grid_sync(int* out) {
  cg::grid_group grid = cg::this_grid();
  grid.sync();                                                      // @grid_sync
  out[threadIdx.x] = 1;
}

__device__ int lock = 1;

__global__ void spin_lock(int* out) {
  int rank = blockIdx.x * blockDim.x + threadIdx.x;                 // @rank
  if (rank == blockDim.x * gridDim.x - 1) atomicExch(&lock, 0);
  if (rank % 32) return;
  while (atomicCAS(&lock, 0, 1)) {}                                 // @spin_lock
  out[0] += 1;
  __threadfence();
  atomicExch(&lock, 0);
}

__global__ void flag(volatile int* out) {
  int rank = blockIdx.x * blockDim.x + threadIdx.x;                 // @flag_rank
  if (rank == blockDim.x * gridDim.x - 1) out[0] = 1;
  while (out[0] == 0) {                                             // @flag
    __nanosleep(10);
  }
  out[1] = 1;                                                       // @flag_seen
}

__device__ __forceinline__ void await(volatile int* value) {
  while (*value == 0) {}                                            // @await
}

__global__ void inlined(int* out) {
  if (threadIdx.x == blockDim.x - 1) out[blockIdx.x % 512] = 1;     // @post
  await(out + blockIdx.x % 512);                                    // @inlined
  out[600] = 1;
}

__device__ void count(int* out, long long limit) {
  for (long long start = clock64(); clock64() - start < limit;) out[1] += 1;
}

__global__ void endless(int* out) {
  if (threadIdx.x >= 32) count(out, 40000000000LL);                 // @endless
  __syncthreads();                                                  // @never_met
  out[threadIdx.x] = 1;
}

__device__ float halve(float value) {
  return value / 2;                                                 // @halve
}

__global__ void calls(int* out) {
  cuda::std::array<float, 2> pair = {1, (float)threadIdx.x};        // @pair
  float low = halve(fminf(pair[0], sinf(pair[1])));                  // @mixed
  atomicAdd(out, pair.size());                                      // @library
  if (threadIdx.x == 0 && blockIdx.x == 0) printf("low %g\n", low); // @printf
  int total = 0;                                                    // @total
  for (int k = 0; k < 100000; k++) {
    total += k % 3;                                                 // @sum
    if (k == 3 && out[2] == 0) break;
  }
  if (threadIdx.x == 100) total = -1;                               // @rare
  out[3 + threadIdx.x] = total;                                     // @far
}

int twice(int value) {
  return 2 * value;                                                 // @twice
}

int main(int argc, char** argv) {
  std::vector<int> counts = {atoi(argv[2])};
  int blocks = twice(counts.front()) / 2;                           // @host
  int* out;
  cudaMalloc(&out, 4096);
  cudaMemset(out, 0, 4096);
  if (argc > 3) cudaMemset(out + 2, 1, 1);
  void* arguments[] = {&out};
#define RUN(kernel) \
  if (!strcmp(argv[1], #kernel)) launch((void*)kernel, blocks, 128, arguments, 0, 0)
  cudaError_t (*launch)(const void*, dim3, dim3, void**, size_t, cudaStream_t) = cudaLaunchKernel;
  if (!strcmp(argv[1], "grid_sync")) launch = cudaLaunchCooperativeKernel;
  RUN(split_barrier);
  RUN(mbarrier);
  RUN(named_barrier);
  RUN(reduce);
  RUN(grid_sync);
  RUN(spin_lock);
  RUN(flag);
  RUN(inlined);
  RUN(endless);
  RUN(calls);
  return cudaDeviceSynchronize();
}
