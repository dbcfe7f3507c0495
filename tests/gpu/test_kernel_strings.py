"""Kernel strings on a live GPU, with no debug flags in the script."""

import importlib.util
import re
import subprocess
import sys

import pytest

from tests.support import LAUNCHED, Marked

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="needs CuPy and an NVIDIA GPU"),
]
both_libraries = pytest.mark.parametrize("library", ["cupy", "core"])
SCRIPT = Marked("string_kernel.py")


def config(library, scenario="clean", **more):
    return {"program": SCRIPT.path, "python": sys.executable, "args": [library, scenario], **more}


@pytest.mark.parametrize("library", ["cupy", "core", "core-lineinfo"])
async def test_breakpoint_focus_and_steps_walk_the_string(dap, library):
    await dap.request("setExceptionBreakpoints", {"filters": ["apiErrors"]})
    (made,) = await dap.start(config(library), {SCRIPT.path: [SCRIPT.load + 1]})
    assert (await dap.halt(), dap.top["source"]["path"]) == (SCRIPT.branch, SCRIPT.path)
    assert dap.latest(made) == {"id": made["id"], "verified": True, "line": SCRIPT.branch}
    i = await dap.neighbour(6)
    thread = dap.thread
    assert await dap.value("i") == str(i)
    assert await dap.go("next") == SCRIPT.even
    assert await dap.go("stepIn") == SCRIPT.twice
    assert (dap.thread, dap.stack[1]["line"]) == (thread, SCRIPT.even)
    assert (await dap.values(dap.top))["value"] == str(i)
    threads = await dap.threads()
    assert threads[0]["name"] == f"diverge: block {i // 256} thread {i % 256}"
    odd = next(each for each in threads if each["name"].endswith(f" {i % 256 + 1} (diverged)"))
    frame, caller, *_ = await dap.frames(odd["id"])
    assert caller["name"] == LAUNCHED
    assert (frame["line"], await dap.value("i", frame)) == (SCRIPT.odd, str(i + 1))
    assert (await dap.go("stepOut"), dap.thread) == (SCRIPT.even, thread)
    await dap.set_breakpoints(SCRIPT.path)
    assert await dap.finish() == 0
    assert "result [5.0, -3.0]" in dap.output("stdout")


@both_libraries
async def test_condition_logpoint_and_set_variable(dap, library):
    wishes = [
        {"line": SCRIPT.branch, "condition": "threadIdx.x % 32 == 3"},
        {"line": SCRIPT.load, "logMessage": "i is {i}", "hitCondition": "1"},
    ]
    await dap.start(config(library), {SCRIPT.path: wishes})
    assert await dap.halt() == SCRIPT.branch
    i = int(await dap.value("i"))
    assert i % 32 == 3
    block, thread, logged = re.search(
        r"block (\d+) thread (\d+)] i is (\d+)", dap.output("console")
    ).groups()
    assert int(logged) == int(block) * 256 + int(thread)
    await dap.set_variable(await dap.scope(dap.top), "v", "0.25")
    await dap.set_breakpoints(SCRIPT.path)
    assert await dap.finish() == 0
    assert f"changed [{i}]" in dap.output("stdout")


@both_libraries
@pytest.mark.parametrize("scenario", ["fault", "assert"])
async def test_fault_shows_the_python_line(dap, library, scenario):
    await dap.start(config(library, scenario))
    assert await dap.halt() == getattr(SCRIPT, scenario)
    assert (dap.stop["reason"], dap.top["source"]["path"]) == ("exception", SCRIPT.path)
    assert await dap.value("i") == {"fault": "777", "assert": "333"}[scenario]


async def test_warm_cupy_cache_is_neither_used_nor_changed(dap, tmp_path, adapter_env):
    cache = tmp_path / "cupy"
    env = {"CUPY_CACHE_DIR": str(cache)}
    command = [sys.executable, SCRIPT.path, "cupy", "clean"]
    subprocess.run(command, env=adapter_env | env, check=True)

    def contents():
        return {path: path.read_bytes() for path in cache.rglob("*") if path.is_file()}

    before = contents()
    assert before
    await dap.start(config("cupy", env=env), {SCRIPT.path: [SCRIPT.odd]})
    assert (await dap.halt(), await dap.value("i % 2")) == (SCRIPT.odd, "1")
    await dap.set_breakpoints(SCRIPT.path)
    assert await dap.finish() == 0
    assert contents() == before


async def test_breakpoint_set_after_the_compile(dap):
    await dap.start(config("cupy"), {SCRIPT.path: [SCRIPT.first]})
    await dap.halt()
    (made,) = await dap.set_breakpoints(SCRIPT.path, SCRIPT.twice)
    assert made["verified"]
    assert await dap.go() == SCRIPT.twice


async def test_views_at_a_breakpoint_and_a_break_in_one_thread(dap):
    await dap.start(config("cupy"), {SCRIPT.path: [SCRIPT.even]})
    await dap.halt()
    i = await dap.neighbour(6)
    found = (await dap.request("cuda/blockMap"))["map"]
    even, odd = found["warps"][i % 256 // 32][6:8]
    assert (even["state"], odd["state"]) == ("breakpoint", "diverged")
    place = found["places"][even["place"]]
    assert (place["source"]["path"], place["line"]) == (SCRIPT.path, SCRIPT.even)
    values = (await dap.request("cuda/inlineValues"))["values"]
    assert {"line": SCRIPT.load, "name": "i", "value": str(i)} in values
    (compiled,) = (await dap.request("cuda/compiledLines"))["lines"]
    assert "@even" in (await dap.text(compiled["source"]))[compiled["line"] - 1]
    condition = (await dap.request("cuda/locate"))["condition"]
    await dap.set_breakpoints(SCRIPT.path, {"line": SCRIPT.fault, "condition": condition})
    assert (await dap.go(), await dap.value("i")) == (SCRIPT.fault, str(i))
