"""Kernels to record in. Each scene prints what its launches have left."""

import sys
import time

import cupy

SOURCE = r"""
#include <cuda_fp16.h>
#include <cuda_bf16.h>
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
enum Mode { SLOW = -1, FAST };

template <typename T> __global__ void ratio(const T* x, T* y, int step) {
    int i = INDEX;  // @first
    T share = x[i] / x[i] * (i % 1000) + step;
    y[i] += share;  // @store
}

extern "C" __global__ void kinds(int* out, int fault) {
    int i = INDEX + 64 * threadIdx.y, sum = 0;
    __half narrow = __float2half(i / 8.0f);
    __nv_bfloat16 brain = __float2bfloat16(i / 4.0f);
    Mode mode = i % 2 ? FAST : SLOW;  // @mode
    for (int t = 0; t < i % 4; t++)  // @loop
        sum += t;  // @lone
    __syncthreads();  // @barrier
    out[fault && i == 5 ? 1L << 36 : i] += sum;  // @last
}
"""
module = cupy.RawModule(code=SOURCE, name_expressions=["ratio<float>"])
scene, size, steps = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
x, y = cupy.ones(size, "float32"), cupy.zeros(size, "float32")
x[size // 2 + 3 :: size // 4] = 0
out = cupy.zeros(128, "int32")
ratio, kinds = module.get_function("ratio<float>"), module.get_function("kinds")


def launch(step):
    if scene in ("kinds", "fault"):
        kinds((2,), (32, 2), (out, cupy.int32(scene == "fault" and step == steps)))
    else:
        ratio((-(-size // 256),), (min(size, 256),), (x, y, cupy.int32(step)))


with cupy.cuda.Stream() as stream:
    cupy.cuda.Device().synchronize()
    if scene == "graph":
        stream.begin_capture()
        launch(9)
        graph = stream.end_capture()
    for step in range(1, steps + 1):
        began = time.perf_counter()
        launch(step)
        stream.synchronize()
        print(f"{time.perf_counter() - began:.3f} s", file=sys.stderr)  # @between
    if scene == "graph":
        graph.launch()
        stream.synchronize()
print(int(y[7]), int(out.sum()))  # @end
