// What the kernels share.
#pragma once

// Takes a minute or so.
__device__ __forceinline__ int work(unsigned seed) {
  for (long long k = 0; k < 10000000000LL; k++) seed = seed * 1664525 + (seed >> 7) + 1;  // @work
  return seed | 1;
}
