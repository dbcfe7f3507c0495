// Races and reads of unset memory. With `fixed`, each is its correct twin.
#include <cstdio>
#include <cstring>

template <int N> __global__ void transpose(const float *x, float *y, bool fixed) {
    __shared__ float tile[N][N];
    tile[threadIdx.y][threadIdx.x] = x[threadIdx.y * N + threadIdx.x];  // @transpose_write
    if (fixed) __syncthreads();
    y[threadIdx.y * N + threadIdx.x] = tile[threadIdx.x][threadIdx.y];  // @transpose_read
}

__global__ void histogram(const float *x, float *y, bool fixed) {
    __shared__ int bins[2];
    if (threadIdx.x < 2) bins[threadIdx.x] = 0;
    __syncthreads();
    if (fixed) atomicAdd(&bins[threadIdx.x % 2], 1);
    else bins[threadIdx.x % 2] += 1;  // @histogram
    __syncthreads();
    if (threadIdx.x < 2) y[threadIdx.x] = bins[threadIdx.x];
}

struct __align__(8) Padded {
    float value;
    char tag;
};

__global__ void set_members(Padded *items) {
    items[threadIdx.x].value = 1;
    items[threadIdx.x].tag = 2;
}

// Correct: the padding is copied along with the members.
__global__ void copy_whole(const Padded *items, Padded *copies) {
    copies[threadIdx.x] = items[threadIdx.x];  // @padded
}

__global__ void twice(const float *x, float *y) {
    y[threadIdx.x] = 2 * x[threadIdx.x];  // @twice
}

int main(int count, char **words) {
    bool fixed = count > 1 && !strcmp(words[1], "fixed");
    float host[64] = {}, *x, *y, *partial;
    Padded *items;
    cudaMalloc(&x, sizeof host);
    cudaMalloc(&y, sizeof host);
    cudaMalloc(&partial, sizeof host);
    cudaMalloc(&items, 8 * sizeof *items);
    for (int i = 0; i < 64; i++) host[i] = i;
    cudaMemcpy(x, host, sizeof host, cudaMemcpyHostToDevice);
    cudaMemcpy(partial, host, fixed ? sizeof host : 64, cudaMemcpyHostToDevice);
    for (int i = 1 + fixed; i < count; i++) {
        if (!strcmp(words[i], "transpose")) transpose<8><<<1, dim3(8, 8)>>>(x, y, fixed);
        if (!strcmp(words[i], "histogram")) histogram<<<1, 64>>>(x, y, fixed);
        if (!strcmp(words[i], "short_copy")) twice<<<1, 64>>>(partial, y);
        if (!strcmp(words[i], "padded")) {
            set_members<<<1, 4>>>(items);
            copy_whole<<<1, 4>>>(items, items + 4);
        }
        printf("%s: %s\n", words[i], cudaGetErrorName(cudaDeviceSynchronize()));
        fflush(stdout);
    }
}
