// One kernel a scenario, chosen by argv[1]. Tests find lines by their "@" markers.
#include <cassert>
#include <cstdio>
#include <cstring>
#include <vector>

struct Pair { int index; float weight; };

__device__ float twice(float value) {
  float doubled = value * 2;                              // @twice
  return doubled;                                         // @twice_return
}

__global__ void diverge(int n, const float* x, float* y) {
  __shared__ float tile[256];
  int i = blockIdx.x * blockDim.x + threadIdx.x;          // @first
  Pair pair = {i, 0.5f};
  int near[3] = {i - 1, i, i + 1};
  float v = x[i];
  tile[threadIdx.x] = v;                                  // @store
  __syncthreads();                                        // @barrier
  if (threadIdx.x % 2 == 0) {                             // @branch
    v = twice(v);                                         // @even
    v += 1;                                               // @after_twice
  } else {
    v = -v;                                               // @odd
  }
  y[i] = v + tile[0] * 0 + pair.weight + near[1] - i;     // @result
}                                                         // @end

__global__ void split(float* y) {
  if (threadIdx.x < 32) {
    y[threadIdx.x] = 1;                                   // @low_warp
  } else {
    y[threadIdx.x] = 2;                                   // @high_warp
  }
}

__global__ void fault(float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float* target = i == 777 ? (float*)16 : y + i;
  *target = i;                                            // @fault
  y[i] += 1;
}

__global__ void checked() {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  assert(i != 333);                                       // @assert
}

__global__ void spin(volatile float* flag) {
  long long start = clock64();
  while (*flag == 0 && clock64() - start < 60000000000LL) {}  // @spin
}

// Leaves threads in known places and then faults, which makes a predictable core dump.
__device__ volatile int never;
__device__ int arrived;

__device__ void park(int id) {
  atomicAdd(&arrived, 1);
  while (never == 0) {}                                   // @park
}

__device__ void poke(float* target, int id) {
  int squared = id * id;
  *target = squared;                                      // @poke
  while (never == 0) {}
}

__global__ void wreck(float* y) {
  __shared__ int ids[70];
  int block = blockIdx.y * gridDim.x + blockIdx.x;
  int rank = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  int id = block * 100 + rank;
  Pair pair = {id, id * 0.5f};
  ids[rank] = id;
  __syncthreads();
  if (block != 3 || rank >= 32) {
    park(id);                                             // @call_park
  } else {
    while (atomicAdd(&arrived, 0) < 4 * 70 - 32) {}
    __syncwarp();
    if (rank % 2 == 1) poke(rank == 5 ? (float*)16 : y + rank, id);  // @call_poke
    __syncwarp();                                         // @rejoin
  }
  y[id] = pair.weight + ids[0];
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "diverge";      // @main
  int blocks = argc > 2 ? atoi(argv[2]) : 4096;
  int n = blocks * 256;
  std::vector<float> host(n);
  for (int i = 0; i < n; i++) host[i] = i;
  float *x, *y;
  cudaMalloc(&x, n * sizeof(float));
  cudaMalloc(&y, n * sizeof(float));
  cudaMemset(y, 0, n * sizeof(float));
  cudaMemcpy(x, host.data(), n * sizeof(float), cudaMemcpyHostToDevice);
  auto is = [&](const char* name) { return strcmp(mode, name) == 0; };
  if (is("diverge")) diverge<<<blocks, 256>>>(n, x, y);   // @launch
  if (is("split")) split<<<1, 64>>>(y);
  if (is("fault")) fault<<<8, 256>>>(y);
  if (is("assert")) checked<<<8, 256>>>();
  if (is("spin")) spin<<<4, 64>>>(y);
  if (is("wreck")) wreck<<<dim3(2, 2), dim3(7, 5, 2)>>>(y);
  if (is("api")) cudaMalloc(&x, 1ULL << 50);              // @api
  cudaError_t status = cudaDeviceSynchronize();           // @wait
  cudaMemcpy(host.data(), y, n * sizeof(float), cudaMemcpyDeviceToHost);
  printf("%s y[2]=%g y[3]=%g\n", cudaGetErrorName(status), host[2], host[3]);  // @report
  return status != cudaSuccess;
}
