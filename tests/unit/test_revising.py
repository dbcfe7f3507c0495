"""Edits of kernel strings, statements' neighbours, and `$launch` in conditions."""

import pytest

from dap_cuda.breakpoints import launch_conditions
from dap_cuda.errors import UserError
from dap_cuda.sources import neighbours
from dap_cuda.sources.catalog import Catalog
from dap_cuda.sources.programs import Program
from dap_cuda.sources.python_file import read_python
from dap_cuda.sources.revising import revised

BODY = """
extern "C" __global__ void scale(TYPE* x, int n) OPEN
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = x[i] * FACTOR + i MODULO 3;
CLOSE
"""
SIGNS = {"OPEN": "{", "CLOSE": "}", "MODULO": "%"}
BRACES = SIGNS | {"OPEN": "{{", "CLOSE": "}}"}
FORMS = {
    "plain": ('"""BODY"""', SIGNS | {"TYPE": "float", "FACTOR": "2"}),
    "f-string": ('f"""BODY"""', BRACES | {"TYPE": "{t}", "FACTOR": "{1 + 1}"}),
    "format": ('"""BODY""".format(t=t, f=2)', BRACES | {"TYPE": "{t}", "FACTOR": "{f}"}),
    "percent": ('"""BODY""" % (t, 2)', SIGNS | {"TYPE": "%s", "FACTOR": "%d", "MODULO": "%%"}),
    "template": (
        'Template("""BODY""").substitute(t=t, f=2)',
        SIGNS | {"TYPE": "$t", "FACTOR": "${f}"},
    ),
    "replace": ('"""BODY""".replace("REAL", t)', SIGNS | {"TYPE": "REAL", "FACTOR": "2"}),
    "joined": (
        '"#define A 1\\n" + dedent("""BODY""").strip()',
        SIGNS | {"TYPE": "float", "FACTOR": "2"},
    ),
}
EDITS = {
    "a word": lambda body: body.replace("i < n", "i < n - 1"),
    "a block more": lambda body: body.replace(
        "    if", "    if (n) OPEN TYPE y = 0; CLOSE\n    if"
    ),
    "a line less": lambda body: body.replace("int i = blockIdx.x * blockDim.x + threadIdx.x;", ""),
}


def written(form, body):
    """The file, and the text that it makes."""
    expression, words = FORMS[form]
    for word, text in words.items():
        body = body.replace(word, text)
    code = (
        f"from string import Template\nfrom textwrap import dedent\nt = 'float'\nS = {expression}\n"
    )
    exec(code := code.replace("BODY", body), names := {})
    return read_python("/p/main.py", code), names["S"]


def carried_over(form, new_body):
    (old, text), (new, expected) = written(form, BODY), written(form, new_body)
    return revised(Program(text, Catalog([[old]])), {new.path: new}), expected


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("form", FORMS)
def test_an_edit_gives_the_text_that_python_would(form, edit):
    # Its placeholders go by their order, so Python itself would refuse another.
    body = EDITS[edit](BODY).replace("TYPE y", "float y" if form == "percent" else "TYPE y")
    found, expected = carried_over(form, body)
    assert [*map(str.strip, found.split("\n"))] == [*map(str.strip, expected.split("\n"))]


def test_a_new_field_is_refused():
    with pytest.raises(UserError, match=r"main\.py:4 changes how Python"):
        carried_over("f-string", BODY.replace("i < n", "i < {len(t)}"))


KERNEL = """__global__ void k(int* x) {
    __shared__ int s[4];
    int i = threadIdx.x;
    for (int t = 0; t < 4; t++) {
        s[t] = i;
        i += t;
    }
    if (i) {
        x[0] = 1;
    } else {
        x[1] = 2;
    }
}"""
FUNCTION = '''def k(x):
    """Its text."""
    i = 1
    for t in range(4):
        x[t] = i
        i += t

    if i:
        x[0] = 1
    else:
        x[1] = 2
'''


@pytest.mark.parametrize(("text", "is_python"), [(KERNEL, False), (FUNCTION, True)])
def test_the_statement_before(text, is_python):
    before = {n: neighbours.statement_before(text, n, is_python) for n in (3, 4, 5, 6, 8, 9, 11)}
    lines = {n: each and each.line for n, each in before.items()}
    assert lines == {3: None, 4: 3, 5: 4, 6: 5, 8: 4, 9: 8, 11: 8}
    assert neighbours.first_statement(text, 9, is_python) == 3
    assert neighbours.written_in(text, before[8]) >= {"t", "i"}
    assert not neighbours.written_in(text, before[6]) & {"t", "i"}


@pytest.mark.parametrize(
    ("condition", "launches", "rest"),
    [
        ("$launch == 5", "$launch == 5", ""),
        ("i == 3 && $launch % 10 == 0 && (a || b)", "$launch % 10 == 0", "i == 3 && (a || b)"),
        ("$launch > 2 and tl.program_id(0) == 1", "$launch > 2", "tl.program_id(0) == 1"),
        ("($launch == 1 || $launch == 4) && i", "($launch == 1 || $launch == 4)", "i"),
        *(
            (each, "", each)
            for each in (
                "$launch == 5 || i == 3",
                "$launch == 5 && i || j",
                "$launch == 5 && i ? a : b",
                "$launch == i",
                "$launch / 0",
                "9**9**9 > $launch",
                "$launches == 1",
            )
        ),
    ],
)
def test_terms_on_the_launch_alone_are_split_off(condition, launches, rest):
    assert launch_conditions.split(condition) == (launches, rest)


def test_the_next_launch_that_passes():
    firsts = [
        launch_conditions.first_from("$launch % 50 == 0 && $launch > 60", n) for n in (1, 100, 101)
    ]
    assert firsts == [100, 100, 150]
    assert not launch_conditions.holds(
        "$launch == 3", launch_conditions.first_from("$launch == 3", 4)
    )
