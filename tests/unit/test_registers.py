"""Against real NVRTC, and its PTX."""

import re
import shutil
import subprocess

import pytest
from cuda.bindings import nvrtc

from dap_cuda.jit.registers import limited, limited_ptx

NAMES = [f"a{k}" for k in range(100)]
WIDE = (
    'extern "C" __global__ void %s wide(const float* x, float* y) {'
    + "".join(f"float {name} = x[threadIdx.x + {k}];" for k, name in enumerate(NAMES))
    + f"y[threadIdx.x] = {'+'.join(NAMES)}; }}"
)
WGMMA = (
    '__global__ void w(float* d, long a) { asm volatile("wgmma.mma_async.sync.aligned.m64n256k16'
    f'.f32.f16.f16 {{{",".join(f"%{n}" for n in range(128))}}}, %128, %128, 1, 1, 1, 0, 0;" : '
    + ",".join(f'"+f"(d[{n}])' for n in range(128))
    + ' : "l"(a)); }'
)


def compiled(text, options):
    """The registers that it takes, if it was assembled, and its PTX."""
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"k.cu", 0, [], [])
    flags = [each.encode() for each in ("-G", "-Xptxas=-v", *options)]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    nvrtc.nvrtcGetProgramLog(program, log := bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1]))
    assert not status, log
    assert b"warning" not in log
    nvrtc.nvrtcGetPTX(program, ptx := bytearray(nvrtc.nvrtcGetPTXSize(program)[1]))
    return max(map(int, re.findall(rb"Used (\d+) reg", log)), default=None), ptx.decode()[:-1]


@pytest.mark.parametrize(
    ("options", "most"),
    [
        (["-arch=sm_90"], 64),
        (["-arch=sm_90a"], 64),
        (["-arch=sm_90", "--maxrregcount=128"], 64),
        (["-arch=sm_90", "-maxrregcount=40"], 40),
        (["-arch=sm_90", "-Xptxas=-maxrregcount=100"], 64),
    ],
)
def test_a_debug_build_fits_a_full_block(options, most):
    assert compiled(WIDE % "", options[:1])[0] > 64
    assert compiled(WIDE % "", limited(options, [WIDE]))[0] == most


def test_the_limit_as_an_argument_of_its_own():
    assert limited(["-maxrregcount", "200", "-O0"], []) == ["-maxrregcount", "64", "-O0"]


def test_what_needs_more_still_compiles():
    assert compiled(WGMMA, limited(["-arch=sm_90a"], [WGMMA]))[0] > 128
    assert limited([], ["#include <cutlass/cutlass.h>"], "8.0;9.0a") == []
    assert limited(["--device-c"], [WIDE]) == ["--device-c"]


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("bounds", ["", "__launch_bounds__(128)"])
def test_ptx_for_the_driver(tmp_path, bounds):
    _, ptx = compiled(WIDE % bounds, ["-arch=compute_90"])
    assert len(limited_ptx(ptx)) == len(ptx)
    # This nvcc may be older than NVRTC.
    (path := tmp_path / "k.ptx").write_text(
        re.sub(r"\.version \S+", ".version 8.0", limited_ptx(ptx))
    )
    command = ["nvcc", "-arch=sm_90", "-cubin", "-G", "-Xptxas=-v", path]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert (int(re.search(r"Used (\d+) reg", log)[1]) > 64) == bool(bounds)
