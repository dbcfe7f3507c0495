"""What NVRTC makes of `record:` logpoints, run in an interpreter, and read back as rows."""

import re
import struct
from pathlib import Path

import numpy
import pytest
from cuda.bindings import nvrtc
from cuda.pathfinder import find_nvidia_header_directory

from dap_cuda.agent.libraries.rebuilds.readable import IS_LISTED
from dap_cuda.agent.record_format import HEADER, LAUNCH_VARIABLE, RANGE, READABLE_BYTES
from dap_cuda.breakpoints.table import BreakpointSpec, BreakpointTable
from dap_cuda.gdb.locate import find_debugger, tool_path
from dap_cuda.jit.assembling import Assembler
from dap_cuda.jit.builds import Build
from dap_cuda.jit.effects import why_not_harmless
from dap_cuda.jit.guards import guard_for
from dap_cuda.jit.recorders import Recorder, place_for
from dap_cuda.launches.records.store import Store
from dap_cuda.ptx.bounds import add_bounds
from dap_cuda.ptx.nans import add_nans
from dap_cuda.ptx.reads import with_safe_reads
from dap_cuda.ptx.rewriting import Rewriter
from dap_cuda.ptx.writes import add_writes
from dap_cuda.sources.catalog import Catalog
from dap_cuda.sources.naming import ASSERT_HOOK
from dap_cuda.sources.programs import Program
from tests.unit.ptx_machine import CONSTANTS, GLOBALS, SHARED, STACK, Machine

TEXT = r"""
#include <cuda_fp16.h>
#include <cuda_bf16.h>
#define AT(row, column) ((row) * 2 + (column))
#define NEXT count++
#define ALSO_NEXT (NEXT + 1)
enum Mode { OFF = -3, ON };
enum class Small : unsigned char { LOW, HIGH = 200 };
typedef float real;
struct Pair { int a, b; };
__device__ int twice(int n) { return 2 * n; }
__device__ int take(int* n) { return atomicAdd(n, 1); }
__device__ int counts(int& n) { n += 1; return n; }
template <typename T, int N> __device__ T scaled(T value) {
    return value * N;  // @scaled
}
struct Span {
    float* data; int size;
    __device__ float operator[](int at) const { assert(at < size); return data[at]; }
    __device__ float last() const {
        return 0;  // @method
    }
};
__device__ float element(const float* all, long at) { return all[at]; }
__constant__ int constants[4];
__device__ int globals[4];
extern "C" __global__ void k(float* out, const __half* h, const __nv_bfloat16* b) {
    __shared__ int tile[4];
    tile[threadIdx.x] = globals[threadIdx.x] = constants[threadIdx.x] + threadIdx.x + 20;
    int own[3] = {7, 8, 9};
    Span span = {out, 2}, *none = threadIdx.x ? &span : 0;
    out[threadIdx.x] = span.last() + threadIdx.x;
    int i = threadIdx.x, count = 0;
    const Mode mode = OFF;
    Small small = Small::HIGH;
    Pair pair = {i, -i};
    volatile short little = -i;
    float sum = 0;  // @plain
    for (int t = 0; t < 3; t++)  // @loop
        if (t != i)
            sum += t;  // @lone
        else
            count += 10;  // @other
    out[i] = sum + count + scaled<int, 3>(i) + scaled<double, 5>(i);  // @store
}  // @end
"""
LINES = {
    found[1]: number
    for number, line in enumerate(TEXT.split("\n"), 1)
    if (found := re.search(r"// @(\w+)", line))
}
PROGRAM = Program(TEXT, Catalog([]))
OUT, HALVES, BRAINS, RECORDS = (GLOBALS + (each << 32) for each in (1, 2, 3, 4))
THREADS = 4


def logpoint(line, expressions, condition="1", launches=""):
    message = f"record: {expressions}"
    return BreakpointSpec(
        PROGRAM.name, LINES[line], condition=condition, log_message=message, launches=launches
    )


