import math

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dap_cuda.errors import UserError
from dap_cuda.inspection.data.folding import standing_out
from dap_cuda.inspection.data.windows import MAX_VALUES, choose_window, slice_text
from dap_cuda.protocol.cuda import LaneValue
from dap_cuda.sources.mentions import last_mentions_in_c, last_mentions_in_python

NOISE = [f"{each:.7g}" for each in numpy.random.default_rng(1).normal(size=32)]


@pytest.mark.parametrize(
    ("texts", "marks"),
    [
        (NOISE, {}),
        ([*NOISE[:31], "250.5"], {31: "outlier"}),
        (["0", "1"] * 16, {}),
        ([*NOISE[:25], *["1000"] * 7], {}),
        (["-nan(0x400000)"] * 2, {0: "nan", 1: "nan"}),
        (["(1, -inf)", "{x = nan(0x1), y = inf}"], {0: "inf", 1: "nan"}),
        (['0x10 "nan"', "{inf = 1}", "0x10 <nan>"], {}),
        ([None] * 4, {}),
    ],
)
def test_values_that_stand_out(texts, marks):
    lanes = [LaneValue((0, 0, 0), (at, 0, 0), at, "active", each) for at, each in enumerate(texts)]
    assert standing_out(lanes) == marks


@pytest.mark.parametrize(
    ("shape", "text", "shown"),
    [
        ((1 << 30,), "", "0:262144"),
        ((4096, 4096), "", "0:512, 0:512"),
        ((1 << 20, 4), "", "0:65536, 0:4"),
        ((3, 4, 5), "", "0, 0:4, 0:5"),
        ((3, 4, 1), "", "0:3, 0:4, 0"),
        ((3, 4, 5), "[:, :]", "0:3, 0:4, 0"),
        ((3, 4, 5), "-1, 1 : 99", "2, 1:4, 0:5"),
    ],
)
def test_window(shape, text, shown):
    assert slice_text(choose_window(shape, text)) == shown


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (":, :, :", "two axes"),
        ("0, 0, 0, 0", "takes only 3"),
        ("::2", "no steps"),
        ("i", "Cannot read"),
        ("-1001", "no elements"),
        ("5:2", "no elements"),
        (":, :", "at most 262,144"),
    ],
)
def test_bad_slice(text, why):
    with pytest.raises(UserError, match=why):
        choose_window((1000, 1000, 1000), text)


@given(st.lists(st.integers(1, 1 << 20), min_size=1, max_size=4), st.text("0123:,- ", max_size=12))
def test_any_window_fits_and_its_text_gives_it_again(shape, text):
    try:
        window = choose_window(tuple(shape), text)
    except UserError:
        window = choose_window(tuple(shape), "")
    assert 0 < math.prod(map(len, window)) <= MAX_VALUES
    assert sum(len(each) > 1 for each in window) <= 2
    assert all(0 <= at.start < at.stop <= size for at, size in zip(window, shape, strict=True))
    assert choose_window(tuple(shape), slice_text(window)) == window


C = """\
__device__ int other(int late) { return late + n; }
__global__ void kernel(int n, Pair pair) {
  int i = threadIdx.x;  // n
  float unset;
  int sum = pair.i;
  for (int i = 0; i < 4; i++) {
    sum += i;
  }
  { float *n = 0; use(n); }
  for (int i = 0; i < 4; i++) use(i);
  int fresh = sum + unset;
  int late = 0;
}"""


def mentioned(line, names):
    found = last_mentions_in_c(C, line)
    return {name: found.get(name) for name in names.split()}


def test_mentions_skip_other_variables_of_the_same_name_and_those_not_yet_set():
    expected = {"i": 3, "n": 2, "pair": 5, "sum": 11, "unset": None, "fresh": None, "late": None}
    assert mentioned(11, " ".join(expected)) == expected
    assert mentioned(7, "i sum") == {"i": 7, "sum": 7}
    assert mentioned(13, "late") == {"late": 12}


def test_mentions_in_python():
    text = 'i = 0\ndef f(a):\n    """b"""\n    i = a.b // 2  # c\n    c = i\n'
    assert last_mentions_in_python(text, range(2, 6)) == {"def": 2, "f": 2, "a": 4, "i": 5}
