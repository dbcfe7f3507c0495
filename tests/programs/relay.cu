// Launches one kernel argv[1] times. Every warp passes each marked line once a lap.
#include <cstdlib>

__global__ void run_lap(int lap, int* sums) {
  sums[threadIdx.x] += lap;  // @first
  __syncthreads();
  sums[threadIdx.x] += 1;    // @second
}

int main(int, char** argv) {
  int* sums;
  cudaMalloc(&sums, 256 * sizeof(int));
  for (int lap = 0; lap < atoi(argv[1]); lap++) run_lap<<<1, 256>>>(lap, sums);
  return cudaDeviceSynchronize();  // @wait
}