def ptx_of(*specs, guards=None, options=()):
    table = BreakpointTable()
    table.replace(PROGRAM.name, list(specs))
    recorders = tuple(
        Recorder(each, PROGRAM.name, place_for(TEXT, each.line))
        for each in table.logpoints_in(PROGRAM)
    )
    (text,) = Build([PROGRAM], "full", {PROGRAM.name: guards or {}}, recorders=recorders).texts()
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"k.cu", 0, [], [])
    headers = Path(find_nvidia_header_directory("cudart"))
    flags = [e.encode() for e in ("-arch=sm_90", "-G", f"-I{headers}", *options)]
    if nvrtc.nvrtcCompileProgram(program, len(flags), flags) != (0,):
        nvrtc.nvrtcGetProgramLog(
            program, log := bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
        )
        raise SyntaxError(log.decode())
    nvrtc.nvrtcGetPTX(program, ptx := bytearray(nvrtc.nvrtcGetPTXSize(program)[1]))
    return with_safe_reads(ptx[:-1].decode(), IS_LISTED)


def launch(ptx, number=1, room=1 << 16, is_on=True):
    """The kernel's results, and what the shim would add to its file."""
    machine = Machine(ptx, None)
    machine.write(HALVES, numpy.array([1.5, -0.1, numpy.inf, 6e-8], "f2").tobytes())
    machine.write(BRAINS, struct.pack("<4H", 0x3FC0, 0xBDCD, 0x7F80, 1))
    machine.write(RECORDS, HEADER.pack(0, room))
    listed = [(OUT, OUT + 16), (HALVES, HALVES + 8), (BRAINS, BRAINS + 8)]
    machine.write(RECORDS - READABLE_BYTES, b"".join(RANGE.pack(*e) for e in [(3, 0), *listed]))
    mapped = [*listed, (RECORDS - READABLE_BYTES, RECORDS + HEADER.size + room)]
    mapped += (
        (STACK - (1 << 16), STACK + 0x1000),
        (SHARED, SHARED + 16),
        (CONSTANTS, CONSTANTS + 16),
    )
    mapped += [(at, at + 80) for at in machine.symbols.values() if at >= GLOBALS]

    def fault_unless_mapped(address, size):
        assert any(start <= address <= end - size for start, end in mapped), hex(address)
        assert not address % size

    def stop_at_asserts(instruction):
        assert not (instruction.opcode == "call" and ASSERT_HOOK in "".join(instruction.operands))

    machine.on_access, machine.on_instruction = fault_unless_mapped, stop_at_asserts
    if LAUNCH_VARIABLE in machine.symbols:
        machine.write(machine.symbols[LAUNCH_VARIABLE], struct.pack("<QQ", number, RECORDS * is_on))
    machine.launch("k", THREADS, OUT, HALVES, BRAINS)
    used, _ = HEADER.unpack(machine.read(RECORDS, HEADER.size))
    assert not any(at >= RECORDS + HEADER.size + room for at in machine.bytes)
    kept = min(used, room)
    chunk = HEADER.pack(used, kept) + machine.read(RECORDS + HEADER.size, kept)
    return machine.read(OUT, 4 * THREADS), chunk if used else b""


@pytest.fixture
def stored(tmp_path):
    def read(data, *specs):
        (tmp_path / "rows").write_bytes(data)
        store = Store(tmp_path / "rows")
        store.take_in({each.site: each for each in specs})
        return store

    return read


def columns(store, spec):
    return [[(e.dtype.name, e.tolist()) for e in rows.values] for rows in store.parts_of(spec)]


def test_each_kind_of_value_keeps_its_type_and_its_bits(stored):
    numbers = logpoint("plain", "-i; little; i > 1; mode; small; pair.b * 0.5; out + i; $launch")
    narrow = logpoint("plain", "h[i]; b[i]; (real)AT(i, 1) / 4; (signed char)-i; 0u - i; 'a'")
    ptx = ptx_of(numbers, narrow, options=["-D__CUDA_NO_HALF_CONVERSIONS__", "-std=c++11"])
    store = stored(launch(ptx, 7)[1], numbers, narrow)
    assert columns(store, numbers) == [
        [
            *(("int32", [0, -1, -2, -3]), ("int16", [0, -1, -2, -3])),
            *(("bool", [False, False, True, True]), ("int32", [-3] * 4), ("uint8", [200] * 4)),
            *(("float64", [0, -0.5, -1, -1.5]), ("uint64", [OUT + 4 * i for i in range(4)])),
            ("int64", [7] * 4),
        ]
    ]
    assert columns(store, narrow) == [
        [
            ("float16", numpy.array([1.5, -0.1, numpy.inf, 6e-8], "f2").tolist()),
            ("float32", [1.5, -0.10009765625, numpy.inf, 2.0**-133]),
            *(("float32", [0.25, 0.75, 1.25, 1.75]), ("int8", [0, -1, -2, -3])),
            *(("uint32", [0, 2**32 - 1, 2**32 - 2, 2**32 - 3]), ("int8", [97] * 4)),
        ]
    ]
    (rows,) = store.parts_of(narrow)
    assert rows.thread.tolist() == [[i, 0, 0] for i in range(4)]
    assert (rows.launch.tolist(), rows.block.any()) == ([7] * 4, False)


