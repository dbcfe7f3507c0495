"""Waits for a line of input, and then compiles a kernel string. Needs no GPU."""

import sys

KERNEL = r"""
extern "C" __global__ void later(float* y) {
  y[threadIdx.x] = 7;  // @kernel
}
"""


def wait(reason):
    print("waiting", flush=True)
    sys.stdin.readline()  # @wait


def with_bindings():
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(KERNEL.encode(), b"later.cu", 0, [], [])
    nvrtc.nvrtcCompileProgram(program, 1, [b"-arch=sm_90"])
    binary = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, binary)
    return binary


def with_cupy():
    from cuda.bindings import nvrtc

    nvrtc.nvrtcVersion()
    from cupy_backends.cuda.libs import nvrtc as cupys

    program = cupys.createProgram(KERNEL, "later.cu", [], [])
    cupys.compileProgram(program, ["-arch=sm_90"])
    return cupys.getCUBIN(program)


wait("for a debugger")
binary = with_cupy() if sys.argv[1:] == ["cupy"] else with_bindings()
print("debug build" if b".debug_info" in binary else "plain build", flush=True)
