"""Macros, template parameters and constants, as they are read from a source."""

import math
import shutil
import subprocess

import ml_dtypes
import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dap_cuda.gdb.conditions import CALL, UNKNOWN, needs_adapter, parse_condition
from dap_cuda.gdb.math_functions import _rounded
from dap_cuda.sources.constants import Parameter, constants, template_parameters
from dap_cuda.sources.macros import Macro, macros_at


def meaning(text, has_all_options=False, given=None, **headers):
    """Of X, on the line that says `here`, or else at the end."""
    line = text.partition("here")[0].count("\n") + 1 + ("here" not in text)
    read = {f"/src/{name}.h": each for name, each in headers.items()}
    found = macros_at(
        "/src/a.cu", text, line, lambda at: read.get(at, ""), given or {}, has_all_options
    )
    return "X" in found and ("?" if found["X"].doubt else found["X"].body)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#define X 1 // one\nhere\n#undef X\n#define X 2", "1"),
        ("/* #define X 1\n#define X 2 */", False),
        ('auto s = R"(\n#define X 1\n)";', False),
        ('# define X "//" /* a\nb */ "\\""', '"//"   "\\""'),
        ("#define X 1\r\n#undef X\r\n", False),
        ("#if 0\n#define X 1\n#elif 2 > 1\n#define X 2\n#else\n#define X 3\n#endif", "2"),
        ("#ifdef A\n#define X 1\n#else\n#define X 2\n#endif", "?"),
        ("#define X 1\n#ifdef A\n#undef X\n#endif", "?"),
        ("#ifdef A\n#define X 1\n#else\n#define X 2\nhere\n#endif", "2"),
        ("#if defined(A) || 1\n#define X 1\n#endif", "1"),
        ("#if A && 0\n#define X 1\n#endif", False),
        ("#ifndef X\n#define X 1\n#endif", "?"),
        ("#define A A\n#if A\n#define X 1\n#endif", "?"),
        ("#define A A A A A\n#if A\n#define X 1\n#endif", "?"),
        ("#if -1 < 0u\n#define X 1\n#endif", "?"),
        ("#endif\n#else\n#if\n#define X 1\n#endif", "?"),
    ],
)
def test_a_macro_is_known_or_in_doubt(text, expected):
    assert meaning(text) == expected


def test_options_and_headers_decide_a_default():
    default = "#include <math.h>\n#ifndef X\n#define X 1\n#endif\n"
    assert meaning(default, True) == "1"
    assert meaning(default, True, {"X": Macro("2")}) == "2"
    assert meaning(f'#include "b.h"\n{default}', True) == "?"
    assert meaning(f'#include "b.h"\n{default}', b='#include "b.h"\n#define X 3') == "3"
    assert meaning("#ifdef A\n#define X 1\n#endif", True) is False
    assert meaning("#include <a.h>\n#ifdef A\n#define X 1\n#endif", True) == "?"


@given(
    st.recursive(
        st.sampled_from(["0", "1", "7", "0x10", "A", "B", "defined(A)", "defined B", "true"]),
        lambda inner: (
            st.builds("!{}".format, inner)
            | st.builds("({})".format, inner)
            | st.builds(
                "{} {} {}".format,
                inner,
                st.sampled_from(["&&", "||", "==", "<", ">=", "+", "-", "*", "&", "|"]),
                inner,
            )
        ),
        max_leaves=6,
    )
)
def test_a_condition_is_decided_as_the_preprocessor_does(condition):
    text = f"#define A 1 + 2\n#if {condition}\n#define X 1\n#else\n#define X 0\n#endif\n"
    command = [shutil.which("c++"), "-E", "-P", "-xc++", "-"]
    truth = subprocess.run(command, input=f"{text}X", capture_output=True, text=True).stdout.strip()
    assert meaning(text, True) in (truth, "?")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("template <class T, int N = 4>\n__global__ void __launch_bounds__(N) k(T* p) {", ("k", 1)),
        ("template <int N>\nstatic const float& ns::f() {", ("f", 0)),
        ("template <class T, size_t N>\nT* Ring<T, N>::at(int i) {", ("Ring", 1)),
        ("template <int N>\ntemplate <class U>\nvoid Ring<float, N>::put(U u) {", ("Ring", 1)),
        ("template <class U>\ntemplate <int N>\nvoid Ring<U>::put(U u) {", ("put", 0)),
        ("template <int N>\nstruct Ring<float, N> {", ("Ring", 1)),
        ("template <int N>\nstruct Ring<Box<N>> {", None),
        ("template <class... T, int N>\nvoid f() {", None),
    ],
)
def test_where_a_template_parameter_is_in_a_functions_name(text, expected):
    found = template_parameters(f"{text}\nint here;\n}};", text.count("\n") + 2)
    assert found.get("N") == (expected and Parameter(*expected, is_type=False))


def test_only_what_cannot_change_is_a_constant():
    text = """constexpr int A = 1, B{2};
    int variable = 3;
    namespace other { constexpr int C = 4; }
    struct S {
      void f(int n) {
        const int local = n;
        constexpr auto A = 5u;
        here();
        constexpr int LATE = 6;
      }
      const int member = 7;
      static constexpr float D = 8;
    };"""
    assert constants(text, 8) == {"A": "(5u)", "B": "((int)(2))", "D": "((float)(8))"}


@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid")
@given(st.floats(width=32), st.sampled_from(["float16", "bfloat16", "float8_e5m2"]))
def test_rounding_to_a_narrow_float(number, dtype):
    expected = float(numpy.float32(number).astype(getattr(ml_dtypes, dtype, dtype)))
    assert math.isnan(number) or _rounded(dtype, number).hex() == expected.hex()


def test_a_maths_call_leaves_the_other_terms_of_a_condition_fast():
    term = parse_condition("threadIdx.x == 3 && max(fabsf(v), x.size(0)) > 1")
    assert (term.kind, term.operands[0].kind) == ("&&", "==")
    assert [each.kind for each in term.operands[1].operands[0].operands] == [CALL, UNKNOWN]
    for has_effects in ("i == 3 && advance(v)", "i == 3 && isnan(v++)", "i == 3 && q.pop()"):
        assert parse_condition(has_effects).kind == UNKNOWN
    assert [needs_adapter(each) for each in ("i == 'A' ", "i == N", "isnan(v)")] == [
        False,
        True,
        True,
    ]
