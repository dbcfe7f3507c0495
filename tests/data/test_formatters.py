import numpy
import pytest

from tests.data.programs import PORTABLE, TYPES, evaluated, read_array, shown
from tests.support import Marked, python_config

LATE = Marked("inspect/last_use.py")
NUMBERS = numpy.arange(24, dtype="float32")
VIEW = numpy.arange(48, dtype="float32").reshape(6, 8)[::2, 1::2]


async def test_library_types_on_the_gpu(stop_in):
    dap = await stop_in("types")
    variables = await dap.children(await dap.scope(dap.top))
    assert {name: variables[name]["value"] for name in PORTABLE} == PORTABLE
    for name, expected in {
        "span": NUMBERS[2:7],
        "matrix": NUMBERS.reshape(4, 6),
        "cube": NUMBERS.reshape(2, 3, 4),
        "columns": NUMBERS.reshape(6, 4).T,
        "strided": NUMBERS.reshape(2, 12)[:, :6:2],
        "points": NUMBERS[1:5].reshape(2, 2),
    }.items():
        numpy.testing.assert_array_equal(await read_array(dap, name), expected, strict=True)
    assert [await dap.value(each) for each in ("span[1]", "cube[1][2][1]", "columns[1, 2]")] == [
        "3",
        "21",
        "9",
    ]
    assert await dap.value("points[1].x + cube[1][0][1] * span[0]") == "29"
    assert await dap.value("((float4*)data)[1]") == "(4, 5, 6, 7)"
    assert "the length is 5" in await dap.refused("evaluate", {"expression": "span[5]"})
    rows = await dap.children(variables["span"])
    assert list(rows) == [*(f"[{n}]" for n in range(5)), "[raw]"]
    assert (await shown(dap, rows["[raw]"]))["__size_"] == "5"
    assert await shown(dap, variables["colour"]) == {"x": "1", "y": "2.5", "z": "-3", "w": "4"}
    assert await dap.console("across cell") == "(7, -8) in all 6"


@pytest.mark.parametrize("library", ["cupy", "numba"])
async def test_python_libraries_arrays(stop_in, library):
    dap = await stop_in(library)
    view = await evaluated(dap, "view")
    assert view["result"].startswith("shape=(3, 4) strides=(64, 8) {{1, 3, 5, 7}, {17, 19, 21,")
    assert (await shown(dap, view))["[2]"] == "size=4 {33, 35, 37, 39}"
    assert await dap.value("view[1, 2]") == "21"
    numpy.testing.assert_array_equal(await read_array(dap, "view"), VIEW, strict=True)


@pytest.mark.gpu
async def test_numbas_shared_and_local_arrays_after_their_last_use(dap):
    pytest.importorskip("numba")
    await dap.start(python_config(LATE), {LATE.path: [LATE.late]})
    await dap.halt()
    assert await dap.value("tile[0:3]") == "size=3 {0, 2, 4}"
    assert await dap.console("across own[0] + own[1]") == "7…38"
    assert await dap.value("x[3]") == "3"
    assert (await dap.value("source")).startswith("<no data")


@pytest.mark.gpu
async def test_thrust_vector_from_the_host(dap, nvcc):
    await dap.start({"program": nvcc(TYPES)}, {TYPES.path: [TYPES.host]})
    await dap.halt()
    assert await dap.value("on_device") == f"size=24 {{{', '.join(map(str, range(24)))}}}"
    assert await dap.set_variable(await evaluated(dap, "on_device"), "[20]", "-1") == "-1"
    found = await read_array(dap, "on_device[19:22]")
    assert (found.tolist(), await dap.value("on_device[23]")) == ([19, -1, 21], "23")
