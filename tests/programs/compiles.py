"""Compiles kernel strings with real NVRTC, and prints what each binary holds. Needs no GPU."""

import re
import sys
import threading

from cuda.bindings import nvrtc

MINE = r"""
extern "C" __global__ void mine(float* y) {
  float marker_variable = y[threadIdx.x];  // @mine
  y[threadIdx.x] = marker_variable * 2;  // @doubled
}
"""
UNUSED = """
extern "C" __global__ void unused(float* y) {
  y[0] = 1;  // @unused
}
"""
# Stands for a library's own kernel: no literal of the project holds it.
FOREIGN = "} ;2 = ]0[y { )y *taolf(ngierof diov __labolg__"[::-1]


def create(source):
    status, program = nvrtc.nvrtcCreateProgram(source.encode(), b"default_program", 0, [], [])
    assert status == 0
    return program


def finish(label, program, options=()):
    flags = [b"-arch=sm_90", *(option.encode() for option in options)]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    assert status == 0, status
    binary = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, binary)
    nvrtc.nvrtcDestroyProgram(program)
    report(label, binary)


def report(label, binary):
    level = "full" if b".debug_info" in binary else "lines" if b".debug_line" in binary else "none"
    name = re.search(rb"dapcuda1_\w{16}\.cu", binary)
    level += "+guard" * (b"__dapcuda_vote" in binary)
    sys.stdout.write(f"{label} {level} {name[0].decode() if name else 'untagged'}\n")


if sys.argv[1] == "interleaved":  # @python_line
    mine, foreign = create(MINE), create(FOREIGN)
    finish("mine", mine, sys.argv[2:])
    finish("library's", foreign)
    finish("reused", create(FOREIGN))
elif sys.argv[1] == "threads":
    workers = [threading.Thread(target=lambda: finish("mine", create(MINE))) for _ in range(4)]
    for worker in workers:
        worker.start()
elif sys.argv[1] == "jitify":
    nvrtc.nvrtcVersion()  # This loads NVRTC, which the next import needs.
    from cupy.cuda import jitify

    text = f'#include <limits>\n#include "missing.h"\n{MINE}'
    name, _, headers, names = jitify.jitify(f"k.cu\n{text}", ("-arch=compute_90",))
    text = text.replace('#include "missing.h"', "")
    encoded = [
        [each if isinstance(each, bytes) else each.encode() for each in part]
        for part in (headers, names)
    ]
    finish("mine", nvrtc.nvrtcCreateProgram(text.encode(), b"k.cu", len(names), *encoded)[1])
elif sys.argv[1] == "core":
    from cuda.core import Program, ProgramOptions, utils

    cache = {"cache": utils.FileStreamProgramCache(sys.argv[2])} if sys.argv[2:] else {}
    program = Program(MINE, "c++", ProgramOptions(arch="sm_90"))
    report("mine", bytes(program.compile("cubin", **cache).code))
