"""`-compare`, and the other commands on arrays, at both kinds of stop in a Python program."""

import sys

import numpy
import pytest

from tests.support import Marked, python_config

COMPARED = Marked("compared.py")
DIFFERENCE = """6 of 48 elements differ (12.5%), with rtol={} and atol=1e-05.
First: [5, 4] is 53.0, and the reference has 52.0.
Worst: [5, 5] is 58.0, and the reference has 56.0.
All of them are within [5:8, 4:6]."""


async def stop_in_python(dap, *args, **more):
    await dap.start(python_config(COMPARED, *args, **more), {COMPARED.path: [COMPARED.here]})
    await dap.halt()


async def refusal(dap, text):
    asked = {"expression": text, "context": "repl", "frameId": dap.top["id"]}
    return await dap.refused("evaluate", asked)


async def test_at_a_stop_of_debugpys(dap, tmp_path):
    await stop_in_python(dap, cwd=str(tmp_path))
    await dap.console('-save "the truth" a @ b')
    for operands in ("out expected", "out, a @ b", "out (a @ b).ravel()", "out 'the truth.npy'"):
        assert await dap.console(f"-compare {operands}") == DIFFERENCE.format(1.3e-6)
    assert (await dap.console("-compare out[:5, :] expected[:5]")).startswith("All 30 elements")
    assert (await dap.console("-compare out expected rtol=0 atol=1")).startswith("3 of 48 ")
    assert (await dap.console("-summary out - expected")).startswith("float32 (8, 6): min 0.0")
    (tmp_path / "text.npy").write_text("1, 2")
    numpy.save(tmp_path / "objects.npy", numpy.array([{}]))
    for operands, cause in {
        "out": "Write it like",
        "out a @ b": "Write it like",
        "out b": "the shape (8, 6), and the reference (4, 6)",
        "out nobody": "NameError",
        "out os": "no array of numbers",
        "out none.npy": "There is no file",
        "out text.npy": "Cannot read",
        "out objects.npy": "Cannot read",
        "out numpy.broadcast_to(1.0, 10**9)": "over the limit of 256 MiB",
    }.items():
        assert cause in await refusal(dap, f"-compare {operands}")
    view = await dap.request("cuda/arrayView", {"expression": "out", "reference": "expected"})
    assert numpy.reshape(view["numbers"], (8, 6))[4:6, 3:].tolist() == [[0, 0, 0], [0, 1, 2]]
    assert (view["texts"][33:35], view["isDifference"]) == (["48.0", "53.0 ≠ 52.0"], True)
    assert await dap.finish() == 0


async def test_tensors_are_compared_and_shown_with_no_finding(dap, torch_python):
    dap.timeout = 90
    await stop_in_python(dap, "torch", python=torch_python, checks=["nan"])
    assert (await dap.console("-compare out, a @ b")).startswith(DIFFERENCE.format(0.016)[:60])
    assert await dap.value("masked") == "tensor([nan])"
    assert "1 NaN" in await dap.console("-summary masked")
    assert await dap.finish() == 0
    assert len(dap.named("stopped")) == 1


@pytest.mark.parametrize("frame", ["check", "getppid"])
async def test_while_python_is_frozen(dap, frame):
    await dap.request("initialize", {"adapterID": "dap-cuda"})
    await dap.request("launch", python_config(COMPARED, python=sys.executable, debugPython=False))
    await dap.request("setFunctionBreakpoints", {"breakpoints": [{"name": "getppid"}]})
    await dap.request("configurationDone")
    await dap.halt()
    while not (own := [each for each in dap.stack if each["name"] == "check"]):
        await dap.go()
    array = "out"
    if frame == "check":
        dap.top = own[0]
        # The module has an `a` too, which must not stand in for this frame's.
        assert "out of bounds" in await refusal(dap, "-compare out, a[:, 5]")
    else:
        # A C frame has only a pointer, and the reference is Python's.
        place = await dap.request("evaluate", {"expression": "out", "frameId": own[0]["id"]})
        array = f"(float*){place['memoryReference'].rpartition(':')[2]}"
    said = await dap.value(f"-compare {array} expected", context="repl")
    assert said == DIFFERENCE.format(1.3e-6)
