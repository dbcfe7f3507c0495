// One kernel a kind of fault, chosen by argv[1]. Before the launch it prints the truth as JSON:
// the threads of block 1 that will do wrong and, where the host can know it, the first's address.
#include <cstdio>
#include <string>
#include <vector>

constexpr int BLOCK = 7 * 5 * 2, THREADS = 2 * BLOCK;
constexpr int FAR = -(1 << 30);

struct Node { Node* next; };
#define KERNEL(name) __global__ void name(float* data, const int* index, float** pointers)
#define ID ((blockIdx.x * 2 + threadIdx.z) * 35 + threadIdx.y * 7 + threadIdx.x)
// A fault is reported late, and a thread that has exited by then is not in the dump.
#define LINGER asm volatile("membar.gl; nanosleep.u32 1000000;");

KERNEL(store) {
  int at = index[ID];
  data[at] = 1;                                           // @store
  LINGER
}

// The warp runs on through calls that overwrite its registers.
KERNEL(forgotten) {
  data[index[ID]] = 1;                                    // @forgotten
  for (long long start = clock64(); clock64() - start < 20000000;) {}
}

KERNEL(store_through) {
  float* target = pointers[ID];
  *target = 1;                                            // @store_through
  LINGER
}

KERNEL(load) {
  int at = index[ID];
  float value = data[at];                                 // @load
  data[ID] = value + at;
  LINGER
}

KERNEL(load_through) {
  float* source = pointers[ID];
  float value = *source;                                  // @load_through
  data[ID] = value;
  LINGER
}

KERNEL(load_nested) {
  float value = data[index[ID]];                          // @load_nested
  data[ID] = value;
  LINGER
}

KERNEL(load_strided) {
  int id = ID;
  double value = ((double*)data)[id == 111 ? FAR : id];   // @load_strided
  data[id] = value;
  LINGER
}

KERNEL(chase) {
  Node* node = (Node*)pointers[ID];
  for (int hop = 0; hop < index[0]; hop++) node = node->next;  // @chase
  pointers[ID] = (float*)node;
  LINGER
}

KERNEL(atomic) {
  int at = index[ID];
  data[ID] = atomicAdd((int*)data + at, 1);               // @atomic
  LINGER
}

KERNEL(reduce) {
  int at = index[ID];
  atomicAdd(data + at, 1.0f);                             // @reduce
  LINGER
}

KERNEL(vector_load) {
  int at = index[ID];
  float4 value = *(float4*)(data + at);                   // @vector_load
  data[ID] = value.x + value.y + value.z + value.w + at;
  LINGER
}

KERNEL(shared_store) {
  __shared__ volatile float tile[THREADS];
  int at = index[ID];
  tile[at] = 1;                                           // @shared_store
  LINGER
}

KERNEL(shared_load) {
  __shared__ volatile float tile[THREADS];
  int at = index[ID];
  float value = tile[at];                                 // @shared_load
  data[ID] = value + at;
  LINGER
}

KERNEL(shared_bytes) {
  __shared__ float tile[THREADS];
  int at = index[ID];
  *(volatile float*)((char*)tile + at) = 1;               // @shared_bytes
  data[ID] = tile[0];
  LINGER
}

KERNEL(local_store) {
  volatile float mine[THREADS];
  int at = index[ID];
  mine[at] = 1;                                           // @local_store
  LINGER
}

// Threads with an even id hold a wild index too, but do not use it.
KERNEL(guarded) {
  int at = index[ID] + (ID % 2 ? 0 : FAR);
  if (index[THREADS + ID]) data[at] = 1;                  // @guarded
  LINGER
}

// Right after the store, every thread's pointer is wild.
KERNEL(stride) {
  float* target = pointers[ID];
#pragma unroll 1
  for (int round = 0; round < index[0]; round++) {
    *target = 1;                                          // @stride
    target += index[1];
  }
  LINGER
}

// The threads part right after the store.
KERNEL(parting) {
  int at = index[ID];
  data[at] = 1;                                           // @parting
  if (at == FAR) { LINGER } else { LINGER data[ID] = 2; }
}

// Each innocent lane uses another kind of memory.
__device__ float in_module[THREADS];
KERNEL(spaces) {
  __shared__ float tile[THREADS];
  float mine[2] = {};
  int id = ID;
  float* heap = id % 32 == 23 ? (float*)malloc(4) : nullptr;
  float* target = id % 32 == 20 ? tile + id : id % 32 == 21 ? mine : pointers[id];
  target = id % 32 == 22 ? in_module + id : heap ? heap : target;
  __syncthreads();
  *(volatile float*)target = 1;                           // @spaces
  LINGER
  data[id] = mine[0];
}

KERNEL(trap) {
  if (index[ID] == FAR) asm volatile("trap;");            // @trap
  LINGER
}

// The loader fills in this array's address, so the disassembly shows 0 for it.
KERNEL(module_load) {
  int at = index[ID];
  data[ID] = in_module[at] + at;                          // @module_load
  LINGER
}

// The innocent lanes write to the shared memory of the other block.
KERNEL(cluster) {
  __shared__ float tile[THREADS];
  float* target = pointers[ID];
#if __CUDA_ARCH__ >= 900
  if (ID % 2 == 0) target = (float*)__cluster_map_shared_rank(tile + ID, 1 - blockIdx.x);
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
#endif
  *(volatile float*)target = 1;                           // @cluster
  LINGER
}

