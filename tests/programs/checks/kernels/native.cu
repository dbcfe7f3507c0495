// Each kernel runs first as it should be used, and then so that it has a bug.
#include <cstdio>

__device__ int launches;

__global__ void fill(int* y, int n) {
  if (threadIdx.x < n) y[threadIdx.x] = 1;  // @fill
  if (threadIdx.x == 0) launches++;
}

__global__ void stencil(const int* x, int* y, int first) {
  int i = threadIdx.x;
  if (i >= first) y[i] = x[i - 1] + x[i];  // @stencil
}

__global__ void copy(const int* x, int* y) {
  y[threadIdx.x] = x[threadIdx.x];  // @copy
}

__global__ void ratio(double* y, double top) {
  double share = top / threadIdx.x;  // @ratio
  y[threadIdx.x] = 1 - share;
}

int main() {
  for (int is_wrong = 0; is_wrong < 2; is_wrong++) {
    int *in, *out, *temporary, count;
    double* shares;
    cudaMalloc(&in, 128 * sizeof(int));  // @made
    cudaMalloc(&out, 128 * sizeof(int));
    cudaMalloc(&shares, 8 * sizeof(double));
    cudaMalloc(&temporary, 32 * sizeof(int));  // @temporary
    fill<<<1, 256>>>(in, 128 + is_wrong);
    stencil<<<1, 128>>>(out, in, 1 - is_wrong);
    ratio<<<1, 8>>>(shares, 1 - is_wrong);
    if (is_wrong) cudaFree(temporary);  // @freed
    copy<<<1, 32>>>(temporary, out);
    cudaMemcpyFromSymbol(&count, launches, sizeof count);
    printf("%s %d\n", is_wrong ? "done" : "twins done", count);
    fflush(stdout);
  }
  return cudaDeviceSynchronize();
}
