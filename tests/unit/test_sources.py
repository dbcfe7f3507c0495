import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dap_cuda.sources.c_file import read_c
from dap_cuda.sources.device_code import device_functions
from dap_cuda.sources.naming import macros_in, program_name, tagged, variant_options
from dap_cuda.sources.python_file import read_python
from dap_cuda.sources.python_tokens import tokens


def values(text):
    return [each.value for each in read_python("a.py", text).literals]


BODY = st.lists(
    st.sampled_from([*"a ;{}'\"\n#é", "\\n", "\\\\", "\\\n", "\\x41", "\\101", "\\q", "\\'", '\\"'])
    | st.sampled_from(["\\N{BULLET}", "\\u00e9"])
).map("".join)


@pytest.mark.filterwarnings("ignore:.*invalid escape")
@given(st.sampled_from(["", "r", "b", "Rb", "u"]), st.sampled_from(["'", '"', "'''", '"""']), BODY)
def test_strings_have_the_value_that_python_gives_them(prefix, quote, body):
    source = f"{prefix}{quote}{body}{quote}"
    try:
        expected = ast.literal_eval(source)
    except (SyntaxError, ValueError, TypeError):
        return
    found = "".join(text for token in tokens(source) for text, _ in token.pieces or [])
    assert found == (expected.decode() if isinstance(expected, bytes) else expected)


@given(st.text("af'\"{}\\\n:#()+.d =@", max_size=60))
def test_any_text_is_read_or_refused(text):
    try:
        file = read_python("a.py", text)
    except SyntaxError as error:
        assert "line" in str(error)  # noqa: PT017
    else:
        assert all(each.lines[-1] <= text.count("\n") + 1 for each in file.literals)


def test_f_strings_of_any_python_version():
    source = '''K = f"""a{{ {d["k"]:>{w}};
{f"{x}" + '}'
 } b;
c;"""'''
    literal, inner = read_python("a.py", source).literals
    assert (inner.value, inner.lines) == ("}", (2,))
    assert literal.value.split("\0")[::2] == ["a{ ", ";\n", " b;\nc;"]
    assert [literal.line_at(literal.value.index(each)) for each in ("b;", "c;")] == [3, 4]


def test_only_code_is_a_literal():
    assert values('"""Docs; __global__."""\nA = "hello"\nB = "x = 1;"\nC = "y = x"') == ["x = 1;"]


def test_sums_are_joined_only_where_python_joins_them():
    assert values('A = "a;" + f(x, "+") + "b;"') == ["a;\0f(x,)\0b;"]
    assert values('A = "a;" + x if c else y + "b;"') == ["a;", "b;"]
    assert values('A = "a;" + "b;" * n') == ["a;", "b;"]


def test_functions_that_may_be_kernels():
    source = (
        "@cuda.jit(device=True)\ndef a():\n    def inner():\n        pass\n    x = '''\n'''\n"
        "def b():\n    pass\n@jax.jit\nasync def c(): pass\n"
        "class K:\n    @wp.func\n    def d(): pass\n"
        "def e(): pass\nkernel = cuda.jit('void()')(e)\n"
        "@T.prim_func\ndef f(): pass\n"
    )
    found = {f.name: (f.lines, f.may_be_kernel) for f in read_python("a.py", source).functions}
    assert found == {
        "a": (range(1, 7), True),
        "inner": (range(3, 5), False),
        "b": (range(7, 9), False),
        "c": (range(9, 11), False),
        "d": (range(12, 14), True),
        "e": (range(14, 15), True),
        "f": (range(16, 18), True),
    }


def test_strings_of_a_cpp_file():
    source = '// "no;"\nauto a = "x;\\n" /* c */\n  "y;";\nchar q = \'"\'; auto b = R"z(\n)";\n)z";'
    first, second = read_c("a.cpp", source).literals
    assert (first.value, first.lines) == ("x;\ny;", (2, 3))
    assert (second.value, second.lines) == ('\n)";\n', (4, 5))


def test_program_names_never_change():
    # Core dumps that users keep hold these names.
    assert program_name("abc") == "dapcuda1_ba7816bf8f01cfea.cu"


def test_only_a_generators_own_file_names_are_kept():
    text = '#line 7\n# 9 "model.dsl"\nint x;'
    assert tagged(text, is_mapped=True).endswith('//#line 7\n//# 9 "model.dsl"\nint x;')
    assert tagged(text, is_mapped=False).endswith('//#line 7\n# 9 "model.dsl"\nint x;')


def test_macros_that_the_text_uses_go_into_its_name():
    options = ["-DN=4", "-D", 'T="a/b"', "-DUNUSED", "--define-macro=FAST", "-O3"]
    (option,) = variant_options("T x[N]; // FAST", options)
    assert macros_in(option.partition("=")[2].strip('"')) == "N=4, T=?a?b?, FAST"
    assert variant_options("int x;", options) == []


def test_device_functions():
    text = """__device__ int counter;
// __global__ void commented() {
#define OPEN __device__ void f() {
__host__ __device__ int both() { return 1; }
template <class T>
__global__ void
kernel(T x) {
  if (x) { printf("}"); }
}
int main() { return '{'; }
"""
    assert device_functions(text) == [range(6, 10)]