def test_each_pass_is_recorded_and_the_results_stay(stored):
    lone, again = logpoint("lone", "t; sum"), logpoint("lone", "twice(t)", "i == 3 && t > 0")
    specs = lone, again, (other := logpoint("other", "t")), (scaled := logpoint("scaled", "value"))
    guards = {LINES["lone"]: guard_for(TEXT, LINES["lone"], "i == 77")}
    results, chunk = launch(ptx := ptx_of(*specs, guards=guards))
    assert launch(ptx_of()) == launch(ptx, is_on=False) == (results, b"")
    store = stored(chunk, *specs)
    assert columns(store, lone) == [
        [("int32", [1, 2, 0, 2, 0, 1, 0, 1, 2]), ("float32", [0, 1, 0, 0, 0, 0, 0, 0, 1])]
    ]
    assert columns(store, again) == [[("int32", [2, 4])]]
    assert columns(store, other) == [[("int32", [0, 1, 2])]]
    assert columns(store, scaled) == [[("int32", [0, 1, 2, 3])], [("float64", [0, 1, 2, 3])]]


def test_a_loops_head_and_a_blocks_end_record_once(stored):
    loop, end = logpoint("loop", "sum"), logpoint("end", "out[i]")
    results, chunk = launch(ptx_of(loop, end))
    store = stored(chunk, loop, end)
    assert columns(store, loop) == [[("float32", [0] * 4)]]
    assert columns(store, end) == [[("float32", [13, 20, 27, 27])]]
    assert results == store.parts_of(end)[0].values[0].tobytes()
    assert place_for("__global__ void k() {\n  int a[] = {\n    1,\n  }\n;}", 4) is None


def test_launches_are_chosen_on_the_gpu(stored):
    spec = logpoint("store", "i", "i == $launch || i == 0", "$launch > 1 and $launch < 4")
    ptx = ptx_of(spec)
    chunks = [launch(ptx, number)[1] for number in (1, 2, 3, 4)]
    assert [bool(each) for each in chunks] == [False, True, True, False]
    (rows,) = stored(b"".join(chunks), spec).parts
    assert (rows.launch.tolist(), rows.values[0].tolist()) == ([2, 2, 3, 3], [0, 2, 0, 3])


def test_rows_past_the_limit_are_counted(stored):
    ptx = ptx_of(spec := logpoint("store", "i"))
    store = stored(launch(ptx, 5, room=3 * 48 - 1)[1] + launch(ptx, 6, room=0)[1], spec)
    assert columns(store, spec) == [[("int32", [0, 1])]]
    assert (store.dropped, store.filled_in) == (6, 5)


# For each of the four threads. They run in turn, so `out` has the results of the earlier ones.
READS = {
    "out[i + 1000000000]": [None] * 4,
    "out[i - 1]": [None, 13, 20, 27],
    "element(out, i * i) + 1": [1, 2, None, None],
    "__ldg(out + 4 - i)": [None, 0, 2, 20],
    "*(int*)((char*)out + i)": [0, None, None, None],
    "*(int*)0": [None] * 4,
    "none->size": [None, 2, 2, 2],
    "span[i]": [0, 1, None, None],
    "(*none)[0]": [None, 13, 13, 13],
    "own[i < 3 ? i : 1000000]": [7, 8, 9, None],
    "own[-1000000]": [None] * 4,
    "tile[i % 3 ? i : i ? 4 : -1]": [None, 21, 22, None],
    "globals[i * i]": [20, 21, None, None],
    "constants[i + 1] + 5": [5, 5, 5, None],
    "h[4 * i]": [1.5, None, None, None],
    "i < 2 ? out[i] : out[-i]": [0, 1, None, None],
}


