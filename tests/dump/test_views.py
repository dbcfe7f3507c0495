"""Views of a faulted warp, and of a kernel string."""

from dap_cuda import demo
from dap_cuda.demo.gather import KERNEL
from tests.dump.test_inspection import WRECK
from tests.support import GRID

LINES = demo.SCRIPT.read_text().split("\n")


def line_of(text):
    return next(number for number, line in enumerate(LINES, 1) if text in line)


async def test_map_tells_the_culprit_from_its_warp(dap):
    await dap.start(WRECK)
    await dap.halt()
    found = (await dap.request("cuda/blockMap"))["map"]
    states = [each["state"] for each in found["warps"][0][4:8]]
    assert states == ["diverged", "faulted", "diverged", "warpFaulted"]
    poke = found["places"][found["warps"][0][5]["place"]]
    assert (poke["line"], poke["count"], poke["first"]) == (GRID.poke, 16, [5, 0, 0])
    waiting = found["places"][found["warps"][0][4]["place"]]
    assert (waiting["line"], waiting["function"]) == (GRID.rejoin, "wreck, in __syncwarp")


async def test_inline_values_are_on_the_lines_of_the_string(dap):
    await dap.start(demo.ATTACH)
    await dap.halt()
    top = (await dap.request("cuda/inlineValues"))["values"]
    assert {"line": line_of("= *source"), "name": "source", "value": "0x0"} in top
    assert "value" not in [each["name"] for each in top]
    caller = (await dap.request("cuda/inlineValues", {"frameId": dap.stack[1]["id"]}))["values"]
    assert {"line": line_of("float result"), "name": "weight", "value": "16"} in caller
    assert "result" not in [each["name"] for each in caller]


async def test_compiled_line_of_the_frame_and_of_any_line(dap):
    await dap.start(demo.ATTACH)
    await dap.halt()
    elsewhere = {"path": str(demo.SCRIPT), "line": line_of("output[i]")}
    for arguments, text in [({}, "float value = *source;"), (elsewhere, "output[i] = result;")]:
        (found,) = (await dap.request("cuda/compiledLines", arguments))["lines"]
        assert found["source"] == dap.top["source"]["sources"][0]
        assert KERNEL.split("\n")[found["line"] - 1].strip() == text
    in_python = elsewhere | {"line": 1, "frameId": dap.top["id"]}
    assert (await dap.request("cuda/compiledLines", in_python))["lines"] == []
