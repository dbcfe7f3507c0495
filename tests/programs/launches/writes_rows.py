"""Launches a kernel on the stand-in for the driver, at argv[1], which runs nothing.

So it adds the rows itself, as the shim would, from a file for each launch in argv[2].
"""

import ctypes
import sys
import time
from pathlib import Path

from cuda.bindings import nvrtc

SOURCE = """
#define NEXT i++
extern "C" __global__ void scale(float* x) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;  // @first
    float value = x[i];  // @load
    x[i] = 2 * value;  // @store
}
"""
_, program = nvrtc.nvrtcCreateProgram(SOURCE.encode(), b"scale.cu", 0, [], [])
nvrtc.nvrtcCompileProgram(program, 1, [b"-arch=sm_90"])
nvrtc.nvrtcGetCUBIN(program, image := b" " * nvrtc.nvrtcGetCUBINSize(program)[1])

driver = ctypes.CDLL(sys.argv[1])
driver.cuInit(0)
driver.cuModuleLoadData(ctypes.byref(module := ctypes.c_void_p()), image)
driver.cuModuleGetFunction(ctypes.byref(kernel := ctypes.c_void_p()), module, b"scale")
for number in (1, 2, 3):
    driver.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, None, None, None)
    build = (ctypes.c_char * 4096).in_dll(driver, "launched_file").value.decode()
    if build and (given := Path(sys.argv[2], str(number))).exists():
        with Path(build).with_name("rows").open("ab") as rows:
            rows.write(given.read_bytes())
    print(Path(build).name or "own", flush=True)  # @launched
time.sleep(60 * (sys.argv[3:] == ["hang"]))
