import re

import pytest
from cuda.bindings import nvrtc

from dap_cuda.cuda import faults
from dap_cuda.cuda.coordinates import parse_coordinates, summarise, to_mi
from dap_cuda.errors import UserError
from dap_cuda.gdb.records import Frame
from dap_cuda.inspection.data.text import tidy_type, tidy_value
from dap_cuda.jit.options import debug_options, nvcc_options, nvrtc_options
from dap_cuda.sources.naming import ASSERT_HOOK, tagged


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("block 3 thread 7", "block (3,0,0) thread (7,0,0)"),
        (" thread(5, 3) kernel 1 block 1,2,3 ", "kernel 1 block (1,2,3) thread (5,3,0)"),
        ("sm 1 warp 2 lane 3", "sm 1 warp 2 lane 3"),
    ],
)
def test_coordinates(text, expected):
    assert to_mi(parse_coordinates(text)) == expected


@pytest.mark.parametrize(
    "text", ["block", "block -1", "block 1,2,3,4", "lane 1,2", "sm 1 sm 2", "block 1\n-gdb-exit"]
)
def test_bad_coordinates(text):
    with pytest.raises(UserError):
        parse_coordinates(text)


def test_runs_are_folded_and_bounded():
    numbers = [(n, str(n)) for n in (5, 0, 1, 2, 7, 8, 20)]
    assert summarise(numbers, limit=3) == "0 to 2; 5; 7 to 8; and 1 more"


def test_fault_in_a_function_that_has_returned_gets_a_frame_with_no_variables():
    caller = Frame(0, 0x200, "kernel<float>", "/src/a.cu", 30)
    site = Frame(0, 0x100, "store(float*)", "a.cu", 4)
    stack = faults.at_fault_site([caller], site)
    assert [(each.level, each.line) for each in stack] == [(-1, 4), (0, 30)]


def test_calls_made_after_the_fault_are_dropped():
    frames = [Frame(0, 1, "later", "/src/a.cu", 9), Frame(1, 2, "k<float>", "/src/a.cu", 31)]
    (top,) = faults.at_fault_site(frames, Frame(0, 3, "void ns::k<float>(float*)", "a.cu", 30))
    assert (top.level, top.file, top.line) == (1, "/src/a.cu", 30)


@pytest.mark.parametrize(
    "report",
    [
        "cuCtxGetDevice returned CUDA_ERROR_INVALID_CONTEXT(CUresult=201): invalid device context",
        "cuGetProcAddress_v2 returned CUDA_ERROR_INVALID_VALUE(CUresult=1): invalid argument",
    ],
)
def test_start_up_probes_are_not_api_errors(report):
    assert faults.api_error(f"Cuda Driver API error detected: {report}") is None


def test_false_symbols_and_storage_noise_are_removed():
    value = '{p = 0x400 <k(int)+1024>, s = 0x10 "0x1 <a> b", f = 0x555555555149 <main>}'
    assert tidy_value(value) == '{p = 0x400, s = 0x10 "0x1 <a> b", f = 0x555555555149 <main>}'
    assert tidy_type("const @generic float * @parameter") == "const float *"


def compiled(text, options):
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"k.cu", 0, [], [])
    flags = [each.encode() for each in ["-arch=sm_90", *options]]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert (status, log.strip(b"\0 ")) == (0, b"")
    binary = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, binary)
    return binary


KERNEL = "__global__ void k(int* p) { int some_local = *p; assert(some_local); *p = 1; }"


@pytest.mark.parametrize(
    "options",
    [
        ["--dopt=on"],
        ["-dopt", "on"],
        ["-Xptxas=-O3"],
        ["-Xptxas", "-O3"],
        ["--ptxas-options=-O2,--warn-on-spills"],
        ["--generate-line-info", "-G"],
    ],
)
def test_debug_options_give_variables_and_no_warning(options):
    assert b"some_local" in compiled(tagged(KERNEL), nvrtc_options(options, "full"))


def test_a_kernels_shared_array_is_in_the_debug_information():
    text = "__global__ void k(int* p) { __shared__ int tile[8]; tile[*p] = 1; *p = tile[0]; }"
    # Its symbol, which is always there, ends in `4tile`.
    assert re.search(rb"(?<!4)tile\0", compiled(text, nvrtc_options([], "full")))


def test_other_options_are_kept():
    options = ["-DX=a b", "-Xptxas=-O3,-v", "-I/my -G"]
    assert debug_options(options, "full") == ["-DX=a b", "-Xptxas=-v", "-I/my -G", "-G"]


@pytest.mark.parametrize(
    ("options", "is_hooked"), [(["-G"], True), (["-G", "-DNDEBUG"], False), ([], False)]
)
def test_assert_hook_is_only_in_debug_builds_that_assert(options, is_hooked):
    text = "__global__ void k(int* p) { assert(*p); }"
    assert (ASSERT_HOOK.encode() in compiled(tagged(text), options)) == is_hooked


ONE_LINERS = """\
__device__ float a(float x) { return x; }
#if 0
__device__ float b(float x) { return x; }
#endif
/* one
   */ __device__ float c(float x) { return x; }
#define D __device__ float d(float x) { \\
  return x; }
#define SAME(...) __VA_ARGS__
SAME(
__device__ float e(float x) { return x; }
)
struct S { __device__ float f(float x) const { if (x) { return 1; } return __LINE__; } };
__device__ float g(float x) { return x; } __device__ float h(float x) { return x; }
static_assert(__LINE__ == 15, "the lines after them keep their numbers");
__global__ void k(float* y) {
  if (y) { y[0] = a(1) + c(1) + e(1) + S().f(y[1]) + g(1) + h(1); }
}
"""


def test_heads_of_one_line_functions_get_lines_of_their_own():
    text = tagged(ONE_LINERS, may_split=lambda line: True)
    assert re.findall(r"#line 1000+(\d+)", text) == ["1", "13", "14"]
    assert compiled(text, ["-G"])


def test_nvcc_keeps_what_stands_beside_a_flag_that_is_changed():
    options = nvcc_options(["-Xcompiler", "-O3", "-lineinfo -DN=1", "-Xptxas", "-O3"], "full")
    assert options == ["-Xcompiler", "-O0", "-DN=1", "-G", "-g"]
