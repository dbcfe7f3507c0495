"""Cases of mapping that the random programs of test_mapping_property do not reach."""

import pytest

from dap_cuda.sources.catalog import Catalog
from dap_cuda.sources.inference import Evidence, guesses
from dap_cuda.sources.programs import Program
from dap_cuda.sources.python_file import read_python
from dap_cuda.sources.variants import variant_label

HEAD = 'extern "C" __global__ void'


def mapped(text, *sources, unloaded=()):
    def read(texts, stem):
        return [read_python(f"{stem}{n}.py", each) for n, each in enumerate(texts)]

    return Program(text, Catalog([read(sources, "m"), read(unloaded, "other")]))


def places(program):
    """For each compiled line: a line of a file, None if there is none, or "?" if it is in doubt."""
    found = (program.origins(n) for n in range(1, program.text.count("\n") + 2))
    return [
        None if not each else each[0].line if len(each) == 1 and each[0].is_sure else "?"
        for each in found
    ]


def wrapped(name, operation, kind="float"):
    """As CuPy wraps a fragment."""
    return f"typedef {kind} T;\n{HEAD} {name}(T x) {{\nCUPY_FOR(i, n) {{\n{operation};\n}}\n}}"


def test_kernel_that_differs_in_one_sign_claims_nothing():
    source = f"K = '''{HEAD} k(int* y) {{\ny[0] = y[1] + 1;\n}}'''"
    assert places(mapped(f"{HEAD} k(int* y) {{\ny[0] = y[1] * 1;\n}}", source)) == [None] * 3


def test_literal_inside_a_longer_one_claims_nothing():
    short, long = "__device__ int f();", "__device__ int f();\n__global__ void k() {}"
    program = mapped(long, f"A = {short!r}\nB = {long!r}\nC = '__global__'\n")
    assert places(program) == [2, 2]


def test_copy_loses_only_if_it_is_not_loaded():
    text, source = "__global__ void k() {}", "K = '__global__ void k() {}'\n"
    assert places(mapped(text, source, unloaded=["\n" + source])) == [1]
    tied = mapped(text, source, "\n" + source)
    assert places(tied) == ["?"]
    assert [tied.lines_for(each.literal, each.line) for each in tied.origins(1)] == [[1], [1]]


def test_template_that_could_make_the_same_text_is_a_rival():
    body = "k(KIND* y) {\ny[threadIdx.x] = y[threadIdx.x] + offset;\n}"
    plain, template = (f"{HEAD} {body.replace('KIND', each)}" for each in ("float", "$T"))
    source = f"A = {plain!r}\nB = {template!r}"
    assert places(mapped(plain, source)) == ["?"] * 3
    assert places(mapped(plain.replace("float", "int"), source)) == [2] * 3


def test_line_that_is_also_in_a_holes_value_is_in_doubt():
    source = f"K = '''{HEAD} k() {{\n$a\n__syncthreads();\n$b\n}}'''"
    text = f"{HEAD} k() {{\nf();\n__syncthreads();\ng();\n__syncthreads();\nh();\n}}"
    assert places(mapped(text, source)) == [1, None, "?", None, "?", None, 5]


def test_closing_brace_is_not_taken_from_a_holes_value():
    source = f"K = '''{HEAD} k() {{\n$body\n}}'''"
    text = f"{HEAD} k() {{\nif (a) {{\n}}\n}}\nvoid after() {{\n}}"
    assert places(mapped(text, source)) == [1, None, None, 3, None, None]


def test_holes_that_open_and_close_a_loop():
    source = f"K = '''{HEAD} k() {{\n$open\ntotal += 1;\n$close\ndone();\n}}'''"
    text = f"{HEAD} k() {{\nfor (;;) {{\ntotal += 1;\n}}\ndone();\n}}"
    assert places(mapped(text, source)) == [1, None, 3, None, 5, 6]


@pytest.mark.parametrize(
    "filling",
    [
        "K.replace('<<kind>>', t).replace('SIZE', n)",
        "for k, v in {'<<kind>>': t, 'SIZE': n}.items(): K = K.replace(k, v)",
        "re.sub(r'\\bSIZE\\b', n, K.replace('<<kind>>', t))",
    ],
)
def test_markers_replaced_in_another_module(filling):
    template = f"K = '''{HEAD} k(<<kind>>* y) {{\ny[SIZE] = 1;\n}}'''"
    text = f"{HEAD} k(float* y) {{\ny[16] = 1;\n}}"
    assert places(mapped(text, template, filling)) == [1, 2, 3]
    assert places(mapped(text, template)) == [None] * 3


