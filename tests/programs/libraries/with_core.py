"""cuda.core, with its own debug option if an argument says so. `fault` makes it fault."""

import gc
import sys

import numpy

try:
    from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch
except ImportError:
    from cuda.core.experimental import Device, LaunchConfig, Program, ProgramOptions, launch

SOURCE = """
__device__ __noinline__ void store(int* place, int value) {
  *place = value;  // @store
}

extern "C" __global__ void fill(int* y) {
  int v = threadIdx.x + 100;
  store(y + threadIdx.x, v);  // @call
  __syncthreads();
  y[threadIdx.x] += v;
}
"""

device = Device()
device.set_current()
options = {name: True for name in ("debug", "lineinfo") if name in sys.argv}
if "named" in sys.argv:
    options["name"] = "named.cu"
program = Program(SOURCE, "c++", ProgramOptions(arch=f"sm_{device.arch}", **options))
kernel = program.compile("cubin").get_kernel("fill")
if "keep" not in sys.argv:
    del program
    gc.collect()
memory = device.allocate(128, stream=device.default_stream)
target = numpy.uint64(16 if "fault" in sys.argv else int(memory.handle))
launch(device.default_stream, LaunchConfig(grid=1, block=32), kernel, target)
device.sync()
