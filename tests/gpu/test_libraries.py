"""Each library on a live GPU, with no debug flags in the script."""

import pytest

from tests.support import LAUNCHED, Marked, needs, python_config

pytestmark = pytest.mark.gpu
CUPY, CORE, TORCH, PYCUDA, NUMBA = (
    Marked(f"libraries/with_{name}.py") for name in ("cupy", "core", "torch", "pycuda", "numba")
)


async def arrive(dap, script, line, **values):
    """Goes to the next stop, and checks it and the values in lane 5."""
    reached = await (dap.go() if hasattr(dap, "top") else dap.halt())
    assert (dap.top["source"]["path"], reached) == (script.path, line)
    await dap.focus(lane=5)
    assert {name: await dap.value(name) for name in values} == values


async def finish(dap, script, output=""):
    await dap.set_breakpoints(script.path)
    assert await dap.finish() == 0, dap.output("stderr")
    assert output in dap.output("stdout")


@needs("cupy")
async def test_cupy_module_and_nvcc_back_end(dap):
    await dap.start(python_config(CUPY, "module", "nvcc"), {CUPY.path: [CUPY.module, CUPY.nvcc]})
    await arrive(dap, CUPY, CUPY.module, v="105")
    assert dap.top["name"] == "scale<float>"
    assert await dap.go("next") == CUPY.module + 1
    await arrive(dap, CUPY, CUPY.nvcc, v="405")
    assert await dap.go("next") == CUPY.nvcc + 1
    await finish(dap, CUPY)


@needs("cupy")
async def test_cupy_fragments_cold_and_from_the_private_cache(dap):
    lines = [CUPY.elementwise, CUPY.unused, CUPY.one_line, CUPY.reduction, CUPY.macro]
    made = await dap.start(python_config(CUPY, "fragments"), {CUPY.path: lines})
    for is_warm in (False, True):
        await arrive(dap, CUPY, CUPY.elementwise, v="205")
        assert await dap.go("next") == CUPY.elementwise + 1
        await arrive(dap, CUPY, CUPY.elementwise, v="205")
        assert dap.top["name"] == "shifted [double]"
        await arrive(dap, CUPY, CUPY.one_line, x="5")
        await arrive(dap, CUPY, CUPY.reduction, x="5")
        line = await dap.go("next")
        assert "REDUCE" in (await dap.text())[line - 1]
        assert await dap.finish() == 0
        assert "shifted 402.0 402.0\ntripled 6.0 norm 102" in dap.output("stdout")
        assert [dap.latest(each)["verified"] for each in made] == [True, False, True, True, False]
        if not is_warm:
            stamps = cached_binaries(dap)
            del dap.top
            await dap.request("restart")
    assert cached_binaries(dap) == stamps != {}


def cached_binaries(dap):
    return {path: path.stat().st_mtime_ns for path in dap.log.parent.rglob("cupy/*.cubin")}


@needs("cupy")
async def test_cupyx_jit_shows_its_generated_text(dap):
    await dap.request("setFunctionBreakpoints", {"breakpoints": [{"name": "jitted"}]})
    await dap.start(python_config(CUPY, "jit"))
    line = await dap.halt()
    while "x[threadIdx.x]" not in (await dap.text())[line - 1]:
        line = await dap.go("next")
    await dap.focus(lane=5)
    assert await dap.value("v") == "505"


@pytest.mark.parametrize("options", [[], ["debug"], ["named", "lineinfo"]], ids="-".join)
async def test_cuda_core(dap, options):
    await dap.start(python_config(CORE, *options), {CORE.path: [CORE.call]})
    await arrive(dap, CORE, CORE.call, v="105")
    assert await dap.go("stepIn") == CORE.store
    await finish(dap, CORE)


@pytest.mark.parametrize(("options", "origin"), [(["keep"], None), ([], "inferred")])
async def test_cuda_core_with_no_capture(dap, options, origin):
    await dap.start(python_config(CORE, "debug", "fault", *options, debugInfo="off"))
    assert await dap.halt() == CORE.store
    assert (dap.top["source"]["path"], dap.top["source"].get("origin")) == (CORE.path, origin)


@needs("torch")
async def test_torch_compile_kernel_and_jiterator(dap):
    config = python_config(TORCH, "compile_kernel", "jiterator")
    await dap.start(config, {TORCH.path: [TORCH.compile_kernel, TORCH.jiterator, TORCH.one_line]})
    await arrive(dap, TORCH, TORCH.compile_kernel, v="105")
    assert await dap.go("next") == TORCH.compile_kernel + 1
    await arrive(dap, TORCH, TORCH.jiterator, v="205")
    assert await dap.go("next") == TORCH.jiterator + 1
    await arrive(dap, TORCH, TORCH.one_line, x="5")
    await finish(dap, TORCH, "jiterator 201\none line -1")


@needs("torch")
async def test_torch_load_inline(dap):
    dap.timeout = 300
    await dap.start(
        python_config(TORCH, "load_inline"), {TORCH.path: [TORCH.host, TORCH.load_inline]}
    )
    assert (await dap.halt(), await dap.value("threads")) == (TORCH.host, "32")
    await arrive(dap, TORCH, TORCH.load_inline, v="305")
    assert await dap.go("next") == TORCH.load_inline + 1
    await finish(dap, TORCH, "load_inline 602")


@needs("pycuda")
async def test_pycuda(dap):
    await dap.start(
        python_config(PYCUDA), {PYCUDA.path: [PYCUDA.source_module, PYCUDA.elementwise]}
    )
    await arrive(dap, PYCUDA, PYCUDA.source_module, v="105")
    assert await dap.go("next") == PYCUDA.source_module + 1
    await arrive(dap, PYCUDA, PYCUDA.elementwise, i="5")
    await finish(dap, PYCUDA, "result 102")


@needs("numba_cuda")
async def test_numba(dap):
    await dap.start(python_config(NUMBA), {NUMBA.path: [NUMBA.call]})
    await arrive(dap, NUMBA, NUMBA.call, i="5", v="105")
    assert (await dap.threads())[0]["name"] == "shift: block 0 thread 5"
    assert await dap.go("stepIn") == NUMBA.twice
    assert [each["name"] for each in dap.stack[:3]] == ["twice", "shift", LAUNCHED]
    assert (await dap.go("next"), await dap.value("doubled")) == (NUMBA.twice_return, "210")
    await finish(dap, NUMBA, "result [inf, 152.0]")


@needs("numba_cuda")
async def test_numba_with_lines_only(dap):
    await dap.start(python_config(NUMBA, debugInfo="lines"), {NUMBA.path: [NUMBA.first]})
    await arrive(dap, NUMBA, NUMBA.first)
    assert "line tables only" in (await dap.values(dap.top))["(none)"]
    await finish(dap, NUMBA, "result [inf, 152.0]")
