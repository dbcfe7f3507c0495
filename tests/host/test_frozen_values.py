"""The values of Python frames while cuda-gdb holds the program."""

import os
import sys

import numpy
import pytest

from tests.data.programs import evaluated, read_array, shown
from tests.support import Marked, python_config

FROZEN = Marked("torch/frozen.py")


async def stop(dap, python):
    await dap.request("initialize", {"adapterID": "dap-cuda"})
    await dap.request("launch", python_config(FROZEN, python=python, debugPython=False))
    await dap.request("setFunctionBreakpoints", {"breakpoints": [{"name": "getppid"}]})
    await dap.request("configurationDone")
    await dap.halt()
    while not (own := [each for each in dap.stack if each["name"] == "step"]):
        await dap.go()
    dap.top = own[0]
    return await dap.values(dap.top)


async def test_objects_and_numpy_arrays(dap):
    values = await stop(dap, sys.executable)
    assert (
        values["turned"] == "float64 (6, 4) strides=(-1, 6) cpu "
        "[[5.0, 11.0, 17.0, 23.0], [4.0, 10.0, 16.0, 22.0], ...]"
    )
    assert (
        values["theirs"]
        == "float64 (3, 2) strides=(6, 2) cuda:0 [[1.0, 3.0], [7.0, 9.0], [13.0, 15.0]]"
    )
    expected = {
        "trainer.rate * 2": "0.5",
        "trainer.name": '"tränër"',
        "trainer.big": str(-(2**70)),
        "trainer.batch[3]": "[None, True, ...]",
        "trainer.batch[3][-1]": '(1, "a")',
        "trainer.batch['ids'][1, 1]": "130",
        "GRID[1, ::2]": "float64 (3,) strides=(2,) cpu [6.0, 8.0, 10.0]",
        "GRID[GRID > 21]": "float64 (2,) [22.0, 23.0]",
        "0 < GRID.sum() / len(GRID) < 70 and GRID.shape == (4, 6)": "True",
        "numpy.max(GRID.T, axis=1)[-1]": "23.0",
        "-7 // 2": "-4",
    }
    assert {each: await dap.value(each) for each in expected} == expected
    assert (await shown(dap, await evaluated(dap, "trainer")))["rate"] == "0.25"
    assert (await shown(dap, await evaluated(dap, "GRID[2]"), start=4, count=2)) == {
        "[4]": "16.0",
        "[5]": "17.0",
    }
    grid = numpy.arange(24.0).reshape(4, 6)
    assert (await read_array(dap, "turned")).tolist() == grid.T[::-1].tolist()
    summary = await dap.value("-summary GRID - 1", context="repl")
    assert summary.startswith("float64 (4, 6): min -1.0 at [0, 0], max 22.0 at [3, 5]")
    assert "GRID" in await dap.values(dap.stack[dap.stack.index(dap.top) + 1])
    refused = {
        "step(1)": "program's own",
        "GRID.tofile('x')": "cannot be called",
        "trainer.missing": "no attribute",
        "GRID[9]": "out of bounds",
        "nobody": "no variable",
        "GRID &&": "is Python",
        "[x for x in GRID]": "not a kind of expression",
        "'a' * 10**12": "Only numbers",
    }
    for expression, reason in refused.items():
        assert reason in await dap.refused(
            "evaluate", {"expression": expression, "frameId": dap.top["id"]}
        )


async def test_pytorchs_tensors(dap, torch_python):
    values = await stop(dap, torch_python)
    assert values["brain"].startswith(
        "bfloat16 (4, 3) strides=(1, 4) cpu [[12.0, 16.0, 20.0], [13.0, "
    )
    assert values["inferred"] == "7"
    assert values["odd"].count("not stored as plain elements") == 3
    assert await dap.value("wide[1, 0, 1, 0, 1, 1]") == "43"
    assert await dap.value("model[0].weight[4]") == "float32 (3,) cpu [1.5, 1.5, 1.5]"
    assert await dap.value("trainer.rate") == "0.25"
    assert (await read_array(dap, "brain[1:3, 0]")).tolist() == [13, 14]


@pytest.mark.parametrize("python", [os.environ.get("DAP_CUDA_OTHER_PYTHON", sys.executable)])
def test_objects_of_another_python(python, running):
    from dap_cuda.inspection.python_values.frozen_frames import value_at
    from dap_cuda.inspection.python_values.objects import Heap
    from dap_cuda.linux import system

    code = """
import sys, time
class Plain:
    def __init__(self): self.a, self.b = (1, "é€"), {"k": [2.5, -2**40]}
made = Plain(); vars(made)
both = [Plain(), made]
print(id(both), sys.version_info[1], flush=True); time.sleep(60)"""
    process = running(python, "-c", code)
    address, minor = map(int, process.first_line.split())
    both = value_at(Heap(lambda *place: system.read_memory(process.pid, *place), minor), address)
    for each in (both.item(0), both.item(1)):
        assert each.attribute("a").item(1) == "é€"
        assert [each.attribute("b").item("k").item(at) for at in (0, 1)] == [2.5, -(2**40)]
