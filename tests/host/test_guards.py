"""What NVRTC makes of a condition, run in an interpreter, against what the debugger makes of it."""

import math
import random
import re
import struct
from pathlib import Path

import pytest
from cuda.bindings import nvrtc

from dap_cuda.gdb.conditions import parse_condition
from dap_cuda.jit.guards import Form, guard_for
from dap_cuda.ptx.bounds import add_bounds
from dap_cuda.ptx.rewriting import Rewriter
from dap_cuda.sources.compiled_lines import MARKER, TEST
from dap_cuda.sources.naming import tagged
from tests.support import Marked
from tests.unit.ptx_machine import GLOBALS, STACK, Machine

PROGRAM = Marked("condition_values.cpp")
TEXT = Path(PROGRAM.path).read_text()
ARGUMENTS = [GLOBALS + (each << 32) for each in (1, 2, 3)]
ORDINARY = [1.0, -2.0, 0.1, 3.0, 0.5, 7.25, -0.3, 16777216.0]
FLOATS = [*ORDINARY, 0.0, 1e-40, -1e-30, 2e-20, 3e38, math.inf, -math.inf, math.nan]
ATOMS = ["v", "w", "d", "i", "j", "u", "s", "0", "1", "3", "0.1", "0.1f", "1e-30f", "LIMIT", "HALF"]
ATOMS += ["x[order[i]]", "order[i]", "order[3]", "table[i][j]", "table[1][s]", "(j % i)"]
FORMS = ["({} + {})", "({} - {})", "({} * {})", "({} / {})", "(-{})", "abs({})", "fabs({})"]
FORMS += ["isnan({})", "isinf({})", "isfinite({})", "!{}", "({} && {})", "fabsf({})"]
FORMS += ["sqrt({})", "sqrtf({})", "min({}, {})", "max({}, {})", "fmin({}, {})", "fmaxf({}, {})"]
# On ordinary values these have no doubt, so the GPU must pass no thread that does not match.
EXACT = [
    *("v * w > 0.75", "fabsf(v - w) < HALF", "v / 3 == 1", "v + 1 == v", "sqrtf(fabsf(v)) > 1"),
    *("isnan(sqrt(d))", "max(i, j) == 2", "min(v, w) < 0", "abs(j - 2) == 1", "u / LIMIT == 1"),
    *("x[order[i]] > 0.5", "order[3] + i == 2", "table[1][i] * 2 == 5", "i * 0.1 > d"),
    *("mode == ON", "i + mode > ON"),
]


def expression(chance, depth):
    if not depth:
        return chance.choice(ATOMS)
    operands = [expression(chance, chance.randrange(depth)) for _ in range(2)]
    return chance.choice(FORMS).format(*operands)


def inputs(chance, floats, indices):
    """The bytes behind each of the three arguments."""
    numbers = [*chance.choices(floats, k=3), *chance.choices(indices, k=2)]
    numbers += [chance.choice([0, 5, 2**32 - 1]), chance.choice(indices) % 999]
    return (
        struct.pack("<dffiiIh2x", *numbers),
        struct.pack("<5f", *chance.choices(floats, k=5)),
        struct.pack("<4i", *chance.choices(range(4), k=4)),
    )


def ptx_of(condition, text=TEXT, line=PROGRAM.statement):
    guard = guard_for(text, line, condition)
    text = tagged(text, insertions=[guard.insertion()] if guard else [])
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"k.cu", 0, [], [])
    options = [b"-arch=compute_90", b"-G", b"--use_fast_math"]
    assert nvrtc.nvrtcCompileProgram(program, len(options), options) == (0,), condition
    nvrtc.nvrtcGetPTX(program, ptx := bytearray(nvrtc.nvrtcGetPTXSize(program)[1]))
    return ptx[:-1].decode()


class Strict(Machine):
    """Faults at a read that is misaligned, or of memory that was never written."""

    def read(self, address, size):
        assert address in self.bytes or STACK <= address < STACK + 1024, hex(address)
        assert not address % size
        return super().read(address, size)


def passes(machine, arguments):
    lines = set()
    machine.on_instruction = lambda each: lines.update(line for _, line in each.places)
    for address, data in zip(ARGUMENTS, arguments, strict=True):
        machine.write(address, data)
    machine.launch("run", 1, *ARGUMENTS)
    return MARKER + PROGRAM.statement in lines


