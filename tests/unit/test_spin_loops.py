"""Which loops only wait, in what the real compiler makes for each architecture."""

import pytest

from dap_cuda.sass.flow import Function
from dap_cuda.sass.spin_loops import spin_of
from tests.unit.test_sass_compiled import machine_code

CLOCK = 'asm volatile("mov.u32 %0, %%clock;" : "=r"(x));'
SLEEP = 'asm volatile("nanosleep.u32 %0;" :: "r"(x));'


def atom(operation, operands):
    return f'asm volatile("atom.{operation} %0, [%1], {operands};" : "=r"(x) : "l"(p), "r"(x));'


SPINS = [
    "while (*p == 0) {}",
    "while (p[0] != n || p[1] < n) {}",
    "while (p[p[1]] == 0) {}",
    "while (true) { if (p[0]) break; if (p[1]) return; }",
    f"do {{ {atom('cas.b32', '0, 1')} }} while (x);",
    f"do {{ {atom('exch.b32', '1')} }} while (x);",
    # What changes from turn to turn has no say in the way out.
    f"while (*p == 0) {{ {SLEEP} x = x < 1000 ? 2 * x : x; }}",
    "while (*p == 0) x++;",
    "while (*p == 0) p[1] = n;",
]
WORKS = [
    "while (*p == 0 && x++ < n) {}",
    f"do {{ {CLOCK} }} while (*p == 0 && x < n);",
    "while (p[x]) x++;",
    "while (x) x = p[x];",
    "while (*p < n) *p = *p + 1;",
    "while (*p == 0) p[1] = x++;",
    "while (*p == 0) if (p[1] == n) p[1] = 0;",
    f"do {{ {atom('add.s32', '1')} }} while (x < n);",
    f"do {{ {atom('cas.b32', '%2, 7')} }} while (x != n);",
    # The count reaches the way out only through a branch.
    f"bool done = false; while (!done) {{ done = *p; if (x++ > n) {{ {SLEEP} done = true; }} }}",
    "float f = x; while (f > *p) f *= 0.5f; x = f;",
    "long long k = 0; while (k < *p * 0x100000000LL) k += 0x100000000LL; x = k >> 32;",
    "int a[8]; for (int k = 0; k < 8; k++) a[k] = p[k]; while (a[n] < *p) a[x & 7]++; x = a[n];",
    "while (*p == 0) { int t = x; x = n; n = t; if (x == 5) break; }",
]
KERNEL = """
extern "C" __global__ void k%d(volatile int* p, int n) {
  int x = p[9];
  %s
  p[8] = x;
}"""


def verdicts(code):
    function = Function(code)
    # The last instructions are a branch to itself and padding, which nothing reaches.
    reached = [each for each in code if function.route(function.entry, each.address)]
    loops = [loop for each in reached if (loop := function.loop_around(each.address))]
    return {spin_of(each, {}) is not None for each in loops}


@pytest.mark.parametrize("options", [(b"-G",), ()], ids=["debug", "optimised"])
@pytest.mark.parametrize("architecture", [75, 80, 90, 100, 120])
def test_a_loop_is_a_spin_only_if_it_cannot_end_by_itself(architecture, options):
    bodies = [*SPINS, *WORKS]
    kernels = machine_code("".join(KERNEL % e for e in enumerate(bodies)), architecture, options)
    found = {body: verdicts(kernels[f"k{number}"]) for number, body in enumerate(bodies)}
    assert [body for body in WORKS if True in found[body]] == []
    # Turing's loops have one inside that yields, so they are missed.
    if architecture > 75:
        assert {body: each for body, each in found.items() if each != {body in SPINS}} == {}