def values_or_none(rows, at):
    pairs = zip(rows.values[at].tolist(), rows.has(at), strict=True)
    return [value if has else None for value, has in pairs]


def test_a_read_that_could_fault_has_no_value_and_does_no_harm(stored, tmp_path):
    names = [*READS]
    specs = [logpoint("store", "; ".join(names[at : at + 8])) for at in (0, 8)]
    # Its address is also worked out in the expression that fails.
    specs.append(logpoint("store", "out[-1] + globals[i]; globals[i]; i"))
    specs.append(logpoint("store", "i", "out[i - 2] >= 0"))
    specs.append(logpoint("method", "size; data[-1]"))
    results, chunk = launch(ptx := ptx_of(*specs))
    assert results == launch(ptx_of())[0]
    store = stored(chunk, *specs)
    first, second, after, chosen, method = (
        [values_or_none(rows, at) for at in range(len(spec.recorded))]
        for spec in specs
        for rows in store.parts_of(spec)
    )
    assert dict(zip(names, first + second, strict=True)) == READS
    assert after == [[None] * 4, [20, 21, 22, 23], [0, 1, 2, 3]]
    assert (chosen, method) == ([[2, 3]], [[2] * 4, [None] * 4])

    assembler = Assembler(tmp_path, tool_path(find_debugger()))
    assert assembler.cubin_of(ptx, 90)
    rewriter = Rewriter(ptx, 1)
    add_bounds(rewriter, RECORDS, 0, 0, 2_000_000)
    add_nans(rewriter)
    add_writes(rewriter, LAUNCH_VARIABLE, 4, 2_000_000)
    assert assembler.cubin_of(rewriter.finish(), 90)


def test_a_logpoint_that_reads_only_variables_needs_no_assembler():
    assert "dapcuda_can_read" not in ptx_of(logpoint("store", "i; pair.a; little", "$launch > 1"))


def test_it_gives_the_checks_nothing_to_find():
    def counts(ptx):
        rewriter = Rewriter(ptx, 1)
        add_bounds(rewriter, RECORDS, 0, 0, 2_000_000)
        add_nans(rewriter)
        # A NaN that is read is only noted.
        reporting = [e for e in rewriter.sites.values() if getattr(e.detail, "kind", "") != "read"]
        return len([each for each in reporting if "dapcuda" not in each.instruction.operands[0]])

    assert counts(ptx_of(logpoint("store", "sum; h[i]; b[i]; out[i]"))) == counts(ptx_of())


@pytest.mark.parametrize("expression", ["pair", "make_float2(sum, sum)", "(void)i"])
def test_what_is_no_number_does_not_compile(expression):
    with pytest.raises(SyntaxError, match=r"it is no number|auto"):
        ptx_of(logpoint("store", expression))


HARMLESS = [
    *("i <= 2 && count >= 1", "AT(i, 1)", "twice(twice(i))", "(real)(i + 1)", "(float)(i) * (i)"),
    *("static_cast<unsigned int>(sum)", "sqrtf(fabsf(sum))", "__half2float(h[i])", "float(i)"),
    *("*(const float*)(out + i)", "i < 2 && count > (1)", "sizeof(Pair)", "i == ';'", "(T)(i)"),
    *("i ? pair.a : -pair.b", "scaled<int, 3>(i)", "$launch % 2", "std::min(i, 2)"),
]
HARMFUL = [
    *("i++", "count += 1", "NEXT", "ALSO_NEXT", "take(&count)", "counts(count)", "(take)(&count)"),
    *("atomicAdd(out, 1)", "__syncthreads_or(i)", "unknown<3>(i)", "(*pointer)(i)", "table[0](i)"),
    *(
        "i), out[0] = (1",
        "i) , (i",
        "i // i",
        "i /* i",
        "i\n#define a",
        'printf("")',
        "count or_eq 1",
    ),
    *("[&]{ return i; }()", "twice(NEXT)", "new int", "__shfl_sync(~0, i, 0)", "i \\", "out<:0:>"),
]


def test_what_may_change_the_program_is_refused():
    assert [each for each in HARMLESS if why_not_harmless(each, TEXT)] == []
    assert [each for each in HARMFUL if not why_not_harmless(each, TEXT)] == []
    assert why_not_harmless("1 + ALSO_NEXT", TEXT) == "uses ALSO_NEXT, which may change the program"
