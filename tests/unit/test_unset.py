"""`@` marks the line of the stop. Each case names the unset locals, before and within that line."""

import pytest

from dap_cuda.sources.unset import State, c_locals, python_locals

C_CASES = [
    ("int a = 1;\n@int b = f(a);\nint c = 2;", "b c", "b c"),
    ("@int a = 1, b = f(a);", "a b", "b"),
    ("@int a = 1; f(a);", "a", ""),
    ("int a = f(\n@  g());", "a", "a"),
    ("int a, *b, c[4];\n@f();", "a b c", "a b c"),
    ("int a, b;\ng(&a);\n@b = 1;", "b", ""),
    ("int a;\nfor (;;) {\n@f();\na = 1;\n}", "", ""),
    ("for (;;) {\nint a;\n@f();\na = 1;\n}", "a", "a"),
    ("@for (int i = 0; i < 3; i++) {\nf(i);\n}", "i", ""),
    ("#pragma unroll\nfor (int i = 0; i < 3; i++) {\n@f(i);\n}\nint z = 1;", "z", "z"),
    ("int a;\nagain:\n@f();\na = 1;\ngoto again;", "", ""),
    ("int a;\nCLEAR_ALL();\n@f();", "", ""),
    ("@f();\nstatic int a;\n__shared__ float b[4];\nconstexpr int c = 1;", "", ""),
    ("Foo a(n), b{1};\n@f();\nauto [c, d] = g();\nconst T& e = a;", "c d e", "c d e"),
    ("{\nint a = 1;\n}\n@f();\n{\nint b = 1;\n}", "", ""),
    ("auto g = [&](int k) {\n@f();\nint a = 1;\n};\nint b = 2;", "a", "a"),
    ("#if X\nint a = 1;\n#endif\n@f();\n#if X\nint b;\n#endif", "b", "b"),
    ("#if X\nint a = 1;\n@f();\n#else\nint a = 2;\n#endif", "", ""),
    ("#if X\nint a;\n#else\nint a = 2;\n#endif\n@f();", "", ""),
    ("again:\n@f();\nint a = 1;\ngoto again;", "", ""),
    ("@if (n) goto done;\nint a = 1;\ndone:\nf();", "a", "a"),
    ("int a, b;\n@f(1,\n  &a);\nb = 1;", "b", "b"),
    ("int a;\n@if (f(1,\n  &a)) {\n}", "", ""),
    ("int a;\nclear_all;\n@f();", "", ""),
    ("int a;\nf(next_a);\n@f();", "", ""),
    ("int a;\nf(width);\n@f();", "a", "a"),
    ("@int a = f([](int a) { return a; });\nint b = 1;", "b", "b"),
    ("@for (int a : all) {\nf(a);\n}", "a", ""),
    ("for (int a : all) {\n@f(a);\n}", "", ""),
]
PYTHON_CASES = [
    ("a = 1\n@b = f(a)\nc = 2", "b c"),
    ("@n = n + 1", ""),
    ("for i in r:\n @f()\n a = 1\nb = 2", "b"),
    ("@a = 1; f(a)", ""),
    ("@g([f(a)\n for a in r])", ""),
]


def unset(states):
    return " ".join(sorted(name for name, each in states.items() if each[0] is not State.SET))


def placed(text):
    return text.replace("@", ""), text[: text.index("@")].count("\n") + 1


@pytest.mark.parametrize(("body", "before", "within"), C_CASES)
def test_c(body, before, within):
    macros = "#define next_a (a = 1)\n#define width 4"
    text, line = placed(f'// é\n{macros}\nextern "C" __global__ void k(int n) {{\n{body}\n}}\n')
    assert [unset(c_locals(text, line, each)) for each in (False, True)] == [before, within]


def test_an_inner_variable_comes_before_the_one_that_it_hides():
    text, line = placed("void k(int a) {\n{\n@f();\nint a = 1;\n}\n}")
    assert c_locals(text, line, False) == {"a": [State.UNSET, State.SET]}


@pytest.mark.parametrize(("body", "expected"), PYTHON_CASES)
def test_python(body, expected):
    text = "def k(n):\n " + body.replace("\n", "\n ")
    assert unset(python_locals(*placed(text))) == expected
