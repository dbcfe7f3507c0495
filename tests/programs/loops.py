"""Loops that a warp's lanes leave one after another. The argument is the kernel."""

import sys

import cupy

SOURCE = r"""
__device__ int twice(int value) {
  return value * 2;  // @called
}

extern "C" __global__ void uneven(int first, int* totals) {
  int i = first + threadIdx.x;
  int total = 0;  // @before
  for (int k = 0; k < i % 6; k++) {  // @loop
    total += twice(i * 10 + k);  // @body
  }
  totals[i] = total;  // @after
}

extern "C" __global__ void breaking(int first, int* totals) {
  int i = first + threadIdx.x;
  for (int k = 0; ; k++) {
    if (k == i % 6) {
      totals[i] += i < 0;  // @leaving
      break;
    }
    totals[i] += twice(i * 10 + k);  // @staying
  }
}

extern "C" __global__ void together(int first, int* totals) {
  __shared__ int turn[96];
  int i = first + threadIdx.x;
  for (turn[threadIdx.x] = 0; turn[threadIdx.x] < 5; turn[threadIdx.x]++) {
    if (turn[threadIdx.x] < i % 6)
      totals[i] += twice(i * 10 + turn[threadIdx.x]);  // @in_memory
    __syncthreads();  // @barrier
  }
}
"""

totals = cupy.asarray([0] * 128, dtype=cupy.int32)
kernel = cupy.RawKernel(SOURCE, sys.argv[1])
kernel((1,), (32,), (0, totals))
kernel((1,), (96,), (32, totals))
assert totals.get().tolist() == [sum(20 * i + 2 * k for k in range(i % 6)) for i in range(128)]
