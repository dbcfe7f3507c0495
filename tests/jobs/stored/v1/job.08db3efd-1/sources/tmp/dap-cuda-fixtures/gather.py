"""A small CUDA program with a bug: one thread is given a pointer that leads nowhere."""

import ctypes
import sys
from typing import Any

KERNEL = r"""
__device__ float weigh(const float* source, float weight) {
  float value = *source;
  return value * weight;
}

extern "C" __global__ void gather(const float* input, float* output) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float* source = i == 96 ? nullptr : input + i;
  float weight = 0.5f * threadIdx.x;
  float result = weigh(source, weight);
  __syncthreads();
  output[i] = result;
}
"""
BLOCKS, THREADS = 4, 64


def check(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if status != 0:
        sys.exit(f"CUDA call failed: {status.name}")
    return values[0] if values else None


def compile_kernel(source: str, flags: list[bytes]) -> bytes:
    from cuda.bindings import nvrtc

    program = check(nvrtc.nvrtcCreateProgram(source.encode(), b"gather.cu", 0, [], []))
    check(nvrtc.nvrtcCompileProgram(program, len(flags), flags))
    binary = bytearray(check(nvrtc.nvrtcGetCUBINSize(program)))
    check(nvrtc.nvrtcGetCUBIN(program, binary))
    return bytes(binary)


def main(source: str = KERNEL, options: tuple[bytes, ...] = ()) -> None:
    from cuda.bindings import driver

    check(driver.cuInit(0))
    device = check(driver.cuDeviceGet(0))
    check(driver.cuCtxSetCurrent(check(driver.cuDevicePrimaryCtxRetain(device))))
    attributes = driver.CUdevice_attribute
    major, minor = (
        check(driver.cuDeviceGetAttribute(attribute, device))
        for attribute in (
            attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        )
    )

    binary = compile_kernel(source, [b"-arch=sm_%d%d" % (major, minor), *options])
    kernel = check(driver.cuModuleGetFunction(check(driver.cuModuleLoadData(binary)), b"gather"))

    count = BLOCKS * THREADS
    numbers = (ctypes.c_float * count)(*range(count))
    size = ctypes.sizeof(numbers)
    buffers = [check(driver.cuMemAlloc(size)) for _ in range(2)]
    check(driver.cuMemcpyHtoD(buffers[0], ctypes.addressof(numbers), size))
    arguments = tuple(map(int, buffers)), (ctypes.c_void_p, ctypes.c_void_p)
    check(driver.cuLaunchKernel(kernel, BLOCKS, 1, 1, THREADS, 1, 1, 0, 0, arguments, 0))
    check(driver.cuCtxSynchronize())


if __name__ == "__main__":
    if sys.argv[1:] == ["compile"]:
        compile_kernel(KERNEL, [b"-arch=sm_80"])
        sys.exit()
    main()
