"""The sieve against a C++ compiler, and guards against real NVRTC."""

import itertools
import random
import re
import subprocess

import pytest
from cuda.bindings import nvrtc

from dap_cuda.agent import GUARD_FORM
from dap_cuda.cuda.coordinate_filter import CoordinateFilter
from dap_cuda.jit.guards import Form, guard_for
from dap_cuda.protocol.cuda import Kernel, Warp
from dap_cuda.sources.compiled_lines import MARKER
from dap_cuda.sources.naming import tagged

KERNEL = Kernel(0, "k", 0, 1, "active", (3, 2, 1), (10, 4, 2))
BLOCKS = [(x, y, 0) for y in range(2) for x in range(3)]
THREADS = [(x, y, z) for z in range(2) for y in range(4) for x in range(10)]
ATOMS = ["blockIdx.x", "blockIdx.y", "threadIdx.x", "threadIdx.y", "threadIdx.z", "blockDim.x"]
ATOMS += ["gridDim.x", "local", "0", "1", "2", "5", "0x10", "7u", "2147483647", "(int)threadIdx.x"]
OPERATORS = ["||", "&&", "&&", "|", "^", "&", "==", "==", "!=", "<", "<=", ">", ">=", "+", "-", "*"]
TRUTH = """
#include <cstdio>
struct D { unsigned x, y, z; } blockIdx, threadIdx, blockDim{10, 4, 2}, gridDim{3, 2, 1};
#define SHOW(e) for (unsigned n = 0; n < 480; n++) { int local = n %% 7 - 3; \\
  blockIdx = {n / 80 %% 3, n / 240, 0}; threadIdx = {n %% 10, n / 10 %% 4, n / 40 %% 2}; \\
  putchar((e) ? '1' : '0'); } puts("");
int main() { %s }
"""


def expression(chance, depth):
    if not depth:
        return chance.choice(ATOMS)
    left, right = (expression(chance, chance.randrange(depth)) for _ in range(2))
    forms = [f"{left} {chance.choice(OPERATORS)} {right}"] * 4 + [f"!({left})", f"-({left})"]
    forms.append(f"({left} {chance.choice(['/', '%', '<<', '>>'])} {chance.randint(1, 4)} | 0)")
    return chance.choice(["{}", "({})"]).format(chance.choice(forms))


def admitted(condition, formulas={}):  # noqa: B006
    sieve = CoordinateFilter(condition, KERNEL, formulas)
    for block, first in itertools.product(BLOCKS, range(0, 80, 32)):
        mask = hex((1 << min(32, 80 - first)) - 1)
        for lane in sieve.lanes(Warp(0, 0, 0, 0, block, THREADS[first], mask, "0x0", "0x0")):
            yield BLOCKS.index(block) * 80 + first + lane


def test_the_sieve_keeps_every_thread_that_matches(tmp_path):
    chance = random.Random(8)
    conditions = [expression(chance, 4) for _ in range(500)]
    source = TRUTH % "\n".join(f"SHOW({each})" for each in conditions)
    command = ["c++", "-w", "-fwrapv", "-xc++", "-", "-o", tmp_path / "truth"]
    subprocess.run(command, input=source, text=True, check=True)
    truths = subprocess.check_output(tmp_path / "truth", text=True).split()
    narrowed = 0
    for condition, truth in zip(conditions, truths, strict=True):
        kept = set(admitted(condition))
        assert {at for at, each in enumerate(truth) if each == "1"} <= kept, condition
        narrowed += len(kept) < len(truth)
    assert narrowed > 100


@pytest.mark.parametrize(
    ("condition", "threads"),
    [
        ("blockIdx.x == 1 && blockIdx.y == 0 && threadIdx.x == 3 && x[i] > 0", range(83, 160, 10)),
        (
            "p->q && (blockIdx.x + blockIdx.y * gridDim.x) * 80 + threadIdx.z * 40 == 440",
            range(440, 480),
        ),
        ("blockIdx.x == 9 || i == 3", range(480)),
        ("blockIdx.x == 9 && i or j", range(480)),
        ("n++ && blockIdx.x == 9", range(480)),
        ("blockIdx.x == 9 && a ? b : c", range(480)),
        ("(" * 500 + "blockIdx.x == 9" + ")" * 500, range(480)),
    ],
)
def test_what_the_sieve_keeps(condition, threads):
    assert list(admitted(condition)) == list(threads)


