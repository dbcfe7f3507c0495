import ast

import pytest

from dap_cuda.sources.device_code import device_functions
from dap_cuda.sources.literals import kernel_literals
from dap_cuda.sources.programs import Program, program_name

# In each, `at_N` is written on line N of the file.
FORMS = {
    "raw": 'K = r"""\n__global__ void at_2() {\n  printf("\\n"); at_3;\n}"""',
    "escaped": 'K = """__global__ void at_1() {\\n  at_1;\n  at_2; // \\N{BULLET} \\q é\n}"""',
    "continued": 'K = """\\\n__global__ void at_2() {\n  at_3 + \\\n  1;\n  at_5;\n}"""',
    "adjacent": 'K = ("__global__ void at_1() {\\n"\n  # note\n  r"at_3;" \'\\n\'\n  "at_4;}")',
    "bytes": 'K = b"""\n__global__ void at_2() { // \\u00e9\n\tat_3;\n}"""',
    "form feed": '\x0c\nK = """\n__global__ void at_3() { \x0c\n  at_4;\n}"""',
}
ENCODINGS = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
}


def literals(text, path="a.py"):
    return kernel_literals(path, text.encode())


@pytest.mark.filterwarnings("ignore:.*invalid escape")
@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_line_maps_both_ways(form, encode):
    content = encode(form + "\n")
    value = ast.literal_eval(ast.parse(content).body[0].value)
    text = "// generated\n" + (value.decode() if isinstance(value, bytes) else value)
    program = Program(text, [kernel_literals("a.py", content)])
    assert program.origins(1) == []
    marked = [(n, line) for n, line in enumerate(text.split("\n"), 1) if "at_" in line]
    assert len(marked) >= 2
    first_of = {}
    for number, line in marked:
        written_at = int(line.partition("at_")[2][0])
        assert [at for _, at in program.origins(number)] == [written_at]
        assert program.lines_for("a.py", written_at) == [first_of.setdefault(written_at, number)]


def test_formatted_strings_and_other_text_are_not_kernels():
    assert literals('A = f"__global__ void {name}() {{}}"\nB = "hello"\n') == []


def test_file_that_is_not_python():
    with pytest.raises(SyntaxError):
        literals('K = """__global__ void k() {')


def test_literal_inside_a_longer_one_claims_nothing():
    short, long = "__device__ int f();", "__device__ int f();\n__global__ void k() {}"
    program = Program(long, [literals(f"A = {short!r}\nB = {long!r}\nC = '__global__'\n")])
    assert [program.lines_for("a.py", line) for line in (1, 2, 3)] == [[], [1], []]


def test_the_script_wins_over_a_copy_of_it():
    text = "K = '__global__ void k() {}'\n"
    program = Program("__global__ void k() {}", [literals(text), literals(text, "backup.py")])
    assert [literal.path for literal, _ in program.origins(1)] == ["a.py"]


def test_program_names_never_change():
    # Core dumps that users keep hold these names.
    assert program_name("abc") == "dapcuda1_ba7816bf8f01cfea.cu"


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


def test_stripped_literal():
    source = 'K = """\n\n  __global__ void k() {\n  x;\n}\n""".strip()\n'
    program = Program("__global__ void k() {\n  x;\n}", [literals(source)])
    assert [program.origins(line)[0][1] for line in (1, 2, 3)] == [3, 4, 5]
    assert program.lines_for("a.py", 4) == [2]
