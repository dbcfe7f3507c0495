"""Kernels with inputs beyond their arguments. Each prints what its three launches have left."""

import sys

import cupy
import numpy

SOURCE = r"""
__constant__ int step[1];
__device__ int total = 5;

template <typename T> __global__ void variables(T* out) {
    extern __shared__ int room[];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    room[20000 + threadIdx.x] = i;
    int before = out[i];
    out[i] = before + step[0] + room[20000 + threadIdx.x];  // @variables
    if (i == 0) total += 1;
}

extern "C" __global__ void pointers(int** rows) {
    int before = rows[blockIdx.x][threadIdx.x];
    rows[blockIdx.x][threadIdx.x] = before + 1;  // @pointers
}

extern "C" __global__ void slow(int* out) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < 13000000000);
    out[threadIdx.x] += 1;  // @slow
}

extern "C" __global__ void timed(int* out) {
    unsigned ticks = clock() % 1000000000;
    int i = threadIdx.x;  // @ticked
    out[i] += 1 + (ticks > 2000000000);  // @timed
}
"""
module = cupy.RawModule(code=SOURCE, name_expressions=["variables<int>"])
out, other = cupy.zeros(64, "int32"), cupy.zeros(64, "int32")


def variable(name):
    return cupy.ndarray(1, "int32", module.get_global(name))


if sys.argv[1] == "variables":
    kernel = module.get_function("variables<int>")
    kernel.max_dynamic_shared_size_bytes = 90000
    for step in (10, 20, 30):
        variable("step")[0] = step
        kernel((2,), (32,), (out,), shared_mem=90000)
    print(int(out[7]), int(variable("total")[0]))
elif sys.argv[1] == "pointers":
    rows = cupy.asarray(numpy.array([out.data.ptr, other.data.ptr], "uint64"))
    for _ in range(3):
        module.get_function("pointers")((2,), (64,), (rows,))
    print(int(out.sum()), int(other.sum()))
elif sys.argv[1] == "graph":
    kernel, stream = module.get_function("timed"), cupy.cuda.Stream()
    with stream:
        stream.begin_capture()
        kernel((1,), (64,), (out,))
        graph = stream.end_capture()
        kernel((1,), (64,), (out,))
        stream.synchronize()
        kernel((1,), (64,), (out,))  # @between
        graph.launch()
        stream.synchronize()
    print(int(out.sum()))
elif sys.argv[1] == "slow":
    module.get_function("slow")((1,), (64,), (out,))
else:
    for _ in range(3):
        module.get_function("timed")((1,), (64,), (out,))
    print(int(out.sum()))