__device__ __noinline__ void put(float* data, int at) {
  data[at] = 1;                                           // @returning
}

KERNEL(returning) {
  put(data, index[ID]);
  LINGER
}

KERNEL(last) {
  int at = index[ID];
  if (at != 75) data[at] = 1;                             // @last
}

__device__ __noinline__ int descend(int depth) {
  volatile int pad[16] = {depth};
  return depth ? descend(depth - 1) + pad[0] : 0;
}

KERNEL(overflow) {
  data[ID] = descend(index[ID] == FAR ? 100000 : 1);      // @overflow
  LINGER
}

int main(int, char** argv) {
  std::string kind = argv[1];
  float *data, **pointers;
  int* index;
  cudaMalloc(&data, 4096);
  cudaMemset(data, 0, 4096);
  cudaMalloc(&index, 2 * THREADS * sizeof(int));
  cudaMalloc(&pointers, THREADS * sizeof(float*));
  std::vector<int> indices(2 * THREADS), guilty = {41};
  std::vector<float*> targets(THREADS);
  for (int id = 0; id < THREADS; id++) {
    indices[id] = kind == "vector_load" || kind == "shared_bytes" ? id * 4 : id;
    indices[THREADS + id] = id % 2;
    targets[id] = data + 2 * id;
  }

  auto kernel = store;
  int wild_index = FAR;
  float* wild_pointer = data + FAR;
  bool is_address_known = true;
#define KIND(name) if (kind == #name ? kernel = name, true : false)
  if (kind == "several") guilty = {35, 41, 42, 43, 60};
  if (kind == "null") kernel = store_through, wild_pointer = nullptr, guilty = {67};
  if (kind == "misaligned") kernel = store_through, wild_pointer = (float*)((char*)data + 2);
  if (kind == "whole_warp") {
    kernel = store_through, wild_pointer = nullptr, guilty = {64, 65, 66, 67, 68, 69};
  }
  // On Hopper this is among the addresses of shared memory, and raises another exception.
  if (kind == "window") wild_index = -FAR, wild_pointer = data - FAR;
  if (kind == "host_pointer") kernel = store_through, wild_pointer = (float*)malloc(4);
  KIND(load) {}
  KIND(load_through) wild_pointer = (float*)16, guilty = {67};
  KIND(load_nested) {}
  KIND(load_strided) wild_pointer = (float*)((double*)data + FAR);
  KIND(chase) indices[0] = 1;
  KIND(atomic) {}
  KIND(reduce) {}
  KIND(vector_load) wild_index = 5, wild_pointer = data + 5;
  KIND(shared_store) wild_index = 100000, is_address_known = false;
  KIND(shared_load) wild_index = 100000, is_address_known = false;
  KIND(shared_bytes) wild_index = 6, is_address_known = false;
  KIND(local_store) wild_index = 100000, is_address_known = false;
  KIND(guarded) {}
  KIND(stride) indices[0] = 1, indices[1] = FAR;
  KIND(parting) {}
  KIND(trap) is_address_known = false;
  KIND(module_load) is_address_known = false;
  KIND(cluster) {}
  KIND(returning) {}
  KIND(last) {}
  KIND(forgotten) {}
  KIND(overflow) is_address_known = false;
  if (kind == "spaces" || kind == "mapped") {
    kernel = store_through;
    cudaMallocHost(&targets[BLOCK + 33], 4);
    cudaMallocManaged(&targets[BLOCK + 34], 4);
  }
  KIND(spaces) {
    cudaMallocAsync(&targets[BLOCK + 35], 4, 0);
    alignas(4096) static float registered[1024];
    cudaHostRegister(registered, sizeof registered, cudaHostRegisterMapped);
    cudaHostGetDevicePointer(&targets[BLOCK + 36], registered, 0);
  }
  // Past the end of its allocation, but on a page that the GPU has: that is no fault.
  if (kind == "overshoot") indices[BLOCK + 33] = 200000;

  printf(is_address_known ? "{\"address\": %zu, " : "{", (size_t)wild_pointer);
  printf("\"threads\": [");
  for (int rank : guilty) {
    indices[BLOCK + rank] = wild_index;
    targets[BLOCK + rank] = wild_pointer;
    printf("%s[%d, %d, %d]", rank == guilty[0] ? "" : ", ", rank % 7, rank / 7 % 5, rank / 35);
  }
  printf("]}\n");
  fflush(stdout);
  cudaMemcpy(index, indices.data(), indices.size() * sizeof(int), cudaMemcpyHostToDevice);
  cudaMemcpy(pointers, targets.data(), THREADS * sizeof(float*), cudaMemcpyHostToDevice);
  cudaLaunchAttribute pair = {cudaLaunchAttributeClusterDimension};
  pair.val.clusterDim = {2, 1, 1};
  cudaLaunchConfig_t launch = {2, dim3(7, 5, 2), 0, 0, &pair, kind == "cluster"};
  cudaLaunchKernelEx(&launch, kernel, data, index, pointers);
  return cudaDeviceSynchronize() != cudaSuccess;
}
