"""What real NVRTC compiles, with the code of data breakpoints added, run thread by thread."""

import functools
import os
import struct

import pytest
from cuda.bindings import nvrtc

from dap_cuda.breakpoints.gpu_data import Span
from dap_cuda.gdb.locate import find_debugger, tool_path
from dap_cuda.jit.assembling import Assembler
from dap_cuda.launches.arguments import Pointer, pointers_of
from dap_cuda.launches.changes import Change
from dap_cuda.ptx.rewriting import FINDING, Rewriter
from dap_cuda.ptx.writes import OLD, add_writes
from dap_cuda.sources.compiled_lines import TEST
from tests.unit.ptx_machine import GLOBALS, Machine

ARRAY, VARIABLE = GLOBALS + (1 << 33), "dapcuda_launch"
SOURCE = """
typedef short Small;
__device__ __noinline__ void put(int* to, int value) { *to = value; }
extern "C" {
__global__ void direct(int* x) { x[threadIdx.x] = 10 + threadIdx.x; }
__global__ void called(int* x) { put(x + threadIdx.x, 10 + threadIdx.x); }
__global__ void paired(int2* x) { if (threadIdx.x == 1) x[1] = make_int2(12, 13); }
__global__ void added(int* x) { x[8 + threadIdx.x] = atomicAdd(x + 2, 3); }
__global__ void typed(int n, const Small* __restrict__ a, double** b, void* c, float4* d) {
    *b = 0;
}
}
"""
LEVELS = ["-G", "-lineinfo"]


@functools.cache
def watching(level, declared=""):
    _, program = nvrtc.nvrtcCreateProgram((declared + SOURCE).encode(), b"kernels.cu", 0, [], [])
    assert not nvrtc.nvrtcCompileProgram(program, 2, [level.encode(), b"-arch=compute_90"])[0]
    nvrtc.nvrtcGetPTX(program, ptx := bytearray(nvrtc.nvrtcGetPTXSize(program)[1]))
    add_writes(rewriter := Rewriter(ptx[:-1].decode(), 1), VARIABLE, 4, TEST)
    return rewriter.finish()


def run(level, kernel):
    """Element 2 is watched, and holds 7. Returns its old and new values, and all at the end."""
    stops = []

    def on_trap():
        start, _ = struct.unpack("<QQ", machine.read(machine.symbols[FINDING] + 8, 16))
        old = machine.read(machine.symbols[OLD] + ARRAY + 8 - start, 4)
        stops.append(struct.unpack("<ii", old + machine.read(ARRAY + 8, 4)))
        machine.write(machine.symbols[FINDING], bytes(4))

    machine = Machine(watching(level).replace(".visible .global", ".global"), on_trap)
    machine.write(machine.symbols[VARIABLE] + 48, struct.pack("<QQ", ARRAY + 8, ARRAY + 12))
    machine.write(ARRAY + 8, struct.pack("<i", 7))
    machine.launch(kernel, 4, ARRAY)
    return stops, struct.unpack("<12i", machine.read(ARRAY, 48))


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("kernel", ["direct", "called"])
def test_only_the_watched_store_stops(level, kernel):
    stops, array = run(level, kernel)
    assert (stops, array[:4]) == ([(7, 12)], (10, 11, 12, 13))


def test_a_vector_that_covers_it_stops():
    assert run("-lineinfo", "paired")[0] == [(7, 12)]


@pytest.mark.parametrize("level", LEVELS)
def test_an_atomic_is_made_once(level):
    stops, array = run(level, "added")
    assert stops == [(7, 10), (10, 13), (13, 16), (16, 19)]
    assert array[8:] == (7, 10, 13, 16)


@pytest.mark.parametrize("declared", ["", f"__device__ unsigned long long {VARIABLE}[10];"])
@pytest.mark.parametrize("level", LEVELS)
def test_it_assembles_and_has_the_arguments(level, declared, tmp_path):
    tools = os.pathsep.join([tool_path(find_debugger()), os.environ["PATH"]])
    cubin = Assembler(tmp_path, tools).cubin_of(watching(level, declared), 90)
    assert VARIABLE.encode() in cubin
    if level == "-G":
        expected = {"a": Pointer(1, "int16", 2), "b": Pointer(2, "", 8), "d": Pointer(4, "", 16)}
        assert pointers_of("typed", "", cubin) == expected


def test_an_element_of_numbas_array():
    words = [5, 0, 0, 0, 4, ARRAY, 3, 10, 4, 12]
    parameters = [(8 * at, struct.pack("<q", each)) for at, each in enumerate(words)]
    assert Pointer(1, "int32", 4, 2).place((2, 5), parameters) == (40, 2 * 4 + 5 * 12)


@pytest.mark.parametrize(
    ("span", "offset", "old", "new", "said"),
    [
        (Span("x[3]", 0, 4, "float32"), 0, "0000803f", "cdcccc3d", "x[3] changed from 1 to 0.1"),
        (
            Span("x", 0, 12, "bfloat16", (2, 3)),
            6,
            "0000803f",
            "00000040",
            "x[1, 1] changed from 1 to 2",
        ),
        (Span("n", 0, 1, "int8"), 0, "ff", "ff", "n was written, and stays -1"),
        (Span("s", 0, 8, ""), 2, "0100", "0200", "s + 2 bytes changed from 0x0001 to 0x0002"),
    ],
)
def test_a_change_in_words(span, offset, old, new, said):
    assert str(Change(None, span, offset, bytes.fromhex(old), bytes.fromhex(new))) == said
