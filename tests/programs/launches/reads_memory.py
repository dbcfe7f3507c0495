"""Launches a kernel and a graph on `recording_driver.c`, at argv[1], with the rows in argv[2]."""

import ctypes
import sys
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path

from cuda.bindings import nvrtc

SOURCE = """
extern "C" __global__ void scale(float* x) {
    x[threadIdx.x] *= 2;  // @store
}
"""
_, program = nvrtc.nvrtcCreateProgram(SOURCE.encode(), b"scale.cu", 0, [], [])
nvrtc.nvrtcCompileProgram(program, 1, [b"-arch=sm_90"])
nvrtc.nvrtcGetCUBIN(program, image := b" " * nvrtc.nvrtcGetCUBINSize(program)[1])

driver, rows = ctypes.CDLL(sys.argv[1]), Path(sys.argv[2]).read_bytes()
driver.cuInit(0)
ctypes.memmove((ctypes.c_char * 4096).in_dll(driver, "rows"), rows, len(rows))
c_size_t.in_dll(driver, "row_bytes").value = len(rows)
driver.cuModuleLoadData(byref(module := c_void_p()), image)
driver.cuModuleGetFunction(byref(kernel := c_void_p()), module, b"scale")


def allocate(function, size):
    function(byref(address := c_void_p()), c_size_t(size), None)
    return address.value


def launch(argument):
    values = (c_void_p * 1)(ctypes.addressof(pointer := c_void_p(argument)))
    driver.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, None, values, None)
    return pointer


# The shim sees only the others being made.
given = allocate(driver.cuMemAllocAsync, 100)
pool, freed, plain = (allocate(driver.cuMemAlloc_v2, each) for each in (1024, 200, 300))
driver.cuMemFree_v2(c_void_p(freed))
pools = __import__("_dap_cuda_agent.libraries.pools", fromlist=["pools"])
pools.use_given([(pool, pool + 10, pool + 512), (pool + 512, pool + 532, pool + 1024)])
for argument in (given + 8, pool + 4, pool + 100):
    launch(argument)
ctypes.c_int.in_dll(driver, "capturing").value = 1
launch(pool)
ctypes.c_int.in_dll(driver, "capturing").value = 0
for _ in range(2):
    driver.cuGraphLaunch(None, None)
driver.cuGraphLaunch(None, None)  # @last
