extern "C" __global__ void from_file(int* y) {
  int v = threadIdx.x + OFFSET;
  y[threadIdx.x] = v;  // @from_file
  y[threadIdx.x] += v;
}
