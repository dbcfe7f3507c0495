import json
import subprocess

import ml_dtypes
import numpy
import pytest

from dap_cuda.inspection.data import comparison
from dap_cuda.inspection.data.arrays import Array

ASK_TORCH = """
import json, sys, torch
from torch.testing._comparison import default_tolerances
cases = json.load(sys.stdin)
def differs(dtype, *pair):
    one, other = (torch.tensor(each, dtype=getattr(torch, dtype)) for each in pair)
    rtol, atol = default_tolerances(one)
    return (~torch.isclose(one.double(), other.double(), rtol, atol)).tolist()
print(json.dumps([differs(*each) for each in cases]))
"""


def array(values, dtype):
    numbers = numpy.asarray(values, getattr(ml_dtypes, dtype, dtype))
    return Array(dtype, numbers.shape, numbers.tobytes())


def test_the_same_elements_differ_as_in_torch(torch_python):
    random, cases, ours = numpy.random.default_rng(0), [], []
    odd = [numpy.nan, numpy.inf, -numpy.inf, 0.0, 1.0]
    for dtype in ("float16", "bfloat16", "float32", "float64"):
        expected = random.normal(size=2000) * 10.0 ** random.integers(-7, 4, 2000)
        actual = expected * (1 + 10.0 ** random.uniform(-9, 0, 2000))
        pair = [*actual, *numpy.repeat(odd, 5)], [*expected, *odd * 5]
        arrays = [array(each, dtype) for each in pair]
        cases.append([dtype, *(comparison.numbers_of(each).tolist() for each in arrays)])
        ours.append(comparison.compare(*arrays).differs.tolist())
        assert 100 < sum(ours[-1]) < 1900
    said = subprocess.check_output(
        [torch_python, "-c", ASK_TORCH], input=json.dumps(cases).encode()
    )
    assert ours == json.loads(said)


@pytest.mark.parametrize(
    ("actual", "expected", "dtype", "said"),
    [
        ([2**62, 5], [2**62 + 1, 5], "int64", "1 of 2 elements differ (50%).\nFirst: [0] is"),
        ([0, 1], [255, 2], "uint8", "Worst: [0] is 0, and the reference has 255."),
        ([True], [False], "bool", "First: [0] is True, and the reference has False."),
        ([1 + 1j, 2], [1 - 1j, 2], "complex64", "First: [0] is (1+1j)"),
        ([numpy.nan, 1, 9], [0, 2, 3], "float32", "Worst: [2] is 9.0"),
        (
            [numpy.nan],
            [numpy.nan],
            "float16",
            "NaN never matches. The array has 1, and the reference 1.",
        ),
        ([1e308, numpy.inf], [-1e308, numpy.inf], "float64", "1 of 2 elements differ"),
    ],
)
def test_what_is_said(actual, expected, dtype, said):
    found = comparison.compare(array(actual, dtype), array(expected, dtype))
    assert said in "\n".join(found.describe())


def test_the_view_of_a_large_array_has_the_first_difference():
    expected = numpy.zeros((1200, 1100), "float32")
    actual = expected.copy()
    actual[600, 1099], actual[1199, 0] = 1, 7
    found = comparison.compare(array(actual, "float32"), array(expected, "bfloat16"))
    view = found.view("")
    assert (view.slice, max(view.numbers), found.rtol) == ("512:1024, 588:1100", 1, 0.016)
    assert "Worst: [1199, 0] is 7.0" in view.summary
    assert found.view("1199, :2").texts == ["7.0 ≠ 0.0", "0.0"]
