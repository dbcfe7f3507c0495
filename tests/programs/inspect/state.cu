// Threads and memory in known states. argv[1] picks the kernel; with argv[2] it faults at the
// marked line, for a core dump.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cmath>
#include <cstdio>
#include <string>
#include <vector>

struct Pair { int index; float weight; };
__device__ volatile int released;
__device__ int parked, sink[2];
#define FAULT_IF(wanted) *(volatile int*)((char*)sink + wanted) = 0

__device__ void park(int id) {
  atomicAdd(&parked, 1);
  while (!released) {}                                    // @park
}

__device__ void meet(int id, bool dump) {
  int tripled = id * 3;
  while (atomicAdd(&parked, 0) < 2 * 70 - 4 - 28) {}
  __syncwarp(0x0fffffff);
  FAULT_IF(dump);                                         // @meet
  released = tripled;                                     // @release
}

// 2 blocks of 7 x 5 x 2. Lane 30 of each warp exits. In the first warp of block 1, lanes 0 to 27
// meet; every other thread is parked.
__global__ void lanes(int* out, bool dump) {
  int rank = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  int id = blockIdx.x * 768 + rank;
  int same = 5;
  int odd = rank == 9 ? -1 : 7;
  float ratio = rank == 3 ? NAN : rank * 0.5f;
  Pair pair = {id, 0.25f};
  int* mine = out + rank;
  if (rank % 32 == 30) asm volatile("exit;");
  if (blockIdx.x == 1 && rank < 28) {
    int inner = id + 1000;
    meet(id, dump);                                       // @call_meet
    same += inner;
  } else {
    park(id);                                             // @call_park
  }
  *mine = id + same + odd + ratio + pair.index;
}

__constant__ int table[8];
__device__ int counters[4] = {11, 22, 33, 44};
__managed__ int tally[4] = {5, 6, 7, 8};

struct Narrow { __half* halves; __nv_bfloat16* brains; __nv_fp8_e4m3* e4m3; __nv_fp8_e5m2* e5m2; };

// 2 x 2 blocks of 8 x 5.
__global__ void memory(float* x, int* managed, int* pinned, Pair* pairs, float** rows,
                       Narrow narrow, int* out, bool dump) {
  __shared__ int tile[5][8];
  extern __shared__ float dynamic[];
  int rank = threadIdx.y * blockDim.x + threadIdx.x;
  int block = blockIdx.y * gridDim.x + blockIdx.x;
  int mine[4] = {rank, rank + 100, rank + 200, block};
  int* into_tile = &tile[1][0];
  int* into_mine = mine;
  const int* into_table = table;
  float* wild = (float*)0x10000000010;
  void* opaque = x;
  tile[threadIdx.y][threadIdx.x] = block * 1000 + rank;
  dynamic[rank] = block + rank * 0.25f;
  __syncthreads();
  if (block == 3) {
    while (atomicAdd(&parked, 0) < 3 * 40) {}
    __syncthreads();
    FAULT_IF(dump);                                       // @memory
    __syncthreads();
    if (rank == 0) {
      int seen[] = {(int)x[1], managed[1], pinned[1], into_tile[1], (int)dynamic[1], into_mine[1],
                    table[1], counters[1], tally[1]};
      for (int n = 0; n < 9; n++) out[n] = seen[n];
      released = 1;
    }
  } else {
    park(rank);
  }
  out[16] = (wild == opaque) + *into_table;
}

template <typename T>
T* upload(const std::vector<T>& values) {
  T* copy;
  cudaMalloc(&copy, values.size() * sizeof(T));
  cudaMemcpy(copy, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  return copy;
}

template <typename T>
T* narrowed() {
  return upload(std::vector<T>{T(0.0f), T(1.5f), T(-2.0f), T(0.015625f), T(448.0f), T(NAN)});
}

int main(int argc, char** argv) {
  std::string mode = argv[1];
  bool dump = argc > 2;
  int* out = upload(std::vector<int>(1024));
  if (mode == "lanes") lanes<<<2, dim3(7, 5, 2)>>>(out, dump);
  if (mode == "memory") {
    std::vector<float> values(4096);
    for (int i = 0; i < 4096; i++) values[i] = i * 0.5f;
    values[4000] = NAN, values[4001] = INFINITY, values[4002] = -INFINITY;
    float* x = upload(values);
    int *managed, *pinned, constants[8] = {0, 10, 20, 30, 40, 50, 60, 70};
    cudaMallocManaged(&managed, 64 * sizeof(int));
    cudaMallocHost(&pinned, 64 * sizeof(int));
    for (int i = 0; i < 64; i++) managed[i] = 300 + i, pinned[i] = 400 + i;
    cudaMemcpyToSymbol(table, constants, sizeof constants);
    Pair* pairs = upload(std::vector<Pair>{{1, 0.5f}, {2, 1.5f}, {3, 2.5f}});
    float** rows = upload(std::vector<float*>{x, (float*)16, x + 100});
    Narrow narrow = {narrowed<__half>(), narrowed<__nv_bfloat16>(), narrowed<__nv_fp8_e4m3>(),
                     narrowed<__nv_fp8_e5m2>()};
    dim3 grid(2, 2), block(8, 5);
    memory<<<grid, block, 40 * sizeof(float)>>>(x, managed, pinned, pairs, rows, narrow, out, dump);  // @launch
    cudaDeviceSynchronize();                              // @wait
  }
  int seen[9];
  cudaError_t status = cudaMemcpy(seen, out, sizeof seen, cudaMemcpyDeviceToHost);
  for (int each : seen) printf("%d ", each);              // @report
  return status != cudaSuccess;
}