FRAGMENTS = """\
a = ElementwiseKernel('T x', 'T y', 'y = x + 1', 'first')
b = ElementwiseKernel('T x', 'T y', 'y = x + 1', f'second_{suffix}')
c = ElementwiseKernel('T x', 'T y', 'y = x')
operation = 'y = x * x'
d = ElementwiseKernel('T x', 'T y', operation, 'fourth')
"""


@pytest.mark.parametrize(
    ("name", "operation", "line"),
    [
        ("first", "y = x + 1", 1),
        ("second_f32", "y = x + 1", 2),
        ("kernel", "y = x", 3),
        ("fourth", "y = x * x", 4),
        ("kernel", "y = x - 1", None),
        ("cupy_copy", "y = x", None),
        ("cupy_square", "y = x * x", None),
    ],
)
def test_fragment_maps_only_in_the_kernel_that_it_is_for(name, operation, line):
    program = mapped(wrapped(name, operation), FRAGMENTS)
    assert places(program) == [None, None, None, line, None, None]
    assert program.is_users == bool(line)


def test_bare_skeleton_does_not_claim_a_librarys_kernel():
    source = f"K = '''{HEAD} $name($parameters) {{\n$body\n}}'''"
    assert not mapped(wrapped("cupy_add", "y = x"), source).is_users
    assert places(mapped(f"{HEAD} mine(int* y) {{\ny[0] = 1;\n}}", source + "\nmake('mine')")) == [
        1,
        None,
        3,
    ]


def test_generated_kernel_is_the_users_if_they_name_it():
    text = f"{HEAD} solve(int* y) {{}}"
    assert mapped(text, "RawKernel(generate(), 'solve')").is_users
    assert not mapped(text, "RawKernel(generate(), 'other')").is_users


def test_breakpoint_passes_over_the_end_of_the_line_before():
    source = f"K = ('{HEAD} k() {{\\nint v = '\n+ n\n+ ';\\nv += 1;\\n}}')"
    program = mapped(f"{HEAD} k() {{\nint v = 5;\nv += 1;\n}}", source)
    (literal,) = program.catalog.literals()
    assert program.lines_for(literal, 3) == [3]


def test_breakpoint_may_slide_within_its_literal_only():
    source = f"A = '''// note\n{HEAD} a() {{\n}}\n// end'''\nB = '{HEAD} b() {{}}'"
    program = mapped(f"// note\n{HEAD} a() {{\n}}\n// end\n{HEAD} b() {{}}", source)
    first, _ = program.catalog.literals()
    assert (program.landing(first, 1, 2), program.landing(first, 4, 5)) == (2, None)


def test_variants_that_differ_in_generated_text():
    catalog = Catalog([[read_python("a.py", FRAGMENTS)]])
    both = [Program(wrapped("first", "y = x + 1", kind), catalog) for kind in ("float", "double")]
    labels = [variant_label(each, each.uses_at(4)[0], both, "first") for each in both]
    assert labels == ["float", "double"]


def test_inference_stops_at_a_hole_of_unknown_length():
    source = f"\nK = '''\n{HEAD}\nk_$kind(int* y) {{\ny[0] = $n;\n$body\ny[1] = 1;\n}}'''"
    (guess,) = guesses(
        read_python("a.py", source).literals, Evidence("k_int", 10, True), "default_program"
    )
    assert [guess.line_for(line) for line in (11, 12, 13, 99)] == [5, None, None, None]


def test_short_jiterator_function():
    function = "template <typename T> T neg(T x) { return -x; }"
    text = f"#define ERROR_UNSUPPORTED_CAST ;\n{function}\n{HEAD} neg_vectorized4_kernel() {{}}"
    assert places(mapped(text, f"f = _create_jit_fn({function!r})")) == [None, 1, None]


def built(source):
    """Runs a source that sets `text`, and maps that."""
    names = {}
    exec(source := source.replace("HEAD", HEAD), names)
    return mapped(names["text"], source)


