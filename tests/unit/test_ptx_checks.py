"""What real NVRTC compiles, with checks added, run thread by thread."""

import functools
import math
import struct
from types import SimpleNamespace

import pytest
from cuda.bindings import nvrtc
from hypothesis import given, settings
from hypothesis import strategies as st

from dap_cuda.agent import checks_format
from dap_cuda.checks import nans
from dap_cuda.checks.reports import CheckedModule, KernelReport
from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.gdb.records import Frame
from dap_cuda.protocol.dap import Source
from dap_cuda.ptx.bounds import add_bounds
from dap_cuda.ptx.nans import EVENTS, add_nans
from dap_cuda.ptx.rewriting import FINDING, Rewriter
from dap_cuda.sources.compiled_lines import TEST
from tests.unit.ptx_machine import GLOBALS, Machine

TABLES, POOL = GLOBALS + (1 << 32), GLOBALS + (1 << 33)
SOURCE = """
__device__ __noinline__ float fetch(const float* from, int at) { return from[at]; }
extern "C" {
__global__ void direct(const float* x, float* y, int at) { y[0] = x[at]; }
__global__ void called(const float* x, float* y, int at) { y[0] = fetch(x, at); }
__global__ void chosen(const float* x, float* y, int at) { y[0] = (at == 999 ? y : x)[at]; }
__global__ void walked(const float* x, float* y, int at) {
    for (; at > 0; at--) x++;
    y[0] = x[at];
}
__global__ void relative(const float* x, float* y, int at) { y[0] = (y + (x - y))[at]; }
__global__ void from_end(const float* x, float* y, int n) { y[0] = fetch(x + n, -1); }
__global__ void ratio(const float* x, float* y, int keeps) {
    float share = x[0] / x[1];
    y[0] = keeps ? share + 1 : fmaxf(share, 0);
}
__global__ void root(const float* x, float* y, int) {
    float wasted = fmaxf(x[0] / x[0], 0);
    float length = sqrtf(x[1]);
    y[0] = length + wasted;
}
}
"""
LEVELS = ["-G", "-lineinfo"]
RATIO = SOURCE.splitlines().index("    float share = x[0] / x[1];") + 1


@functools.cache
def checked(level, check):
    _, program = nvrtc.nvrtcCreateProgram(SOURCE.encode(), b"kernels.cu", 0, [], [])
    assert not nvrtc.nvrtcCompileProgram(program, 2, [level.encode(), b"-arch=compute_90"])[0]
    nvrtc.nvrtcGetPTX(program, ptx := bytearray(nvrtc.nvrtcGetPTXSize(program)[1]))
    rewriter = Rewriter(ptx[:-1].decode(), 1)
    if check == "bounds":
        add_bounds(rewriter, TABLES, checks_format.POOLED_AT, checks_format.WHOLE_AT, TEST)
    else:
        add_nans(rewriter)
    return rewriter.finish(), rewriter.sites


def run(level, check, kernel, arrays, number, values=(), threads=1):
    """The first two arrays are the arguments. Returns the findings, and the machine."""
    ptx, sites = checked(level, check)
    found = []

    def on_trap():
        site, *words = struct.unpack("<I4xQQ", machine.read(machine.symbols[FINDING], 24))
        found.append((sites[site], *words))
        machine.write(machine.symbols[FINDING], bytes(4))

    machine = Machine(ptx, on_trap)
    machine.write(TABLES, struct.pack("<II", len(arrays), 1))
    rows = [checks_format.ARRAY.pack(*each) for each in sorted(arrays)]
    machine.write(TABLES + checks_format.POOLED_AT, b"".join(rows))
    whole = checks_format.ARRAY.pack(POOL, POOL + (1 << 20), POOL + (1 << 20), 1, 0)
    machine.write(TABLES + checks_format.WHOLE_AT, whole)
    machine.write(arrays[0][0], struct.pack(f"<{len(values)}f", *values))
    machine.launch(kernel, threads, arrays[0][0], arrays[1][0], number)
    return found, machine


