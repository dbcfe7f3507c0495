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
    await dap.start(config_for(name, env=ENV), {script.path: [script.twice]})
    assert await on_gpu(dap) == (script.path, script.twice)
    await dap.values(dap.top)
    await dap.set_breakpoints(script.path, script.store)
    assert await on_gpu(dap) == (script.path, script.store)
    await finish(dap, script, "result 22")


@pytest.mark.parametrize("name", LANGUAGES)
async def test_fault(dap, name):
    script = program(name)
    await dap.start(config_for(name, "fault", env=ENV))
    assert await on_gpu(dap) == (script.path, script.load)
    assert dap.stop["reason"] == "exception"


async def test_tilelang_gemm_is_unchanged_by_its_debug_build(dap):
    script = program("tilelang")
    await dap.start(config_for("tilelang", "product"), {script.path: [script.gemm]})
    assert await on_gpu(dap) == (script.path, script.gemm)
    await finish(dap, script, "equal True flags ['-G']")


async def test_tilelang_tunes_optimised_builds_that_have_lines(dap):
    script = program("tilelang")
    dap.timeout = 180
    await dap.start(config_for("tilelang", "product", "tuned"), {script.path: [script.check]})
    assert await dap.halt() == script.check
    await dap.set_breakpoints(script.path, script.gemm)
    assert await on_gpu(dap) == (script.path, script.gemm)
    await finish(dap, script, "equal True flags None")


async def test_tilelang_with_nvrtc(dap):
    script = program("tilelang")
    await dap.start(config_for("tilelang", "nvrtc"), {script.path: [script.store]})
    assert await on_gpu(dap) == (script.path, script.store)
    assert await dap.value("value") == await dap.value("(float)threadIdx.x")
    await finish(dap, script, "result 22")


async def test_pallas_on_triton_stops_at_a_function_breakpoint(dap):
    await dap.request("setFunctionBreakpoints", {"breakpoints": [{"name": "shift"}]})
    await dap.start(config_for("pallas", "triton", env=ENV))
    await on_gpu(dap)
    assert dap.top["name"] == "shift"
    await dap.request("setFunctionBreakpoints", {"breakpoints": []})
    await finish(dap, program("pallas"), "result 22")
