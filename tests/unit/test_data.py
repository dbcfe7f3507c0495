import math

import ml_dtypes
import numpy
import pytest

from dap_cuda.cuda import dtypes
from dap_cuda.cuda.coordinates import GpuKey
from dap_cuda.cuda.memory import Location
from dap_cuda.gdb import type_names
from dap_cuda.gdb.expressions import has_effects
from dap_cuda.inspection.data.folding import fold
from dap_cuda.inspection.data.subscripts import Shaped, Subscripted, parse
from dap_cuda.inspection.data.text import tidy_value
from dap_cuda.protocol.cuda import LaneValue
from dap_cuda.sources.device_variables import device_globals, dynamic_shared_arrays


@pytest.mark.parametrize("dtype", [*dtypes.NARROW, "float16"])
def test_every_narrow_float(dtype):
    kind = numpy.dtype(getattr(ml_dtypes, dtype, dtype))
    patterns = numpy.arange(1 << 8 * kind.itemsize, dtype=f"u{kind.itemsize}")
    decoded = [dtypes.decode(dtype, int(each)) for each in patterns]
    with numpy.errstate(all="ignore"):
        numpy.testing.assert_array_equal(decoded, patterns.view(kind).astype(float))


@pytest.mark.parametrize(
    ("name", "size", "expected"),
    [
        ("long unsigned int", 8, ("uint64", ())),
        ("signed char", 1, ("int8", ())),
        ("uchar4", 4, ("uint8", (4,))),
        ("longlong2", 16, ("int64", (2,))),
        ("double4_32a", 32, ("float64", (4,))),
        ("__half2", 4, ("float16", (2,))),
        ("int8", 1, ("int8", ())),
        ("cuda::std::__4::complex<float>", 8, ("complex64", ())),
        ("long double", 16, None),
        ("float *", 8, None),
    ],
)
def test_dtypes(name, size, expected):
    assert dtypes.dtype_of(name, size) == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([5] * 32, "5 in all 32"),
        (range(768, 800), "768…799"),
        (range(31, -1, -1), "31…0 step -1"),
        ([f"{n * 0.1:.9g}" for n in numpy.arange(32, dtype="float32")], "0…3.10000014 step 0.1"),
        ([hex(2**60 + 4 * n) for n in range(32)], "0x1000000000000000…0x100000000000007c step 4"),
        ([*range(31), 10**9], "0…30; lane 31: 1000000000"),
        ([-1, *[7] * 31], "7 in 31; lane 0: -1"),
        (
            [1000000.0 + n + 0.5 * (n == 7) for n in range(32)],
            "1000000.0…1000031.0; lane 7: 1000007.5",
        ),
        ([n % 2 for n in range(32)], "0 in lanes 0, 2, …, 30; 1 in lanes 1, 3, …, 31"),
        ([n // 16 for n in range(32)], "0 in lanes 0-15; 1 in lanes 16-31"),
        ([3, 1, 4, 0, 5, 0, 2, 6], "3, 1, 4, 0, 5, 0, 2, 6"),
        (
            [*(n * n for n in range(1, 60)), 0, 0, 0, 0, math.nan],
            "1, 4, 9, 16, … (min 0, max 3481); 0 in lanes 59-62; nan in lane 63",
        ),
        ([1, 2], "1 in lane 0; 2 in lane 1"),
    ],
)
def test_folding(values, expected):
    lanes = [
        LaneValue((0, 0, 0), (n, 0, 0), n, "active", str(each)) for n, each in enumerate(values)
    ]
    assert fold(lanes, "lane", str) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a.p->x@n * 2", Shaped("a.p->x", ["n * 2"])),
        ("((@global float*)16)@(2, f(3, 4))", Shaped("((@global float*)16)", ["2", "f(3, 4)"])),
        ("x@(1) + (2)", Shaped("x", ["(1) + (2)"])),
        ("x[0]@4", None),
        ("*x@4", None),
        ("ns::x[ns::a:b ? 1 : 2]", Subscripted("ns::x", [["ns::a", "b ? 1 : 2"]])),
        ("x[c ? 1 : 2]", Subscripted("x", [["c ? 1 : 2"]])),
        ("x[y[1:2]][:, ':']", Subscripted("x[y[1:2]]", [["", ""], ["':'"]])),
        ("1 + x[1:2]", None),
        ('"a@b"', None),
        ("[1]", None),
        ("x]", None),
    ],
)
def test_array_notation(expression, expected):
    assert parse(expression) == expected


def test_type_names():
    rows = "const @shared float * @generic * @local"
    assert (type_names.own_space(rows), type_names.pointee_space(rows)) == ("local", "generic")
    held = "@local struct span<const float *, 3ul>"
    assert (type_names.is_pointer(held), type_names.own_space(held)) == (False, "local")
    assert type_names.template_arguments("a<b<c, d>, (e)1>") == ["b<c, d>", "(e)1"]
    assert type_names.dimensions("int [5][8]") == (5, 8)
    assert type_names.dimensions("int (*)[8]") == ()
    assert not type_names.is_pointer("int (*)(char *)")
    printed = "type = class A<int> : public B {\n  int x;\n} *\n"
    assert type_names.from_ptype(printed) == "class A<int> *"
    assert tidy_value("{p = 0x0 <f<a<int> >::g() const>, n = 0}") == "{p = 0x0, n = 0}"


def test_memory_references_come_back_the_same():
    for location in (
        Location(2**64 - 1),
        Location(1024, "shared", GpuKey(3, (1, 2, 0), (4, 0, 1))),
    ):
        assert Location.parse(location.reference) == location


def test_declarations_in_source():
    text = """extern __shared__ float everywhere[];
    __constant__ int table[8]; __device__ __managed__ int both; // __device__ int no;
    __global__ void one() { extern __shared__ __align__(16) unsigned char bytes[]; }
    __device__ int two(int n) {
      extern volatile __shared__ int words[ ];
    }"""
    assert dynamic_shared_arrays(text, 3) == ["everywhere", "bytes"]
    assert dynamic_shared_arrays(text, 6) == ["everywhere", "words"]
    assert device_globals(text) == {"table"}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [("c == '='", False), ('s == "f(x--)"', False), ("c = '='", True), ("'a::f'(1)", True)],
)
def test_a_literal_has_no_effects(expression, expected):
    assert has_effects(expression) == expected
