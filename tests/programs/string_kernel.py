"""A million diverging threads in a kernel string. Arguments: the library, then a scenario."""

import gc
import sys

import cupy

SOURCE = r"""
__device__ float twice(float value) {
  float doubled = value * 2;  // @twice
  return doubled;  // @twice_return
}

extern "C" __global__ void diverge(const float* x, float* y, int trouble) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;  // @first
  float v = x[i];  // @load

  if (threadIdx.x % 2 == 0) {  // @branch
    v = twice(v);  // @even
    v += 1;  // @after_twice
  } else {
    v = -v;  // @odd
  }
  assert(trouble != 2 || i != 333);  // @assert
  float* target = trouble == 1 && i == 777 ? (float*)16 : y + i;
  *target = v;  // @fault
  __syncthreads();
}
"""
BLOCKS, THREADS = 4096, 256


def with_cupy(x, y, trouble):
    cupy.RawKernel(SOURCE, "diverge")((BLOCKS,), (THREADS,), (x, y, trouble))


def with_cuda_core(x, y, trouble, **options):
    from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch

    device = Device()
    device.set_current()
    program = Program(SOURCE, "c++", ProgramOptions(arch=f"sm_{device.arch}", **options))
    kernel = program.compile("cubin").get_kernel("diverge")
    # Any temporary source file goes with the program, before the launch.
    del program
    gc.collect()
    shape = LaunchConfig(grid=BLOCKS, block=THREADS)
    launch(device.default_stream, shape, kernel, x.data.ptr, y.data.ptr, trouble)
    device.sync()


library, scenario = sys.argv[1:]
x = cupy.arange(BLOCKS * THREADS, dtype=cupy.float32)
y = cupy.zeros_like(x)
trouble = cupy.int32(["clean", "fault", "assert"].index(scenario))
if library == "cupy":
    with_cupy(x, y, trouble)
else:
    with_cuda_core(x, y, trouble, **({"lineinfo": True} if library == "core-lineinfo" else {}))
# Right after the launch, this loads libraries and compiles a kernel of CuPy's own.
print("result", (y[2:4] + 0).get().tolist())
print("changed", (y.get() == -0.25).nonzero()[0].tolist())
