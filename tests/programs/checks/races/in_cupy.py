"""Races and reads of unset memory in CuPy's kernels. With `fixed`, each is its correct twin.

Usage: in_cupy.py [fixed] CASE...
"""

import sys

import cupy as cp

FIXED = "fixed" in sys.argv
SOURCE = r"""
__device__ float neighbour(const float *row, int t) {
    return row[(t + 64) % 128];  // @helper_read
}

extern "C" __global__ void reverse(const float *x, float *y, int fixed) {
    __shared__ float tile[128];
    int t = threadIdx.x, i = blockIdx.x * 128 + t;
    tile[t] = x[i];  // @reverse_write
    if (fixed) __syncthreads();
    y[i] = tile[127 - t];  // @reverse_read
}

extern "C" __global__ void total(const float *x, float *y, int fixed) {
    __shared__ float sums[128];
    int t = threadIdx.x;
    sums[t] = x[t];
    __syncthreads();
    for (int step = 64; step; step /= 2) {
        if (t < step) sums[t] += sums[t + step];  // @total
        if (fixed) __syncthreads();
    }
    if (t == 0) y[0] = sums[0];
}

extern "C" __global__ void last(const float *x, float *y, int fixed) {
    __shared__ float winner;
    if (!fixed || threadIdx.x == 0) winner = x[threadIdx.x];  // @last
    __syncthreads();
    y[threadIdx.x] = winner;
}

extern "C" __global__ void helper(const float *x, float *y, int fixed) {
    extern __shared__ float staged[];
    staged[threadIdx.x] = x[threadIdx.x];  // @helper_write
    if (fixed) __syncthreads();
    y[threadIdx.x] = neighbour(staged, threadIdx.x);  // @helper_call
}

extern "C" __global__ void lanes(const float *x, float *y, int fixed) {
    __shared__ volatile float pairs[128];
    pairs[threadIdx.x] = x[threadIdx.x];  // @lanes_write
    if (fixed) __syncwarp();
    y[threadIdx.x] = pairs[threadIdx.x ^ 1];  // @lanes_read
}

// Many threads store the same value, which is harmless.
extern "C" __global__ void flag(const float *x, float *y, int fixed) {
    __shared__ int found;
    if (threadIdx.x == 0) found = 0;
    __syncthreads();
    if (x[threadIdx.x] > 5) found = 1;
    __syncthreads();
    y[threadIdx.x] = found;
}

extern "C" __global__ void accumulate(const float *x, float *y, int fixed) {
    int i = blockIdx.x * 128 + threadIdx.x;
    y[i] += x[i];  // @accumulate
}

extern "C" __global__ void count(const float *x, float *y, int fixed) {
    atomicAdd(&y[threadIdx.x % 4], x[threadIdx.x]);  // @count
}

extern "C" __global__ void decay(const float *x, float *y, int fixed) {
    y[threadIdx.x] = 0.9f * y[threadIdx.x] + x[threadIdx.x];  // @reused
}

extern "C" __global__ void twice(const float *x, float *y, int fixed) {
    y[threadIdx.x] = 2 * x[threadIdx.x];  // @tail
}

extern "C" __global__ void fill(float *y, int n) {
    if (threadIdx.x < n) y[threadIdx.x] = 1;
}
"""
module = cp.RawModule(code=SOURCE)


def launch(name, y=None, blocks=1, x=None):
    x = cp.arange(128 * blocks, dtype=cp.float32) if x is None else x
    y = cp.zeros_like(x) if y is None else y
    module.get_function(name)((blocks,), (128,), (x, y, FIXED + 0), shared_mem=512)
    return y


def output():
    return (cp.zeros if FIXED else cp.empty)(128, cp.float32)


def reused():
    """The pool hands out memory that an earlier array has set."""
    x = cp.arange(128, dtype=cp.float32)
    cp.ones(128, cp.float32)
    return launch("decay", output(), x=x)


def tail():
    x = cp.empty(128, cp.float32)
    module.get_function("fill")((1,), (128,), (x, 128 if FIXED else 100))
    return launch("twice", x=x)


def partly_set():
    """Correct: all of a buffer is copied, and only the part that was set is used."""
    y = cp.empty(128, cp.float32)
    module.get_function("fill")((1,), (128,), (y, 100))
    y.get()
    return (y * 2)[:100]


def graph():
    with cp.cuda.Stream(non_blocking=True) as stream:
        x = cp.ones(128, cp.float32)
        y = launch("twice", x=x)
        stream.begin_capture()
        y = launch("twice", x=x)
        stream.end_capture().launch()
        assert y.get()[0] == 2
    return y


CASES = {
    "graph": graph,
    "accumulate": lambda: launch("accumulate", output()),
    "count": lambda: launch("count", output()),
    "reused": reused,
    "tail": tail,
    "partly_set": partly_set,
    "large_race": lambda: launch("reverse", blocks=384),
}

if __name__ == "__main__":
    for case in sys.argv[1 + FIXED :]:
        result = CASES[case]() if case in CASES else launch(case)
        print(case, result[:2].get(), flush=True)
