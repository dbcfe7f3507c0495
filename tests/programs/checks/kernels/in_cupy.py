"""Each kernel runs first as it should be used, and then so that it has a bug."""

import cupy as cp
import numpy as np

SOURCE = r"""
__device__ float fetch(const float* from, int at) {
    return from[at];  // @helper
}
extern "C" {
__global__ void past(float* y, int n) {
    if (threadIdx.x <= n) y[threadIdx.x] = 1;  // @past
}
__global__ void before(const float* x, float* y, int shift) {
    y[threadIdx.x] = x[(int)threadIdx.x - shift];  // @before
}
__global__ void whole_page(float* y, int n) {
    if (threadIdx.x < n) y[threadIdx.x] = 2;  // @whole_page
}
__global__ void rows(const double* x, double* y, int stride) {
    y[threadIdx.x] = x[threadIdx.x * stride];  // @rows
}
__global__ void helped(const float* x, float* y, int shift) {
    y[threadIdx.x] = fetch(x, threadIdx.x + shift);
}
__global__ void histogram(int* bins, int top) {
    atomicAdd(&bins[min((int)threadIdx.x, top)], 1);  // @histogram
}
__global__ void vectors(float4* y, int n) {
    if (threadIdx.x < n) y[threadIdx.x] = make_float4(1, 2, 3, 4);  // @vectors
}
__global__ void stale(const float* x, float* y) {
    y[threadIdx.x] = x[threadIdx.x];  // @stale
}
__global__ void backwards(const float* begin, int n, float* y) {
    float sum = 0;
    for (const float* end = begin + n; end != begin; end--) sum += fetch(end, -1);
    *y = sum;
}
__global__ void mean(const float* x, float* y, float count) {
    float average = x[threadIdx.x] / count;  // @mean
    y[threadIdx.x] = average + 1;
}
__global__ void root(const float* x, float* y, int is_guarded) {
    float length = sqrtf(x[threadIdx.x] - 2);  // @root
    y[threadIdx.x] = is_guarded && isnan(length) ? 0 : length;
}
__global__ void entropy(const float* p, float* y, float floor) {
    float wasted = fmaxf(logf(-p[threadIdx.x] - 1), 0);
    float term = p[threadIdx.x] * logf(p[threadIdx.x] + floor);  // @entropy
    y[threadIdx.x] = term + wasted;
}
__global__ void shared_sum(const float* x, float* y) {
    __shared__ float parts[32];
    parts[threadIdx.x] = x[threadIdx.x] - x[threadIdx.x];  // @shared_sum
    __syncthreads();
    if (threadIdx.x == 0) for (int i = 0; i < 32; i++) *y += parts[i];
}
__global__ void scale(const float* x, float* y) {
    y[threadIdx.x] = 2 * x[threadIdx.x];  // @scale
}
}
"""
module = cp.RawModule(code=SOURCE)


def run(name, threads, *arguments):
    kinds = {int: np.int32, float: np.float32}
    given = [kinds.get(type(each), lambda same: same)(each) for each in arguments]
    module.get_function(name)((1,), (threads,), given)


def floats(values):
    return cp.asarray(np.asarray(values, np.float32))  # @floats


def main(is_wrong):
    out = floats([0] * 100)
    ramp = floats(range(32))
    page, after = floats([0] * 128), floats([0] * 128)
    table, sums = cp.asarray(np.ones((8, 3))), cp.asarray(np.ones(8))
    bins, more = cp.asarray(np.zeros(128, np.int32)), floats([0] * 128)
    run("past", 128, out, 100 if is_wrong else 99)
    run("before", 31, ramp if is_wrong else ramp[1:], out, 1)
    run("whole_page", 256, page, 129 if is_wrong else 128)
    run("rows", 8, table, sums, 4 if is_wrong else 3)
    run("helped", 31, ramp, out, 2 if is_wrong else 1)
    run("histogram", 256, bins, 128 if is_wrong else 127)
    run("vectors", 32, out, 26 if is_wrong else 25)
    run("backwards", 1, page, 128, after)
    run("mean", 32, ramp, out, 0.0 if is_wrong else 4.0)
    run("root", 2, ramp[1:], out, 0 if is_wrong else 1)
    run("entropy", 32, ramp, out, 0.0 if is_wrong else 1e-9)
    spiky = floats([np.inf if is_wrong and each == 7 else 1 for each in range(32)])
    run("shared_sum", 32, spiky, after)
    given = floats([np.nan if is_wrong and each == 3 else np.inf for each in range(32)])
    run("scale", 32, given, out)
    temporary = floats(range(48))
    address = np.uint64(temporary.data.ptr)
    if is_wrong:
        del temporary  # @freed
    run("stale", 32, address, more)


main(False)
print("twins done", flush=True)
main(True)
