"""Which elements a compiled condition may read at the statement that follows `@`."""

import pytest

from dap_cuda.gdb.conditions import is_maths
from dap_cuda.sources.subscripts import used_at

HEAD = """// é
#define NEXT k++
#define TILE 16  // for each block
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define OUTSIDE a >= b ? 0 : 1
#define BEGIN(c) if (c) {
#define BEGIN_VALID BEGIN(a > 0)
#define END }
template <typename Real> __global__ void f(float* __restrict__ x, int* y, int n) {"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("@y[i] = x[i] + 1;", "x[i]"),
        ("@y[i] += 1;", "y[i]"),
        ("@float v = -x[y[i]];", "x[y[i]], y[i]"),
        ("@return fabsf(x[i]);", "x[i]"),
        ("@v = x[0] > 0 && x[1] ? x[2] : x[3];", "x[0]"),
        ("@v = sizeof(x[0]) + *&x[1] + helper(x[2]);", ""),
        ("@float& v = x[i];", ""),
        ("@int i = 2, v = y[i];", ""),
        ("@x[i] += next(&i);", ""),
        ("@i = 1, v = x[i];", ""),
        ("@if (i < n) v = x[i]; else v = x[0];", "x[i] if (i < n)"),
        ("@if (y[0]) { v = x[0]; v = x[1]; }", "y[0], x[0] if (y[0])"),
        ("@if (i < n) if (i > 0) v = x[i];", ""),
        ("@if (i++ < n) v = x[i];", ""),
        ("@Real v = x[TILE] + LARGER(n, x[0]);", "x[TILE]"),
        ("@v = OUTSIDE + x[i];", ""),
        ("@FROM_HEADER v = x[i];", ""),
        ("@Reference v = x[i];", ""),
        ("@v = (float)x[0] + (float&)x[1];", "x[0]"),
        ("@(void)x[i];", ""),
        ("} float get(float* x) { @return x[0];", "x[0]"),
        ("} float& at(float* x) { @return (x[0]);", ""),
        pytest.param("@v = x[0]" + " + 1" * 1500 + ";", "x[0]", id="long sum"),
        # Those that are behind it.
        ("int i = n; y[i * 2] = x[threadIdx.x]; @v = 1;", "y[i * 2], x[threadIdx.x]"),
        ("int i = n; y[i] = 1; for (;;) { if (n) { @v = 1; } }", "y[i]"),
        ("if (y[0]) { x[0] = 1; } else @v = 1;", "y[0]"),
        ("if (n) y[0] = 1; for (; n < 0;) y[1] = 1; @v = 1;", ""),
        ("int i = n; y[i] = 1; for (;;) { @v = 1; i++; }", ""),
        ("int i = n; int& j = i; y[i] = 1; j++; @v = 1;", ""),
        ("int i = n; y[i] = 1; advance(i); @v = 1;", ""),
        ("int i = n; y[i] = 1; { int i = 0; @v = 1; }", ""),
        ("int k = n; y[k] = 1; NEXT; @v = 1;", ""),
        ("y[0] = 1; y += n; @v = 1;", ""),
        ("y[0] = 1; free(y); @v = 1;", ""),
        ("__shared__ int i; y[i] = y[global] = 1; @v = 1;", ""),
        ("x[y[0]] = 1; @v = 1;", "y[0]"),
        ("goto end; y[0] = 1; end: @v = 1;", ""),
        ("switch (n) { case 0: y[0] = 1; case 1: @v = 1; }", ""),
        ("switch (n) { case 0: { y[0] = 1; case 1: @v = 1; } }", ""),
        ("auto g = [&] { y[0] = 1; }; @v = 1;", ""),
        ("\n#if A\ny[0] = 1;\n#endif\n@v = 1;", ""),
        ("WHEN(n) y[0] = 1; @v = 1;", ""),
        ("FROM_HEADER v = x[0]; @v = 1;", ""),
        ("BEGIN_VALID; y[0] = 1; END; @v = 1;", ""),
        ("LEAVE_IF(n); y[0] = 1; end: v = 0; @v = 1;", ""),
        ("v = y[global]; { int global = n; @v = 1; }", ""),
    ],
)
def test_just_what_the_kernel_itself_uses(body, expected):
    text = f"{HEAD}\n{body}\n}}"
    found = used_at(text.replace("@", ""), text.index("@"), is_maths)
    shown = [" if ".join(filter(None, (each.text, each.condition))) for each in found]
    assert ", ".join(dict.fromkeys(shown)) == expected
