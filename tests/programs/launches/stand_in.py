"""Compiles a kernel with NVRTC, and launches it on the stand-in for the driver, at argv[1].

For each launch it prints the file that the module came from, which is empty for its own.
"""

import ctypes
import shutil
import sys

import numpy
from cuda.bindings import nvrtc

SOURCE = """
namespace { __device__ int step; }
template <typename T> __global__ void scale(T* x) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    x[i] *= FACTOR + step++;  // @store
}
"""
_, program = nvrtc.nvrtcCreateProgram(SOURCE.encode(), b"scale.cu", 0, [], [])
nvrtc.nvrtcAddNameExpression(program, b"scale<float>")
form = sys.argv[2]
target = b"-arch=sm_90" if form == "CUBIN" else b"--gpu-architecture=compute_80"
nvrtc.nvrtcCompileProgram(program, 2, [target, b"-DFACTOR=3"])
image = b" " * getattr(nvrtc, f"nvrtcGet{form}Size")(program)[1]
getattr(nvrtc, f"nvrtcGet{form}")(program, image)


class OnGpu:
    dtype = numpy.dtype("float32")

    def __init__(self):
        self.__cuda_array_interface__ = {"shape": (4, 8), "data": (1 << 40, False)}


out, on_host = OnGpu(), numpy.zeros(3)
with open(f"{sys.argv[3]}/own", "wb") as own:
    own.write(image)
driver = ctypes.CDLL(sys.argv[1])
driver.cuInit(0)
driver.cuModuleLoadData(ctypes.byref(module := ctypes.c_void_p()), image)
driver.cuModuleGetFunction(ctypes.byref(kernel := ctypes.c_void_p()), module, b"_Z5scaleIfEvPT_")
for number in range(1, 7):
    driver.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, None, None, None)
    file = (ctypes.c_char * 4096).in_dll(driver, "launched_file").value.decode()
    if file:
        shutil.copy(file, f"{sys.argv[3]}/{number}.cubin")
    print(file.rpartition("/")[2] or "own")  # @launched
