// A kernel with a constant, an argument that is a struct, and a cluster where the GPU has them.
#include <cstdio>

struct View { int* data; int length; };
__constant__ int step;

__global__ void advance(View view) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < view.length) view.data[i] += step * i;  // @store
#if __CUDA_ARCH__ >= 900
    if (i == 0) view.data[0] = __clusterSizeInBlocks();
#endif
}

int main() {
    View view = {nullptr, 100};
    int major, three = 3, result[100];
    cudaMalloc(&view.data, sizeof result);
    cudaMemset(view.data, 0, sizeof result);
    cudaMemcpyToSymbol(step, &three, sizeof three);
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {2, 1, 1};
    cudaLaunchConfig_t config = {4, 32, 0, nullptr, &cluster, major >= 9};
    for (int i = 0; i < 2; i++) cudaLaunchKernelEx(&config, advance, view);
    cudaMemcpy(result, view.data, sizeof result, cudaMemcpyDeviceToHost);
    for (int each : result) printf("%d ", each);
}
