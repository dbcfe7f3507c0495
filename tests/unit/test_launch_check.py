import numpy
import pytest

from dap_cuda.checks.launch import Argument, misfit, why_failed


def argument(word):
    """A dtype, with `[]` for an array of it."""
    dtype = numpy.dtype(word.removesuffix("[]"))
    return Argument(dtype.name, dtype.kind, dtype.itemsize, word.endswith("[]"), False, False)


def said(parameters, *words, before=""):
    text = f'{before}\nextern "C" __global__ void __launch_bounds__(64) k({parameters}) {{}}'
    fault = misfit(text, "k", list(map(argument, words)))
    return fault.explanation if fault else ""


@pytest.mark.parametrize(
    ("parameter", "word"),
    [
        ("const int n", "int64"),
        ("unsigned n", "int32"),
        ("unsigned long long address", "float32[]"),
        ("const float * const __restrict__ x", "complex64[]"),
        ("float* x", "uint64"),
        ("unsigned int* bits", "float32[]"),
        ("unsigned char* bytes", "int64[]"),
        ("int* words", "uint8[]"),
        ("void* any", "float64[]"),
        ("float4* x", "float32[]"),
        ("real* x /* , int n */", "float64[]"),
        ("float** rows", "uint64[]"),
        ("std::int64_t n", "int64"),
        ("Options options", "float32"),
        ("MORE", "float32"),
        ("Pair<int, int> pair", "float32"),
    ],
)
def test_what_works_is_no_finding(parameter, word):
    assert said(parameter, word) == ""


@pytest.mark.parametrize(
    ("parameter", "word", "text"),
    [
        ("double a", "float32", "`a` is an 8-byte double"),
        ("float a", "int32", "but got a 4-byte int32. Pass a numpy.float32."),
        ("int n", "float32", "Pass a numpy.int32."),
        ("long long n", "int32", "Pass a numpy.int64."),
        ("int n", "int32[]", "but got an array of int32"),
        ("const int* ids", "int64[]", "`ids` points to int, but got an array of int64."),
        ("float x[]", "int32[]", "`x` points to float, but got an array of int32."),
        ("__half* x", "float32[]", "points to __half"),
        ("float* x", "float32", "`x` is a pointer, but got a 4-byte float32."),
        ("float* x, int n", "float32[]", "`k(x, n)` takes 2 arguments, but got 1."),
    ],
)
def test_what_does_not_fit(parameter, word, text):
    assert text in said(parameter, word)


def test_a_type_that_is_redefined_is_not_judged():
    assert said("float* x", "float64[]", before="#define float double") == ""


@pytest.mark.parametrize(
    ("error", "shape", "text"),
    [
        (1, (1, 70000, 1, 1, 1, 1, 0), "its grid's y is 70,000, and must be from 1 to 65,535"),
        (1, (0, 1, 1, 1, 1, 1, 0), "its grid's x is 0"),
        (1, (1, 1, 1, 1, 1, 1, 100000), "100,000 bytes of shared memory"),
        (701, (1, 1, 1, 1024, 1, 1, 0), "1,024 threads a block need more than 65,536 registers"),
    ],
)
def test_the_limit_of_a_failed_launch(error, shape, text):
    assert text in why_failed(error, shape)


def test_an_earlier_fault_is_not_the_launchs():
    assert why_failed(700, (1, 1, 1, 1, 1, 1, 0)) == ""
