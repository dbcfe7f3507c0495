// Half of each warp spins until the block's last thread has run.

__global__ void half_spins(volatile int* out) {
  if (threadIdx.x == blockDim.x - 1) out[0] = 1;  // @post
  if (threadIdx.x % 2) {                          // @split
    while (out[0] == 0) {}
  } else {
    out[2] = 1;                                   // @otherwise
  }
  out[1] = 1;                                     // @joined
}

int main() {
  int* out;
  cudaMalloc(&out, 16);
  cudaMemset(out, 0, 16);
  half_spins<<<1, 128>>>(out);
  return cudaDeviceSynchronize();
}