async def test_a_guard_passes_every_match_and_reads_nothing_that_the_kernel_would_not(
    dap, build, tmp_path
):
    chance = random.Random(24)
    ordinary = [inputs(chance, ORDINARY, range(4)) for _ in range(8)]
    odd = [inputs(chance, FLOATS, [0, 1, 2, 3, -1, 4, 1 << 20]) for _ in range(12)]
    conditions = EXACT + [
        f"{expression(chance, 3)} {chance.choice(['==', '!=', '<', '>='])} {expression(chance, 1)}"
        for _ in range(60)
    ]
    conditions += ["v * w > 0", "v * w * 1e30f > 1e-20f", "fabsf(d * 1e-30) > 0", "x[j] > 0"]
    conditions += ["j >= ON", "mode - 1 > 5"]
    machines = {each: Strict(ptx_of(each), None) for each in conditions}
    (values := tmp_path / "values").write_bytes(b"".join(map(b"".join, ordinary + odd)))
    program = build("c++", "condition_values.cpp", "-g")
    await dap.start(
        {"program": program, "args": [str(values)]}, {PROGRAM.path: [PROGRAM.statement]}
    )
    left_out = 0
    for at, arguments in enumerate(ordinary + odd):
        await (dap.go() if at else dap.halt())
        for condition, machine in machines.items():
            is_passed = passes(machine, arguments)
            if not is_passed or (condition in EXACT and arguments in ordinary):
                truth = await dap.value(f"({condition}) ? 1 : 0")
                assert truth == str(int(is_passed)), (condition, at)
                left_out += not is_passed
    assert left_out > 400


async def test_enums_and_bools_are_promoted_as_in_cpp(dap, build, tmp_path):
    (values := tmp_path / "values").write_bytes(b"".join(inputs(random.Random(0), [1.0], [-1])))
    program = build("c++", "condition_values.cpp", "-g")
    await dap.start(
        {"program": program, "args": [str(values)]}, {PROGRAM.path: [PROGRAM.statement]}
    )
    await dap.halt()
    expected = {
        **{"j >= ON": "false", "mode - 2": "-1", "-mode": "-1", "~ON": "-2", "mode": "ON"},
        **{"(OFF | mode) - 2": "-1", "min(mode, j)": "-1", "abs(v / 2 > 0)": "1"},
        **{"(j < 0) + (i < 0)": "2", "(j > 0) < (i < 0)": "true", "max(j > 0, v > 1)": "0"},
    }
    assert {each: await dap.value(each) for each in expected} == expected


@pytest.mark.parametrize(
    "head", ["struct Row { int n; __device__ int at", "__device__ int Row::at"]
)
def test_a_member_of_this_is_not_read_early(head):
    text = f"#define LAST 7\n{head}(int i) {{\n  if (i < 0) return 0;\n  return n;\n}}"
    text += "};" * head.startswith("struct")
    assert guard_for(text, 3, "n == 1") is None
    wanted = "i == LAST && threadIdx.x == 1"
    assert guard_for(text, 3, f"{wanted} && n == 1").terms == guard_for(text, 3, wanted).terms
    assert guard_for(text, 3, wanted).terms[Form.WHOLE] == parse_condition(wanted)


ODD_PLACES = """\
#define CASE(n) case n:
#pragma pack(1)
struct __align__(4) Packed { char tag; float w[4]; };
#pragma pack()
extern "C" __global__ void run(float* x, int far) {
  float v = 41, (*rows)[3] = (float (*)[3])x;
  %s
}
"""


@pytest.mark.parametrize(
    ("body", "condition"),
    [
        ("@const float* row = rows[far];", "rows[far][0] > 0"),
        ("@v = rows[1][0];", "rows[1][2] > 0"),
        ("Packed p; p.w[1] = 2; @v = p.w[1];", "p.w[1] > 0"),
        ("auto& [a, b] = ((float2*)x)[far]; @if (far < 2) v = a + b;", "a > 0"),
        ("@if (v / v >= 1) v = x[far];", "x[far] > 0"),
        ("switch (far) { CASE(0) v = 0; @CASE(1000) v = 1; }", "far == 1000"),
    ],
)
def test_a_thread_is_passed_where_the_guard_cannot_read_or_be_reached(body, condition):
    before, after = (ODD_PLACES % body).split("@")
    ptx = ptx_of(condition, f"{before}\n{after}", line := before.count("\n") + 2)
    # This is how the GPU divides under fast maths, and 41 / 41 is then less than 1.
    approximate = r"div.rn.f32 \1, 0f3F800000, \3; mul.f32 \1, \1, \2;"
    machine = Strict(re.sub(r"div\.approx\S+\s+(\S+), (\S+), (\S+);", approximate, ptx), None)
    lines = set()
    machine.on_instruction = lambda each: lines.update(line for _, line in each.places)
    machine.write(ARGUMENTS[0], bytes(16))
    machine.launch("run", 1, ARGUMENTS[0], 1000)
    assert MARKER + line in lines or "pmevent" not in ptx


def test_the_bounds_check_leaves_a_bad_read_to_the_users_own_line():
    rewriter = Rewriter(ptx_of("x[order[i]] > 0"), 1)
    add_bounds(rewriter, GLOBALS, 0, 0, TEST)
    lines = {each.instruction.places[0][1] for each in rewriter.sites.values()}
    assert max(lines) == PROGRAM.statement
