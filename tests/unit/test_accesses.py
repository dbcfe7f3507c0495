"""What a finding of compute-sanitizer's takes from the source, and the reading of its log."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dap_cuda.sanitizer.records import Parser, Record
from dap_cuda.sources.accesses import padded_struct, shared_variable
from tests.sanitizer.cases import LOGS


@pytest.mark.parametrize(
    ("declared", "write", "other", "name"),
    [
        ("__shared__ float a[N][N + 1], b[2];", "b[i] = a[j][k];", "y = a[0][0] + b[1];", "b"),
        ("__shared__ float a[4], b[4];", "a[i] = 1; b[i] = 2;", "y = b[j];", "b"),
        ("__shared__ float a[4], b[4];", "a[i] = 1; b[i] = 2;", "y = a[j] + b[j];", ""),
        ("__shared__ int at[4], a[4];", "a[at[i]] += 1;", "a[at[i]] += 1;", "a"),
        ("__shared__ int n, a[4];", "if (n == 1) a[i] = n;", "y = f(p);", "a"),
        ("__shared__ int bins[4];", "atomicAdd(&bins[i], 1);", "y = bins[0];", "bins"),
        ("__shared__ Pair<int, T> p[4];", "p[i].first = T(1);", "y = p[0];", "p"),
        ("extern __shared__ float all[];", "part[i] = 1;", "y = part[j];", ""),
        ("// __shared__ float old[4];", "old[i] = 1;", "y = old[j];", ""),
    ],
)
def test_the_shared_variable_is_named_only_if_it_is_sure(declared, write, other, name):
    assert shared_variable(f"{declared}\n{write}\n{other}\n", 2, 3, is_python=False) == name


@pytest.mark.parametrize(
    ("struct", "line", "name"),
    [
        ("struct P { double a; int b; };", "P p = items[i];", "P"),
        ("typedef struct { float a; char b; } P;", "out[i] = *items;", "P"),
        ("struct alignas(16) P { float x, y, z; };", "out[i] = items[at[i]];", "P"),
        ("struct P { double a; int b; };", "y[i] = items[i].a;", ""),
        ("struct P { double a; int b; };", "items[i] = make(y[i]);", ""),
        ("struct P { double a; int b; };", "y[i] = 2 * y[j];", ""),
        ("struct P { float a; unsigned int b; };", "P p = items[i];", ""),
    ],
)
def test_only_the_copy_of_a_whole_struct_may_read_padding(struct, line, name):
    text = f"{struct}\n__global__ void k(const P *__restrict__ items, float *y) {{\n{line}\n}}"
    assert padded_struct(text, 3) == name


@given(st.sampled_from(["native_race", "native_init", "numba_race"]), st.integers(1, 400))
def test_a_log_reads_the_same_in_pieces_of_any_size(name, size):
    data, parser = (LOGS / f"{name}.log").read_bytes(), Parser()
    pieces = (data[start : start + size] for start in range(0, len(data), size))
    entries = [entry for each in pieces for entry in parser.feed(each)]
    assert entries == list(Parser().feed(data))
    assert len(entries) == data.count(b"hazard detected") + data.count(b"Uninitialized")
    assert all(isinstance(each, Record) for each in entries)