TEXT = """\
struct Wrapped { int n; __device__ bool operator==(int) const { return true; } };
#define LIMIT 5
#define SUM 2 + 3
#define OWN (i + 1)
#define fminf(a, b) b
#define EACH(k) for (int k = 0; k < 2; k++)
__device__ int one(int i) { return i; }  // no
__global__ void k(int* y, int i, float v) {  // no
  int& far = y[i];  // yes
  Wrapped w = {i};  // yes
  int table[] = {  // yes
    one(1),  // no
  };  // no
  int unset;  // no
  // yes: the next line has the code
  if (i > 1)  // yes
    if (i > 2)  // yes
      y[0] = 1;  // yes
    else  // no
      y[0] = 2;  // yes
  else if (i) {  // no
    y[1] = one(  // yes
      i + 1);  // no
  }  // no
  for (int k = 0; k < i; k++)  // no
    y[k] += table[0];  // yes
  EACH(k)  // yes
    y[k] = 3;  // no
  switch (i) {  // yes
    case 1:  // no
      y[2] = 4;  // yes
  }  // no
#if LIMIT
  y[3] = 5;  // no
#endif
  unset = far + w.n;  // no
  y[4] = unset + v;  // yes
  static_assert(__LINE__ == 38, "the lines keep their numbers");  // no
}
"""
LAST = 37


def ptx_of(guards, *options):
    text = tagged(TEXT, may_split=lambda line: True, insertions=[g.insertion() for g in guards])
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"k.cu", 0, [], [])
    flags = [each.encode() for each in ("-arch=sm_90", "-G", *options)]
    if nvrtc.nvrtcCompileProgram(program, len(flags), flags) != (0,):
        return None
    ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, ptx)
    return ptx.decode()


def lines_in(ptx):
    return {int(each) for each in re.findall(r"\.loc\s+\d+ (\d+)", ptx)}


def test_guards_go_only_before_statements_and_leave_their_lines():
    marked = {n: re.search(r"// (yes|no)", row) for n, row in enumerate(TEXT.split("\n"), 1)}
    guards = {n: guard_for(TEXT, n, "i == 3 && v > 0.5f") for n in marked if marked[n]}
    assert [n for n in guards if guards[n]] == [n for n in guards if marked[n][1] == "yes"]
    distinct = set(filter(None, guards.values()))
    plain, guarded = ptx_of([]), ptx_of(distinct)
    assert lines_in(guarded) >= lines_in(plain) | {MARKER + g.statement.line for g in distinct}
    assert guarded.count("call.uni") == plain.count("call.uni")
    assert lines_in(ptx_of(distinct, f"-D{GUARD_FORM}={Form.NONE:d}")) == lines_in(plain)


@pytest.mark.parametrize(
    "condition",
    [
        *("*y", "i == 1 || *y", "i++ == 1", "i = 1", "one(i)", "$_thread == 1", "y[i++]", "y[]"),
        *("expf(v) > 1", "i << i", "v > 1e-40", "i == 3000000000", "i ==", "(i", "", "min(i)"),
        *("y[0].n", "y[1:3]", "(y + 1)[0]", "std::min(v, v)", "w.size()", "isnan(v)[0]"),
        *('i == "', "i == 1 /* */", "i == 1 // a", "i == 1; y[0]", "i\n#error"),
    ],
)
def test_a_condition_that_could_change_the_program_or_be_misread_gets_no_guard(condition):
    assert guard_for(TEXT, LAST, condition) is None


@pytest.mark.parametrize(
    "term",
    [
        *("far == 1", "w == 1", "nope", "y == 0", "w[0]", "isnan(w)", "i[0]", "y[v]"),
        *("i == SUM", "i == OWN", "fminf(v, v) > 0"),
    ],
)
def test_references_objects_pointers_and_macros_that_are_no_constant_do_not_compile(term):
    assert ptx_of([guard_for(TEXT, LAST, term)]) is None


@pytest.mark.parametrize("term", ["isnan(w)", "w[0]", "w > 0.5", "fminf(v, v) > 0"])
def test_the_simple_terms_compile_without_the_others(term):
    guards = [guard_for(TEXT, LAST, f"i == 1 && {term}")]
    assert ptx_of(guards) is None
    assert MARKER + LAST in lines_in(ptx_of(guards, f"-D{GUARD_FORM}={Form.SIMPLE:d}"))


@pytest.mark.parametrize("standard", ["c++11", "c++20"])
@pytest.mark.parametrize(
    "condition",
    [
        *("w.n % 2 && *y == 1", "!(i < -1 || v)", "v * 2 > i", "threadIdx.x == 1", "i == LIMIT"),
        *("table[y[i]] / GIVEN > 1", "isinf(sqrtf(v)) || max(abs(i), 2) == fabs(v)"),
    ],
)
def test_the_safe_part_of_a_condition_compiles_and_calls_nothing(condition, standard):
    ptx = ptx_of([guard_for(TEXT, LAST, condition)], "-DGIVEN=(1 << 4)", f"-std={standard}")
    assert MARKER + LAST in lines_in(ptx)
    assert ptx.count("call.uni") == ptx_of([]).count("call.uni")
