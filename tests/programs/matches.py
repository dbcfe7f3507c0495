"""A kernel with loops and divergence, for conditions. The argument is the library."""

import sys

import cupy

SOURCE = r"""
struct Pair { int index; float weight; };

__device__ int triple(int value) {  // @head
  int tripled = value * 3;  // @called
  return tripled;  // @returned
}

extern "C" __global__ void walk(const float* x, int* y) {
  int i = (blockIdx.x * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  int total = 0;
  float v = x[i];  // @load
  Pair pair = {i, v};  // @pair
  for (int k = 0; k < i % 4; k++) {  // @loop
    total += triple(k + i);  // @body
  }
  if (i % 2)
    total += 1;  // @odd
  else
    total += 2;  // @even
  // @comment
  y[i] = total + pair.index - i + (v > 1e9f);  // @store
}
"""
GRID, BLOCK = (3,), (10, 7)

values = [float(i) for i in range(210)]
values[0] = 1e-40
x = cupy.asarray(values, dtype=cupy.float32)
y = cupy.empty(210, dtype=cupy.int32)
if sys.argv[1] == "cupy":
    cupy.RawKernel(SOURCE, "walk")(GRID, BLOCK, (x, y))
else:
    from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch

    device = Device()
    device.set_current()
    program = Program(SOURCE, "c++", ProgramOptions(arch=f"sm_{device.arch}"))
    kernel = program.compile("cubin").get_kernel("walk")
    shape = LaunchConfig(grid=GRID, block=BLOCK)
    launch(device.default_stream, shape, kernel, x.data.ptr, y.data.ptr)
    device.sync()
expected = [sum(3 * (k + i) for k in range(i % 4)) + 2 - i % 2 for i in range(210)]
assert y.get().tolist() == expected
