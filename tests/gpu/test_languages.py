"""Breakpoints and faults land on the user's line in each kernel language, with no debug flags."""

import pytest

from tests.languages import LANGUAGES, config_for, program

pytestmark = pytest.mark.gpu
ENV = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


async def on_gpu(dap):
    """Goes to the next stop on the GPU, past those where Python traces the kernel."""
    dap.timeout = 180
    await (dap.go() if hasattr(dap, "top") else dap.halt())
    while not await is_on_gpu(dap):
        await dap.go()
    return dap.top.get("source", {}).get("path"), dap.top["line"]


async def is_on_gpu(dap):
    return any(each["id"] == dap.thread and "block" in each["name"] for each in await dap.threads())


async def finish(dap, script, output):
    await dap.set_breakpoints(script.path)
    assert await dap.finish() == 0, dap.output("stderr")
    assert output in dap.output("stdout")
    assert "not known to dap-cuda" not in dap.output("console")


@pytest.mark.parametrize("name", LANGUAGES)
async def test_breakpoints(dap, name):
    script = program(name)
    waiting = {script.twice, script.store}
    await dap.start(config_for(name, env=ENV), {script.path: sorted(waiting)})
    # Optimised code may begin a later line first.
    while waiting:
        path, line = await on_gpu(dap)
        assert (path, line in waiting) == (script.path, True)
        await dap.values(dap.top)
        waiting.remove(line)
        await dap.set_breakpoints(script.path, *sorted(waiting))
    await finish(dap, script, "result 22")


@pytest.mark.parametrize("name", LANGUAGES)
async def test_fault(dap, name):
    script = program(name)
    await dap.start(config_for(name, "fault", env=ENV))
    place = await on_gpu(dap)
    # Mosaic gives a load the line that first uses its value.
    assert place == (script.path, script.twice if name == "pallas" else script.load)
    assert dap.stop["reason"] == "exception"


@pytest.mark.parametrize("how", ["plain", "tuned"])
async def test_tilelang_gemm_is_unchanged(dap, how, tmp_path):
    script = program("tilelang")
    # Its autotuner writes a log there.
    config = config_for("tilelang", "product", how, cwd=str(tmp_path))
    await dap.start(config, {script.path: [script.result]})
    assert await on_gpu(dap) == (script.path, script.result)
    await finish(dap, script, "equal True")


async def test_pallas_on_triton_stops_at_a_function_breakpoint(dap):
    await dap.request("setFunctionBreakpoints", {"breakpoints": [{"name": "shift"}]})
    await dap.start(config_for("pallas", "triton", env=ENV))
    await on_gpu(dap)
    assert dap.top["name"] == "shift"
    await dap.request("setFunctionBreakpoints", {"breakpoints": []})
    await finish(dap, program("pallas"), "result 22")
