"""One kernel string, compiled with an option that sets a macro, and without it."""

import cupy

KERNEL = r"""
#ifndef STEP
#define STEP 1
#endif
#ifdef WIDE
#define WIDTH 64
#else
#define WIDTH 32
#endif
extern "C" __global__ void fill(int* out) {
  int i = threadIdx.x;
  out[i] = i * STEP + WIDTH;  // @fill
}
"""
out = cupy.zeros(32, "int32")
for options in (("-DSTEP=(2+1)", "-DWIDE"), ()):
    cupy.RawKernel(KERNEL, "fill", options)((1,), (32,), (out,))
    print(out[1])
