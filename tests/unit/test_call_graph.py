"""What calls lead to, in what the real compiler makes for each architecture."""

import pytest

from dap_cuda.debuginfo.library_code import is_library_code
from dap_cuda.demo.gather import compile_kernel
from dap_cuda.gdb.call_graph import summarise
from tests.unit.test_sass_compiled import PARAMETERS

SOURCE = """
__device__ int straight(int* p) { return *p > 2 ? *p : 7; }
__device__ int looping(int* p) { while (*p < 9) *p += 2; return *p; }
extern "C" __device__ int unmangled(int* p) { while (*p < 9) *p += 3; return *p; }
__device__ int meeting(int* p) { __syncthreads(); return *p; }
__device__ int counting(int* p) { return __syncthreads_count(*p); }
__device__ int named(int* p) { asm volatile("bar.sync %0, 64;" :: "r"(*p)); return 0; }
__device__ int deep(int* p) { return straight(p) + meeting(p); }
__device__ int recursive(int* p) { return *p ? recursive(p + 1) : 0; }
__device__ int through_pointer(int* p) { return (*(int(**)())p)(); }
"""
# A statement, and whether a call in it may wait, polls, and prints.
CASES = {
    "straight(p)": (False, False, False),
    "recursive(p)": (False, False, False),
    "sinf(*p) + powf(*p, 1.5f) + *p / 3.0": (False, False, False),
    "atomicAdd(p, 1) + __shfl_down_sync(~0u, *p, 1)": (False, False, False),
    "atomicCAS(p, 0, 1)": (False, True, False),
    'printf("x")': (False, False, True),
    **dict.fromkeys(
        [
            f"{each}(p)"
            for each in ["looping", "unmangled", "meeting", "named", "deep", "through_pointer"]
        ],
        (True, False, False),
    ),
    "counting(p)": (True, False, False),
}


@pytest.mark.parametrize("architecture", PARAMETERS)
def test_calls_that_can_wait_are_told_from_those_that_end(architecture, tmp_path):
    kernels = (
        f'extern "C" __global__ void k{number}(int* p) {{ *p = {each}; }}\n'
        for number, each in enumerate(CASES)
    )
    module = tmp_path / "module"
    module.write_bytes(
        compile_kernel(SOURCE + "".join(kernels), [b"-arch=sm_%d" % architecture, b"-G"])
    )
    found = {}
    for number, statement in enumerate(CASES):
        *_, has_loop, calls = summarise(str(module), f".text.k{number}")
        assert calls
        assert not has_loop
        found[statement] = tuple(map(any, zip(*(each[2:] for each in calls), strict=True)))
    assert found == CASES


def test_a_module_that_cannot_be_read_gives_no_answer(tmp_path):
    (tmp_path / "module").write_text("not ELF")
    assert summarise(str(tmp_path / "module"), ".text.k") is None
    assert summarise(str(tmp_path / "gone"), ".text.k") is None


def test_library_code():
    theirs = [
        "/usr/include/c++/13/bits/stl_vector.h",
        "/usr/local/cuda/bin/../targets/x86_64-linux/include/cccl/cuda/std/array",
        "/usr/local/cuda-12.8/include/cooperative_groups.h",
        "/env/x86_64-conda-linux-gnu/include/c++/14/vector",
        "/env/lib/python3.12/site-packages/torch/include/c10/util/Half.h",
        "/tmp/tmpxft_0001_00000000-6_a.cudafe1.stub.c",
        "__nv_nvrtc_builtin_header.h",
    ]
    mine = ["/home/me/project/include/tile.cuh", "/src/cuda/kernel.cu", "cuda/kernel.cu", "a.cu"]
    assert [each for each in theirs + mine if is_library_code(each)] == theirs
