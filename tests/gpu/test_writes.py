"""Data breakpoints on the GPU's memory."""

import re
import shutil

import pytest

from tests.gpu.test_going_back import BUG, FIX, edit, restart, start, values
from tests.support import GRID, Marked, eventually, needs, python_config

pytestmark = [pytest.mark.gpu, needs("cupy")]
WRITERS = Marked("launches/writers.py")
LIBRARIES = [pytest.param(each, marks=needs(each)) for each in ("cupy", "numba", "triton")]
LINES = {"cupy": WRITERS.fill, "numba": WRITERS.numba, "triton": WRITERS.triton}


async def watch(dap, *names, **more):
    ids = []
    for name in names:
        info = await dap.request("dataBreakpointInfo", {"name": name, "frameId": dap.top["id"]})
        assert info["dataId"], info
        ids.append({"dataId": info["dataId"], "accessType": "write", **more})
    made = (await dap.request("setDataBreakpoints", {"breakpoints": ids}))["breakpoints"]
    await eventually(lambda: all(dap.latest(each)["verified"] for each in made))


def said(dap):
    assert dap.stop["reason"] == "data breakpoint", dap.output("console", "important")
    return dap.stop["text"]


async def test_from_a_failed_comparison_to_a_right_result(dap, tmp_path):
    """The walk-through in docs/wrong-numbers.md."""
    (tmp_path / "project").mkdir()
    script = Marked(shutil.copy(Marked("launches/walk_through.py").path, tmp_path / "project"))
    await start(dap, script, "", script.wrong, debugPython=True)
    assert await dap.value("step") == "200"
    compared = await dap.value("-compare c expected", context="repl")
    assert re.search(r"400 of 10,400.*\[0, 100\]", compared, re.DOTALL), compared
    await dap.value("-break-write c[0, 100]", context="repl")
    assert await dap.go() == script.store
    assert re.fullmatch(
        r"c\[0, 100\] was written, and stays 0, by block 6,0 thread 4,0\.", said(dap)
    )
    assert await values(dap, "row", "col", "m", "sum", "$launch") == ["0", "100", "100", "0", "201"]
    edit(script, BUG, FIX)
    assert await restart(dap) == script.first
    assert await dap.finish() == 0
    assert dap.output("stdout") == "step 200 is wrong\ndone\n"


@pytest.mark.parametrize("library", LIBRARIES)
async def test_an_element_at_a_python_stop(dap, library):
    await start(dap, WRITERS, library, WRITERS.second, debugPython=True)
    await watch(dap, "out[len(out) - 324]")
    assert await dap.go() == LINES[library]
    writer = "program 2" if library == "triton" else "block 2 thread 188"
    assert said(dap).endswith(f"changed from 1700 to 2700, by {writer}.")
    await dap.go()
    assert re.search(r"from 2700 to 2701, by the kernel \w+, in which the thread is not", said(dap))
    assert (WRITERS.path, WRITERS.library) in [
        (each.get("source", {}).get("path"), each["line"]) for each in dap.stack
    ]
    assert await dap.finish() == 0
    assert dap.output("stdout").split()[1] == "2701"


@pytest.mark.parametrize("library", LIBRARIES)
async def test_an_argument_by_its_name(dap, library):
    names = {"cupy": "fill:out[700]", "numba": "fill_rows:rows[21, 28]"}
    wish = {"dataId": names.get(library, "fill_block:out_ptr[700]"), "condition": "$launch == 2"}
    await dap.request("setDataBreakpoints", {"breakpoints": [wish]})
    await dap.start(python_config(WRITERS, library, debugPython=False))
    assert await dap.halt() == LINES[library], dap.output("console", "important")
    assert "changed from 1700 to 2700" in said(dap)
    assert await dap.finish() == 0


async def test_each_of_several_writers_has_its_own_values(dap):
    await start(dap, WRITERS, "cupy", WRITERS.second, debugPython=True, checks=["bounds", "nan"])
    await watch(dap, "out[2:4]", hitCondition=">=3")
    threads = set()
    for old in range(2002, 2006):
        await dap.go()
        assert WRITERS.count in [line for _, line in dap.places()]
        assert f"out[2:4][0] changed from {old} to {old + 1}," in said(dap)
        threads.add((await dap.where())[1])
    assert threads == {3, 23, 43, 63}
    await dap.request("setDataBreakpoints", {"breakpoints": []})
    assert await dap.finish() == 0
    assert dap.output("stdout") == "2007 2701\n"


async def test_one_that_is_set_in_a_kernel_sees_that_launch(dap):
    await start(dap, WRITERS, "cupy", {"line": WRITERS.fill, "condition": "i == 5 && $launch == 1"})
    for name in ("i", "out[0:2000000]@"):
        info = await dap.request("dataBreakpointInfo", {"name": name, "frameId": dap.top["id"]})
        assert info["dataId"] is None
    await watch(dap, "out[i + 695]")
    assert await dap.go() == WRITERS.fill
    assert "changed from 0 to 1700, by block 2 thread 188" in said(dap)
    assert await values(dap, "i", "value", "$launch") == ["700", "1000", "1"]
    await dap.request("setDataBreakpoints", {"breakpoints": []})
    assert await dap.finish() == 0
    assert dap.output("stdout") == "2007 2701\n"


@pytest.mark.parametrize("target", ["sm_90", "native"])
async def test_a_prebuilt_kernel(dap, build, target):
    grid = build("nvcc", "grid.cu", f"-arch={target}", "-g", "-G")
    await dap.start({"program": grid, "args": ["diverge", "4"]}, {GRID.path: [GRID.launch]})
    await dap.halt()
    await watch(dap, "y[515]")
    await dap.go()
    assert "changed from 0 to -514.5" in said(dap)
    if target == "native":
        assert "Build with -arch=sm_90" in dap.output("console", "important")
    else:
        assert (dap.top["line"], await dap.value("i")) == (GRID.result, "515")
        assert "by block 2 thread 3" in said(dap)
    assert "Driver error" not in dap.output("console", "important")
    assert await dap.finish() == 0
