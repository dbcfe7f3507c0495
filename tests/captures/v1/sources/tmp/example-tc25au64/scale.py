"""Launches a kernel thrice, with the driver alone. `direct` puts no pointer in its data."""

import ctypes
import struct
import sys
from ctypes import byref, c_size_t, c_void_p

from cuda.bindings import nvrtc

SOURCE = """
__constant__ float factor = 1;
extern "C" __global__ void scale(float** rows, float* out, int n) {
    int i = threadIdx.x;
    float x = rows ? rows[0][i] : out[i];
    if (i < n) out[i] = x * factor;  // @store
}
"""
driver = ctypes.CDLL("libcuda.so.1")


def new(name, *arguments):
    result = c_void_p()
    assert getattr(driver, name)(byref(result), *arguments) == 0, name
    return result


def upload(data, address=None):
    address = address or new("cuMemAlloc_v2", c_size_t(len(data)))
    assert driver.cuMemcpyHtoD_v2(address, data, c_size_t(len(data))) == 0
    return address


driver.cuInit(0)
driver.cuCtxSetCurrent(new("cuDevicePrimaryCtxRetain", 0))
major, minor = (new("cuDeviceGetAttribute", each, 0).value or 0 for each in (75, 76))
_, program = nvrtc.nvrtcCreateProgram(SOURCE.encode(), b"scale.cu", 0, [], [])
nvrtc.nvrtcCompileProgram(program, 1, [b"-arch=sm_%d%d" % (major, minor)])
image = b" " * nvrtc.nvrtcGetCUBINSize(program)[1]
nvrtc.nvrtcGetCUBIN(program, image)
module = new("cuModuleLoadData", image)
kernel = new("cuModuleGetFunction", module, b"scale")
factor = new("cuModuleGetGlobal_v2", byref(c_size_t()), module, b"factor")

numbers = struct.pack("32f", *range(32))
row, unrelated, out = upload(numbers), upload(b"not for a bug report"[::-1]), upload(numbers)
rows = c_void_p() if "direct" in sys.argv else upload(struct.pack("Q", row.value))
values = rows, out, ctypes.c_int(30)
for number in (1, 2, 3):
    upload(struct.pack("f", number + 1), factor)
    pointers = (c_void_p * 3)(*map(ctypes.addressof, values))
    assert driver.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, None, pointers, None) == 0
    driver.cuMemcpyDtoH_v2(result := (ctypes.c_float * 32)(), out, c_size_t(128))
    print(result[7])
