// Built as C, this is what the host sees of a CUDA file: stubs, and no code for the kernel's lines.
#define __global__
#define __device__

__device__ int helper(int value) {
#ifdef __CUDA_ARCH__
  return value + 1;  // @device_line
#endif
}

int main(void) {
  helper(1);
  return 0;
}
