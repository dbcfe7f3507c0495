// nvcc's debug information has the wrong register for a variable on each marked line.
__global__ void branches(const float* in, float* out, int n) {
  float a = in[threadIdx.x], b = 10 - a;
  float larger = a > b ? a : b;
  out[0] = larger + b;  // @chosen
  long count = threadIdx.x * (1l << 33);
  const float* from = in + threadIdx.x;
  if (threadIdx.x < 4) {
    count += 5;
    from = in;
  } else {
    out[1] = count + *from;  // @other_branch
    count += 7;
    from++;
  }
  double sum = a;
  for (int k = 0; k < n; k++) {
    if (k == 1) {
      sum = 100;
      out[2] = sum;
      continue;
    }
    out[3] = sum;  // @later_turn
    sum += k + 1;
  }
  out[4] = a + b + larger + count + *from + sum;
}

int main() {
  float values[] = {0, 1, 2, 3, 4, 5, 6, 7, 8}, *in, *out;
  cudaMalloc(&in, sizeof values);
  cudaMalloc(&out, sizeof values);
  cudaMemcpy(in, values, sizeof values, cudaMemcpyDefault);
  branches<<<1, 8>>>(in, out, 3);
  return cudaDeviceSynchronize();
}
