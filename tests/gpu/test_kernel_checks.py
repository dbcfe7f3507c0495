"""The planted bugs of `bounds` and `nan`. Each has a correct twin, which runs first."""

import re
import subprocess
import sys

import pytest

from tests.support import Marked, needs, python_config

pytestmark = pytest.mark.gpu
CUPY, TRITON, NUMBA, INLINE = (
    Marked(f"checks/kernels/{each}.py") for each in ("in_cupy", "in_triton", "in_numba", "inline")
)
NATIVE, GRAPH = Marked("checks/kernels/native.cu"), Marked("torch/freed_in_graph.py")
SUITE = Marked("checks/correct_suite.py")


async def expect(dap, config, source, expected):
    """`expected` has a part of each finding's text, by the marker of its line, in order."""
    dap.timeout = 90
    await dap.start(config | {"checks": ["bounds", "nan"]})
    found = {}
    while event := (await dap.event("stopped", "terminated")).get("body"):
        await dap.printed("twins done")
        frames = await dap.frames(event["threadId"])
        own = next(e for e in frames if e.get("source", {}).get("path") == source.path)
        made = [each["line"] for each in event.get("related", []) if each["role"] == "made"]
        found[[*made, own["line"]][0]] = event
        await dap.request("continue", {"threadId": event["threadId"]})
    wanted = {getattr(source, name): text for name, text in expected.items()}
    texts = {line: event.get("text", "") for line, event in found.items()}
    print(*texts.items(), dap.output("console"), dap.output("stderr"), sep="\n")
    assert {line: text for line, text in wanted.items() if text not in texts.get(line, "")} == {}
    assert list(texts) == list(wanted)
    return {name: found[getattr(source, name)] for name in expected}


def places(event):
    return [(each["role"], each["line"]) for each in event["related"]]


@needs("cupy")
async def test_cupy(dap):
    expected = {
        "past": "thread 100 writes element 100 of `out` (float32, shape (100,)), past the end",
        "before": "thread 0 reads element -1 of `ramp`",
        "whole_page": "thread 128 writes element 128 of `page`",
        "rows": "of `table` (float64, shape (8, 3)), past the end of its 24 elements",
        "helper": "thread 30 reads element 32 of `ramp`",
        "histogram": "updates element 128 of `bins`",
        "vectors": "thread 25 writes element 10",
        "mean": "thread 0, by `0 / 0`",
        "root": "(-1)`",
        "entropy": "by `0 * -inf",
        "shared_sum": "thread 7, by `inf - inf`",
        "scale": "with `given[3]`",
        "stale": f"made at in_cupy.py:{CUPY.floats} and freed at in_cupy.py:{CUPY.freed}",
    }
    found = await expect(dap, python_config(CUPY), CUPY, expected)
    shown = {"bytes": 400, "offset": 400, "freed": False, "name": "out"}
    assert found["past"]["buffer"] == shown | {"dtype": "float32", "shape": [100]}
    assert "covered 14 of the 14 kernels" in dap.output("console")


@needs("triton")
async def test_triton(dap):
    expected = {
        "scale": "Program 2 writes element 600 of `out` (float32, shape (600,)), past the end",
        "difference": "reads element -1 of `ramp`",
        "matmul": "of `b` (float16, shape (128, 64)), past the end",
        "softmax": "in program 5, by `-inf - -inf`",
        "normalise": "in program 2, by `0 / 0`",
        "twice": "with `given[77]`",
    }
    with subprocess.Popen(
        [sys.executable, TRITON.path], stdout=subprocess.PIPE, text=True
    ) as alone:
        found = await expect(dap, python_config(TRITON), TRITON, expected)
        assert dap.output("stdout") == alone.stdout.read()
    assert places(found["scale"]) == [("allocated", TRITON.made)]


@needs("numba")
async def test_numba(dap):
    expected = {
        "fill": "thread 128 writes element 128",
        "corner": "reads element 15",
        "root": "sqrt",
    }
    await expect(dap, python_config(NUMBA), NUMBA, expected)


@pytest.mark.parametrize("flag", ["-G", "-lineinfo"])
async def test_native(dap, build, flag):
    expected = {
        "fill": "thread 128 writes element 128 of ",
        "stencil": "thread 0 reads element -1 of ",
        "ratio": "thread 0, by `0 / 0`",
        "copy": "freed at native.cu",
    }
    program = build("nvcc", NATIVE.path, "-arch=sm_90", "-g", flag)
    found = await expect(dap, {"program": program}, NATIVE, expected)
    assert places(found["copy"]) == [("allocated", NATIVE.temporary), ("freed", NATIVE.freed)]
    assert dap.output("stdout") == "twins done 1\ndone 2\n"


@needs("torch")
async def test_load_inline(dap):
    expected = {"fill": "writes element 200 of `out` (float32, shape (10, 20))"}
    await expect(dap, python_config(INLINE), INLINE, expected)


@needs("torch")
async def test_a_graphs_fault_names_the_freed_array(dap):
    await dap.start(python_config(GRAPH, checks=["bounds"]))
    await dap.halt()
    expected = [("recorded", GRAPH.recorded), ("allocated", GRAPH.made), ("freed", GRAPH.freed)]
    assert places(dap.stop) == expected, dap.stop


@needs("torch")
@needs("cupy")
@needs("expecttest")
@pytest.mark.parametrize("checks", ["bounds,nan,launch", "race", "init"])
def test_a_suite_of_correct_code_has_no_finding(adapter_env, checks):
    suite = [sys.executable, "-m", "pytest", "--noconftest", "-c", "/dev/null", SUITE.path]
    command = [sys.executable, "-m", "dap_cuda", "run", f"--check={checks}", "--", *suite]
    env = adapter_env | {"PYTEST_ADDOPTS": "-p no:cacheprovider"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    said = done.stdout + done.stderr
    assert done.returncode == 0, said
    assert int(re.findall(r"(\d+) passed", said)[-1]) > 200
    assert not re.search("not known to dap-cuda|could not test", said)
