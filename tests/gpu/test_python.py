"""Python and a live GPU in one debug session."""

import asyncio

import pytest

from tests.support import LAUNCHED, Marked, needs, python_config

pytestmark = [pytest.mark.gpu, needs("cupy")]
SCRIPT = Marked("launches.py")
each_library = pytest.mark.parametrize(
    "library", ["cupy", "core", pytest.param("numba", marks=needs("numba_cuda"))]
)


def in_kernel(library, name):
    return getattr(SCRIPT, f"numba_{name}" if library == "numba" else name)


async def stop_at(dap, library, size, *lines, **config):
    await dap.start(python_config(SCRIPT, library, size, **config), {SCRIPT.path: lines})
    return await dap.halt()


async def is_on_gpu(dap):
    return "CUDA" in [
        each["name"] for each in (await dap.request("scopes", {"frameId": dap.top["id"]}))["scopes"]
    ]


@each_library
async def test_step_into_a_kernel_and_out_again(dap, library):
    launch = getattr(SCRIPT, library)
    assert await stop_at(dap, library, "1", launch) == launch
    python_thread, first = dap.thread, in_kernel(library, "first")
    assert (await dap.go("stepIn"), dap.stop["reason"]) == (first, "step")
    await dap.focus(lane=5)
    assert (await dap.go("next"), await dap.value("i")) == (first + 1, "5")
    after = getattr(SCRIPT, f"after_{library}")
    assert (await dap.go("stepOut"), dap.stop["reason"]) == (after, "step")
    assert (dap.thread, await dap.value("float(x[5])")) == (python_thread, "105.0")
    assert await dap.finish() == 0


@each_library
async def test_fault_shows_the_kernel_line_and_the_python_stack(dap, library):
    assert await stop_at(dap, library, "fault") == in_kernel(library, "store")
    launch = getattr(SCRIPT, library)
    in_python = [(f"with_{library}", launch), ("<module>", SCRIPT.main)]
    assert dap.places()[-2:] == in_python
    assert dap.stack[0]["name"] == "shift"
    assert dap.stack[1]["name"] == LAUNCHED
    assert (await dap.values(dap.stack[-2]))["where"] == str(1 << 22)
    (host,) = (each for each in await dap.threads() if each["name"].startswith("Python"))
    assert host["name"] == f"Python: MainThread (launched the kernel at launches.py:{launch})"
    dap.stack = await dap.frames(host["id"])
    assert dap.places()[-2:] == in_python
    assert "[CUDA driver]" in [each["name"] for each in dap.stack]


@pytest.mark.parametrize("blocks", ["1", "8192"])
async def test_step_past_the_end_of_a_kernel(dap, blocks):
    await stop_at(dap, "cupy", blocks, SCRIPT.last)
    assert await dap.go("next") == SCRIPT.last + 1
    assert (await dap.go("next"), dap.stop["reason"]) == (SCRIPT.after_cupy, "step")
    assert await dap.value("float(x[-1])") == f"{int(blocks) * 32 + 99}.0"


async def test_step_out_passes_later_blocks_at_the_same_breakpoint(dap):
    await stop_at(dap, "cupy", "8192", SCRIPT.second)
    assert await dap.go("stepOut") == SCRIPT.after_cupy
    assert "Other GPU threads pass breakpoint" in dap.output("console")
    assert await dap.finish() == 0


async def test_python_breakpoint_set_at_a_gpu_stop_and_a_launch_from_the_console(dap):
    await stop_at(dap, "cupy", "1", SCRIPT.store)
    await dap.set_breakpoints(SCRIPT.path, SCRIPT.store, SCRIPT.after_cupy)
    assert (await dap.go(), dap.stop["reason"]) == (SCRIPT.after_cupy, "breakpoint")
    typed = {"expression": "kernel((1,), (32,), (x, cupy.int32(0)))", "context": "repl"}
    assert "Python is frozen" in await dap.refused("evaluate", typed)
    assert (await dap.halt(), await dap.value("v")) == (SCRIPT.store, "200")
    assert (await dap.go("stepOut"), await dap.value("float(x[0])")) == (SCRIPT.after_cupy, "200.0")
    assert await dap.finish() == 0


async def test_step_in_passes_library_kernels_and_generated_lines(dap):
    await stop_at(dap, "fragment", "1", SCRIPT.fragment)
    assert (await dap.go("stepIn"), await is_on_gpu(dap)) == (SCRIPT.fragment_first, True)
    assert "Step In passed the kernel cupy_multiply" in dap.output("console")
    assert await dap.go("stepOut") == SCRIPT.after_fragment
    assert (await dap.go("stepIn"), await is_on_gpu(dap)) == (SCRIPT.main, False)
    assert await dap.finish() == 0


async def test_asynchronous_launch_is_not_called_the_launch(dap):
    await stop_at(dap, "cupy", "1", SCRIPT.store, launchBlocking=False)
    assert len(dap.stack) == 1
    (host,) = (each for each in await dap.threads() if each["name"].startswith("Python"))
    assert " at launches.py:" in host["name"]
    assert "launched" not in host["name"]
    assert "with CUDA_LAUNCH_BLOCKING=1" in dap.output("console")


async def test_pause_shows_a_spinning_kernel(dap, tmp_path):
    (script := tmp_path / "spin.py").write_text(
        "import cupy\n"
        "SOURCE = 'extern \"C\" __global__ void spin(volatile int* x) { while (!*x) {} }'\n"
        'kernel, flag = cupy.RawKernel(SOURCE, "spin"), cupy.zeros(1, "int32")\n'
        'kernel.compile(); print("ready")\n'
        "kernel((1,), (32,), (flag,))\n"
    )
    await dap.start(python_config(SCRIPT, program=str(script)))
    await dap.printed("ready")
    await asyncio.sleep(1)
    await dap.request("pause", {"threadId": 1})
    await dap.halt()
    assert (dap.stop["reason"], dap.places()[0], dap.stack[-1]["line"]) == ("pause", ("spin", 2), 5)
    await dap.console("*x = 1")
    assert await dap.finish() == 0