def packed(length, freed=0):
    """`x`, with neighbours on both sides, as in a pool."""
    start, limit = POOL + 512, POOL + 512 + math.ceil(length / 128) * 512
    x, y = (start, start + 4 * length, limit, 1, freed), (limit, limit + 512, limit + 512, 1, 0)
    return [x, y, (POOL, start, start, 1, 0)]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("kernel", ["direct", "chosen", "walked"])
@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.sampled_from([1, 5, 127, 128, 129]), st.integers(-2, 1), st.booleans())
def test_an_access_is_found_just_if_it_is_outside(level, kernel, length, step, is_from_end):
    at, arrays = length * is_from_end + step, packed(length)
    found, machine = run(level, "bounds", kernel, arrays, at, range(1, length + 1), threads=2)
    if 0 <= at < length:
        assert (found, machine.read(arrays[1][0], 4)) == ([], struct.pack("<f", at + 1))
    else:
        ((site, address, entry),) = found
        assert (site.detail.verb, address) == ("read", arrays[0][0] + 4 * at)
        assert checks_format.ARRAY.unpack(machine.read(entry, 32)) == arrays[0]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("length", [100, 128])
def test_through_calls_and_differences(level, length):
    arrays = packed(length)
    for kernel, number in (("called", length - 1), ("relative", 0), ("from_end", length)):
        assert run(level, "bounds", kernel, arrays, number)[0] == [], kernel
    assert len(run(level, "bounds", "called", arrays, length)[0]) == 1


@pytest.mark.parametrize("level", LEVELS)
def test_a_freed_array(level):
    assert len(run(level, "bounds", "direct", packed(8, freed=2), 3)[0]) == 1


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    ("values", "keeps", "kind"),
    [((0, 0), 1, "made"), ((math.nan, 1), 1, "read"), ((0, 0), 0, None), ((1, 0), 1, None)],
)
def test_only_a_nan_that_is_stored_stops(level, values, keeps, kind):
    found, machine = run(level, "nan", "ratio", packed(2), keeps, values)
    assert len(found) == bool(kind)
    if kind:
        events, sites = machine.symbols[EVENTS], checked(level, "nan")[1]
        rows = {at for at in machine.bytes if 0 <= at - events < 1 << 20 and not at % 64}
        (site,) = [sites[struct.unpack("<I", machine.read(at + 12, 4))[0]] for at in rows]
        assert (site.detail.kind, site.instruction.places[-1][1]) == (kind, RATIO)


@pytest.mark.parametrize("level", LEVELS)
async def test_the_nan_that_is_named_is_not_one_that_was_thrown_away(level, monkeypatch):
    ((site, *words),), machine = run(level, "nan", "root", packed(2), 0, (0, -4))
    monkeypatch.setattr(nans, "symbol_address", lambda path, name: machine.symbols[name])

    async def read_exactly(location, count):
        return machine.read(location.address, count)

    def locate(file, line):
        return SimpleNamespace(source=Source("kernels.cu", "/kernels.cu"), line=line)

    report = KernelReport(
        CheckedModule(checked(level, "nan")[1], {1: "/kernels.cu"}, is_triton=False),
        *("", site, tuple(words), GpuKey(0, (0, 0, 0), (0, 0, 0))),
        SimpleNamespace(block_dim=(1, 1, 1), grid_dim=(1, 1, 1)),
        [Frame(0, 0, "root", "/kernels.cu", 0)],
        SimpleNamespace(locate=locate, program_at=lambda file: None),
        SimpleNamespace(read_exactly=read_exactly),
    )
    fault = await nans.explain(report, None)
    assert fault.site.line == SOURCE.splitlines().index("    float length = sqrtf(x[1]);") + 1
    assert "(-4)`" in fault.explanation


def test_a_cubin_from_cupy_is_known_again_in_memory():
    from cupy.cuda import compiler

    cubin, _ = compiler._NVRTCProgram(SOURCE, method="cubin").compile(("-arch=sm_90", "-G"))
    assert checks_format.ptx_name(cubin + b"\0 and more") == checks_format.ptx_name(cubin)