def breakpoints(program, *lines):
    """For each line of the file, the compiled text that its breakpoint goes to."""
    literals, compiled = list(program.catalog.literals()), program.text.split("\n")
    return [
        [
            compiled[at - 1].strip()
            for each in literals
            if each.covers(line)
            for at in program.lines_for(each, line)
        ]
        for line in lines
    ]


def test_skeleton_needs_a_sign_that_the_kernel_is_the_users():
    opening = "(int n) {\nint i = threadIdx.x;\nif (i >= n) return;\n"
    source, text = f"K = '''{HEAD} $name{opening}$body\n}}'''", f"{HEAD} fill_f32{opening}f();\n}}"
    assert not mapped(text, source).is_users
    assert places(mapped(text, source + "\nmake('fill')")) == [1, 2, 3, None, 5]


def test_strings_inside_fields_are_literals_of_their_own():
    program = built("""text = f'''HEAD k(int v) {{
  {"v += 1;" if 0 else ""}
  {"v *= 2;" if 1 else ""}
  use(v);
}}'''""")
    assert places(program) == [1, None, 3, 4, 5]
    assert breakpoints(program, 2, 3, 4) == [[], ["v *= 2;"], ["use(v);"]]


def test_conditional_term_of_a_sum_takes_only_its_own_place():
    program = built(r"""text = ('HEAD k(int v) {\n'
+ ('v += 1;\n' if 0 else '')
+ ('v *= 2;\n' if 1 else '')
+ 'use(v);\n}')""")
    assert breakpoints(program, 2, 3, 4) == [[], ["v *= 2;"], ["use(v);"]]


def test_line_that_goes_on_after_a_long_value():
    program = built(r"""body = '\nf();\ng();\n'
text = 'HEAD k() {' + body + 'h();\n}'""")
    assert breakpoints(program, 2) == [[f"{HEAD} k() {{", "h();"]]


@pytest.mark.parametrize(
    ("values", "expected", "lost"),
    [
        (["a()", "", "c()"], [["a()"], [], ["c()"]], False),
        (["a()\naa()", "b()", "c()"], [["a()"], [], []], True),
    ],
)
def test_placeholders_in_a_row(values, expected, lost):
    template = f"{HEAD} k() {{\n%s\n%s\n%s\n}}"
    program = mapped(template % tuple(values), f"K = '''{template}'''")
    assert breakpoints(program, 2, 3, 4) == expected
    assert program.has_lost(next(program.catalog.literals()), 3) == lost


def test_branch_that_could_make_the_same_line_is_a_tie():
    program = built(r"""text = 'HEAD k(int* y, int s) {\n'
if 0:
    text += 'y[0] = s;\n'
for j in range(2):
    text += f'y[{j}] = s;\n'
text += '}'""")
    assert places(program) == [1, "?", 5, 6]


def test_pieces_with_no_semicolon():
    program = built(r"""text = '\n'.join([
    'HEAD k(int* y,',
    'int n)',
    '{',
    'if (n)',
    'y[0] = 1;',
    'else',
    'y[0] = 2;',
    '}'])""")
    assert places(program) == list(range(2, 10))


def test_template_tags_inside_lines_and_in_rival_branches():
    program = built("""import jinja2
text = jinja2.Template('''HEAD k(int* y{% if 1 %}, int b{% endif %}) {
  int v = y[0]{% for j in range(2) %} + {{ j }}{% endfor %};
{% if 0 %}
  v *= 2;
{% else %}
  v *= {{ 2 }};
{% endif %}
  y[0] = v;
}''', trim_blocks=True).render()""")
    assert places(program) == [2, 3, "?", 9, 10]


def test_keys_and_macro_calls_that_a_loop_replaces():
    program = built("""text = '''HEAD k(scalar_t* y) {
  y[0] = VALUE_2(y, (1), 0);
}'''
for key, value in {'scalar_t': 'int', text.split('= ')[1][:-3]: 'y[4]'}.items():
    text = text.replace(key, value)""")
    assert program.text.endswith("(int* y) {\n  y[0] = y[4];\n}")
    assert places(program) == [1, 2, 3]


def test_piece_whose_every_word_touches_a_field():
    program = built(r"""text = 'HEAD k(int x_0) {\n'
text += f'{int.__name__} bounded_{0} = x_{0};\n'
text += '}'""")
    assert places(program) == [1, 2, 3]
