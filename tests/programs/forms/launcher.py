"""Compiles with cuda.bindings, and launches one warp if there is a GPU."""

import ctypes
import os
import re

from cuda.bindings import driver, nvrtc


def check(result):
    status, *values = result
    assert status == 0, status
    return values[0] if values else None


HAS_GPU = os.path.exists("/dev/nvidiactl")
ARCH = 90
if HAS_GPU:
    check(driver.cuInit(0))
    check(driver.cuCtxSetCurrent(check(driver.cuDevicePrimaryCtxRetain(0))))
    major, minor = (
        check(driver.cuDeviceGetAttribute(driver.CUdevice_attribute(number), 0))
        for number in (75, 76)
    )
    ARCH = 10 * major + minor


def run(source, *options, headers=None, threads=32):
    texts = [each.encode() for each in (headers or {}).values()]
    names = [each.encode() for each in headers or {}]
    program = check(
        nvrtc.nvrtcCreateProgram(source.encode(), b"default_program", len(names), texts, names)
    )
    flags = [b"-arch=sm_%d" % ARCH, *map(str.encode, options)]
    if nvrtc.nvrtcCompileProgram(program, len(flags), flags)[0] != 0:
        log = bytearray(check(nvrtc.nvrtcGetProgramLogSize(program)))
        check(nvrtc.nvrtcGetProgramLog(program, log))
        raise RuntimeError(log.decode())
    binary = bytearray(check(nvrtc.nvrtcGetCUBINSize(program)))
    check(nvrtc.nvrtcGetCUBIN(program, binary))
    if HAS_GPU:
        launch(bytes(binary), re.search(r"_ void (\w+)", source)[1], threads)


def launch(binary, name, threads=32):
    kernel = check(
        driver.cuModuleGetFunction(check(driver.cuModuleLoadData(binary)), name.encode())
    )
    arguments = (int(check(driver.cuMemAlloc(1 << 16))),), (ctypes.c_void_p,)
    print(driver.cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, 0, arguments, 0)[0].name)
    check(driver.cuCtxSynchronize())
