"""Which debugger a line of a Python file goes to."""

import re
from pathlib import Path

import pytest

from dap_cuda.sources.python_file import read_python
from dap_cuda.sources.sides import Side, side_of
from tests.support import PROGRAMS

SAMPLE = '''\
import cupy  # PYTHON
SOURCE = r"""
extern "C" __global__ void k(float* y) {  // NATIVE

  y[0] = 1;  // NATIVE
}"""  # NATIVE
kernel = cupy.RawKernel(SOURCE, "k")  # PYTHON
short = "__global__ void s(int* y) { *y = 1; }"  # NATIVE
added = cupy.ElementwiseKernel(  # PYTHON
    "T x", "T y",  # PYTHON
    "y = x + 1",  # NATIVE
)
def check(text):
    print("one; two")  # BOTH
    assert "__global__" in text  # BOTH
@cuda.jit  # NATIVE
def python_kernel(  # NATIVE
    x,  # NATIVE
):
    x[0] = 1  # EITHER
python_kernel[1, 1](x)  # PYTHON
'''


def test_each_kind_of_line():
    file = read_python("sample.py", SAMPLE)
    marked = {
        number: Side[marker[1]]
        for number, line in enumerate(SAMPLE.splitlines(), 1)
        if (marker := re.search(r"(?:#|//) ([A-Z]+)$", line))
    }
    expected = marked | {2: Side.PYTHON, 4: Side.NATIVE}
    assert {number: side_of(file, number) for number in expected} == expected


# In these, a kernel can be a plain function, which only the library can say is one.
UNDECORATED = ("with_cutile", "with_cute", "with_pallas")
KERNEL_PROGRAMS = [
    *(each for each in PROGRAMS.glob("libraries/*.py") if each.stem not in UNDECORATED),
    *PROGRAMS.glob("forms/[mp]*.py"),
    PROGRAMS / "triton" / "kernels.py",
]


@pytest.mark.parametrize("path", KERNEL_PROGRAMS, ids=lambda path: path.stem)
def test_python_does_not_stop_first_at_a_line_that_the_gpu_tests_break_on(path):
    text = Path(path).read_text()
    file = read_python(str(path), text)
    lines = [n for n, line in enumerate(text.splitlines(), 1) if re.search(r"(//|#) @\w", line)]
    assert lines
    assert {side_of(file, line) for line in lines} <= {Side.NATIVE, Side.EITHER}
